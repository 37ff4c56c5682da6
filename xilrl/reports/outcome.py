"""How each quantity came out for the seeds of a group, beside the reference."""

from collections import Counter
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from xilrl.protocol.view import PlantView, Quantity, term_signal
from xilrl.reports.blocks import Cell, Tone, number, percent
from xilrl.reports.groups import Group, Study
from xilrl.reports.subject import RETURN, Subject, total_of
from xilrl.runs.score import NEGLIGIBLE, relative_change

_MOST_CARDS, _MOST_ROWS = 4, 40


class Outcome(NamedTuple):
    """One quantity over the seeds of a group."""

    quantity: Quantity
    agent: list[float]
    reference: list[float]
    changes: list[float]

    @classmethod
    def of(cls, group: Group, name: str, view: PlantView) -> "Outcome":
        pairs = [(run.figures(run.agent).get(name), run.figures(run.reference).get(name)) for run in group.runs]
        return cls(
            _return_of(group) if name == RETURN else view.quantity(name),
            [agent for agent, _ in pairs if agent is not None],
            [reference for _, reference in pairs if reference is not None],
            [change for pair in pairs if (change := relative_change(*pair)) is not None],
        )

    @property
    def change(self) -> Cell:
        if not self.changes:  # From a reference of 0 there is no percentage.
            gain = median(self.agent) * self.quantity.sign if self.agent and self.reference else 0
            return Cell("better", "", "good", 0) if gain > 0 else Cell("worse", "", "bad", 0) if gain else Cell("")
        middle, low, high = median(self.changes), percent(min(self.changes)), percent(max(self.changes))
        gain = middle * self.quantity.sign
        tone: Tone = "good" if gain > NEGLIGIBLE else "bad" if gain < -NEGLIGIBLE else ""
        return Cell(percent(middle), f"{low} to {high}" if low != high else "", tone, middle)

    def with_unit(self, values: Sequence[float]) -> str:
        return f"{number(median(values))} {self.quantity.unit}".strip()


def _return_of(group: Group) -> Quantity:
    return Quantity(label="Return on new scenarios" if group.typical.unseen else "Validation return", better="higher")


def quantity_names(study: Study, view: PlantView) -> list[str]:
    """The plant's metrics and those reward terms that the view names, as far as any run has them."""
    found = {name: None for run in study.runs for score in (run.agent, run.reference) for name in run.figures(score)}
    hidden = {RETURN, *(term_signal(term.name) for term in study.runs[0].signature.rewards)}
    metrics = [name for name in found if name not in hidden and name not in view.quantities]
    return [*(name for name in view.quantities if name in found), *metrics]


def headline_names(study: Study, view: PlantView) -> list[str]:
    names = quantity_names(study, view)
    return [name for name in view.headline if name in names] or names[:_MOST_CARDS]


def term_quantities(study: Study) -> dict[str, Quantity]:
    step_s = study.runs[0].signature.sample_time_s
    return {term_signal(term.name): total_of(term, step_s)[1] for term in study.weighted_terms}


def with_terms(study: Study, view: PlantView) -> tuple[PlantView, list[str]]:
    """The view with the weighted terms among its quantities, and the quantities to list."""
    listed = list(dict.fromkeys([*quantity_names(study, view)[:_MOST_ROWS], *term_quantities(study)]))
    return view.replace(quantities={**term_quantities(study), **view.quantities}), listed


def has_won(run: Subject) -> bool:
    return bool(run.agent and run.reference and run.agent.mean_return > run.reference.mean_return)


class Setback(NamedTuple):
    change: float | None
    """Of the median seed. None where that is not worse, or the reference has 0."""
    seeds: int


def worse_in(group: Group, view: PlantView, metrics: Sequence[str]) -> dict[str, Setback]:
    """Which of `metrics` and of the weighted terms got worse. A metric whose label names a term speaks for it."""
    seeds, counts = len(group.runs), Counter(name for run in group.runs for name in run.comparison.worse_terms)
    changes = {view.quantity(name).label: Outcome.of(group, name, view).change for name in metrics}
    worse = {label: Setback(change.value or None, seeds) for label, change in changes.items() if change.tone == "bad"}
    words = {word for label in worse for word in label.casefold().split()}
    # A seed that loses is told of as that. What it lost in is news only if it is the rule.
    in_winners = {name for run in group.runs if has_won(run) for name in run.comparison.worse_terms}
    for name, count in counts.items():
        if name not in words and (name in in_winners or 2 * count >= seeds):
            change = Outcome.of(group, term_signal(name), view).change
            worse[name] = Setback(change.value or None if change.tone == "bad" else None, count)
    return worse
