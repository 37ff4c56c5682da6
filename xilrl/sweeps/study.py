"""The decisions of a sweep, without Ray: which trial is next, and whether one goes on."""

import math
import shutil
import time
from collections import Counter
from statistics import median

from xilrl.config.loading import load_config
from xilrl.errors import XilrlError
from xilrl.launch.new_run import prepare
from xilrl.runs.folder import Launch, Run
from xilrl.sweeps.folder import Sweep, Trial
from xilrl.sweeps.planning import require_same_plants, require_simulated
from xilrl.sweeps.ranking import rank

MILESTONES = (1 / 3, 2 / 3)
"""Shares of a trial's length."""
_FEWEST_RIVALS = 3
_SEEDS_TO_JUDGE_BY = 2
_RETRIES = 3
_SAVE_EVERY_S = 1.0


class Study:
    def __init__(self, sweep: Sweep) -> None:
        self.sweep, self.plan, self._table = sweep, sweep.plan(), sweep.table()
        self._losses: Counter[str] = Counter()
        self._saved_at = 0.0

    def next_trial(self) -> Trial | None:
        """A trial whose run folder is ready to be resumed. None once all have been handed out."""
        while trial := self._waiting() or self._searched():
            try:
                self._lay_out(trial)
            except XilrlError as error:
                self.fail(trial.name, str(error))
            else:
                self._enter(trial := trial.replace(state="running"))
                return trial
        return None

    def hear(self, report: Trial) -> bool:
        """Take a trial's report of itself. Returns whether it may go on."""
        known = self._table.trials[report.name]
        passed = sum(report.share_done >= share for share in MILESTONES) if report.validated else 0
        marks = (*known.marks, *[self.plan.objective.merit(report.figures)] * (passed - len(known.marks)))
        self._enter(report.replace(marks=marks, state="stopped" if known.state == "stopped" else report.state))
        at_milestone = len(marks) > len(known.marks) and not report.is_over
        if self.plan.early_stop and at_milestone and self._is_hopeless(report.setting, len(marks) - 1):
            for trial in self._table.by_setting()[report.setting]:
                if not trial.is_over:
                    self._enter(trial.replace(state="stopped"))
        return self._table.trials[report.name].state != "stopped"

    def fail(self, name: str, problem: str) -> None:
        if not (trial := self._table.trials[name]).is_over:
            self._enter(trial.replace(state="failed", problem=problem))

    def lose(self, name: str) -> None:
        """Its process has gone without a word."""
        self._losses[name] += 1
        if self._losses[name] > _RETRIES:
            self.fail(name, f"its process was lost {self._losses[name]} times. See {self.sweep.log_file}")
        elif not (trial := self._table.trials[name]).is_over:
            self._enter(trial.replace(state="waiting"))

    def _is_hopeless(self, setting: int, milestone: int) -> bool:
        """The median rule, for settings: to stop only the unlucky seeds of one would flatter its median."""
        groups = self._table.by_setting()
        quorum = min(len(groups[setting]), _SEEDS_TO_JUDGE_BY)
        marks = {number: _marks(trials, milestone) for number, trials in groups.items()}
        own = marks.pop(setting)
        rivals = [median(theirs) for theirs in marks.values() if len(theirs) >= quorum]
        # It is judged once at each milestone, so a setting that was let through keeps all its seeds.
        return len(own) == quorum and len(rivals) >= _FEWEST_RIVALS and max(own) < median(rivals)

    def _waiting(self) -> Trial | None:
        return next((trial for trial in self._table.trials.values() if trial.state == "waiting"), None)

    def _searched(self) -> Trial | None:
        if len(self._table.settings) >= self.plan.settings:
            return None
        from xilrl.sweeps.search import propose

        if values := propose(rank(self.plan, self._table)):
            self._table.add(values, self.plan.seeds)
            self._save()  # Before any folder is named after it.
        return self._waiting()

    def _lay_out(self, trial: Trial) -> None:
        if (run := self.sweep.run(trial)).folder.exists():
            return
        overrides = self.plan.overrides_for(self._table.settings[trial.setting - 1], trial.seed)
        config = load_config(self.sweep.base_file, overrides)
        require_simulated(config)
        require_same_plants(self.plan)
        new = prepare(config, overrides, Launch(), self.plan.parent)
        # Under another name until it is whole, so that a kill leaves no half of a folder.
        draft = Run(run.folder.with_name(".draft"))
        shutil.rmtree(draft.folder, ignore_errors=True)
        draft.folder.mkdir(parents=True)
        new.create(draft)
        draft.folder.rename(run.folder)

    def _enter(self, trial: Trial) -> None:
        before = self._table.trials[trial.name]
        self._table.enter(trial)
        decisive = (before.state, before.marks) != (trial.state, trial.marks)
        if decisive or time.monotonic() > self._saved_at + _SAVE_EVERY_S:
            self._save()

    def _save(self) -> None:
        self.sweep.write_table(self._table)
        self._saved_at = time.monotonic()


def _marks(trials: list[Trial], milestone: int) -> list[float]:
    marks = (trial.marks[milestone] for trial in trials if len(trial.marks) > milestone)
    return [-math.inf if mark is None else mark for mark in marks]
