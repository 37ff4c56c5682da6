"""When a run validates, falls back and stops."""

from collections.abc import Callable

from xilrl.config.schema import Config
from xilrl.master.schedule import Schedule
from xilrl.runs.checkpoint import Progress
from xilrl.runs.episodes import Usage
from xilrl.runs.score import Score

_HEADROOM = 1.01  # A rig drives a few steps more than it is asked to.


class StoppingCriteria:
    def __init__(self, config: Config, schedule: Schedule, usage: Callable[[], Usage]) -> None:
        """`usage` tells what a reset of the rig has been seen to cost."""
        self._config, self._schedule, self._usage = config, schedule, usage

    def after_validation(self, progress: Progress, score: Score) -> Progress:
        best = progress.best
        gained = score.beats(best) and (
            best is None or score.flaws < best.flaws or _gain(score, best) > self._config.stop.plateau_gain
        )
        progress = progress.replace(stale_validations=0 if gained else progress.stale_validations + 1)
        return progress.replace(best=score, best_cycle=progress.cycle) if score.beats(best) else progress

    def is_void(self, score: Score | None) -> bool:
        """Whether a stored score tells of a rig that did not drive, and so nothing of the controller."""
        problem = (score and score.problem) or ""
        return self._config.stage == "hil" and problem.startswith(("interrupted after", "an episode could not be run"))

    def falls_back(self, score: Score | None, best: Score | None) -> bool:
        if not (self._config.falls_back and score and best):
            return False
        worse = not score.beats(best) and _gain(score, best) < -self._config.validation.tolerance
        return score.problem is not None or worse

    def validation_due(self, progress: Progress) -> bool:
        """One that would leave the rest of the budget unused waits for the end."""
        periodic = progress.cycle % self._config.validation.every == 0 and self._affords(progress, validations=2)
        return periodic or self.reason_to_stop(progress) is not None

    def reason_to_stop(self, progress: Progress) -> str | None:
        """Empty where a limit was simply reached."""
        stop = self._config.stop
        if stop.share_done(progress.cycle, progress.steps, progress.plant_s) >= 1:
            return ""
        if stop.plateau and progress.stale_validations >= stop.plateau:
            return f"{progress.stale_validations} validation(s) in a row brought no gain"
        return None if self._affords(progress, validations=1) else "another cycle would pass stop.plant_hours"

    def _affords(self, progress: Progress, validations: int) -> bool:
        """A rig is booked by the hour, so no cycle is begun unless it fits, with the validations that go with it."""
        if self._config.stage != "hil" or self._config.stop.plant_hours is None:
            return True
        steps, reset_s = self._config.algorithm.steps_per_cycle, self._usage().longest_reset_s
        needed_s = self._schedule.plant_s(steps, validations, reset_s)
        return progress.plant_s + _HEADROOM * needed_s <= self._config.stop.plant_hours * 3600


def _gain(score: Score, best: Score) -> float:
    return (score.merit - best.merit) / max(abs(best.mean_return), 1e-12)
