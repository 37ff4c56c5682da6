"""What someone who signs a report should know."""

from collections.abc import Iterator

from xilrl.reports.blocks import counted
from xilrl.reports.groups import Study, setting_text
from xilrl.reports.subject import Subject

_MOST_KEYS, _LONGEST_VALUES = 8, 60


def caveats_of(study: Study) -> list[str]:
    return list(dict.fromkeys(_caveats(study)))


def _caveats(study: Study) -> Iterator[str]:
    runs = study.runs
    if study.rigs_differ:
        yield "The rigs differ, so no figure compares between them. Each has its own reference."
    if differences := _differences(study):
        yield f"The returns do not compare, so each run has its own reference. They differ in {differences}."
    for state in dict.fromkeys(run.status.state for run in runs if run.status.state != "finished"):
        some = [run for run in runs if run.status.state == state]
        who = (
            "This run is" if len(runs) == 1 else f"{len(some)} of {len(runs)} runs {'is' if len(some) == 1 else 'are'}"
        )
        cause = f" ({some[0].status.activity})" if len(runs) == 1 and some[0].status.activity else ""
        yield f"{who} {state}{cause}, so the figures may change."
    for run in runs:
        yield from _about_the_figures(run, f"{run.name}: " * (len(runs) > 1))
    for run in runs if len(runs) <= 5 else ():
        if run.last and run.last.validation and run.last.validation.problem:
            yield f"The newest agent of {run.name} did not finish its validation: {run.last.validation.problem}"
    if any(run.agent for run in runs) and (study.compares or not study.groups[0].on_new_scenarios()):
        settings = study.groups[0].settings
        trained_on = set(settings["validation.drive_cycles"]) & set(settings["episodes.drive_cycles"])
        seen = "was trained and chosen on this drive cycle" if trained_on else "was chosen by this same validation"
        yield f"The agent {seen}. `xilrl evaluate` tries it under other conditions."
    if len(runs) == 1 and runs[0].agent and not runs[0].verification:
        yield "The best agent has not been verified. `xilrl verify` tests its margins and its requirements."


def _differences(study: Study) -> str:
    """The settings that change the task, each with its values where those are short."""
    keys = [key for key in study.task_keys if key != "rig"]
    told = []
    for key in keys[:_MOST_KEYS]:
        values = list(dict.fromkeys(setting_text(group.settings.get(key), exact=True) for group in study.groups))
        listed = " / ".join(values)
        told.append(f"`{key}`" + f" ({listed})" * (len(listed) <= _LONGEST_VALUES))
    return ", ".join(told) + f" and {counted(len(keys) - len(told), 'more setting')}" * (len(keys) > len(told))


def _about_the_figures(run: Subject, prefix: str) -> Iterator[str]:
    """`prefix` names the run where there are several."""
    agent, reference = run.progress.best, run.progress.reference
    if reference and reference.problem:
        yield f"The reference controller did not finish its validation: {reference.problem}"
    if reference and run.comparison.rigs_differ:
        yield f"{prefix}The reference drove on {reference.rig}. The agent did not, so the two do not compare."
    if reference and (omission := reference.omission):
        yield f"{prefix}{omission[0].upper()}{omission[1:]}."
    if run.reference and run.reference.recorded:
        yield f"The reference was not driven in this run. It is a record of {run.reference.recorded}, {run.place()}."
    if (rig := run.rig()) and rig.virtual:
        yield "xilrl's virtual rig is a simulation, not hardware."
    if not rig and run.config.stage == "hil":
        yield "A run that does not record its rig is no evidence of hardware."
    for who, score in (("agent", agent), ("reference", reference)):
        if score and score.outlier:
            yield f"{prefix}One step decides the {who}'s return: {score.outlier}."
    new = run.progress.headline
    for who, score in new.scores.items() if new.unseen else ():
        if score.problem:
            scenarios = f"{score.failures} of {counted(new.unseen, 'new scenario')}"
            yield f"{prefix}The {who} did not finish {scenarios}, so the figures are the validation's: {score.problem}"
        elif score.outlier:
            yield f"{prefix}One step decides the {who}'s return on the new scenarios: {score.outlier}."
    if outliers := sum(filter(None, run.legs[-1].columns.get("outliers", ()))):
        yield f"{prefix}Training met {counted(outliers, 'outlier')}. The column `outliers` of metrics.csv tells when."
