"""The first screen: whether the agent is better than the reference, by how much, and at what cost."""

import re
from collections.abc import Mapping, Sequence
from statistics import median

from xilrl.protocol.view import PlantView
from xilrl.reports.blocks import Card, Cell, Section, Summary, Table, Tone, counted, number, spread
from xilrl.reports.caveats import caveats_of
from xilrl.reports.comparison import comparison_verdict, ranking_table, standing
from xilrl.reports.groups import Group, Study
from xilrl.reports.outcome import Outcome, Setback, has_won, headline_names, term_quantities, with_terms, worse_in
from xilrl.reports.requirements import missed, requirements_table
from xilrl.reports.subject import RETURN, Subject, finished, rig_places
from xilrl.runs.score import distinct_name


def summarise(study: Study, view: PlantView) -> Summary:
    group, headline, terms = study.groups[0], headline_names(study, view), term_quantities(study)
    leader = study.headline_groups[0]
    view, listed = with_terms(study, view)
    outcomes = [Outcome.of(leader, name, view) for name in (RETURN, *headline)]
    caveats, metrics = caveats_of(study), [name for name in headline if name not in terms]
    cards = [*(_card(outcome) for outcome in outcomes if outcome.agent), _cost(leader), *_verified(group)]
    if not study.compares:
        tables = [requirements_table(group), _figures(leader, view, listed)]
        verdict, tone = _overruled(group, *_verdict(leader, worse_in(leader, view, metrics)))
        return Summary(verdict, tone, _basis(leader) + _twin(study), cards, tables, caveats)
    table = [ranking_table(study, view, list(dict.fromkeys([*headline, *terms])))]
    verdict = comparison_verdict(study, view, metrics)
    if not study.ranked or not outcomes[0].agent:
        basis = f"{standing(study, view)} The runs stand in the order in which they were given.{_twin(study)}"
        return Summary(verdict, "", basis.strip(), [], table, caveats)
    nearest = " and so nearest to the reference" * bool(outcomes[0].changes and median(outcomes[0].changes) < 0)
    basis = f"The best by validation return{nearest} is {leader.label}. {_basis(leader)}{_twin(study)}"
    return Summary(verdict, "", basis, cards, table, caveats)


def validation_section(study: Study, view: PlantView) -> Section | None:
    """Where the first screen has other figures."""
    if study.compares or not (group := study.groups[0]).on_new_scenarios():
        return None
    text = f"{_basis(group)} The checkpoint was chosen by these figures, so they flatter it."
    return Section("Validation", text, tables=[_figures(group, *with_terms(study, view))])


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


def _verdict(group: Group, setbacks: Mapping[str, Setback]) -> tuple[str, Tone]:
    runs, wins = group.runs, sum(map(has_won, group.runs))
    worse = "; ".join(
        name + f" ({one.seeds} of {len(runs)} seeds)" * (one.seeds < len(runs)) for name, one in setbacks.items()
    )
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


def _twin(study: Study) -> str:
    if not (groups := [group for group in study.groups if any(run.twin_steps for run in group.runs)]):
        return ""
    who = "The agents" if len(study.runs) > 1 else "It"
    if len(study.runs) == 1 and not study.runs[0].progress.best_cycle:  # That one came from elsewhere.
        who = "The agents after cycle 0"
    if len(groups) < len(study.groups):
        who = f"The agents of {len(groups)} configurations" if len(groups) > 1 else f"The agent of {groups[0].label}"
    source = "rig" if all(group.settings["stage"] == "hil" for group in groups) else "plant"
    return (
        f" {who} learned in a twin, which is a model fitted to the {source}'s episodes. "
        f"The figures are the {source}'s, not the twin's."
    )


def _card(outcome: Outcome) -> Card:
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
        outcome = Outcome.of(group, name, view)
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
