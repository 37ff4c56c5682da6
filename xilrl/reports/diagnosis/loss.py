"""By how much the agent is behind, and in which reward terms."""

from typing import NamedTuple, Self

from xilrl.reports.blocks import number, share
from xilrl.reports.diagnosis.findings import amount
from xilrl.reports.subject import Subject, total_of
from xilrl.runs.score import NEGLIGIBLE, Score

_MOST_TERMS = 2
_WORTH_NAMING = 0.1
"""Of the largest loss in one term."""


class Loss(NamedTuple):
    agent: Score
    reference: Score

    @classmethod
    def of(cls, run: Subject) -> Self | None:
        """None unless both have finished, on the same rig if on any and with all terms, and the agent is behind."""
        if not run.comparison.compares or any(score.unscored for score in run.comparison.scores.values()):
            return None
        loss = cls(*run.comparison.scores.values())
        return loss if loss.gap > NEGLIGIBLE * abs(loss.reference.mean_return) else None

    @property
    def gap(self) -> float:
        return self.reference.mean_return - self.agent.mean_return

    @property
    def size(self) -> float:
        """Of the reference's return, without gains and costs cancelling."""
        return sum(map(abs, self.reference.parts.values())) or abs(self.reference.mean_return)

    @property
    def by_term(self) -> dict[str, float]:
        """What the agent loses in each weighted term, the most first. Negative where it is ahead."""
        ours, theirs = self.agent.parts, self.reference.parts
        return dict(sorted(((name, theirs[name] - ours[name]) for name in theirs if name in ours), key=lambda t: -t[1]))

    def told(self, run: Subject) -> str:
        ours, theirs, by_term = self.agent.mean_return, self.reference.mean_return, self.by_term
        # A share of a return that is nearly nothing, or of one with the other sign, would mean nothing.
        relative = ours * theirs > 0 and abs(theirs) > max(self.gap, self.size) / 10
        behind = f"{amount(self.gap)}{f' ({share(self.gap / abs(theirs))})' if relative else ''} behind"
        sentences = [f"The agent's return of {number(ours)} is {behind} the reference's {number(theirs)}."]
        least = _WORTH_NAMING * max(by_term.values(), default=0)
        for name in [name for name, lost in by_term.items() if lost > least][:_MOST_TERMS]:
            lost = "all of that" if amount(by_term[name]) == amount(self.gap) else amount(by_term[name])
            sentences.append(f"It loses {lost} in `{name}`{self._figures(run, name)}.")
        if ahead := [f"{amount(-lost)} in `{name}`" for name, lost in reversed(by_term.items()) if -lost > least]:
            sentences.append(f"It gains {' and '.join(ahead[:_MOST_TERMS])}.")
        return " ".join(sentences)

    def _figures(self, run: Subject, name: str) -> str:
        term = next(term for term in run.signature.rewards if term.name == name)
        if not term.unit:
            ours, theirs = (amount(score.parts[name]) for score in self)
            return f", which adds {ours} to its return and {theirs} to the reference's"
        factor, quantity = total_of(term, run.signature.sample_time_s)
        ours, theirs = (amount(score.totals[name] * factor, quantity.unit) for score in self)
        return f", which comes to {ours} in an episode against the reference's {theirs}"
