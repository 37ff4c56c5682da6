"""The settings of a sweep in order, each summed up over its seeds."""

import math
from collections.abc import Sequence
from enum import IntEnum
from statistics import median
from typing import Any, NamedTuple

from xilrl.sweeps.folder import Plan, Trial, TrialTable
from xilrl.sweeps.objective import Figures, Objective
from xilrl.sweeps.space import Values


class Tier(IntEnum):
    """Only settings of one tier compare by their figures."""

    SOUND = 0
    UNRELIABLE = 1
    """Some of its seeds have no result."""
    UNFIT = 2
    """It misses a requirement."""
    UNFINISHED = 3
    STOPPED = 4
    NO_RESULT = 5


class Spread(NamedTuple):
    median: float
    low: float
    high: float


class Standing(NamedTuple):
    setting: int
    values: Values
    trials: list[Trial]
    figures: dict[str, Spread]
    """Over the seeds that have a result."""
    tier: Tier
    remark: str


class Ranking(NamedTuple):
    plan: Plan
    standings: list[Standing]
    """The best first."""

    @property
    def trials(self) -> list[Trial]:
        return [trial for standing in self.standings for trial in standing.trials]

    @property
    def winner(self) -> Standing | None:
        return next((standing for standing in self.standings if standing.tier <= Tier.UNRELIABLE), None)

    @property
    def close_rivals(self) -> list[Standing]:
        """Settings with a seed that beat one of the winner's."""
        if not (winner := self.winner):
            return []
        figure = self.plan.objective.figure
        _, low, high = winner.figures[figure]
        peers = (other for other in self.standings if other.tier == winner.tier and other is not winner)
        return [other for other in peers if other.figures[figure].low < high and low < other.figures[figure].high]

    @property
    def reference(self) -> Figures:
        """The reference controller's figures, if they are the same for all."""
        return next((trial.reference for trial in self.trials if trial.reference and self.plan.same_validation), {})

    @property
    def names(self) -> list[str]:
        """Of all figures, with those that decide first."""
        others = (name for standing in self.standings for name in standing.figures)
        return list(dict.fromkeys([*self.plan.objective.names, "return", *others]))

    def typical_trial(self, standing: Standing) -> Trial:
        """The median seed, or the worse of the two middle ones. The luckiest would promise too much."""
        merits = {trial.name: self.plan.objective.merit(trial.figures) for trial in standing.trials}
        ordered = sorted(_with_result(standing.trials, self.plan.objective), key=lambda trial: merits[trial.name] or 0)
        return ordered[(len(ordered) - 1) // 2]

    def as_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        settings = [
            {
                "setting": standing.setting,
                "values": standing.values,
                "remark": standing.remark,
                "figures": {name: spread._asdict() for name, spread in standing.figures.items()},
                "trials": {trial.name: trial.state for trial in standing.trials},
            }
            for standing in self.standings
        ]
        return {"best": self.winner and self.winner.values, "settings": settings, "reference": self.reference}


def rank(plan: Plan, table: TrialTable) -> Ranking:
    def order(standing: Standing) -> tuple[Tier, float]:
        merit = plan.objective.merit(_medians(standing.figures))
        return standing.tier, math.inf if merit is None else -merit

    standings = []
    for setting, trials in table.by_setting().items():
        figures = _spreads([trial.figures for trial in _with_result(trials, plan.objective)])
        verdict = _judge(trials, _medians(figures), plan.objective)
        standings.append(Standing(setting, table.settings[setting - 1], trials, figures, *verdict))
    return Ranking(plan, sorted(standings, key=order))


def _judge(trials: list[Trial], medians: Figures, objective: Objective) -> tuple[Tier, str]:
    states, counted = {trial.state for trial in trials}, _with_result(trials, objective)
    if "stopped" in states:
        return Tier.STOPPED, "stopped early"
    if not all(trial.is_over for trial in trials):
        share = sum(trial.share_done for trial in trials) / len(trials)
        return Tier.UNFINISHED, f"{share:.0%} done" if share or "running" in states else "waiting"
    if not counted:
        return Tier.NO_RESULT, "failed" if "failed" in states else "no complete validation"
    reference = _medians(_spreads([trial.reference for trial in counted]))
    if missed := [str(one) for one in objective.requirements if not one.is_met(medians, reference)]:
        return Tier.UNFIT, f"misses {', '.join(missed)}"
    if len(counted) < len(trials):
        return Tier.UNRELIABLE, f"no result from {len(trials) - len(counted)} of {len(trials)} seeds"
    return Tier.SOUND, ""


def _with_result(trials: list[Trial], objective: Objective) -> list[Trial]:
    return [trial for trial in trials if trial.state != "failed" and objective.figure in trial.figures]


def _spreads(seeds: Sequence[Figures]) -> dict[str, Spread]:
    names = dict.fromkeys(name for figures in seeds for name in figures)
    columns = {name: [figures[name] for figures in seeds if name in figures] for name in names}
    return {name: Spread(median(values), min(values), max(values)) for name, values in columns.items()}


def _medians(spreads: dict[str, Spread]) -> Figures:
    return {name: spread.median for name, spread in spreads.items()}
