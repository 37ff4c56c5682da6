"""The trainable RL block, compiled and running inside this process."""

import ctypes
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from xilrl.deploy.block import CAPACITY, Flag, Recording, calibration, layout_id, memory_layout, read_recording
from xilrl.deploy.c_source import block_sources
from xilrl.deploy.compiler import load_library
from xilrl.deploy.package import Package
from xilrl.errors import XilrlError
from xilrl.policies.coverage import Coverage
from xilrl.protocol.policy import Policy
from xilrl.protocol.record import Floats


class CompiledBlock:
    """`step` is what a target does. The other methods are what a host does, through `variables` alone."""

    def __init__(
        self, policy: Policy, folder: Path, capacity: int = CAPACITY, coverage: Coverage | None = None
    ) -> None:
        """Build the block in `folder`, which has to outlive it. Without a `coverage` its region has no end."""
        if capacity < 2:
            raise XilrlError(f"the experience buffer needs at least 2 rows, not {capacity}")
        package = Package(policy, coverage, trainable=True)
        sources = package.c_files(block_sources(package))
        library = load_library(sources, folder, "xilrl_block", [f"-DXILRL_CAPACITY={capacity}u"])
        library.xilrl_block_init.restype = None
        self._step = library.xilrl_block_step
        self._step.restype, self._step.argtypes = ctypes.c_uint32, [ctypes.c_void_p] * 4

        record = np.zeros(1, memory_layout(policy, capacity))
        self.variables = record[0]
        """The members of `xilrl_block` by name, live."""
        self.memory = record.view(np.uint8)
        """The same as bytes. An address in the block's A2L is an index into these."""
        signature = policy.signature
        groups = signature.measured, signature.plant_rewards, signature.actions
        self._signals = [np.zeros(len(group), np.float32) for group in groups]
        self._pointers = [ctypes.c_void_p(array.ctypes.data) for array in (record, *self._signals)]
        self.native = (self._step, self.memory, *self._signals, self.variables["present"])
        """For compiled callers: the C function, the arrays that are its arguments, and the member `present`."""
        library.xilrl_block_init(self._pointers[0])

    def step(self, measured: ArrayLike, rewards: ArrayLike) -> tuple[Floats, Flag]:
        """One sample time. `rewards` are the plant's terms for the sample time that has just ended."""
        self._signals[0][:], self._signals[1][:] = measured, rewards
        flags = Flag(self._step(*self._pointers))
        return self._signals[2].astype(np.float64), flags

    def load(self, policy: Policy) -> None:
        """Have the next step swap `policy` in."""
        if layout_id(policy) != self.variables["layout"]:
            raise XilrlError("the block was built for other signals, limits or layer widths: build it anew")
        self.variables["calibration"] = calibration(policy)
        self.variables["load_request"] = (int(self.variables["load_done"]) + 1) % 2**32

    def start(self, max_steps: int, seed: int = 0, *, explore: bool = False) -> None:
        """Have the next step be the first of an episode."""
        self.variables["max_steps"] = max_steps
        self.variables["seed"] = seed
        self.variables["explore"] = explore
        self.variables["episode_request"] = int(self.variables["episode"]) % (2**32 - 1) + 1

    def stop(self) -> None:
        """Have the next step record the final observation, and end the episode."""
        self.variables["episode_request"] = 0

    def recording(self, policy: Policy) -> Recording:
        """The last episode, which `policy` ran."""
        rows = self.variables["rows"]
        if rows > self.variables["capacity"]:
            raise XilrlError("the episode's first rows are overwritten: use the rows fetched while it ran")
        return read_recording(policy, self.variables["experience"][:rows])
