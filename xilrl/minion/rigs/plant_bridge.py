"""The bridge to hardware that a plant class with `stage = "hil"` drives."""

import logging
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from threading import Event

import numpy as np

from xilrl.errors import RigUnavailableError, XilrlError
from xilrl.minion.rigs.attempt import Attempt
from xilrl.minion.rigs.bridge import Bridge
from xilrl.minion.rigs.clock import WALL_CLOCK, Clock
from xilrl.minion.rigs.guard import GuardedController, warm_up
from xilrl.minion.rigs.logbook import Logbook
from xilrl.minion.rigs.plant_rig import PlantRig
from xilrl.minion.rigs.plant_session import Count, PlantSession
from xilrl.minion.rigs.take import InterruptionError, Take, TripError
from xilrl.minion.rigs.watch import NOISE_SAMPLES, Watch, measure_noise, sources
from xilrl.minion.rollout import plant_metrics
from xilrl.plants.catalogue import users_traceback
from xilrl.plants.plant import Plant, Step
from xilrl.plants.values import checked
from xilrl.policies.controller import plan_decisions
from xilrl.protocol.job import Scenario
from xilrl.protocol.record import Floats
from xilrl.protocol.signature import Signature
from xilrl.protocol.timing import RigIdentity

log = logging.getLogger(__name__)


class PlantBridge(Bridge):
    """No controller takes over from a class, so each episode ends with the actuators at their fallback."""

    _knows_reference = True

    def __init__(
        self,
        build: Callable[[], Plant],
        describe: Callable[[], PlantRig],
        run: Signature | None = None,
        *,
        trained: bool,
        explore: Mapping[str, float] = {},
        stop: Event | None = None,
        clock: Clock = WALL_CLOCK,
    ) -> None:
        """Building a class may open its hardware, so there is a plant only while this process holds the rig."""
        self._build, self._describe, self._rig = build, describe, describe()
        self._logbook = Logbook(self._rig)
        self._outage: Scenario | None = None
        self._recovery = 0.0
        """The samples that coming back from an outage has taken. The next job books them."""
        self._has_tried_to_arm = False
        super().__init__(run, trained, explore, stop, clock)
        warm_up(self._columns, self._limits)

    def make_ready(self) -> None:
        """Edited `guards` count from the next job on."""
        try:
            if (rig := self._describe()).digest != self._rig.digest:
                self.rest()
                self._rig, self._logbook = rig, Logbook(rig)
                self._hold()
        except RigUnavailableError:
            raise
        except XilrlError as error:
            self.rest()
            raise RigUnavailableError(f"the class has been edited, and {error}") from None
        super().make_ready()

    def _connect(self, stack: ExitStack) -> None:
        try:
            plant = self._build()
        except XilrlError as error:
            raise (RigUnavailableError(str(error)) if self._outage else error) from None
        stack.callback(plant.close)
        self.signature, self.has_reference, self._limits = plant.signature, plant.has_reference, self._rig.limits(plant)
        self._rig.require_serves(self.served, has_reference=self.has_reference)
        self._columns = self.signature.with_additions_of(self.served)
        places = {action.name: index for index, action in enumerate(self.signature.actions)}
        self._corrected = {name: places[name] for name in sources(self._columns) if name in places}
        self._reference = self._limits.fallback
        self.identity = RigIdentity(name=self._rig.name, serial=self._logbook.serial())
        self._session = PlantSession(plant, self._clock)
        stack.enter_context(suppress(InterruptionError))
        stack.callback(self._fall_back, self._count_recovery)

    def _prepare(self) -> None:
        """After an outage, the hardware is back once it has taken the fallback."""
        if self._outage is None:
            return
        try:
            with suppress(InterruptionError):
                if self._session.guard:
                    self._fall_back(self._count_recovery)
                    self._outage = None
            if self._outage:  # Some take no step before a reset.
                taken: list[float] = []
                self._session.reset(self._outage, self._limits, taken.append)
                self._count_recovery(sum(taken))  # Not before: a reset that fails has only waited for the hardware.
                self._fall_back(self._count_recovery)
                self._outage = None
        except InterruptionError as error:
            raise RigUnavailableError(f"{self._rig.source} does not respond: {error}") from None

    def _count_recovery(self, samples: float) -> None:
        self._recovery += samples

    def _watch(self) -> Watch:
        return self._rig.watch(self._columns, self._logbook.armed() or {})

    def _drive(self, attempt: Attempt) -> None:
        take = attempt.take
        try:
            armed = self._logbook.armed()
            if (armed is None or self._corrected.keys() - armed.keys()) and not self._has_tried_to_arm:
                self._arm(attempt)
                attempt.upkeep_s = attempt.spent.reset_s
            self._episode_steps(attempt)
        except (TripError, InterruptionError) as reason:
            take.end(reason)
            self._outage = None if self._session.guard else attempt.job.scenario
        finally:
            take.metrics = plant_metrics(self._session.plant) if take.rows else {}
            try:
                self._fall_back(attempt.count_reset)
            except InterruptionError as error:
                log.error("%s has not confirmed its fallback: %s", self._rig.source, error)
                self._outage = attempt.job.scenario

    def _episode_steps(self, attempt: Attempt) -> None:
        job, take, signature = attempt.job, attempt.take, self._columns
        first, guard = self._session.reset(job.scenario, attempt.limits, attempt.count_reset)
        recovery, self._recovery = self._recovery, 0.0
        attempt.count_reset(recovery)
        controller = GuardedController(job.policy.signature if job.policy else signature, job.policy, guard)
        take.present = guard.last.copy()
        self._record(Step(first, take.watch.harmless[len(signature.measured) :]), take)  # There are no rewards yet.
        for step in range(take.steps):
            if job.policy is None:
                take.decisions.wanted[step] = self._reference if self._corrected else self._ask_reference()
            self._heed_stop()
            command = controller.command(take.signals[step, : len(signature.measured)], take.decisions, step)
            if ending := self._record(self._session.step(command), take).ending:
                take.finish(ending)
                return

    def _arm(self, attempt: Attempt) -> None:
        """Measure each signal's noise, at the fallback. A plant that trips there is not held again in this run."""
        _, guard = self._session.reset(attempt.job.scenario, self._limits, attempt.count_reset)
        samples: list[Floats] = []
        while len(samples) < NOISE_SAMPLES:
            self._heed_stop()
            step = self._session.step(guard.admit(self._limits.fallback))
            attempt.count_reset(1)
            try:
                self._record(step, take := Take(attempt.take.watch, plan_decisions(None, np.zeros((0, 1)))))
            except TripError as reason:
                self._has_tried_to_arm = True
                raise TripError(f"at its fallback, where its noise was to be measured, {reason}") from None
            samples += [take.signals[0]] * np.array_equal(guard.last, self._limits.fallback)
            if step.ending:
                self._has_tried_to_arm = True
                return
        armed = {name: noise.frozen_after for name, noise in measure_noise(self._columns, np.array(samples)).items()}
        self._logbook.note_check(passed=True, armed=dict.fromkeys(self._corrected, 0) | armed)
        attempt.take.watch = self._watch()

    def _record(self, step: Step, take: Take) -> Step:
        take.add(self._sample(step))
        if step.ending == "failed":
            raise TripError(step.cause)
        return step

    def _heed_stop(self) -> None:
        if self._stop.is_set():
            raise InterruptionError("the minion was stopped")

    def _sample(self, step: Step) -> Floats:
        """For a correction the reference is asked here, and only here: asking twice in a step may wind it up."""
        try:
            measured = checked(step.observations, self.signature.measured, "observation")
            terms = checked(step.rewards, self.signature.plant_rewards, "reward")
            if self._corrected and not step.ending:
                self._reference = self._ask_reference()
        except XilrlError as error:
            raise InterruptionError(str(error)) from None
        return np.concatenate([measured, self._reference[[*self._corrected.values()]], terms])[None]

    def _ask_reference(self) -> Floats:
        return checked(self._session.reference(), self.signature.actions, "reference action").copy()

    def _fall_back(self, count: Count) -> None:
        """A class that breaks on the way locks the rig."""
        try:
            self._session.fall_back(count)
        except InterruptionError:
            raise
        except Exception:
            self._session.guard = None
            log.error("%s has not confirmed its fallback:\n%s", self._rig.source, report := users_traceback())
            self._logbook.stop(f"its actuators could not be brought to their fallback: {report.splitlines()[-1]}")
