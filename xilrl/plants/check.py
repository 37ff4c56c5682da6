"""Trying a plant out, to find its mistakes before a training run does."""

from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Real
from traceback import extract_tb

import numpy as np

from xilrl.errors import XilrlError
from xilrl.plants.compiled import ENDINGS
from xilrl.plants.cycles.library import load_cycle
from xilrl.plants.plant import Plant, Step
from xilrl.plants.values import checked, declaration_problems
from xilrl.protocol.job import Scenario
from xilrl.protocol.record import Floats
from xilrl.protocol.signature import Signature

_STEPS = 200
_FAR_OUTSIDE = 5  # Half ranges from the centre.


def check_plant(plant: Plant) -> list[str]:
    """Every problem found in two short episodes with random actions. An empty list means none."""
    if problems := declaration_problems(plant):
        return problems
    if plant.stage != "mil":
        return ["the plant is hardware, and this check would drive it with random actions"]
    trial = _Trial(plant)
    first, second = trial.episode(), trial.episode()
    if not np.array_equal(first, second):
        trial.problems["seed"] = "the same seed and actions gave two different episodes: use only `scenario.seed`"
    return [*trial.problems.values(), *_out_of_range(plant.signature, first)]


class _Trial:
    def __init__(self, plant: Plant) -> None:
        self._plant = plant
        self.problems: dict[str, str] = {}

    def episode(self) -> Floats:
        """The observations that could be read."""
        plant, signature = self._plant, self._plant.signature
        rng, rows = np.random.default_rng(0), []
        low, high = np.array([(action.low, action.high) for action in signature.actions]).T
        discrete = [action.discrete for action in signature.actions]
        with self._noting("reset"):
            drive = load_cycle(plant.default_cycle) if plant.default_cycle else None
            observations = plant.reset(Scenario(seed=1, purpose="train", drive=drive))
            rows.append(checked(observations, signature.measured, "observation").copy())
        for _ in range(min(_STEPS, plant.episode_steps)):
            if plant.has_reference:
                with self._noting("reference"):
                    checked(plant.reference(), signature.actions, "action")
            action = rng.uniform(low, high, len(low))
            if not self._step(np.where(discrete, action.round(), action), rows):
                break
        with self._noting("metrics"):
            for name, value in plant.metrics().items():
                if not isinstance(name, str) or not isinstance(value, Real):
                    raise XilrlError(f"{name!r} is {value!r}, but metrics are numbers under names")
        return np.array(rows).reshape(-1, len(signature.measured))

    def _step(self, action: Floats, rows: list[Floats]) -> bool:
        """Whether the episode goes on."""
        signature = self._plant.signature
        with self._noting("step"):
            step = self._plant.step(action)
            if not isinstance(step, Step):
                raise XilrlError(f"must return an xilrl.Step, not a {type(step).__name__}")
            if step.ending == "interrupted":
                raise XilrlError(f"the episode was interrupted: {step.cause}")
            with self._noting("step's observations"):
                rows.append(checked(step.observations, signature.measured, "observation").copy())
            with self._noting("step's rewards"):
                checked(step.rewards, signature.plant_rewards, "reward term")
            if step.ending not in ENDINGS:
                raise XilrlError(f"the ending is {step.ending!r}, which is none of {ENDINGS}")
            return step.ending is None
        return False

    @contextmanager
    def _noting(self, subject: str) -> Iterator[None]:
        """Keep the first problem with each subject, and go on."""
        try:
            yield
        except XilrlError as error:
            self.problems.setdefault(subject, f"{subject}: {error}")
        except Exception as error:
            where = extract_tb(error.__traceback__)[-1]
            self.problems.setdefault(subject, f"{subject} raised {error!r} at {where.filename}:{where.lineno}")


def _out_of_range(signature: Signature, observations: Floats) -> Iterator[str]:
    for signal, values in zip(signature.measured, observations.T, strict=True):
        low, high = signal.range
        far = values[np.abs(values - (low + high) / 2) > _FAR_OUTSIDE * (high - low) / 2]
        if signal.low is not None and len(far):
            yield f"'{signal.name}' reached {far[0]:.4g}, far outside its range [{low:g}, {high:g}]: is the unit right?"
