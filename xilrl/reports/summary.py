"""The first screen: whether the agent is better than the reference, by how much, and at what cost."""

import re
from collections import Counter
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from xilrl.protocol.view import PlantView, Quantity, term_signal
from xilrl.reports.blocks import Card, Cell, Section, Summary, Table, Tone, counted, number, percent, spread
from xilrl.reports.caveats import caveats_of
from xilrl.reports.groups import Group, Study, setting_text
from xilrl.reports.requirements import missed, requirements_table
from xilrl.reports.subject import RETURN, Subject, finished, rig_places, total_of
from xilrl.runs.score import NEGLIGIBLE, distinct_name, relative_change

_MOST_CARDS, _MOST_KEYS, _MOST_ROWS = 4, 5, 40
_RIG_TIME = "Rig time [h]"


class _Outcome(NamedTuple):
    """One quantity over the seeds of a group."""

    quantity: Quantity
    agent: list[float]
    reference: list[float]
    changes: list[float]

    @classmethod
    def of(cls, group: Group, name: str, view: PlantView) -> "_Outcome":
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


def summarise(study: Study, view: PlantView) -> Summary:
    """Configurations are ranked by their validations, because each run has its own number of new scenarios."""
    group, headline, terms = study.groups[0], headline_names(study, view), _terms(study)
    leader = group if study.compares else group.on_new_scenarios() or group
    view, listed = _with_terms(study, view)
    outcomes = [_Outcome.of(leader, name, view) for name in (RETURN, *headline)]
    caveats, worse = caveats_of(study), _worse(leader, view, [n for n in headline if n not in terms])
    cards = [*(_card(outcome) for outcome in outcomes if outcome.agent), _cost(leader), *_verified(group)]
    if not study.compares:
        tables = [requirements_table(group), _figures(leader, view, listed)]
        return Summary(*_overruled(group, *_verdict(leader, worse)), _basis(leader), cards, tables, caveats)
    table = [_ranking(study, view, list(dict.fromkeys([*headline, *terms])))]
    verdict = f"{len(study.groups)} configurations in {counted(len(study.runs), 'run')}"
    if any(run.reference for run in study.runs):
        better = sum(map(_leads, study.groups))
        verdict = f"{better} of {len(study.groups)} configurations beat{'s' * (better == 1)} the reference"
    if not study.ranked or not outcomes[0].agent:
        return Summary(verdict, "", "They stand in the order in which they were given.", [], table, caveats)
    basis = f"The best by validation return is {leader.label}. {_basis(leader)}"
    basis += f" It is worse than the reference in: {worse}." * bool(worse)
    return Summary(verdict, "", basis, cards, table, caveats)


def validation_section(study: Study, view: PlantView) -> Section | None:
    """Where the first screen has other figures."""
    if study.compares or not (group := study.groups[0]).on_new_scenarios():
        return None
    text = f"{_basis(group)} The checkpoint was chosen by these figures, so they flatter it."
    return Section("Validation", text, tables=[_figures(group, *_with_terms(study, view))])


def _terms(study: Study) -> dict[str, Quantity]:
    step_s = study.runs[0].signature.sample_time_s
    return {term_signal(term.name): total_of(term, step_s)[1] for term in study.weighted_terms}


def _with_terms(study: Study, view: PlantView) -> tuple[PlantView, list[str]]:
    """The view with the weighted terms among its quantities, and the quantities to list."""
    listed = list(dict.fromkeys([*quantity_names(study, view)[:_MOST_ROWS], *_terms(study)]))
    return view.replace(quantities={**_terms(study), **view.quantities}), listed


def _wins(run: Subject) -> bool:
    return bool(run.agent and run.reference and run.agent.mean_return > run.reference.mean_return)


def _fails_more(run: Subject) -> bool:
    new = run.progress.headline
    return bool(new.agent and new.agent.failures > (new.reference.failures if new.reference else 0))


def _overruled(group: Group, verdict: str, tone: Tone) -> tuple[str, Tone]:
    """Failures, requirements and the verification count for more than the return."""
    runs, count = group.runs, len(group.runs[0].config.require)
    faults = {
        "fails on new scenarios": sum(map(_fails_more, runs)),
        "misses a requirement": sum(bool(run.agent and missed(run)) for run in runs),
        "fails verification": sum(bool(run.verification and not run.verification.passed) for run in runs),
    }
    told = [fault + f" in {seeds} of {len(runs)} seeds" * (len(runs) > 1) for fault, seeds in faults.items() if seeds]
    rest = re.sub(r"^The agent('s)?", lambda found: "Its" if found[1] else "It", verdict)
    if told:
        return f"The agent {' and '.join(told)}. {rest}", "bad"
    if count and all(run.agent for run in runs):
        met = {1: "its requirement", 2: "both requirements"}.get(count, f"all {count} requirements")
        return f"The agent meets {met}. {rest}", "" if tone == "bad" else tone
    return verdict, tone


def _verified(group: Group) -> list[Card]:
    if not (results := [run.verification for run in group.runs if run.verification]):
        return []
    passed, faults = sum(one.passed for one in results), dict.fromkeys(name for one in results for name in one.missed)
    figure = f"{passed} of {len(results)} passed" if len(group.runs) > 1 else "passed" if passed else "failed"
    detail = "; ".join(faults) or f"on {counted(results[0].scenarios, 'new scenario')}"
    return [Card("Verification", figure, detail, "See verify.html", "bad" if faults else "good")]


def _leads(group: Group) -> bool:
    references = [run.reference.mean_return for run in group.runs if run.reference]
    return bool(references) and group.median_return > median(references)


def _worse(group: Group, view: PlantView, metrics: Sequence[str]) -> str:
    """Which of `metrics` and of the weighted terms got worse. A metric whose label names a term speaks for it."""
    labels = [view.quantity(name).label for name in metrics if _Outcome.of(group, name, view).change.tone == "bad"]
    words = {word for label in labels for word in label.casefold().split()}
    seeds, counts = len(group.runs), Counter(name for run in group.runs for name in run.comparison.worse_terms)
    # A seed that loses is told of as that. What it lost in is news only if it is the rule.
    in_winners = {name for run in group.runs if _wins(run) for name in run.comparison.worse_terms}
    terms = [
        name + f" ({count} of {seeds} seeds)" * (count < seeds)
        for name, count in counts.items()
        if name not in words and (name in in_winners or 2 * count >= seeds)
    ]
    return "; ".join([*labels, *terms])


def _verdict(group: Group, worse: str) -> tuple[str, Tone]:
    runs, wins = group.runs, sum(map(_wins, group.runs))
    if not any(run.agent for run in runs):
        tried = any(run.last and run.last.validation for run in runs)
        return "No agent has completed a validation", "bad" if tried else ""
    if not any(run.reference for run in runs):
        return "There is no reference to compare the agent with", ""
    if wins == 0:
        verdict = f"The agent is not better than the reference{' in any seed' * (len(runs) > 1)}"
        return verdict + f", and is worse in: {worse}" * bool(worse), "bad"
    seeds = f" in {wins} of {len(runs)} seeds" if len(runs) > 1 else ""
    if worse:
        return f"The agent's return beats the reference's{seeds}, but it is worse in: {worse}", ""
    sound = wins == len(runs) and not any(score.outlier for run in runs for score in run.comparison.scores.values())
    return f"The agent is better than the reference{seeds}", "good" if sound else ""


def _basis(group: Group) -> str:
    run = group.typical
    cycles = group.settings["validation.drive_cycles"]
    task = ", ".join(cycles) if cycles else counted(run.config.validation.episodes, "episode")
    where = run.place()
    if not run.agent:
        return f"It is validated on {task}, {where}."
    driven = f"validated on {task}"
    if run.unseen:
        driven = f"on {counted(run.unseen, 'scenario')} that neither training nor the choice of the checkpoint has seen"
    if len(group.runs) > 1:
        return f"Median and range of the best agents of {len(group.runs)} seeds, {driven}, {where}."
    best, last = run.progress.best_cycle, run.progress.cycle
    return f"The best agent, from cycle {best} of {last}, {driven}, {where}."


def _card(outcome: _Outcome) -> Card:
    label, agent, change = outcome.quantity.label, spread(outcome.agent), outcome.change
    against = f"vs {outcome.with_unit(outcome.reference)}" if outcome.reference else ""
    if not change.text:
        return Card(label, outcome.with_unit(outcome.agent), against, agent.note)
    return Card(label, change.text, f"{agent.text} {against}", change.note, change.tone)


def _cost(group: Group) -> Card:
    hours = spread([run.rig_time.total_s / 3600 for run in group.runs], 3)
    if not hours.value:
        simulated = median(sum(leg.progress.plant_s for leg in run.legs) / 3600 for run in group.runs)
        return Card("Rig time", "0 h", f"{number(simulated, 3)} h simulated")
    to_best = spread([until for run in group.runs if (until := run.rig_hours_to_best) is not None], 3)
    note = f"{hours.note} {rig_places(group.runs)}".strip()
    return Card("Rig time", f"{hours.text} h", to_best.text and f"{to_best.text} h until this agent", note)


def _figures(group: Group, view: PlantView, names: Sequence[str]) -> Table:
    """With the agent as it arrived, which shows what this stage's training has added."""
    rows: list[dict[str, Cell]] = []
    transferred = any(run.info.parent and finished(run.legs[-1].start) and not run.unseen for run in group.runs)
    for name in (RETURN, *names):
        outcome = _Outcome.of(group, name, view)
        cells = {
            "": Cell(distinct_name(outcome.quantity.title, [row[""].text for row in rows])),
            "Reference": spread(outcome.reference),
        }
        if transferred:
            starts = [run.figures(finished(run.legs[-1].start)) for run in group.runs]
            cells["As transferred"] = spread([start[name] for start in starts if name in start])
        cells["Agent"] = spread(outcome.agent)
        if outcome.agent and outcome.reference:
            difference = median(outcome.agent) - median(outcome.reference)
            cells["Difference"] = Cell("+" * (difference > 0) + number(difference, 3), value=difference)
        rows.append(cells | {"Change": outcome.change})
    headings = [title for title in dict.fromkeys(key for row in rows for key in row) if _filled(rows, title)]
    return Table(headings, [[row.get(title, Cell("")) for title in headings] for row in rows if len(headings) > 1])


def _filled(rows: Sequence[dict[str, Cell]], title: str) -> bool:
    return any(row[title].text for row in rows if title in row)


def _ranking(study: Study, view: PlantView, names: Sequence[str]) -> Table:
    rows = []
    for place, group in enumerate(study.groups, 1):
        valid = sum(bool(run.agent) for run in group.runs)
        cells = {"#": Cell(str(place), value=place)}
        for key in study.keys[:_MOST_KEYS]:
            value = group.settings.get(key)
            cells[key] = Cell(setting_text(value), value=value if isinstance(value, int | float) else None)
        cells["Seeds"] = Cell(str(len(group.runs)), f"{valid} valid" * (valid < len(group.runs)), value=len(group.runs))
        if any(run.config.require for run in study.runs):
            met = sum(not missed(run) for run in group.runs)
            tone: Tone = "good" if met == len(group.runs) else "bad"
            cells["Requirements"] = (
                Cell(f"met by {met}", tone=tone, value=met) if group.runs[0].config.require else Cell("")
            )
        cells["Cycles"] = spread([run.progress.cycle for run in group.runs])
        for name in (RETURN, *names):
            outcome = _Outcome.of(group, name, view)
            result, change = spread(outcome.agent), outcome.change
            note = result.note if name == RETURN and result.note else change.text
            cells[distinct_name(outcome.quantity.title, [*cells, _RIG_TIME])] = result._replace(
                note=note, tone=change.tone
            )
        if any(run.rig_time.total_s for run in study.runs):
            cells[_RIG_TIME] = spread([run.rig_time.total_s / 3600 for run in group.runs], 3)
        rows.append(cells)
    caption = "Medians of the seeds, each over its range or its change from the reference. Click a heading to sort."
    return Table(list(rows[0]), [list(row.values()) for row in rows], caption)
