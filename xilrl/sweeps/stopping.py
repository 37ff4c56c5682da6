"""Stopping poor settings early: the median rule, applied to settings and not to single seeds.

To stop only the unlucky seeds of a setting would flatter its median.
"""

import math
from statistics import median

from xilrl.sweeps.records import Trial, TrialTable

MILESTONES = (1 / 3, 2 / 3)
"""Shares of a trial's length."""
_FEWEST_RIVALS = 3
_SEEDS_TO_JUDGE_BY = 2


def is_hopeless(table: TrialTable, setting: int, milestone: int) -> bool:
    """Whether even its better seed is behind the median setting. Ask whenever one of its trials passes a milestone."""
    groups = table.by_setting()
    quorum = min(len(groups[setting]), _SEEDS_TO_JUDGE_BY)
    marks = {number: _marks(trials, milestone) for number, trials in groups.items()}
    own = marks.pop(setting)
    rivals = [median(theirs) for theirs in marks.values() if len(theirs) >= quorum]
    # It is judged once at each milestone, so a setting that was let through keeps all its seeds.
    return len(own) == quorum and len(rivals) >= _FEWEST_RIVALS and max(own) < median(rivals)


def _marks(trials: list[Trial], milestone: int) -> list[float]:
    marks = (trial.marks[milestone] for trial in trials if len(trial.marks) > milestone)
    return [-math.inf if mark is None else mark for mark in marks]
