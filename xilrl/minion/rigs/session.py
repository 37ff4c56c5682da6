"""One connection to a rig, and the episodes that are run over it."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from threading import Event

import numpy as np

from xilrl.minion.rigs.clock import Clock
from xilrl.minion.rigs.pc_loop import run_on_pc
from xilrl.minion.rigs.rig import LinkError, Rig
from xilrl.minion.rigs.rig_file import RigFile
from xilrl.minion.rigs.take import Take, TripError
from xilrl.minion.rigs.target import RemoteBlock, run_on_target
from xilrl.minion.rigs.wiring import InterruptionError, Wiring
from xilrl.minion.rollout import exploration_noise, warm_up_controller
from xilrl.policies.controller import plan_decisions
from xilrl.protocol.job import Job
from xilrl.protocol.timing import RigTime

Connect = Callable[[RigFile], Rig]


class Session:
    """It asks for no permission: that is for the bridge and for `rig check` to do."""

    def __init__(self, file: RigFile, connect: Connect, clock: Clock, stop: Event) -> None:
        """Connects, and writes nothing."""
        on_target = file.settings.policy_on == "target"
        if not on_target:
            warm_up_controller(file.signature)
        self.broken = False
        with ExitStack() as stack:
            rig = connect(file)
            stack.callback(rig.close)
            self.wiring = wiring = Wiring(file, rig, clock, stop)
            self.block = RemoteBlock(wiring) if on_target else None
            wiring.wait("send its signals", self._is_heard, 3 * file.period_s + 2)
            stack.pop_all()

    def run(self, job: Job) -> tuple[Take, RigTime]:
        """A fault on the rig or on the way to it ends the take, and is not raised."""
        wiring, file = self.wiring, self.wiring.file
        # Only later samples show whether the last ones came from a frozen sensor.
        watched = max(sensor.frozen_after or 1 for sensor in file.sensors.values())
        overtime = watched - 1 if job.scenario.purpose == "train" else 0
        noise = exploration_noise(job.scenario, job.max_steps + overtime, len(file.signature.actions))
        take, spent = Take(file, plan_decisions(job.policy, noise)), RigTime()
        try:
            spent = self.prepare(job)
            if self.block:
                run_on_target(wiring, self.block, job.policy, job.scenario, take)
            else:
                run_on_pc(wiring, job.policy, take)
        except (TripError, InterruptionError, LinkError) as reason:
            self.broken = isinstance(reason, LinkError)
            take.end(reason)
        try:
            if not self.broken:
                take.metrics, take.code = wiring.metrics(), wiring.sample().code
        except LinkError:
            self.broken = True
        driven_s = max(take.rows - 1, 0) * file.signature.sample_time_s
        if take.rows > job.max_steps + (take.ending == "failed"):
            take.rows, take.ending, take.cause = job.max_steps + 1, "truncated", ""
        if job.policy is None:
            take.decisions.wanted[:] = take.decisions.applied[:] = wiring.rest
        purpose = "training_s" if job.scenario.purpose == "train" else "validation_s"
        return take, spent.replace(**{purpose: driven_s})

    def prepare(self, job: Job) -> RigTime:
        """Undo what a killed minion may have left, load the weights and reset the rig."""
        wiring = self.wiring
        wiring.release()
        started = wiring.clock.now()
        if self.block:
            self.block.stop()
            self.block.load(job.policy)
        transfer_s = (wiring.clock.now() - started) * wiring.file.settings.speed
        return RigTime(transfer_s=transfer_s, reset_s=wiring.reset(job.scenario))

    def close(self) -> None:
        self.wiring.rig.close()

    def _is_heard(self) -> bool:
        """On a bus, nothing is known until the first frames have come."""
        with suppress(LinkError):
            return self.wiring.sample().age_s < np.inf
        return False
