"""The decisions of a sweep, without Ray: which trial is next, and whether one goes on."""

import shutil
import time

from xilrl.config.loading import load_config
from xilrl.errors import XilrlError
from xilrl.launch.new_run import prepare
from xilrl.runs.folder import Launch, Run
from xilrl.sweeps.folder import Sweep
from xilrl.sweeps.planning import require_same_plants, require_simulated
from xilrl.sweeps.ranking import rank
from xilrl.sweeps.records import Trial
from xilrl.sweeps.stopping import MILESTONES, is_hopeless

_SAVE_EVERY_S = 1.0


class Study:
    def __init__(self, sweep: Sweep) -> None:
        self.sweep, self.plan, self._table = sweep, sweep.plan(), sweep.table()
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
        if self.plan.early_stop and at_milestone and is_hopeless(self._table, report.setting, len(marks) - 1):
            for trial in self._table.by_setting()[report.setting]:
                if not trial.is_over:
                    self._enter(trial.replace(state="stopped"))
        return self._table.trials[report.name].state != "stopped"

    def fail(self, name: str, problem: str) -> None:
        if not (trial := self._table.trials[name]).is_over:
            self._enter(trial.replace(state="failed", problem=problem))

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
