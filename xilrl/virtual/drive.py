"""The virtual rig's plant in one episode, under our commands or its own controller."""

from typing import Any

import numpy as np

from xilrl.errors import XilrlError
from xilrl.plants.compiled import ENDINGS
from xilrl.plants.handover import present_action
from xilrl.plants.plant import Step
from xilrl.plants.rig_model import RigModel
from xilrl.plants.values import checked
from xilrl.policies.controller import act, plan_controller, plan_decisions
from xilrl.protocol.job import Scenario
from xilrl.protocol.record import Floats


class Drive:
    """The rig's own controller is the plant's reference within the signature's limits, or else the fallback."""

    def __init__(self, model: RigModel, scenario: Scenario) -> None:
        self._model, self._signature = model, model.signature
        self.observations = checked(model.reset(scenario), self._signature.measured, "observation")
        self.rewards = np.zeros(len(self._signature.plant_rewards))
        self.reference = np.array([action.rest for action in self._signature.actions])
        """What the rig's own controller asks for now, whoever is in charge. NaN if it has failed."""
        self._failure: Exception | None = None
        self._ask_reference()
        self._controller = plan_controller(self._signature, None, present_action(model, self._wanted()))
        self.present[:] = np.where(self._controller.limits.discrete, np.floor(self.present + 0.5), self.present)
        self._decisions, self._steps = plan_decisions(None, np.zeros((3, len(self._signature.actions)))), 0

    @property
    def present(self) -> Floats:
        """The last command, whoever gave it."""
        return self._controller.action

    def step(self, command: Floats | None) -> Step:
        if command is None and (step := self._model.step_by_itself()):
            self.present[:] = self.reference
            return self._take(step)
        row = (
            2 - self._steps % 2 if self._steps else 0
        )  # The controller tells only the first, odd and even steps apart.
        self._decisions.wanted[row] = self._wanted() if command is None else command
        act(self._controller, self.observations, self._decisions, row)
        if command is not None:
            self._controller.action[:] = command
        return self._take(self._model.step(self.present.copy()))

    def cruise(self, block: Any, periods: int, *, ours: bool) -> tuple[int, Step]:
        periods, step = self._model.cruise(block, periods, ours=ours)
        self.present[:] = block[-1]
        return periods, self._take(step)

    def _wanted(self) -> Floats:
        if self._failure:
            raise self._failure
        return self.reference

    def _ask_reference(self) -> None:
        """Once in a step, because asking twice may wind it up. It need not cope with where an agent leads it."""
        try:
            if self._model.has_reference:
                self.reference[:], self._failure = (
                    checked(self._model.reference(), self._signature.actions, "action"),
                    None,
                )
        except Exception as error:
            self.reference[:], self._failure = np.nan, error

    def _take(self, step: Step) -> Step:
        if step.ending not in ENDINGS:
            raise XilrlError(f"the plant's step ended with {step.ending!r}, which is none of {ENDINGS}")
        self._steps += 1
        if step.ending == "interrupted":
            self.observations = np.full(len(self.observations), np.nan)
        else:
            self.observations = checked(step.observations, self._signature.measured, "observation")
            self.rewards = checked(step.rewards, self._signature.plant_rewards, "reward")
        if step.ending is None:
            self._ask_reference()
        return step
