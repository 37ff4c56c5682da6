"""Carrying out the master's orders on a plant."""

import logging
import traceback
import uuid
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, nullcontext
from threading import get_ident

from xilrl.errors import RigStoppedError, RigUnavailableError, XilrlError
from xilrl.minion.conversation import Answer, Order, Outcome, Ready, Rest, Unavailable
from xilrl.minion.local import hand_back_s
from xilrl.minion.rigs.bridge import Bridge
from xilrl.minion.rollout import run_job, warm_up
from xilrl.minion.spool import Spool
from xilrl.plants.catalogue import BUILT_IN_PLANTS, PlantMaker, find_plant
from xilrl.plants.compiled import CompiledPlant
from xilrl.plants.plant import Plant
from xilrl.plants.variants import Variants, with_imperfections
from xilrl.plants.watchdog import Call, PlantHungError, Watchdog, reporting_to
from xilrl.policies.exploration import describe_exploration
from xilrl.protocol.episode import Episode
from xilrl.protocol.job import Task
from xilrl.protocol.messages import MAX_MESSAGE_BYTES, MAX_TEXT, Assignment, Failure, Obstacle, Result, encode
from xilrl.protocol.timing import RigTime

log = logging.getLogger(__name__)

_COOLING_S = 600.0
"""Hardware may have to warm up or cool down before one episode, although it did not before the others."""


class Worker:
    def __init__(
        self,
        own_plant: PlantMaker | None,
        spool: Spool,
        rig: Callable[[Task], Bridge] | None = None,
        stuck: Callable[[Unavailable], None] = lambda outcome: None,
    ) -> None:
        """`stuck` gets, from another thread, the outcome of an order that will never return."""
        self._own_plant, self._spool, self._rig, self._stuck = own_plant, spool, rig, stuck
        self._plant: Plant | Bridge | None = None
        self._variants: Variants | None = None
        self._task: Task | None = None
        self._fingerprint: str | None = None
        self._job: str | None = None
        self._watchdog = self._new_watchdog()
        self._complaint = ""

    def carry_out(self, order: Order) -> Outcome | None:
        self._job = job = order.job.id if isinstance(order, Assignment) else None
        if isinstance(order, Task) and not (self._own_plant or self._rig) and order.plant not in BUILT_IN_PLANTS:
            raise XilrlError("the master's run needs a plant that is not built in: start the minion with --plant")
        if isinstance(order, Rest):
            self._rest()
            self._watchdog.forgive()
            return None
        if self._watchdog.hopeless:
            return self._unavailable(self._complaint, lasting=True)
        try:
            return self._set_up(order) if isinstance(order, Task) else self._run(order)
        except RigUnavailableError as error:
            self._rest()  # Whoever puts it right needs the rig's lock.
            return self._unavailable(str(error), lasting=isinstance(error, RigStoppedError))
        except PlantHungError as error:
            self._discard()
            return self._unavailable(str(error), lasting=True) if self._watchdog.hopeless else _failure(job, str(error))
        except (Exception, SystemExit) as error:  # Whatever a user's plant raises is the master's to judge.
            return _failure(job, str(error) if isinstance(error, XilrlError) else traceback.format_exc())

    def close(self) -> None:
        opened, self._plant, self._variants = (self._plant, self._variants), None, None
        with self._watching("close"), ExitStack() as stack:
            for one in filter(None, opened):
                stack.callback(one.close)

    def _set_up(self, task: Task) -> Ready:
        if self._task is None or task.run != self._task.run:
            self.close()
            self._task, self._watchdog = task, self._new_watchdog()
        plant = self._open()
        if isinstance(plant, Bridge):
            self._watchdog.slack_s = self._slack_s(plant, _COOLING_S)
            with self._watching("set-up"):
                plant.make_ready()
            log.info("%s", describe_exploration(plant.signature, plant.limits.explore))
        log.info("Ready for run %s.", task.run)
        self._complaint = ""
        rig = plant.identity if isinstance(plant, Bridge) else None
        return Ready(task.run, plant.signature, plant.has_reference, rig, self._fingerprint)

    def _open(self) -> Plant | Bridge:
        if self._plant:
            return self._plant
        if (task := self._task) is None:
            raise XilrlError("a job arrived before the plant was set up")
        maker = self._own_plant or (None if self._rig else find_plant(str(task.plant)))
        self._fingerprint = maker.fingerprint() if maker else None
        plant: Plant | Bridge
        with self._watching("set-up"):
            if self._rig:
                plant = self._rig(task)
            else:
                assert maker
                plant = maker(task.parameters, task.gap)
                self._variants = Variants(plant, maker, task.parameters, task.gap)
        self._plant = plant
        if not isinstance(plant, Bridge):
            warm_up(plant)
        return plant

    def _run(self, assignment: Assignment) -> Answer:
        plant, job, result = self._open(), assignment.job, uuid.uuid4().hex
        if not isinstance(plant, Bridge):
            if self._variants and job.scenario.variation:
                with self._watching("set-up"):
                    plant = self._variants.plant(job.scenario.variation)
            plant = with_imperfections(plant, {"actions": job.perturbation})
            with self._watching("reset"):
                watched = plant if isinstance(plant, CompiledPlant) else reporting_to(self._watchdog, plant)
                episode = run_job(watched, job, signature=self._task.signature if self._task else None)
            return self._answer(assignment, result, episode)
        driving, self._watchdog.slack_s = self._slack_s(plant, 0.0), self._slack_s(plant, _COOLING_S)
        driver = get_ident()
        with self._spool.metering(result, job.id) as meter:

            def progress(spent: RigTime) -> None:
                meter(spent)
                if get_ident() == driver:  # From another thread, it only shows that time passes.
                    self._watchdog.slack_s = driving
                    self._watchdog.begin("step" if spent.training_s or spent.validation_s else "reset")

            with self._watching("reset"):
                episode = plant.run(job, progress)
            return self._answer(assignment, result, episode)

    def _answer(self, assignment: Assignment, name: str, episode: Episode) -> Answer:
        job = assignment.job
        self._watchdog.forgive()
        result = Result(
            id=name,
            job=job.id,
            policy_hash=job.policy.hash if job.policy else None,
            spooled=episode.wall_s >= assignment.spool_after_s,
            episode=episode,
        )
        message = encode(result)
        if len(message) > MAX_MESSAGE_BYTES:
            raise XilrlError(f"the episode is larger than {MAX_MESSAGE_BYTES // 2**20} MB: make episodes shorter")
        if result.spooled:
            self._spool.put(result.id, job.id, message)
            log.info("Job %s: %d steps, %s. %s", job.id, episode.steps, episode.ending, episode.cause)
        return Answer(job.id, message)

    def _rest(self) -> None:
        try:
            if isinstance(self._plant, Bridge):
                with self._watching("close"):
                    self._plant.rest()
        except Exception:
            log.warning("The rig could not be let go.", exc_info=True)
            self._discard()

    def _discard(self) -> None:
        """A plant that was interrupted may be in any state, so the next order gets a new one."""
        try:
            self.close()
        except Exception:
            log.warning("The plant could not be closed.", exc_info=True)

    def _unavailable(self, reason: str, *, lasting: bool) -> Unavailable:
        if reason != self._complaint:
            log.warning("No job can be run: %s", reason)
        self._complaint = reason
        return Unavailable(self._job, Obstacle(reason=reason[:MAX_TEXT], lasting=lasting))

    def _slack_s(self, bridge: Bridge, cooling_s: float) -> dict[Call, float]:
        ramp_s = hand_back_s(bridge.signature)
        start_s = ramp_s + (0.0 if self._own_plant and self._own_plant.hang_after_s else cooling_s)
        return {"set-up": start_s, "reset": start_s, "step": ramp_s, "close": ramp_s}

    def _new_watchdog(self) -> Watchdog:
        patience_s = self._own_plant.hang_after_s if self._own_plant else None
        return Watchdog(patience_s, lambda report: self._stuck(self._unavailable(report, lasting=True)))

    def _watching(self, call: Call) -> AbstractContextManager[None]:
        may_hang = self._rig or (self._own_plant and self._own_plant.may_hang)
        return self._watchdog.watching(call) if may_hang else nullcontext()


def _failure(job: str | None, report: str) -> Answer:
    log.warning("The plant failed:\n%s", report)
    return Answer(job, encode(Failure(job=job, traceback=report[-MAX_TEXT:])))
