"""A plant with its loop opened."""

from typing import Any, cast

from xilrl.plants.plant import Plant, Step, Values
from xilrl.protocol.job import Scenario
from xilrl.protocol.record import Floats


def in_manual(plant: Plant, actions: Floats, start: int = 0) -> Plant:
    """From step `start` on it gets these rows, and then the last, whatever its controller asks for."""
    return cast(Plant, _Manual(plant, actions, start))


class _Manual:
    def __init__(self, plant: Plant, actions: Floats, start: int) -> None:
        self._plant, self._actions, self._start = plant, actions, start

    def __getattr__(self, name: str) -> Any:
        return getattr(self._plant, name)

    def reset(self, scenario: Scenario) -> Values:
        self._step = -1
        return self._plant.reset(scenario)

    def step(self, action: Floats) -> Step:
        self._step += 1
        row = self._actions[min(self._step, len(self._actions) - 1)]
        return self._plant.step(row.copy() if self._step >= self._start else action)
