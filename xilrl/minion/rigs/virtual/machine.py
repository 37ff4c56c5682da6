"""The virtual rig's real-time program, as a state machine without sockets or a clock.

It shows what a real rig's program has to do around the RL block and the watchdog.
"""

import math
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xilrl.deploy.block import Phase
from xilrl.deploy.compiled_block import CompiledBlock
from xilrl.deploy.watchdog import CompiledWatchdog, Control, Enable
from xilrl.minion.rigs.probe import blank_policy
from xilrl.minion.rigs.virtual.diesel import STALL, Diesel
from xilrl.minion.rigs.virtual.faults import Faults
from xilrl.minion.rigs.virtual.gap import SIGNALS, Gap
from xilrl.minion.rigs.virtual.layout import BLOCK_ADDRESS, MEASURED, MEMORY, METRICS, RIG_ADDRESS, VARIABLES
from xilrl.plants.cycles.library import BUILT_IN_CYCLES, load_cycle
from xilrl.plants.egr.model import TICKS
from xilrl.plants.egr.signature import SAMPLE_TIME_S, SIGNATURE
from xilrl.plants.egr.state import TICK_S
from xilrl.protocol.job import Scenario

CAPACITY = 2000
BURST_STEPS = 500
"""An unpaced rig runs this far ahead at each sign of life."""

Note = Callable[..., None]
"""Takes an event's name, and its details as keywords."""


class Machine:
    def __init__(self, gap: Gap, hidden: Sequence[int], folder: Path, *, paced: bool, note: Note) -> None:
        """The C code is built in `folder`."""
        self._gap, self._paced, self._note = gap, paced, note
        self.policy = blank_policy(SIGNATURE, hidden)
        self.block = CompiledBlock(self.policy, folder, CAPACITY)
        self._watchdog = CompiledWatchdog(SAMPLE_TIME_S, folder)
        record = np.zeros(1, MEMORY)
        self.variables: Any = record[0]
        self.variables["gap"] = zlib.crc32(gap.model_dump_json(exclude={"faults"}).encode())
        self._memory = record.view(np.uint8)
        first = [variable.name for variable in VARIABLES].index(MEASURED[0])
        self._floats = record.view("<f4")[first : first + len(MEASURED) + len(METRICS)]
        self._measured, self._rewards, self._metrics = np.split(self._floats, [len(SIGNALS), len(MEASURED)])
        self.faults = Faults(gap.faults, self._event)
        self.on_sample: Callable[[], None] = lambda: None
        self.ticks = 0
        self._drive_ticks = self._reset_left = self._request = self._alive = 0
        self._waiting = self._driving = self._counting = False
        self._block_action: float | None = None
        self._commands = [math.inf, -math.inf]
        self._compile()
        self._begin_drive()
        self._sample()

    @property
    def runs_ahead(self) -> bool:
        """Whether the rig is unpaced and in an episode of the RL block."""
        block = self.block.variables
        asked = block["episode_request"] not in (0, block["episode"])
        return not self._paced and bool(asked or block["phase"] == Phase.RUNNING)

    def memory(self, address: int, length: int) -> NDArray[np.uint8] | None:
        """Live bytes, if they exist."""
        for start, region in ((BLOCK_ADDRESS, self.block.memory), (RIG_ADDRESS, self._memory)):
            if start <= address <= start + len(region) - length:
                return region[address - start : address - start + length]
        return None

    def advance_to(self, ticks: int) -> None:
        while self.ticks < ticks:
            self._advance(1)

    def written(self) -> None:
        """Call after every write from outside."""
        v = self.variables
        self.faults.corrupt(self.block.variables["calibration"], self.ticks)
        fed, self._alive = v["alive"] != self._alive, int(v["alive"])
        if v["code"] == v["clear"]:
            v["code"] = 0
        self._watch(0.0)
        if v["request"] != self._request:
            self._request, self._driving = int(v["request"]), False
            self._event("reset_started")
            self._reset_left = max(round(self._gap.reset_s / SAMPLE_TIME_S), 1)
        elif v["start"] and self._waiting and not self._reset_left:
            self._start_drive()
        if not self._paced:
            self._hurry(fed)

    def _compile(self) -> None:
        """Now, and not while a minion waits for an answer. The block is idle, so it moves nothing."""
        self._begin_drive()
        self._diesel.run(1, 0.0)
        if not self._paced:
            self._diesel.cruise(self.block.native, 1, ours=False)

    def _hurry(self, fed: bool) -> None:
        block = self.block.variables
        while self._reset_left or block["load_request"] != block["load_done"]:
            self._advance(TICKS - self.ticks % TICKS)
        until = (self.ticks // TICKS + BURST_STEPS * fed) * TICKS
        while self.ticks < until and self.runs_ahead:
            if (periods := min(self._uneventful_periods(), (until - self.ticks) // TICKS)) > 1:
                self._cruise(periods)
            else:
                self._advance(TICKS - self.ticks % TICKS, watched=False)

    def _uneventful_periods(self) -> int:
        """How far the block's episode can go before it ends, its buffer fills, or a fault may strike."""
        block = self.block.variables
        running = block["phase"] == Phase.RUNNING.value and block["episode_request"] == block["episode"]
        if not (running and self._driving and self.faults.over(self.ticks)) or self.ticks % TICKS:
            return 0
        return int(min(block["max_steps"], block["rows_fetched"] + CAPACITY)) - int(block["rows"])

    def _cruise(self, periods: int) -> None:
        """As `_advance` for each period, several times as fast."""
        block, ours = self.block.variables, self._command() is not None
        first = int(block["rows"])
        ticks = TICKS * self._diesel.cruise(self.block.native, periods, ours=ours)
        if ours:  # A row ends with the action that was applied.
            applied = block["experience"][np.arange(first - 1, block["rows"]) % CAPACITY, -1]
            self._note_commands(float(applied.min()), float(applied.max()))
        self._drive_ticks, self.ticks = self._drive_ticks + ticks, self.ticks + ticks
        self._sample()

    def _advance(self, ticks: int, *, watched: bool = True) -> None:
        """No further than to the next sample."""
        if self._driving:
            self._diesel.run(ticks, self._command())
            self._drive_ticks += ticks
        self.ticks += ticks
        if watched:
            self._watch(ticks * TICK_S)
        if self.ticks % TICKS == 0:
            self._sample()

    def _command(self) -> float | None:
        """The valve velocity, or None while the series ECU is in charge."""
        v = self.variables
        if v["control"] != Control.ENGAGED.value:
            return None
        velocity = float(v["valve_velocity"]) if v["enable"] == Enable.FROM_PC.value else self._block_action
        if velocity is not None:
            self._note_commands(velocity, velocity)
        return velocity

    def _note_commands(self, lowest: float, highest: float) -> None:
        self._commands = [min(self._commands[0], lowest), max(self._commands[1], highest)]

    def _watch(self, elapsed_s: float) -> None:
        v = self.variables
        veto = bool(v["code"]) or not math.isfinite(v["valve_velocity"])
        control = self._watchdog.step(elapsed_s, int(v["enable"]), int(v["alive"]), veto)
        if control == v["control"]:
            return
        if control == Control.ENGAGED:
            self._commands = [math.inf, -math.inf]
            self._event("engaged")
        elif v["control"] == Control.ENGAGED:
            self.block.stop()
            commands = {"commands": self._commands} if math.isfinite(self._commands[0]) else {}
            self._event(Control(control).name.lower(), **commands)
        v["control"] = control

    def _sample(self) -> None:
        v, block = self.variables, self.block.variables
        if self._reset_left:
            self._reset_left -= 1
            if not self._reset_left:
                self._event("reset_ended")
                self._begin_drive()
                self.faults.resets += 1
                v["ready"] = self._request
        if self._driving:
            code = self._diesel.sample()
            self._driving = code != STALL
            self._set_code(code or self.faults.strike(self._drive_ticks, self.ticks))
        elif self._waiting and not self._reset_left and block["episode_request"] not in (0, block["episode"]):
            self._start_drive()
        self._measure()
        was_running = block["phase"] == Phase.RUNNING.value
        action, flags = self.block.step(self._measured, self._rewards)
        self._block_action = None if flags else float(action[0])
        if was_running and flags:
            self._event("block_ended")
        if self._counting and (flags or self._paced):
            self._metrics[:] = [*map(self._diesel.metrics().get, METRICS)]
            self._counting = not (was_running and flags)  # The totals stay as the block's episode left them.
        v["counter"] = self.ticks // TICKS % 2**32
        self.on_sample()

    def _measure(self) -> None:
        self._diesel.measure(self._measured)
        self.faults.spoil(self._measured, self.ticks)
        self._rewards[:] = self._diesel.rewards

    def _set_code(self, code: int) -> None:
        if code and not self.variables["code"]:
            self.variables["code"] = code
            self._event("trouble_code", code=f"{code:#06x}")
            self._watch(0.0)
            self.block.stop()

    def _begin_drive(self) -> None:
        """The car then waits, so that no result depends on how long we take to start it."""
        v = self.variables
        cycle = load_cycle(BUILT_IN_CYCLES[min(int(v["cycle"]), len(BUILT_IN_CYCLES) - 1)])
        start_s = min(max(float(np.nan_to_num(v["start_s"])), 0.0), cycle.duration_s - 1)
        self._diesel = Diesel(self._gap, Scenario(seed=int(v["seed"]), drive=cycle.segment(start_s, cycle.duration_s)))
        self._waiting, self._driving, self._counting, self._drive_ticks = True, False, True, 0

    def _start_drive(self) -> None:
        self._diesel.rewind_noise()
        self._waiting, self._driving = False, True
        self._event("drive_started")

    def _event(self, name: str, **details: object) -> None:
        times = {"rig_s": round(self.ticks * TICK_S, 2), "drive_s": round(self._drive_ticks * TICK_S, 2)}
        self._note(name, **times, **details)
