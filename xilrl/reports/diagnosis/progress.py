"""Whether training was still paying when it ended."""

import math

import numpy as np

from xilrl.reports.blocks import counted, number
from xilrl.reports.diagnosis.findings import Finding
from xilrl.reports.diagnosis.loss import Loss
from xilrl.reports.diagnosis.steps import longer
from xilrl.reports.subject import Subject, column

_LEAST_GAIN = 0.1
"""Of what is still missing, in the last third of the run. At a slower pace it would take over four times as long."""
_MOST_TIMES = 4


def still_improving(run: Subject, loss: Loss) -> Finding | None:
    leg, total = run.legs[-1], run.progress.steps
    steps, returns = column(leg, "steps"), column(leg, "validation_return")
    if leg.start and not leg.start.problem:
        steps, returns = np.r_[0, steps], np.r_[leg.start.mean_return, returns]
    steps, returns = steps[np.isfinite(returns)], returns[np.isfinite(returns)]
    if len(returns) == 1:
        seen = f"Only one validation has been completed in {counted(total, 'step')}, which is too few to show a trend."
        return Finding("short", seen, longer(run))
    late = max(int(np.searchsorted(steps, total * 2 / 3, "right")), 1)
    if late >= len(returns):
        return None
    before, last_third = returns[:late], returns[late:]
    gain, span = last_third.max() - before.max(), total - steps[late - 1]
    # One lucky validation among equals is no trend.
    if gain < _LEAST_GAIN * loss.gap or np.median(last_third) <= np.median(before[-len(last_third) :]):
        return None
    seen = (
        f"It was still improving: over the last {span:,.0f} of {counted(total, 'step')}, its best validation return "
        f"rose from {number(before.max())} to {number(last_third.max())}."
    )
    needed = 2 * span * loss.gap / gain  # Twice what this pace would need, because learning slows down.
    return Finding("improving", seen, longer(run, min(1 + math.ceil(needed / total), _MOST_TIMES)))
