"""Running a master's jobs on a rig, as far as the rig file and the logbook allow."""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from threading import Event

import numpy as np

from xilrl.errors import RigUnavailableError, XilrlError
from xilrl.minion.rigs import catalogue
from xilrl.minion.rigs.clock import WALL_CLOCK, Clock
from xilrl.minion.rigs.logbook import Logbook
from xilrl.minion.rigs.pc_loop import OVERRUN
from xilrl.minion.rigs.rig import LinkError
from xilrl.minion.rigs.rig_file import RigFile
from xilrl.minion.rigs.session import Connect, Session
from xilrl.minion.rigs.take import Take
from xilrl.minion.rigs.wiring import InterruptionError
from xilrl.policies.controller import Decisions
from xilrl.policies.terms import reward_terms
from xilrl.protocol.episode import Episode
from xilrl.protocol.job import Job, Task
from xilrl.protocol.timing import RigIdentity, RigTime, Timing

_RECONNECT_S = 15.0

Meter = Callable[[RigTime], None]
"""Is told the rig's time that a job has taken so far, as often as once in a step. It must not block."""


class Bridge:
    has_reference = True
    """It is the rig's own controller."""

    def __init__(
        self,
        file: RigFile,
        *,
        trained: bool,
        stop: Event | None = None,
        clock: Clock = WALL_CLOCK,
        connect: Connect = catalogue.connect,
    ) -> None:
        """`trained` says whether the policies to come have learned anything before they meet this rig."""
        self.signature = file.signature
        self._file, self._clock, self._stop, self._connect = file, clock, stop or Event(), connect
        self._logbook = Logbook(file)
        self._logbook.require_permission(trained=trained)
        with ExitStack() as stack:
            stack.enter_context(self._logbook.exclusive())
            self._session = Session(file, connect, clock, self._stop)
            self._lock = stack.pop_all()
        self._counted_until = clock.now()

    @property
    def identity(self) -> RigIdentity:
        return RigIdentity(name=self._file.settings.name)

    def make_ready(self) -> None:
        """Raises a `RigUnavailableError` unless the rig can take a job now."""
        self._logbook.require_ready()
        self._make_ready()

    def rest(self) -> None:
        """Leave the rig to other programs until the next job."""

    def run(self, job: Job, meter: Meter = lambda spent: None) -> Episode:
        self._admit(job)
        self._logbook.require_ready()
        if recorded := self._logbook.references.recall(job):
            return recorded
        self._make_ready()
        self._logbook.require_released()
        started = self._clock.now()
        self._logbook.begin_episode()
        take, spent = self._session.run(job)
        meter(spent)
        if take.code:
            self._logbook.may_clear(take.code)  # One that is not listed stops the rig now, not at the next job.
        self._logbook.end_episode(take.cause or None)
        episode = self._episode(take, spent, self._clock.now() - started)
        self._logbook.references.keep(job, episode)
        return episode

    def close(self) -> None:
        with self._lock:
            self._session.close()

    def _admit(self, job: Job) -> None:
        """A job that does not suit the rig is refused before it can count as a trip."""
        # The limits that are applied are the policy's own, and that comes from the master.
        if job.policy and (mismatches := job.policy.signature.mismatches(self.signature)):
            raise XilrlError(f"the policy does not suit {self._file.path}: {'; '.join(mismatches[:10])}")
        if job.policy and self._session.block:
            self._session.block.require_fit(job.policy)
        if job.scenario.drive:
            self._file.cycle_number(job.scenario.drive.name)

    def _make_ready(self) -> None:
        """Have a working link and no trouble code, unless that code stops the rig."""
        give_up_at = self._clock.now() + _RECONNECT_S
        while True:
            try:
                if self._session.broken:
                    self._session.close()
                    self._session = Session(self._file, self._connect, self._clock, self._stop)
                wiring = self._session.wiring
                # A bus hands over what it has buffered first.
                sample = wiring.next_sample() if self._session.block is None else wiring.sample()
                if sample.code and self._logbook.may_clear(sample.code):
                    wiring.clear_code(sample.code)
                return
            except (LinkError, InterruptionError) as error:
                self._session.broken = True
                if self._clock.now() > give_up_at or self._stop.is_set():
                    raise RigUnavailableError(str(error)) from None
                self._clock.sleep(0.2)

    def _episode(self, take: Take, spent: RigTime, wall_s: float) -> Episode:
        steps, measured = max(take.rows - 1, 0), len(self.signature.measured)
        signals = take.signals[: steps + 1] if take.rows else np.zeros_like(take.signals[:1])
        decisions = Decisions(*(table[:steps] for table in take.decisions))
        plant_s = spent.training_s + spent.validation_s + spent.reset_s
        now, speed = self._clock.now(), self._file.settings.speed
        elapsed_s, self._counted_until = (now - self._counted_until) * speed, now
        # What no purpose explains was waiting. On an unpaced rig, the purposes explain more than has elapsed.
        waiting_s = max(elapsed_s - spent.total_s, elapsed_s - wall_s * speed, 0.0)
        lateness_s = np.array(take.lateness_s)
        return Episode(
            observations=signals[:, :measured],
            distribution=decisions.distribution,
            sampled=decisions.sampled,
            applied=decisions.applied,
            terms=reward_terms(self.signature, signals[1:, measured:], decisions, take.ending == "failed"),
            ending=take.ending,
            cause=take.cause,
            metrics=take.metrics | ({"trouble_code": take.code} if take.code else {}),
            plant_s=plant_s,
            wall_s=wall_s,
            timing=Timing(
                spent=spent.replace(waiting_s=waiting_s),
                rig=self.identity,
                overruns=int((lateness_s > OVERRUN * self._file.period_s).sum()),
                lateness_s=lateness_s,
                sample_age_s=np.array(take.sample_age_s),
            ),
        )


def bridge_maker(rig: str | Path, stop: Event) -> Callable[[Task], Bridge]:
    """What can be refused without a master is refused now."""
    file = RigFile.read(rig)
    catalogue.find_driver(file.settings.driver)
    Logbook(file).require_ready()
    return lambda task: Bridge(file, trained=task.trained, stop=stop)
