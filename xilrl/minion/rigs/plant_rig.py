"""What a plant class with `stage = "hil"` says of its hardware in `guards`, as a rig file would."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, Self

from pydantic import Field

from xilrl.errors import XilrlError
from xilrl.minion.rigs.safety import (
    ActionLimits,
    ActuatorGuard,
    RigName,
    Safety,
    SensorGuard,
    actuator_problems,
    unknown_names,
)
from xilrl.minion.rigs.watch import Watch, labelled
from xilrl.plants.plant import Plant
from xilrl.protocol.record import Settings
from xilrl.protocol.signature import Signature


class _Guards(Settings):
    name: RigName
    observations: dict[str, SensorGuard] = Field(default_factory=dict)
    rewards: dict[str, SensorGuard] = Field(default_factory=dict)
    actions: dict[str, dict[str, Any]] = Field(default_factory=dict)
    safety: Safety = Safety()


class PlantRig(NamedTuple):
    source: str
    guards: _Guards
    digest: str
    harmless: tuple[int, ...] = ()
    needs_check: bool = False

    @classmethod
    def of(cls, kind: type[Plant], source: str) -> Self:
        name = re.sub(r"[^a-z0-9]+", "-", kind.__name__.lower()).strip("-")[:80] or "plant"
        guards = _Guards.parse({"name": name, **kind.guards}, source, within="guards")
        return cls(source, guards, hashlib.sha256(guards.model_dump_json().encode()).hexdigest())

    @property
    def name(self) -> str:
        return self.guards.name

    @property
    def safety(self) -> Safety:
        return self.guards.safety

    def limits(self, plant: Plant) -> ActionLimits:
        signature, actuators = plant.signature, self._actuators(plant.signature)
        problems = [f"guards: {problem}" for problem in self._problems(signature, actuators)]
        if any(guard.rate_limit for guard in actuators.values()) and type(plant).readback is Plant.readback:
            problems.append("it has a rate limit, and no method `readback` that says where the actuators stand")
        if problems:
            raise XilrlError("\n  ".join([f"{self.source} is hardware, and cannot be driven safely:", *problems]))
        return ActionLimits.of(signature, actuators)

    def require_serves(self, run: Signature, *, has_reference: bool) -> None:
        if run.is_residual and not has_reference:
            raise XilrlError(f"the policy corrects the present controller, so {self.source} needs a method `reference`")

    def watch(self, signature: Signature, armed: Mapping[str, int]) -> Watch:
        references = {name: guard.reference_guard for name, guard in self._actuators(signature).items()}
        inputs, rewards = (
            defaultdict(SensorGuard, g) for g in (self.guards.observations | references, self.guards.rewards)
        )
        return Watch.of(signature, labelled(signature, inputs, rewards), armed)

    def _actuators(self, signature: Signature) -> dict[str, ActuatorGuard]:
        """Where `guards` are silent, the signature's range and rate are the hardware's."""
        return {
            action.name: ActuatorGuard.parse(
                action.model_dump(include={"low", "high", "rate_limit"}) | self.guards.actions.get(action.name, {}),
                self.source,
                within=f"guards.actions.{action.name}",
            )
            for action in signature.actions
        }

    def _problems(self, signature: Signature, actuators: Mapping[str, ActuatorGuard]) -> Iterator[str]:
        yield from unknown_names("observations", self.guards.observations, [s.name for s in signature.measured])
        yield from unknown_names("rewards", self.guards.rewards, [term.name for term in signature.plant_rewards])
        yield from unknown_names("actions", self.guards.actions, list(actuators))
        yield from actuator_problems(signature, actuators)
