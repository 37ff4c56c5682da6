"""The agent's lead over the reference, or its gap, split by weighted reward term."""

from statistics import fmean
from typing import NamedTuple

from xilrl.reports.blocks import Cell, Section, Table, Tone, number, numeric, percent
from xilrl.reports.groups import Group, Study
from xilrl.runs.score import NEGLIGIBLE

_TITLE = "Return by term"


class _Part(NamedTuple):
    """Of the return."""

    agent: float
    reference: float

    @property
    def lead(self) -> float:
        return self.agent - self.reference


def terms_section(study: Study) -> Section | None:
    """A single term is the return itself."""
    splits = [(group, parts) for group in study.headline_groups if (parts := _parts(group))]
    names = list(dict.fromkeys(name for _, parts in splits for name, part in parts.items() if any(part)))
    if len(names) < 2:
        return None
    where = "on the new scenarios" if splits[0][0].typical.unseen else "in the validation"
    text = f"What each weighted term adds to the agent's lead over the reference {where}. A negative part is a loss."
    caption = "The percentages are of the reference's whole return, so they add up."
    caption += " These are means over the seeds." * any(len(group.runs) > 1 for group, _ in splits)
    if not study.compares:
        return Section(_TITLE, text, tables=[_by_term(*splits[0])._replace(caption=caption)])
    rows = [
        [Cell(group.label), *(_lead(part, _whole(parts)) for part in (*map(parts.get, names), _whole(parts)))]
        for group, parts in splits
    ]
    return Section(_TITLE, text, tables=[Table(["Run", *names, "Return"], rows, caption)])


def _parts(group: Group) -> dict[str, _Part]:
    """Means over the seeds, which add up to the whole where medians would not."""
    pairs = [
        (run.comparison.scores["agent"], run.comparison.scores["reference"])
        for run in group.runs
        if run.comparison.compares
    ]
    seeds = [(agent.parts, reference.parts) for agent, reference in pairs if not reference.unscored]
    names = [name for ours, _ in seeds[:1] for name in ours if all(name in one for seed in seeds for one in seed)]
    return {name: _Part(*(fmean(one[name] for one in side) for side in zip(*seeds, strict=True))) for name in names}


def _whole(parts: dict[str, _Part]) -> _Part:
    return _Part(*map(sum, zip(*parts.values(), strict=True)))


def _by_term(group: Group, parts: dict[str, _Part]) -> Table:
    whole, weights = _whole(parts), group.typical.legs[-1].reward
    lines = [
        (name, Cell(f"{weights[name]:g}", value=weights[name]), part)
        for name, part in sorted(parts.items(), key=lambda p: p[1].lead)
    ]
    lines.append(("Return", Cell(""), whole))
    longest = max(abs(part.lead) for *_, part in lines) or 1
    rows = [
        [
            *(Cell(name), weight, numeric(part.reference), numeric(part.agent), _difference(part)),
            _lead(part, whole)._replace(bar=part.lead / longest),
        ]
        for name, weight, part in lines
    ]
    return Table(["Term", "Weight", "Reference", "Agent", "Difference", "Part of the change"], rows)


def _difference(part: _Part) -> Cell:
    return Cell("+" * (part.lead > 0) + number(part.lead, 3), value=part.lead)


def _lead(part: _Part | None, whole: _Part) -> Cell:
    if part is None:
        return Cell("")
    if not whole.reference:  # From 0 there is no percentage.
        return _difference(part)
    change = part.lead / abs(whole.reference)
    tone: Tone = "good" if change > NEGLIGIBLE else "bad" if change < -NEGLIGIBLE else ""
    return Cell(percent(change), tone=tone, value=change)
