"""Choosing a search's next setting with Optuna's tree-structured Parzen estimator (TPE)."""

from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.samplers import BaseSampler, RandomSampler, TPESampler

from xilrl.sweeps.ranking import Ranking, Tier
from xilrl.sweeps.space import Axis, Range, Values

_ATTEMPTS = 200


def propose(ranking: Ranking) -> Values | None:
    """A setting that has not been tried, or None if none is left. The first third are drawn at random.

    The study is built anew from the ranking, so a search has no state of its own to lose. TPE looks only at
    the order of results, which lets a setting's place stand for it, whatever its tier.
    """
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    plan, tried = ranking.plan, [standing.values for standing in ranking.standings]
    distributions = {key: _distribution(axis) for key, axis in plan.space.items()}
    seed = hash((plan.seeds[0], len(tried))) % 2**32
    informed: BaseSampler = TPESampler(seed=seed, n_startup_trials=min(max(plan.settings // 3, 4), 20))
    study = optuna.create_study(sampler=informed)
    for place, standing in enumerate(ranking.standings):
        if standing.tier != Tier.UNFINISHED:
            params = {key: _encode(axis, standing.values[key]) for key, axis in plan.space.items()}
            study.add_trial(optuna.trial.create_trial(params=params, distributions=distributions, value=place))
    blind = RandomSampler(seed)
    for _ in range(_ATTEMPTS):
        params = study.ask(distributions).params
        if (values := {key: _decode(axis, params[key]) for key, axis in plan.space.items()}) not in tried:
            return values
        study.sampler = blind
    return None


def _distribution(axis: Axis) -> BaseDistribution:
    if not isinstance(axis, Range):
        return CategoricalDistribution(range(len(axis)))  # By index, because a value may be a list.
    if axis.whole:
        return IntDistribution(int(axis.low), int(axis.high), log=axis.log)
    return FloatDistribution(axis.low, axis.high, log=axis.log)


def _encode(axis: Axis, value: Any) -> Any:
    return value if isinstance(axis, Range) else axis.index(value)


def _decode(axis: Axis, drawn: Any) -> Any:
    if not isinstance(axis, Range):
        return axis[drawn]
    return drawn if axis.whole else axis.rounded(drawn)
