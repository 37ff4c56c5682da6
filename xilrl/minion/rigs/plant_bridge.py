"""The bridge to hardware that a plant class with `stage = "hil"` drives."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from threading import Event, Thread

import numpy as np

from xilrl.errors import RigUnavailableError, XilrlError
from xilrl.minion.rigs.attempt import Attempt
from xilrl.minion.rigs.bridge import Bridge
from xilrl.minion.rigs.clock import WALL_CLOCK, Clock
from xilrl.minion.rigs.guard import Guard, GuardedController
from xilrl.minion.rigs.logbook import Logbook
from xilrl.minion.rigs.plant_rig import PlantRig
from xilrl.minion.rigs.rig import LinkError
from xilrl.minion.rigs.take import InterruptionError, TripError
from xilrl.minion.rigs.watch import NOISE_SAMPLES, Watch, measure_noise
from xilrl.minion.rollout import plant_metrics, warm_up_controller
from xilrl.plants.catalogue import users_traceback
from xilrl.plants.compiled import ENDINGS
from xilrl.plants.plant import Plant, Step, Values
from xilrl.plants.values import checked
from xilrl.protocol.job import Scenario
from xilrl.protocol.record import Floats
from xilrl.protocol.timing import RigIdentity

log = logging.getLogger(__name__)

Count = Callable[[float], None]
"""Is told how many more sample times the rig has been in use."""


class PlantBridge(Bridge):
    """No controller takes over from a class, so each episode ends with the actuators at their fallback."""

    _knows_reference = True

    def __init__(
        self,
        plant: Plant,
        rig: PlantRig,
        *,
        trained: bool,
        explore: Mapping[str, float] = {},
        stop: Event | None = None,
        clock: Clock = WALL_CLOCK,
    ) -> None:
        """It takes `plant` over, and closes it."""
        self._plant, self.signature, self.has_reference = plant, plant.signature, plant.has_reference
        self._guard: Guard | None = None
        """While the actuators are away from their fallback."""
        self._arrived = True
        """Whether the last command is known to have."""
        self._outage: Scenario | None = None
        self._recovery = 0.0
        """The samples that coming back from an outage has taken. The next job books them."""
        with ExitStack() as otherwise:
            otherwise.callback(plant.close)
            self._rig, self._logbook, self._limits = rig, Logbook(rig), rig.limits(plant)
            warm_up_controller(self.signature)
            super().__init__(trained, explore, stop, clock)
            otherwise.pop_all()

    def close(self) -> None:
        try:
            with suppress(InterruptionError):
                self._fall_back()
        finally:
            super().close()
            self._plant.close()

    def _connect(self, stack: ExitStack) -> None:
        self.identity = RigIdentity(name=self._rig.name, serial=self._logbook.serial())

    def _prepare(self) -> None:
        """After an outage, the hardware is back once it has taken the fallback."""
        if self._outage is None:
            return
        try:
            with suppress(InterruptionError):
                if self._guard:
                    self._fall_back(self._count_recovery)
                    self._outage = None
            if self._outage:  # Some take no step before a reset.
                taken: list[float] = []
                self._reset(self._outage, taken.append)
                self._count_recovery(sum(taken))  # Not before: a reset that fails has only waited for the hardware.
                self._fall_back(self._count_recovery)
                self._outage = None
        except InterruptionError as error:
            raise RigUnavailableError(f"{self._rig.source} does not respond: {error}") from None

    def _count_recovery(self, samples: float) -> None:
        self._recovery += samples

    def _watch(self) -> Watch:
        return self._rig.watch(self.signature, self._logbook.armed() or {})

    def _drive(self, attempt: Attempt) -> None:
        take = attempt.take
        try:
            if self._logbook.armed() is None:
                self._arm(attempt)
            self._episode_steps(attempt)
        except (TripError, InterruptionError) as reason:
            take.end(reason)
            self._outage = None if self._guard else attempt.job.scenario
        finally:
            take.metrics = plant_metrics(self._plant) if take.rows else {}
            try:
                self._fall_back(attempt.count_reset)
            except InterruptionError as error:
                log.error("%s has not taken its fallback: %s", self._rig.source, error)
                self._outage = attempt.job.scenario

    def _episode_steps(self, attempt: Attempt) -> None:
        job, take, signature = attempt.job, attempt.take, self.signature
        first, guard = self._reset(job.scenario, attempt.count_reset)
        recovery, self._recovery = self._recovery, 0.0
        attempt.count_reset(recovery)
        guard.limits = attempt.limits
        controller = GuardedController(job.policy.signature if job.policy else signature, job.policy, guard)
        no_rewards_yet = take.watch.harmless[len(signature.measured) :]
        take.add(self._sample(first, no_rewards_yet))
        for step in range(take.steps):
            self._heed_stop()
            if job.policy is None:
                take.decisions.wanted[step] = checked(self._plant.reference(), signature.actions, "action")
            measured = take.signals[step, : len(signature.measured)]
            observations, rewards, ending, cause = self._step(controller.command(measured, take.decisions, step))
            take.add(self._sample(observations, rewards))
            if ending == "failed":
                raise TripError(cause)
            if ending:
                take.finish(ending)
                return

    def _arm(self, attempt: Attempt) -> None:
        """Measure each signal's noise, with the actuators at their fallback."""
        _, guard = self._reset(attempt.job.scenario, attempt.count_reset)
        samples = np.zeros((0, len(attempt.take.watch.labels)))
        while len(samples) < NOISE_SAMPLES:
            self._heed_stop()
            step = self._step(guard.admit(self._limits.fallback))
            attempt.count_reset(1)
            if np.array_equal(guard.last, self._limits.fallback):
                samples = np.vstack([samples, self._sample(step.observations, step.rewards)])
            if step.ending:
                break
        noises = measure_noise(self.signature, samples)
        self._logbook.note_check(passed=True, armed={name: noise.frozen_after for name, noise in noises.items()})
        unwatched = ", ".join(signal.name for signal in self.signature.measured if signal.name not in noises)
        log.info("Signals that show too little noise to be found frozen: %s", unwatched or "none")
        attempt.take.watch = self._watch()

    def _reset(self, scenario: Scenario, count: Count) -> tuple[Values, Guard]:
        plant, actions = self._plant, self.signature.actions
        with _timed(count, self.signature.sample_time_s, self._clock), _outages():
            observations, told = plant.reset(scenario), plant.readback()
        if told is None and np.isfinite(self._limits.largest_change).any():
            raise XilrlError(f"{self._rig.source} has a rate limit, so its `readback` must not return None")
        present = self._limits.fallback if told is None else checked(told, actions, "readback")
        self._guard, self._arrived = Guard(self.signature, self._limits, present), True
        return observations, self._guard

    def _heed_stop(self) -> None:
        if self._stop.is_set():
            raise InterruptionError("the minion was stopped")

    def _step(self, command: Floats) -> Step:
        self._arrived = False
        with _outages():
            step = Step(*self._plant.step(command.copy()))
        if step.ending == "interrupted":
            raise InterruptionError(step.cause)
        if step.ending not in ENDINGS:
            raise XilrlError(f"the plant's step ended with {step.ending!r}, which is none of {ENDINGS}")
        self._arrived = True
        return step

    def _sample(self, observations: Values, rewards: Values) -> Floats:
        try:
            measured = checked(observations, self.signature.measured, "observation")
            terms = checked(rewards, self.signature.plant_rewards, "reward")
        except XilrlError as error:
            raise InterruptionError(str(error)) from None
        return np.concatenate([measured, terms])[None]

    def _fall_back(self, count: Count = lambda samples: None) -> None:
        """As fast as the rate limits allow. A class that breaks on the way locks the rig."""
        if (guard := self._guard) is None:
            return
        try:
            while True:
                if self._arrived:  # Otherwise the next command could be two steps from the one that is applied.
                    guard.admit(self._limits.fallback)
                self._step(guard.last)
                count(1)
                if np.array_equal(guard.last, self._limits.fallback):
                    break
        except InterruptionError:
            raise
        except Exception:
            log.error("%s has not taken its fallback:\n%s", self._rig.source, report := users_traceback())
            self._logbook.stop(f"its actuators could not be brought to their fallback: {report.splitlines()[-1]}")
        self._guard = None


@contextmanager
def _timed(count: Count, sample_time_s: float, clock: Clock) -> Iterator[None]:
    """Count the block's time while it passes, so that a kill in a reset of many minutes loses none of them."""
    counted_until, ended = clock.now(), Event()

    def catch_up() -> None:
        nonlocal counted_until
        before, counted_until = counted_until, clock.now()
        count((counted_until - before) / sample_time_s)

    def keep_up() -> None:
        while not ended.wait(sample_time_s):
            catch_up()

    (timer := Thread(target=keep_up, name="timer", daemon=True)).start()
    try:
        yield
    finally:
        ended.set()
        timer.join()
        catch_up()


@contextmanager
def _outages() -> Iterator[None]:
    """Sockets, serial ports and most instrument libraries raise an `OSError` when the hardware is gone."""
    try:
        yield
    except (OSError, LinkError) as error:
        raise InterruptionError(f"{type(error).__name__}: {error}") from None
