"""One connection to a rig, and the episodes that are run over it."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from threading import Event

import numpy as np

from xilrl.errors import XilrlError
from xilrl.minion.rigs.attempt import Attempt
from xilrl.minion.rigs.clock import Clock
from xilrl.minion.rigs.guard import warm_up
from xilrl.minion.rigs.pc_loop import run_on_pc
from xilrl.minion.rigs.remote_block import RemoteBlock, as_built
from xilrl.minion.rigs.rig import LinkError, Rig
from xilrl.minion.rigs.rig_file import RigFile
from xilrl.minion.rigs.take import InterruptionError, TripError
from xilrl.minion.rigs.target import run_on_target
from xilrl.minion.rigs.wiring import Wiring
from xilrl.protocol.signature import Signature

Connect = Callable[[RigFile], Rig]
_BUILD_S = 60.0


class Session:
    """It asks for no permission: that is for the bridge and for `rig check` to do."""

    def __init__(self, file: RigFile, connect: Connect, clock: Clock, stop: Event) -> None:
        """Connects, and writes nothing."""
        self._file, self._connect, self._clock, self._stop = file, connect, clock, stop
        warm_up(file.signature, file.limits)
        self.broken = False
        self.block: RemoteBlock | None = None
        self._open()

    def rebuild_block(self) -> None:
        """Have a virtual rig build its RL block for the file's signature, unless it has. Hardware is left as it is."""
        if (
            not self.block
            or self.block.fits(self._file.signature)
            or not self.block.ask_for_build(self._file.signature)
        ):
            return None
        self.close()
        give_up_at = self._clock.now() + _BUILD_S
        while True:
            try:
                return self._open()
            except XilrlError:  # While it compiles it does not answer, and afterwards it has another A2L.
                if self._clock.now() > give_up_at or self._stop.is_set():
                    raise
                self._clock.sleep(0.2)

    def run(self, attempt: Attempt) -> None:
        """A fault on the rig or on the way to it ends the take, and is not raised."""
        wiring, take = self.wiring, attempt.take
        try:
            with wiring.explained():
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
            _infer_own_actions(attempt, wiring.file.signature)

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

    def _open(self) -> None:
        file, on_target = self._file, self._file.settings.policy_on == "target"
        with ExitStack() as stack:
            rig = self._connect(file)
            stack.callback(rig.close)
            self.wiring = Wiring(file, rig, self._clock, self._stop)
            if on_target and (built := as_built(self.wiring)) is not file:
                self.wiring = Wiring(built, rig, self._clock, self._stop)
            self.block = RemoteBlock(self.wiring) if on_target else None
            with self.wiring.explained():
                self.wiring.wait("send its signals", self._is_heard, 3 * file.period_s + 2 + self.wiring.hold_s)
            stack.pop_all()

    def _is_heard(self) -> bool:
        """On a bus, nothing is known until the first frames have come."""
        with suppress(LinkError):
            return self.wiring.sample().age_s < np.inf
        return False


def _infer_own_actions(attempt: Attempt, signature: Signature) -> None:
    """Of the rig's own controller. An action that the rig does not show throughout is given its fallback."""
    take, limits, steps = attempt.take, attempt.limits, max(attempt.take.rows - 1, 0)
    applied = take.decisions.applied
    applied[:] = limits.fallback
    for index, action in enumerate(signature.actions):
        # A readback has a sensor's noise, which would count as travel. But only it has passed a rate limit.
        choices = take.references[:steps, index], take.readbacks[1 : steps + 1, index]
        for values in choices[:: -1 if action.rate_limit else 1]:
            if np.isfinite(values).all():
                applied[:steps, index] = values.clip(limits.low[index], limits.high[index])
                take.shown += (action.name,)
                break
    take.decisions.wanted[:] = applied[:] = limits.rounded(applied)
