"""The policy on the target: the RL block runs it, and we watch and fetch."""

from contextlib import nullcontext

import numpy as np

from xilrl.deploy.block import Phase, read_present, read_recording, row_size
from xilrl.deploy.watchdog import Control, Enable
from xilrl.minion.rigs.attempt import Attempt
from xilrl.minion.rigs.clock import punctual
from xilrl.minion.rigs.heartbeat import Heartbeat
from xilrl.minion.rigs.remote_block import UNSEEN, RemoteBlock
from xilrl.minion.rigs.take import InterruptionError, Take
from xilrl.minion.rigs.watch import references_in
from xilrl.minion.rigs.wiring import Wiring
from xilrl.protocol.record import Floats

_POLLS_PER_SAMPLE = 4


def run_on_target(wiring: Wiring, block: RemoteBlock, attempt: Attempt) -> None:
    """Fill its take from a block that holds its policy. Without one, only watch the rig's own controller."""
    policy, scenario, take = attempt.job.policy, attempt.job.scenario, attempt.take
    table = np.zeros((take.steps + 1, row_size(block.idle_policy)))
    heartbeat = Heartbeat(wiring, _patience_s(wiring))
    hurry = punctual(collecting=True) if wiring.file.settings.paced else nullcontext()
    try:
        with block.fetching(), hurry, heartbeat, wiring.borrowed():
            enable = Enable.FROM_BLOCK if policy else Enable.RELEASE
            engage(wiring, enable)
            with heartbeat.transferring(wiring.clock.now()):
                if policy:
                    take.require_sound((sample := wiring.sample()).signals)
                block.arm(wiring.guard(attempt.limits, sample) if policy else None)
                number = block.start(take.steps, scenario)
            _follow(wiring, block, heartbeat, number, enable, table, take)
    finally:
        block.stop()
        present = read_present(block.idle_policy, table)
        if policy:
            take.present = present[0] if take.rows else None
            for ours, recorded in zip(
                take.decisions, read_recording(policy, table.astype(np.float32)).decisions, strict=True
            ):
                ours[:] = recorded
        else:
            take.readbacks[:] = np.where(present == np.float32(UNSEEN), np.nan, present)
            take.references[:] = references_in(wiring.file.signature, take.signals)


def engage(wiring: Wiring, enable: Enable, actions: Floats | None = None) -> None:
    """Before the block starts, so that its first step is already applied."""

    def handed_over() -> bool:
        wiring.command(enable, actions)
        return enable == Enable.RELEASE or wiring.sample().control != Control.RELEASED

    wiring.wait("hand over control", handed_over, 4 * wiring.file.period_s + 1)


def _follow(
    wiring: Wiring, block: RemoteBlock, heartbeat: Heartbeat, number: int, enable: Enable, table: Floats, take: Take
) -> None:
    clock, period = wiring.clock, wiring.file.period_s
    started = moved = clock.now()
    while True:
        wiring.heed_stop()
        wiring.command(enable)
        with heartbeat.transferring(moved):
            phase, rows = block.progress(number)
            # The watchdog latches. So if we are in charge after these rows were counted, we were for all of them.
            sample = wiring.sample()
            if (sample.code or sample.done) and phase == Phase.RUNNING:  # The block may have recorded the end since.
                phase, rows = block.progress(number)
                if phase == Phase.RUNNING:  # The target let it run on, so the new rows are not surely ours.
                    rows = take.rows
            if enable:
                sample.require_control()
            first = take.rows
            block.fetch(number, table, first, rows)
        take.add(table[first:rows, : take.signals.shape[1]])
        take.heed_code(sample.code)
        if sample.ending and phase in (Phase.RUNNING, Phase.STOPPED):
            take.finish(sample.ending)
            return
        if phase == Phase.FINISHED:
            return
        if phase != Phase.RUNNING:
            raise InterruptionError(f"the RL block ended the episode: {_ENDS.get(phase, phase.name.lower())}")
        if rows > first:
            moved = clock.now()
        if clock.now() - moved > _patience_s(wiring) or clock.now() - started > 1.2 * take.steps * period + 10:
            raise InterruptionError(f"the RL block fell behind at step {rows}")
        if rows - first <= _POLLS_PER_SAMPLE:  # Otherwise the rig is faster than we are.
            clock.sleep(period / _POLLS_PER_SAMPLE)


def _patience_s(wiring: Wiring) -> float:
    """The longest that the block may drive without our seeing a new row."""
    return 3 * wiring.file.period_s + 1


_ENDS = {
    Phase.FAULT: "a signal or the policy's result is not finite, or a signal or a correction's reference implausible",
    Phase.STOPPED: "the target stopped it",
    Phase.BUFFER_FULL: "its buffer is full",
    Phase.REFUSED: "the weights in its memory are damaged",
    Phase.OUT_OF_LIMITS: "an actuator stands too far beyond its limits to take over",
}
