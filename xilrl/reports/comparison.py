"""What the first screen says of several configurations."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import median

from xilrl.protocol.view import PlantView
from xilrl.reports.blocks import Cell, Table, Tone, counted, percent, spread
from xilrl.reports.groups import Group, Study, setting_text
from xilrl.reports.outcome import Outcome, worse_in
from xilrl.reports.requirements import missed, result_text
from xilrl.reports.subject import RETURN
from xilrl.runs.score import distinct_name

_MOST_KEYS, _MOST_NAMED = 5, 2
_RIG_TIME = "Rig time [h]"


def comparison_verdict(study: Study, view: PlantView, metrics: Sequence[str]) -> str:
    """It names what got worse in any configuration that a reader might choose."""
    groups = study.groups
    if not any(run.reference for run in study.runs):
        return f"{len(groups)} configurations in {counted(len(study.runs), 'run')}"
    winners = [group for group in groups if _leads(group)]
    verdict = f"{len(winners)} of {len(groups)} configurations beat{'s' * (len(winners) == 1)} the reference"
    setbacks = defaultdict(list)
    for group in (winners or groups[:1]) if study.ranked else groups:
        for name, setback in worse_in(group, view, metrics).items():
            setbacks[name].append((group.label, setback.change))
    told = "; ".join(f"{name} ({_where(places)})" for name, places in setbacks.items())
    missing = [(group.label, None) for group in groups if any(run.agent and missed(run) for run in group.runs)]
    verdict += f". A requirement is missed {_where(missing)}" * bool(missing)
    return verdict + f". Worse than the reference: {told}" * bool(told)


def standing(study: Study, view: PlantView) -> str:
    """Where returns do not compare, their changes from each one's own reference still do."""
    changes = {group.label: Outcome.of(group, RETURN, view).changes for group in study.groups}
    if not (known := {label: median(seeds) for label, seeds in changes.items() if seeds}):
        return ""
    best = max(known, key=known.__getitem__)
    how = "is furthest ahead of" if known[best] > 0 else "comes nearest to"
    return f"{best} {how} its own reference, with {percent(known[best])} in return."


def _leads(group: Group) -> bool:
    references = [run.reference.mean_return for run in group.runs if run.reference]
    return bool(references) and group.median_return > median(references)


def _where(places: Sequence[tuple[str, float | None]]) -> str:
    """`places` are the labels of groups, each with its change if that has a percentage."""
    largest_first = sorted(places, key=lambda place: -abs(place[1] or 0))
    told = [f"{percent(change) if change else ''} in {label}".strip() for label, change in largest_first[:_MOST_NAMED]]
    return ", ".join(told) + f" and {len(places) - len(told)} more" * (len(places) > len(told))


def ranking_table(study: Study, view: PlantView, names: Sequence[str]) -> Table:
    rows = []
    for group in study.groups:
        valid = sum(bool(run.agent) for run in group.runs)
        cells = {"Run": Cell(group.label)}
        cells["Seeds"] = Cell(str(len(group.runs)), f"{valid} valid" * (valid < len(group.runs)), value=len(group.runs))
        if any(run.config.require for run in study.runs):
            met = sum(not missed(run) for run in group.runs)
            tone: Tone = "good" if met == len(group.runs) else "bad"
            cells["Requirements"] = (
                Cell(result_text(met, len(group.runs)), tone=tone, value=met)
                if group.runs[0].config.require
                else Cell("")
            )
        cells["Cycles"] = spread([run.progress.cycle for run in group.runs])
        for name in (RETURN, *names):
            outcome = Outcome.of(group, name, view)
            result, change = spread(outcome.agent), outcome.change
            note = ", ".join(filter(None, [change.text, result.note * (name == RETURN)]))
            cells[distinct_name(outcome.quantity.title, [*cells, _RIG_TIME])] = result._replace(
                note=note, tone=change.tone
            )
        if any(run.rig_time.total_s for run in study.runs):
            cells[_RIG_TIME] = spread([run.rig_time.total_s / 3600 for run in group.runs], 3)
        for key in study.keys[:_MOST_KEYS]:
            value = group.settings.get(key)
            number = value if isinstance(value, int | float) else None
            cells[distinct_name(key, cells)] = Cell(setting_text(value), value=number)
        rows.append(cells)
    caption = "Medians of the seeds, each over its change from the reference or its range. Click a heading to sort."
    return Table(list(rows[0]), [list(row.values()) for row in rows], caption)
