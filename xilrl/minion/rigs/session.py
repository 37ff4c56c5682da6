"""One connection to a rig, and the episodes that are run over it."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from threading import Event

import numpy as np

from xilrl.minion.rigs.attempt import Attempt
from xilrl.minion.rigs.clock import Clock
from xilrl.minion.rigs.pc_loop import run_on_pc
from xilrl.minion.rigs.rig import LinkError, Rig
from xilrl.minion.rigs.rig_file import RigFile
from xilrl.minion.rigs.take import InterruptionError, TripError
from xilrl.minion.rigs.target import RemoteBlock, run_on_target
from xilrl.minion.rigs.wiring import Wiring
from xilrl.minion.rollout import warm_up_controller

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

    def run(self, attempt: Attempt) -> None:
        """A fault on the rig or on the way to it ends the take, and is not raised."""
        wiring, take = self.wiring, attempt.take
        try:
            self.prepare(attempt)
            if self.block:
                run_on_target(wiring, self.block, attempt)
            else:
                run_on_pc(wiring, attempt)
        except (TripError, InterruptionError, LinkError) as reason:
            self.broken = isinstance(reason, LinkError)
            take.end(reason)
        try:
            if not self.broken:
                take.metrics, take.code = wiring.metrics(), wiring.sample().code
                take.heed_code(0 if take.cause else take.code)  # One that came with the last step.
        except TripError as reason:
            take.end(reason)
        except LinkError:
            self.broken = True
        if attempt.job.policy is None:
            take.decisions.wanted[:] = take.decisions.applied[:] = attempt.limits.fallback

    def prepare(self, attempt: Attempt) -> None:
        """Undo what a killed minion may have left, load the weights and reset the rig."""
        wiring, settings = self.wiring, self.wiring.file.settings
        wiring.release()
        started = wiring.clock.now()
        if self.block:
            self.block.stop()
            attempt.count_steps(self.block.drop_unfetched())
            self.block.load(attempt.job.policy)
        attempt.book(transfer_s=(wiring.clock.now() - started) * (settings.speed if settings.paced else 1.0))
        wiring.reset(attempt.job.scenario, attempt.take.steps, attempt.count_reset)

    def close(self) -> None:
        self.wiring.rig.close()

    def _is_heard(self) -> bool:
        """On a bus, nothing is known until the first frames have come."""
        with suppress(LinkError):
            return self.wiring.sample().age_s < np.inf
        return False
