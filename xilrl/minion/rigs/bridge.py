"""Running a master's jobs on hardware, as far as its limits and its logbook allow."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import ExitStack
from threading import Event

import numpy as np

from xilrl.errors import XilrlError
from xilrl.minion.rigs.attempt import Attempt, Meter
from xilrl.minion.rigs.clock import Clock
from xilrl.minion.rigs.logbook import Logbook
from xilrl.minion.rigs.safety import ActionLimits
from xilrl.minion.rigs.watch import Watch, sources
from xilrl.policies.controller import Decisions
from xilrl.policies.terms import episode_of
from xilrl.protocol.episode import Episode
from xilrl.protocol.job import Job
from xilrl.protocol.signature import Signature
from xilrl.protocol.timing import RigIdentity, RigTime, Timing

OVERRUN = 0.1
"""A command that is later than this share of the period counts as an overrun."""


class Bridge(ABC):
    """The guards that all hardware has, whether a rig file describes it or a plant class drives it."""

    signature: Signature
    """The plant's."""
    has_reference: bool
    identity: RigIdentity
    _logbook: Logbook
    _limits: ActionLimits
    _speed = 1.0
    _knows_reference = False
    """Whether the reference controller's actions pass through here."""

    def __init__(
        self, run: Signature | None, trained: bool, explore: Mapping[str, float], stop: Event | None, clock: Clock
    ) -> None:
        """`run` is the run's signature. `trained` says whether its policies have proved themselves elsewhere.

        `explore` is how much the run asks for, by action. Nothing moves yet.
        """
        self._run = run
        self._trained, self._explore, self._stop, self._clock = trained, explore, stop or Event(), clock
        self._held: ExitStack | None = None
        self._hold()

    @property
    def limits(self) -> ActionLimits:
        """The rig's, with less exploration where the run asks for less."""
        asked = [self._explore.get(action.name, np.inf) for action in self.signature.actions]
        return self._limits._replace(explore=np.minimum(self._limits.explore, asked))

    @property
    def served(self) -> Signature:
        """The run's signature. A run of another plant is refused by its master, which is told `signature`."""
        return self.signature if self._run is None or self._run.mismatches(self.signature) else self._run

    def make_ready(self) -> None:
        """Raises a `RigUnavailableError` unless the rig can take a job now."""
        with ExitStack() as otherwise:
            otherwise.callback(self.rest)  # Whoever puts it right needs the rig.
            self._hold()
            self._prepare()
            self._logbook.require_released()
            otherwise.pop_all()

    def rest(self) -> None:
        """Leave the rig to other programs until the next job."""
        held, self._held = self._held, None
        if held:
            held.close()

    def close(self) -> None:
        self.rest()

    def run(self, job: Job, meter: Meter = lambda spent: None) -> Episode:
        self._admit(job)
        self.make_ready()
        started = self._clock.now()

        def with_waiting(spent: RigTime) -> RigTime:
            """What no purpose explains was waiting. On an unpaced rig, the purposes explain more than has elapsed."""
            elapsed_s, idle_s = (
                (moment - self._counted_until) * self._speed for moment in (self._clock.now(), started)
            )
            return spent.model_copy(update={"waiting_s": max(elapsed_s - spent.total_s, idle_s)})

        attempt = Attempt(
            job, self.limits, self._watch(), self.signature.sample_time_s, lambda s: meter(with_waiting(s))
        )
        self._logbook.begin_episode()
        try:
            self._drive(attempt)
        finally:
            spent, self._counted_until = with_waiting(attempt.spent), self._clock.now()
            meter(spent)
        take = attempt.take
        take.keep(job.max_steps)
        if take.code:
            self._logbook.may_clear(take.code)  # One that is not listed stops the rig now, not at the next job.
        self._logbook.end_episode(take.cause or None)
        return self._episode(attempt, spent, self._clock.now() - started)

    def _admit(self, job: Job) -> None:
        """A job that does not suit the rig is refused before it can count as a trip."""
        if job.policy and (mismatches := job.policy.signature.mismatches(self.signature)):
            raise XilrlError(f"the policy does not suit {self._logbook.source}: {'; '.join(mismatches[:10])}")
        if job.policy and sources(job.policy.signature) != sources(self.served):
            raise XilrlError("the policy and its run disagree about whether it corrects the rig's own controller")

    def _hold(self) -> None:
        self._logbook.require_permission(trained=self._trained)
        if self._held is None:
            with ExitStack() as stack:
                stack.enter_context(self._logbook.exclusive())
                self._connect(stack)
                self._held, self._counted_until = stack.pop_all(), self._clock.now()

    @abstractmethod
    def _connect(self, stack: ExitStack) -> None:
        """Set `identity`, and move nothing. `stack` is closed when the rig is left to others."""

    @abstractmethod
    def _prepare(self) -> None:
        """Mend what the last episode has left, or raise a `RigUnavailableError`."""

    @abstractmethod
    def _watch(self) -> Watch: ...

    @abstractmethod
    def _drive(self, attempt: Attempt) -> None:
        """Fill its take. However that ends, the actuators are no longer the policy's afterwards."""

    def _episode(self, attempt: Attempt, spent: RigTime, wall_s: float) -> Episode:
        take, signature = attempt.take, attempt.job.policy.signature if attempt.job.policy else self.served
        steps, measured = max(take.rows - 1, 0), len(signature.measured)
        signals = take.signals[: steps + 1] if take.rows else np.zeros_like(take.signals[:1])
        decisions = Decisions(*(table[:steps] for table in take.decisions))
        lateness_s = np.array(take.lateness_s)
        return episode_of(
            signature,
            signals[:, :measured],
            signals[1:, measured:],
            decisions,
            present=take.present,
            ending=take.ending,
            cause=take.cause,
            metrics=take.metrics | ({"trouble_code": take.code} if take.code else {}),
            plant_s=spent.training_s + spent.validation_s + spent.reset_s,
            wall_s=wall_s,
            timing=Timing(
                spent=spent,
                upkeep_s=attempt.upkeep_s,
                rig=self.identity,
                knows_reference=self._knows_reference,
                shown=take.shown,
                limits=self._limits.imposed(self.signature.sample_time_s),
                unwatched=take.watch.unwatched(signature),
                overruns=int((lateness_s > OVERRUN * self.signature.sample_time_s / self._speed).sum()),
                lateness_s=lateness_s,
                sample_age_s=np.array(take.sample_age_s),
            ),
        )
