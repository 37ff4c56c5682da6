"""The training cycle: collect, learn, validate, save."""

import time
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from xilrl.config.schema import Config
from xilrl.errors import RunStoppedError, XilrlError
from xilrl.learning.algorithms import build_learner
from xilrl.learning.batch import Batch
from xilrl.learning.learner import Learner
from xilrl.learning.ranges import lacks_ranges, with_measured_ranges
from xilrl.learning.steering import term_sizes
from xilrl.master.collector import Collected, Collector
from xilrl.master.fleet import Fleet
from xilrl.master.judging import Judge
from xilrl.master.memory import memory_for
from xilrl.master.monitor import Monitor, Paused
from xilrl.master.schedule import Schedule
from xilrl.master.stopping import StoppingCriteria
from xilrl.policies.coverage import Coverage
from xilrl.protocol.episode import Episode
from xilrl.protocol.policy import Policy
from xilrl.protocol.signature import Signature
from xilrl.runs.checkpoint import Checkpoint, Progress
from xilrl.runs.drives import DriveStore
from xilrl.runs.folder import Run
from xilrl.runs.journal import Journal
from xilrl.runs.metrics import Cells, training_cells
from xilrl.runs.score import Score
from xilrl.runs.status import Status


class Trainer:
    _learner: Learner

    def __init__(
        self,
        run: Run,
        config: Config,
        schedule: Schedule,
        fleet: Fleet,
        watch: Callable[[Status], None],
        clone: Callable[[], Checkpoint | None] = lambda: None,
    ) -> None:
        """`clone` gives what a run without a parent starts from, if anything."""
        self._clone = clone
        self._run, self._config, self._fleet = run, config, fleet
        self._signature = run.info().signature
        self._factors = self._signature.reward_factors(config.reward)
        self._journal = Journal(run, config, self._signature)
        self._drives = DriveStore(run.drive_folder)
        self._monitor = Monitor(run, fleet, config, watch)
        self._collector = Collector(fleet, schedule, self._monitor.attend, config.stage)
        self._judge = Judge(config, self._signature, schedule, self._collector)
        self._stopping = StoppingCriteria(config, schedule, fleet.usage)
        self._memory = memory_for(config, run)
        self._progress, self._coverage = Progress(), Coverage()
        self._validation: Score | None = None
        """Of the last checkpoint."""
        self._saved_at = time.monotonic()

    def train(self) -> Status:
        """Go on from the last checkpoint until a limit, a plateau or a pause. Any other end leaves it resumable."""
        try:
            if last := self._journal.reopen():
                self._resume(last)
            else:
                self._begin()
            while (reason := self._stopping.reason_to_stop(self._progress)) is None:
                self._cycle()
            self._conclude()
        except Paused:
            return self._monitor.report("paused", "")
        except OSError as error:
            cause = f"cannot write to {self._run.folder}: {error.strerror}"
            self._monitor.report("stopped", cause)
            raise RunStoppedError(cause) from None
        except BaseException as error:
            self._monitor.report("stopped", str(error) if isinstance(error, XilrlError) else repr(error))
            raise
        return self._monitor.report("finished", reason)

    def _cycle(self) -> None:
        cycle = self._progress.cycle + 1
        if self._stopping.falls_back(self._validation, self._progress.best):
            self._fall_back()
        self._learner.charge(self._progress.prices)
        batch, whole = self._collect(self._learner.explorer(), cycle, meanwhile=lambda: self._learner.practise(cycle))
        statistics = self._learn(batch, cycle)
        self._progress = self._progress.replace(cycle=cycle, prices=self._learner.prices, unseen=None)
        policy = self._learner.policy()
        validation = self._validate(policy) if self._validation_due() else None
        cells = training_cells(batch.episodes, whole, self._signature, self._factors)
        self._monitor.train_return = cells["train_return"]
        self._save(policy, validation, {**cells, **statistics})

    def _learn(self, batch: Batch, cycle: int) -> Mapping[str, float | None]:
        self._monitor.activity = "learning"
        batch, outliers = self._learner.screened(batch, cycle)
        self._steer(batch)
        statistics = self._learner.learn(self._memory.add(batch, cycle), cycle)
        return {**statistics, **self._learner.weights_found(), **({"outliers": outliers} if outliers else {})}

    def _steer(self, batch: Batch) -> None:
        """The twin can try many weights between two validations, so the best one only tells it where the limits lie."""
        if not self._config.require:
            return
        if self._config.uses_twin and self._progress.best:
            self._learner.calibrate(self._journal.best().policy, self._progress.best.tightest)
        elif self._validation and not self._validation.problem:
            # A term that is seldom above 0 may have shown in only one of these.
            scores = (self._validation, self._validation.varied, self._progress.reference)
            means = [np.abs(score.terms) / score.steps for score in scores if score and score.terms]
            self._learner.steer(self._validation.tightest, np.max([term_sizes(batch.episodes), *means], axis=0))

    def _validation_due(self) -> bool:
        """One that a stop cut short goes on, although with its own hours booked it may no longer seem affordable."""
        due = self._stopping.validation_due(self._progress)
        return due or (self._config.stage == "hil" and self._fleet.has_begun_validating(self._progress.cycle))

    def _resume(self, last: Checkpoint) -> None:
        """Rig hours since `last` are not counted yet. They are part of the next cycle, which must not pay twice."""
        last = last.replace(progress=last.progress.with_terms_named(self._signature, self._factors))
        self._progress, self._validation, self._coverage = last.progress, last.validation, last.coverage
        self._monitor.reached(last.progress)
        self._build(last.policy.signature).restore(last.learner)
        for chunk in self._memory.recall(last.progress.cycle):
            self._learner.remember(chunk.episodes, chunk.first_step)
        self._make_up_for_outages(last)

    def _make_up_for_outages(self, last: Checkpoint) -> None:
        """Drive what `last` holds a score of, but the rig never drove."""
        if self._stopping.is_void(last.progress.reference):
            reference = self._score(None)
            self._progress = self._progress.replace(reference=reference)
            self._save(last.policy, last.validation)
        if self._stopping.is_void(last.validation):
            self._progress = self._progress.replace(stale_validations=max(self._progress.stale_validations - 1, 0))
            self._save(last.policy, self._validate(last.policy))

    def _begin(self) -> None:
        """Up to checkpoint 0."""
        parent = Checkpoint.read(self._run.parent_file) if self._run.parent_file.exists() else None
        self._build(self._signature)
        self._count([], steps=self._run.info().probed_steps)
        if parent is None:
            self._monitor.report("running", "preparing the first policy")
            parent = self._clone()
            self._count([], steps=parent.progress.steps if parent else 0)
        if parent:
            self._learner.adopt(parent)
            self._progress = self._progress.replace(prices=parent.progress.prices)
            self._coverage = parent.coverage
        self._monitor.activity = "waiting for a minion to set up its plant"
        if self._fleet.has_reference(self._monitor.attend):
            reference = self._score(None)
            self._progress = self._progress.replace(reference=reference)
        self._judge.require_figures(self._progress.reference)
        if lacks_ranges(self._signature):
            batch, _ = self._collect(self._learner.policy(), 0)
            self._build(with_measured_ranges(self._signature, batch.episodes))
        policy = self._learner.policy()
        self._save(policy, self._validate(policy) if parent or self._signature.is_residual else None)

    def _build(self, signature: Signature) -> Learner:
        self._monitor.attend()
        self._learner = build_learner(self._config, signature)
        return self._learner

    def _fall_back(self) -> None:
        self._learner.restore(self._journal.best().learner)
        self._progress = self._progress.replace(fall_backs=self._progress.fall_backs + 1)
        self._fleet.note(f"the last validation was clearly worse: back to cycle {self._progress.best_cycle}")

    def _collect(self, policy: Policy, cycle: int, meanwhile: Callable[[], None] = lambda: None) -> Collected:
        self._monitor.activity = "collecting"
        batch, _ = collected = self._collector.train(policy, cycle, self._config.algorithm.steps_per_cycle, meanwhile)
        self._count(batch.episodes, steps=sum(episode.steps for episode in batch.episodes))
        return collected

    def _score(self, policy: Policy | None) -> Score:
        self._monitor.activity = "validating" if policy else "validating the reference controller"
        cycle, reference = self._progress.cycle, self._progress.reference
        score, jobs, episodes = self._judge.validate(policy, cycle if policy else 0, reference)
        self._count(episodes, steps=0)
        score = score.announced(cycle).replace(rig=score.rig or self._fleet.pins.rig)
        if policy and (ratio := self._judge.travel_to_steer_by(score, reference)):
            self._learner.travelled(ratio)
        if policy is None or score.beats(self._progress.best):
            self._drives.keep(cycle if policy else None, jobs, episodes)
        return score

    def _conclude(self) -> None:
        if self._validation is None:  # A limit was lowered, or was used up before the first cycle.
            self._save(policy := self._learner.policy(), self._validate(policy))
        if self._progress.best and not self._progress.unseen:
            self._monitor.activity = "scoring the best agent on new scenarios"
            if unseen := self._judge.unseen(self._journal.best(), self._progress.steps):
                self._progress = self._progress.replace(unseen=unseen)
                self._save(self._learner.policy(), self._validation)

    def _validate(self, policy: Policy) -> Score:
        score = self._score(policy)
        self._progress = self._stopping.after_validation(self._progress, score)
        return score

    def _count(self, episodes: Sequence[Episode | None], steps: int) -> None:
        self._coverage = self._coverage.including(self._signature, episodes)
        plant_s = self._progress.plant_s + sum(episode.plant_s for episode in episodes if episode)
        self._progress = self._progress.replace(steps=self._progress.steps + steps, plant_s=plant_s)
        if self._config.stage == "hil":
            self._progress = self._progress.booked(self._fleet.usage())

    def _save(self, policy: Policy, validation: Score | None, cells: Cells | None = None) -> None:
        """`cells` tell of the cycle that has just been trained, if one has."""
        elapsed, self._saved_at = time.monotonic() - self._saved_at, time.monotonic()
        self._progress = self._progress.replace(wall_s=self._progress.wall_s + elapsed)
        checkpoint = Checkpoint(
            progress=self._progress,
            policy=policy,
            validation=validation,
            algorithm=self._config.algorithm.name,
            learner=self._learner.state(),
            coverage=self._coverage,
        )
        self._journal.add(checkpoint, cells)
        self._validation = validation
        self._monitor.reached(self._progress)
