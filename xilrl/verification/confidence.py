"""One-sided confidence bounds."""

import math
from statistics import NormalDist

import numpy as np

from xilrl.protocol.record import Floats

CONFIDENCE = 0.95


def mean_allowance(values: Floats) -> float | None:
    """How far the true mean may lie from that of `values`, to one side. One value tells nothing of that."""
    if len(values) < 2:
        return None
    return _student(len(values) - 1) * float(values.std(ddof=1)) / math.sqrt(len(values))


def share_bound(count: int, total: int) -> float:
    """The largest rate at which only `count` of `total` are still to be expected, by Clopper and Pearson."""
    if count >= total:
        return 1.0
    some = np.arange(count + 1)
    ways = np.array([math.lgamma(total + 1) - math.lgamma(k + 1) - math.lgamma(total - k + 1) for k in some])
    low, high = count / total, 1.0
    for _ in range(40):
        rate = (low + high) / 2
        likelihood = np.exp(ways + some * math.log(rate) + (total - some) * math.log1p(-rate)).sum()
        low, high = (rate, high) if likelihood > 1 - CONFIDENCE else (low, rate)
    return high


def _student(freedom: int) -> float:
    """The quantile of Student's t: Cauchy's for one degree of freedom, and else a series in the normal one."""
    if freedom == 1:
        return math.tan(math.pi * (CONFIDENCE - 0.5))
    z = NormalDist().inv_cdf(CONFIDENCE)
    terms = (z, (z**3 + z) / 4, (5 * z**5 + 16 * z**3 + 3 * z) / 96, (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384)
    return float(sum(term / freedom**power for power, term in enumerate(terms)))
