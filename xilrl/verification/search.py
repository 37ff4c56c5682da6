"""The search for the scenario that hurts the agent most."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from xilrl.config.variation import drawn, extremes
from xilrl.protocol.record import Record
from xilrl.verification.scenarios import RETURN, Conditions, Model, Trial

_PARENTS = 3
_CHANGED = 0.4  # Of the varied keys, in one step.


class Worst(Record):
    conditions: Conditions
    tried: int
    """Beyond the drawn scenarios."""
    agent: dict[str, float]
    reference: dict[str, float]
    """The figures of each. None are given of an episode that did not finish."""
    agent_problem: str | None
    reference_problem: str | None

    @classmethod
    def of(cls, trial: Trial, tried: int) -> Self:
        conditions, ours, theirs = trial
        return cls(
            conditions=conditions,
            tried=tried,
            agent=ours.figures,
            reference=theirs.figures if theirs else {},
            agent_problem=ours.problem,
            reference_problem=theirs.problem if theirs else None,
        )


def hurt(trial: Trial) -> float:
    """How far the agent's return falls short of the reference's. What no controller can do is not the agent's fault."""
    _, ours, theirs = trial
    if theirs and theirs.problem:
        return -math.inf
    return math.inf if ours.problem else (theirs.figures[RETURN] if theirs else 0.0) - ours.figures[RETURN]


def search(model: Model, trials: Sequence[Trial], tries: int) -> Worst:
    """Evolution from the worst of `trials`. It ends at a failure, because nothing is worse."""
    rng, first_seed = np.random.default_rng(0), max(trial.conditions.seed for trial in trials) + 1
    worst, tried = sorted(trials, key=hurt, reverse=True)[:_PARENTS], 0
    while tried < tries and hurt(worst[0]) < math.inf:
        parent = worst[rng.integers(len(worst))]
        child = model.trial(_mutated(model, parent.conditions, first_seed + tried, rng))
        if hurt(child) > hurt(parent):  # It takes only its parent's place, so that the others stay different.
            worst = sorted([child, *(one for one in worst if one is not parent)], key=hurt, reverse=True)
        tried += 1
    return Worst.of(worst[0], tried)


def _mutated(model: Model, parent: Conditions, new_seed: int, rng: np.random.Generator) -> Conditions:
    """The worst values of a range are mostly at its ends."""
    vary = model.schedule.vary
    if vary and rng.random() < 0.7:
        for _ in range(10):
            variation = _crossed(parent.variation, [drawn(vary, rng), *extremes(vary)], rng)
            if variation != parent.variation:
                return parent.replace(variation=variation)
    if model.schedule.traffic and rng.random() < 0.8:
        return parent.replace(drive_seed=new_seed)
    return parent.replace(seed=new_seed)


def _crossed(own: Any, donors: Sequence[Any], rng: np.random.Generator) -> Any:
    if isinstance(own, Mapping):
        return {key: _crossed(value, [donor[key] for donor in donors], rng) for key, value in own.items()}
    return donors[int(rng.integers(len(donors)))] if rng.random() < _CHANGED else own
