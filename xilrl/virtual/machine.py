"""The virtual rig's real-time program, as a state machine without sockets.

It shows what a real rig's program has to do around the RL block and the watchdog.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xilrl.deploy.block import Phase, read_recording, with_additions
from xilrl.deploy.compiled_block import CompiledBlock
from xilrl.deploy.watchdog import CompiledWatchdog, Control, Enable
from xilrl.errors import XilrlError
from xilrl.minion.rigs.probe import blank_policy
from xilrl.minion.rigs.wiring import Done
from xilrl.minion.rollout import plant_metrics
from xilrl.plants.catalogue import users_traceback
from xilrl.plants.gap import XcpGap
from xilrl.plants.plant import Step
from xilrl.plants.rig_model import RigModel
from xilrl.protocol.drive import Drive as Cycle
from xilrl.protocol.job import Scenario
from xilrl.protocol.record import Floats
from xilrl.protocol.signature import Signature
from xilrl.virtual.can_frames import Bus
from xilrl.virtual.drive import Drive
from xilrl.virtual.faults import Faults
from xilrl.virtual.layout import BLOCK_ADDRESS, REBUILD, REBUILD_ADDRESS, RIG_ADDRESS, TICKS, Layout
from xilrl.virtual.responses import plan_check
from xilrl.virtual.xcp_packets import packet_bytes

CAPACITY = 2000
BURST_STEPS, _BURST_S = 500, 0.3
"""An unpaced rig runs this far ahead at each sign of life, unless its plant is too slow or its packets too small."""
PLANT_RAISED = 0x0002
_RESET_SAMPLES = 50

Note = Callable[..., None]
"""Takes an event's name, and its details as keywords."""


class Machine:
    def __init__(
        self,
        model: RigModel,
        cycles: Sequence[Cycle],
        hidden: Sequence[int],
        folder: Path,
        *,
        paced: bool,
        note: Note,
        checksum: int = 0,
    ) -> None:
        """The C code is built in `folder`."""
        self.model, self.cycles, self.paced, self._note = model, cycles, paced, note
        signature, reset_s = model.signature, model.gap.reset_s
        self._burst_steps = BURST_STEPS * packet_bytes(model.gap.xcp) // packet_bytes(XcpGap())
        self.tick_s = signature.sample_time_s / TICKS
        self.reset_samples = _RESET_SAMPLES if reset_s is None else max(round(reset_s / signature.sample_time_s), 1)
        self._hidden, self._folder, self._rebuild = hidden, folder, np.zeros(REBUILD.shape, "<u4")
        self._build_block(signature)
        self.on_rebuild: Callable[[], None] = lambda: None
        self._watchdog = CompiledWatchdog(signature.sample_time_s, folder)
        self.check = {} if "actions" in model.rig_file else plan_check(model, cycles[0] if cycles else None)
        self.layout = Layout(signature, self._warm_up(), has_reference=model.has_reference)
        self.can = Bus(self.layout, model.gap.can)
        record = np.zeros(1, self.layout.memory)
        self.variables: Any = record[0]
        self.variables["gap"] = checksum
        self._memory = record.view(np.uint8)
        views = self.layout.floats(record)
        self._measured, self._rewards, self._present, self._references, self._metrics, self._from_pc = views
        self.faults = Faults(model.gap.faults, signature, self.tick_s, self._event)
        self.on_sample: Callable[[], None] = lambda: None
        self.ticks = 0
        self._drive_ticks = self._reset_left = self._request = self._alive = 0
        self._waiting = self._driving = self._counting = False
        self._from_block: Floats | None = None
        self._command: Floats | None = None
        """In the last tick. None stands for the rig's own controller."""
        self._extremes: list[Floats] = []
        self._begin_drive()
        self._sample()

    @property
    def runs_ahead(self) -> bool:
        """Whether the rig is unpaced and in an episode of the RL block."""
        return not self.paced and bool(self._block_is_asked or self.block.variables["phase"] == Phase.RUNNING)

    @property
    def _block_is_asked(self) -> bool:
        return self.block.variables["episode_request"] not in (0, self.block.variables["episode"])

    def memory(self, address: int, length: int) -> NDArray[np.uint8] | None:
        """Live bytes, if they exist."""
        regions = self.block.memory, self._memory, self._rebuild.view(np.uint8)
        for start, region in zip((BLOCK_ADDRESS, RIG_ADDRESS, REBUILD_ADDRESS), regions, strict=True):
            if start <= address <= start + len(region) - length:
                return region[address - start : address - start + length]
        return None

    def advance_to(self, ticks: int) -> None:
        while self.ticks < ticks:
            self._advance(1)

    def written(self) -> None:
        """Call after every write from outside."""
        v = self.variables
        if self._rebuild[0]:
            self._rebuild_block()
        self.faults.corrupt(self.block.variables["calibration"], self.ticks)
        fed, self._alive = v["alive"] != self._alive, int(v["alive"])
        if v["code"] == v["clear"]:
            v["code"] = 0
        self._watch(0.0)
        if v["request"] != self._request:
            self._request, self._reset_left = int(v["request"]), self.reset_samples
            self._driving = self._counting = False
            self._event("reset_started")
        if not self.paced:
            self._hurry(fed)

    def _build_block(self, signature: Signature) -> None:
        policy, places = blank_policy(signature, self._hidden), {a.base: n for n, a in enumerate(signature.actions)}
        self.block, self.policy = CompiledBlock(policy, self._folder, CAPACITY), policy
        self._corrected = [places[signal.name] for signal in signature.measured if signal.name in places]

    def _rebuild_block(self) -> None:
        """What the owner of a real rig does by hand for a run with other additions: export, build and flash."""
        count, self._rebuild[0] = int(self._rebuild[0]), 0
        plant = self.model.signature
        try:
            signature = with_additions(plant, self._rebuild[1 : 1 + count])
            if len(signature.measured) != len(plant.measured) + sum(bool(a.base) for a in signature.actions):
                raise ValueError("it would have inputs that the rig does not measure")
            self._build_block(signature)
        except (ValueError, XilrlError) as error:
            self._event("block_not_built", cause=str(error))
            return
        self._from_block = None
        self.on_rebuild()
        self._event("block_built")

    def _warm_up(self) -> list[str]:
        """Compile now, and not while a minion waits for an answer. Returns the metrics of a whole episode."""
        scenario = Scenario(drive=self.cycles[0] if self.cycles else None)
        if self.model.cruises and not self.paced:  # The block is idle, so it moves nothing.
            Drive(self.model, scenario).cruise(self.block.native, 1, ours=False)
        drive = Drive(self.model, scenario)
        drive.step(drive.present.copy())
        self.model.idle()
        steps = scenario.drive.steps(self.model.signature.sample_time_s) if scenario.drive else self.model.episode_steps
        drive = Drive(self.model, scenario)
        for _ in range(min(steps, self.model.episode_steps)):
            if drive.step(None).ending:
                break
        return list(plant_metrics(self.model))

    def _hurry(self, fed: bool) -> None:
        block = self.block.variables
        while self._reset_left or block["load_request"] != block["load_done"]:
            self._advance(TICKS - self.ticks % TICKS)
        until, deadline = (self.ticks // TICKS + self._burst_steps * fed) * TICKS, time.monotonic() + _BURST_S
        while self.ticks < until and self.runs_ahead and time.monotonic() < deadline:
            if (periods := min(self._uneventful_periods(), (until - self.ticks) // TICKS)) > 1:
                self._cruise(periods)
            else:
                self._advance(TICKS - self.ticks % TICKS, watched=False)

    def _uneventful_periods(self) -> int:
        """How far the block's episode can go before it ends, its buffer fills, or a fault may strike."""
        block = self.block.variables
        running = block["phase"] == Phase.RUNNING.value and block["episode_request"] == block["episode"]
        if (
            not (self.model.cruises and running and self._driving and self.faults.over(self.ticks))
            or self.ticks % TICKS
        ):
            return 0
        rows = int(min(block["max_steps"], block["rows_fetched"] + CAPACITY)) - int(block["rows"])
        return min(rows, self._steps_left())

    def _steps_left(self) -> int:
        """A model need not know what comes after its episode, so it stands still from there on."""
        return int(self.variables["steps"] or 2**32) - self._drive_ticks // TICKS

    def _cruise(self, periods: int) -> None:
        """As `_advance` for each period, several times as fast."""
        block, ours = self.block.variables, self._ours() is not None
        first = int(block["rows"])
        periods, step = self._drive.cruise(self.block.native, periods, ours=ours)
        if ours:  # Of the last row, a recording takes no decisions.
            rows = block["experience"][np.arange(first - 1, block["rows"] + 1) % CAPACITY]
            applied = read_recording(self.policy, rows).decisions.applied
            self._note_commands(applied.min(axis=0), applied.max(axis=0))
        self._drive_ticks, self.ticks = self._drive_ticks + periods * TICKS, self.ticks + periods * TICKS
        self._sample(step)

    def _advance(self, ticks: int, *, watched: bool = True) -> None:
        """No further than to the next sample. The plant takes a whole step there, with the last tick's command."""
        if self._driving:
            self._command = self._ours()
            self._drive_ticks += ticks
        self.ticks += ticks
        if watched:
            self._watch(ticks * self.tick_s)
        if self.ticks % TICKS == 0:
            self._sample()

    def _ours(self) -> Floats | None:
        v = self.variables
        if v["control"] != Control.ENGAGED.value:
            return None
        command = self._from_pc.astype(np.float64) if v["enable"] == Enable.FROM_PC.value else self._from_block
        if command is not None:
            self._note_commands(command, command)
        return command

    def _note_commands(self, lowest: Floats, highest: Floats) -> None:
        least, most = self._extremes or (lowest, highest)
        self._extremes = [np.minimum(least, lowest), np.maximum(most, highest)]

    def _watch(self, elapsed_s: float) -> None:
        v = self.variables
        veto = bool(v["code"]) or not np.isfinite(self._from_pc).all()
        control = self._watchdog.step(elapsed_s, int(v["enable"]), int(v["alive"]), veto)
        if control == v["control"]:
            return
        if control == Control.ENGAGED:
            self._extremes = []
            self._event("engaged")
        elif v["control"] == Control.ENGAGED:
            self.block.stop()
            commands = {"commands": np.column_stack(self._extremes).ravel().tolist()} if self._extremes else {}
            self._event(Control(control).name.lower(), **commands)
        v["control"] = control

    def _sample(self, step: Step | None = None) -> None:
        """`step` is the one that has just ended, if the plant has taken it already."""
        v, block = self.variables, self.block.variables
        if self._reset_left:
            self._reset_left -= 1
            if not self._reset_left:
                self._event("reset_ended")
                self._begin_drive()
                self.faults.resets += 1
                v["ready"] = self._request
        with self._plant_code():
            if self._driving:
                self._heed(step or self._drive.step(self._command))
                self._measured[:] = self._drive.observations
            elif self._waiting and not self._reset_left and (v["start"] or self._block_is_asked):
                self._start_drive()
                self._measured[:] = self._drive.observations
            else:
                self._measured[:] = self.model.idle()
        self.faults.spoil(self._measured, self.ticks)
        self._rewards[:] = self._drive.rewards
        self._present[:] = block["present"] = self._drive.present
        self._references[:] = self._drive.reference[: len(self._references)]
        inputs = (
            np.append(self._measured, self._drive.reference[self._corrected]) if self._corrected else self._measured
        )
        was_running = block["phase"] == Phase.RUNNING.value
        action, flags = self.block.step(inputs, self._rewards)
        self._from_block = None if flags else action
        if was_running and flags:
            self._event("block_ended")
        if self._counting and self._drive_ticks and (not self._driving or (was_running and flags) or v["code"]):
            metrics, self._counting = plant_metrics(self.model), False  # The totals stay as the episode left them.
            self._metrics[:] = [metrics.get(name, np.nan) for name in self.layout.metrics]
        v["counter"] = self.ticks // TICKS % 2**32
        self.on_sample()

    def _heed(self, step: Step) -> None:
        self._driving = step.ending is None
        if step.ending == "interrupted":
            self._event("plant_interrupted", cause=step.cause)
        if step.ending == "failed":
            self._set_code(self.model.code, cause=step.cause)
        elif step.ending in ("terminated", "truncated"):
            self.variables["done"] = Done[step.ending.upper()]
            self.block.stop()
        elif code := self.faults.strike(self._drive_ticks, self.ticks):
            self._set_code(code)
        if self._driving and self._steps_left() <= 0:
            self._driving, self.variables["done"] = False, Done.TRUNCATED

    @contextmanager
    def _plant_code(self) -> Iterator[None]:
        """A plant that raises sets a trouble code that no rig file lists as harmless."""
        try:
            yield
        except (Exception, SystemExit):
            self._driving = self._waiting = False
            self._set_code(PLANT_RAISED, cause=users_traceback())

    def _set_code(self, code: int, **details: object) -> None:
        if not self.variables["code"]:
            self.variables["code"] = code
            self._event("trouble_code", code=f"{code:#06x}", **details)
            self._watch(0.0)
            self.block.stop()

    def _begin_drive(self) -> None:
        """The plant then waits, so that no result depends on how long we take to start it."""
        v, segment = self.variables, None
        if self.cycles:
            cycle = self.cycles[min(int(v["cycle"]), len(self.cycles) - 1)]
            start_s = max(min(float(np.nan_to_num(v["start_s"])), cycle.duration_s - 1), 0.0)
            segment = cycle.segment(start_s, cycle.duration_s)
        self._waiting, self._driving, self._counting, self._drive_ticks, v["done"] = True, False, True, 0, 0
        self._metrics[:] = np.nan
        with self._plant_code():
            self._drive = Drive(self.model, Scenario(seed=int(v["seed"]), drive=segment))

    def _start_drive(self) -> None:
        self._waiting, self._driving, self._command = False, True, None
        self._event("drive_started")

    def _event(self, name: str, **details: object) -> None:
        times = {"rig_s": round(self.ticks * self.tick_s, 6), "drive_s": round(self._drive_ticks * self.tick_s, 6)}
        self._note(name, **times, **details)
