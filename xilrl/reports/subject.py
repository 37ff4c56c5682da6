"""A run as a report sees it. Everything comes from its folder."""

from collections.abc import Iterable
from contextlib import suppress
from copy import copy
from functools import cached_property
from typing import Literal

import numpy as np

from xilrl.errors import XilrlError
from xilrl.measurements.units import product
from xilrl.protocol.record import Floats
from xilrl.protocol.signals import RewardTerm
from xilrl.protocol.timing import RigIdentity, RigTime
from xilrl.protocol.view import Quantity, term_signal
from xilrl.reports.pairing import PairedDrive, worst_first
from xilrl.runs.checkpoint import Checkpoint, Progress
from xilrl.runs.drives import DriveStore
from xilrl.runs.folder import Run
from xilrl.runs.history import History
from xilrl.runs.lineage import Leg, ancestors
from xilrl.runs.score import Comparison, Score
from xilrl.verification.result import Verification

RETURN = "return"
UNKNOWN_RIG = "an unidentified rig, perhaps a virtual one"
_VIRTUAL = RigIdentity(name="virtual", virtual=True)


class Subject:
    def __init__(self, run: Run, name: str) -> None:
        self.run, self.name = run, name
        self.info, self.config, self.status = run.info(), run.config(), run.status()
        self.signature = self.info.signature
        self.last = History(run).last()
        self.progress = self.last.progress if self.last else Progress()
        self.legs = (*ancestors(run), Leg.of(run, self.progress))
        """Its own comes last."""
        self.unseen = 0
        """The number of new scenarios that `agent` and `reference` are from. 0 stands for the validation."""

    def on_new_scenarios(self) -> "Subject | None":
        """With the figures of its headline, if that has new scenarios and both controllers finished all of them."""
        headline = self.progress.headline
        if not headline.unseen or any(score.problem for score in headline.scores.values()):
            return None
        other = copy(self)
        other.progress = self.progress.replace(best=headline.agent, reference=headline.reference)
        other.unseen = headline.unseen
        return other

    @property
    def agent(self) -> Score | None:
        return self.progress.best

    @property
    def comparison(self) -> Comparison:
        names, factors = self.legs[-1].reward, self.signature.reward_factors(self.config.reward).tolist()
        agent, reference = (
            score and score.replace(factors=dict(zip(names, factors, strict=True)))
            for score in (self.progress.best, self.progress.reference)
        )
        return Comparison(agent=agent, reference=reference)

    @property
    def reference(self) -> Score | None:
        """Only one that finished, and not on another rig, is a yardstick."""
        return None if self.comparison.rigs_differ else finished(self.progress.reference)

    def rig(self, leg: Leg | None = None) -> RigIdentity | None:
        """Of the run's own leg, unless another is given. None also where it was not recorded."""
        own = leg is None or leg is self.legs[-1]
        leg = leg or self.legs[-1]
        scores = (
            leg.progress.best,
            leg.progress.reference,
            leg.start,
            self.last.validation if own and self.last else None,
        )
        started_its_own = own and leg.stage == "hil" and self.run.virtual_rig_folder.exists()
        return next((score.rig for score in scores if score and score.rig), _VIRTUAL if started_its_own else None)

    def place(self, leg: Leg | None = None) -> str:
        """Where it drove, as the end of a sentence."""
        if rig := self.rig(leg):
            return f"on {rig}"
        return f"on {UNKNOWN_RIG}" if (leg or self.legs[-1]).stage == "hil" else "in simulation"

    @cached_property
    def best(self) -> Checkpoint | None:
        with suppress(XilrlError):
            return History(self.run).find(str(self.progress.best_cycle))
        return None

    @cached_property
    def verification(self) -> Verification | None:
        """Only if it is of the best checkpoint."""
        return Verification.of(self.run, self.best) if self.best else None

    @property
    def rig_time(self) -> RigTime:
        """With that of the runs that it was started from."""
        return sum((leg.progress.rig_time or RigTime() for leg in self.legs), RigTime())

    @property
    def rig_hours_to_best(self) -> float | None:
        if self.best is None:
            return None
        later, until = (progress.rig_time or RigTime() for progress in (self.progress, self.best.progress))
        return (self.rig_time.total_s - later.total_s + until.total_s) / 3600

    def figures(self, score: Score | None, leg: Leg | None = None) -> dict[str, float]:
        """The plant's metrics, each reward term's integral over time, and the return.

        `leg` is the one that the score is from, if that is not the run's own.
        """
        if score is None:
            return {}
        score = score.replace(factors=(leg or self.legs[-1]).reward)  # A stored score may not name its terms.
        step_s = self.signature.sample_time_s
        factors = {term.name: total_of(term, step_s)[0] for term in self.signature.rewards}
        integrals = {term_signal(name): total * factors.get(name, step_s) for name, total in score.totals.items()}
        return score.metrics | integrals | {RETURN: score.mean_return}

    def figure_by_cycle(self, leg: Leg, name: str) -> Floats:
        """One of `figures` for each row of `leg`, and NaN where there was no validation."""
        weights = {term.name: leg.reward.get(term.name, 0.0) for term in self.signature.rewards}
        for term, factor in zip(self.signature.rewards, self.signature.reward_factors(weights), strict=True):
            if name == term_signal(term.name) and factor:
                sums = column(leg, f"validation_return_{term.name}") / float(factor)
                return sums * total_of(term, self.signature.sample_time_s)[0]
        return column(leg, f"validation_{name}")

    @property
    def twin_steps(self) -> int:
        """That the twin of this stage was last fitted to. 0 without one."""
        return int(next(filter(None, reversed(self.legs[-1].columns.get("twin_steps", []))), 0))

    @cached_property
    def episodes(self) -> list[list[PairedDrive]]:
        """The best agent's validation episodes on each drive cycle, the worst first."""
        if self.progress.best_cycle is None:
            return []
        store, factors = DriveStore(self.run.drive_folder), self.signature.reward_factors(self.config.reward)
        reference = () if self.comparison.rigs_differ else store.read(None)
        return worst_first(store.read(self.progress.best_cycle), reference, factors)

    def drives(self) -> list[PairedDrive]:
        """The worst episode on each drive cycle."""
        return [episodes[0] for episodes in self.episodes]


def total_of(term: RewardTerm, sample_time_s: float) -> tuple[float, Quantity]:
    """What turns a term's sum over an episode into a physical figure, and what that figure is."""
    better: Literal["lower", "higher"] = "lower" if term.kind == "cost" else "higher"
    if term.source == "travel":  # A distance in each step, not a rate.
        return 1.0, Quantity(label=f"{term.name}, in all", unit=term.unit, better=better)
    return sample_time_s, Quantity(label=f"{term.name}, integrated", unit=product(term.unit or "1", "s"), better=better)


def rig_places(runs: Iterable[Subject]) -> str:
    """Where these runs and their ancestors spent rig time."""
    return ", and ".join(dict.fromkeys(run.place(leg) for run in runs for leg in run.legs if leg.stage == "hil"))


def finished(score: Score | None) -> Score | None:
    return score if score and not score.problem else None


def column(leg: Leg, name: str) -> Floats:
    """NaN stands for an empty cell, and for a column that the run did not log."""
    return np.array(leg.columns.get(name) or [None] * len(leg.columns.get("cycle", ())), np.float64)
