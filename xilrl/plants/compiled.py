"""Plants whose step is a numba kernel, so that a whole episode can run without Python."""

from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from xilrl.plants.plant import Plant, Step
from xilrl.protocol.episode import Ending
from xilrl.protocol.job import Scenario
from xilrl.protocol.record import Floats
from xilrl.protocol.signature import Signature

RUNNING, TRUNCATED, TERMINATED, FAILED, INTERRUPTED = range(5)
ENDINGS: tuple[Ending | None, ...] = (None, "truncated", "terminated", "failed", "interrupted")

KERNEL_SIGNATURE = "int64(uint8[::1], float64[:, ::1], float64[::1], float64[::1])"
Kernel = Callable[[NDArray[np.uint8], Floats, Floats, Floats], int]
"""`kernel(memory, course, action, reading)` runs one sample time, fills `reading` and says how it ended."""


class Columns(NamedTuple):
    """Where things stand in a reading: all that a plant reports at one instant, in one row."""

    observations: slice
    rewards: slice
    reference: slice
    traces: slice

    def measured(self, signature: Signature) -> list[int]:
        """The column of each of a controller's inputs. A corrected action's base is the reference's output."""
        bases = {action.base: self.reference.start + index for index, action in enumerate(signature.actions)}
        return [bases.get(signal.name, column) for column, signal in enumerate(signature.measured)]


def columns(signature: Signature, traces: int = 0) -> Columns:
    ends = np.cumsum([len(signature.measured), len(signature.plant_rewards), len(signature.actions), traces])
    return Columns(*(slice(int(start), int(end)) for start, end in zip([0, *ends], ends, strict=False)))


class Simulation(NamedTuple):
    """One episode of a plant, ready to run."""

    kernel: Kernel
    memory: NDArray[np.uint8]
    """Parameters and state: the bytes of a numpy record."""
    course: Floats
    """What the scenario prescribes over time."""
    reading: Floats
    """The reading before the first step."""


class CompiledPlant(Plant):
    trace_names: tuple[str, ...] = ()
    """Signals beyond the signature that each reading ends with."""
    failure: str = ""
    """What it means when the kernel reports a failure."""

    @abstractmethod
    def simulation(self, scenario: Scenario) -> Simulation:
        """Start an episode."""

    @cached_property
    def columns(self) -> Columns:
        return columns(self.signature, len(self.trace_names))

    def reset(self, scenario: Scenario) -> Floats:
        self._running = self.simulation(scenario)
        return self._running.reading[self.columns.observations].copy()

    def step(self, action: Floats) -> Step:
        kernel, memory, course, reading = self._running
        status = kernel(memory, course, np.array(action, np.float64), reading)
        observations, rewards = (
            reading[self.columns.observations].copy(),
            reading[self.columns.rewards].copy(),
        )
        return Step(observations, rewards, ENDINGS[status], self.failure if status == FAILED else "")

    def reference(self) -> Floats:
        return self._running.reading[self.columns.reference].copy()
