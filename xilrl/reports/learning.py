"""The learning curves."""

from collections.abc import Iterator, Sequence
from statistics import median

import numpy as np

from xilrl.protocol.record import Floats
from xilrl.protocol.view import PlantView
from xilrl.reports import curves, plots
from xilrl.reports.blocks import Section, counted
from xilrl.reports.curves import Measure
from xilrl.reports.groups import Study
from xilrl.reports.subject import Subject, column, finished
from xilrl.runs.lineage import Leg
from xilrl.runs.score import Score

_MOST_TERMS = 9
_CLOCKS = {"Training cycles": curves.cycles, "Plant hours": curves.plant_hours, "Elapsed hours": curves.elapsed_hours}


def learning_section(study: Study, view: PlantView, headline: Sequence[str]) -> Section | None:
    terms = [term.name for term in study.runs[0].signature.rewards]
    active = [name for name in terms if any(any(leg.columns.get(f"return_{name}", ())) for _, leg in _legs(study))]
    measures = [
        Measure(
            "Validation return",
            lambda run, leg: _return_by_cycle(run, leg, "validation_return", "validation_return_"),
            lambda run, leg: _return_of(run, leg, leg.start),
            lambda run, leg: _return_of(run, leg, leg.progress.reference),
        ),
        Measure("Training return", lambda run, leg: _return_by_cycle(run, leg, "train_return", "return_")),
        curves.logged("entropy", "Entropy of the exploration [nat]"),
        *(_validated(name, view) for name in headline[:3]),
        curves.logged("twin_unexplained", "Variance of the reward terms that the twin misses [%]", 100),
        *map(_term, active[:_MOST_TERMS] if len(active) > 1 else ()),  # A single term is the training return.
    ]
    figures = {}
    tabs = [(title, clock, True) for title, clock in _CLOCKS.items()]
    if any(len(run.legs) > 1 for run in study.runs):
        # First, because a short stage would be a sliver beside its parent, whose reference is another.
        tabs.insert(0, ("Cycles since the transfer", curves.cycles, False))
    for title, clock, ancestors in tabs:
        if panels := [
            *filter(None, (curves.panel(study, measure, clock, ancestors=ancestors) for measure in measures))
        ]:
            panels = [panel._replace(x=plots.titled(title)) for panel in panels]
            figures[title] = plots.grid(panels, 3, 160, linked=True)
    if not figures:
        return None
    return Section(
        "Learning",
        "A higher return is better. Validation drives the same way each time without exploration, and training "
        "explores on random episodes, so the two differ in scale." + "".join(_twin(study)),
        figures,
        notes=[*_notes(study), *_left_out(terms, active)],
    )


def _twin(study: Study) -> Iterator[str]:
    if practised := [run for run in study.runs if run.twin_steps]:
        yield (
            " The twin is a model that is fitted anew in every training cycle, at the end to "
            f"{counted(median(run.twin_steps for run in practised), 'recorded step')}. The agent practises in it "
            "between the plant's episodes, and no return here comes from it."
        )


def _validated(name: str, view: PlantView) -> Measure:
    return Measure(
        f"Validation: {view.quantity(name).title}",
        lambda run, leg: run.figure_by_cycle(leg, name),
        lambda run, leg: run.figures(finished(leg.start), leg).get(name),
        lambda run, leg: run.figures(finished(leg.progress.reference), leg).get(name),
    )


def _term(name: str) -> Measure:
    def by_cycle(run: Subject, leg: Leg) -> Floats:
        return column(leg, f"return_{name}") * (_rescaling(run, leg) or {}).get(name, 1.0)

    return Measure(f"Training return from {name}", by_cycle)


def _rescaling(run: Subject, leg: Leg) -> dict[str, float] | None:
    """What turns each term of an ancestor's return into this run's weights. None where its log does not tell."""
    now, then = run.legs[-1].reward, leg.reward
    if now == then:
        return {}
    ratios = {name: weight / then[name] for name, weight in now.items() if then.get(name)}
    unlogged = any(weight and name not in ratios for name, weight in now.items())
    return ratios if not unlogged and any(f"validation_return_{name}" in leg.columns for name in ratios) else None


def _return_by_cycle(run: Subject, leg: Leg, total: str, parts: str) -> Floats:
    if not (rescaling := _rescaling(run, leg)):
        return column(leg, total)
    rescaled: Floats = np.sum([column(leg, parts + name) * ratio for name, ratio in rescaling.items()], axis=0)
    return rescaled


def _return_of(run: Subject, leg: Leg, score: Score | None) -> float | None:
    if score is None or score.problem:
        return None
    if not _rescaling(run, leg):
        return score.mean_return
    totals = dict(zip(leg.reward, score.terms, strict=False))
    terms = [totals.get(term.name, 0.0) for term in run.signature.rewards]
    return float(run.signature.reward_factors(run.config.reward) @ terms) if totals else None


def _legs(study: Study) -> list[tuple[Subject, Leg]]:
    return [(run, leg) for run in study.runs for leg in run.legs]


def _notes(study: Study) -> Iterator[str]:
    if any(len(group.runs) > 1 for group in study.groups):
        first = f"for the first {curves.MOST_BANDS}, " * (len(study.groups) > curves.MOST_BANDS)
        yield f"A line is the median of the seeds, and {first}a band is their range."
    if len(study.groups) > len(plots.PALETTE):
        yield f"All but the first {len(plots.PALETTE)} are grey. Point at a line for its name."
    if study.compares and any(len(run.legs) > 1 for run in study.runs):
        yield "A dotted line is the run that an agent was started from."
    if any(len({run.place(leg) for leg in run.legs}) > 1 for run in study.runs):
        yield "Each stage has its own reference, so compare a curve only with the dashed line of its own stage."
    if any(run.info.parent and len(run.legs) == 1 for run in study.runs):
        yield "The curves before the transfer are missing: the run's folder has no copy of them."
    rescalings = [_rescaling(run, leg) for run, leg in _legs(study) if leg.columns]
    if any(rescalings):
        yield "The reward weights changed at the transfer. Earlier returns are recalculated with the present ones."
    if None in rescalings:
        yield "The reward weights changed at the transfer, so the returns before and after it do not compare."
    yield "Elapsed hours are the rig's own in a HiL stage, and the master's in simulation."
    yield "The first cycles may lie outside a plot. Drag to zoom, and double-click to see everything."


def _left_out(terms: Sequence[str], active: Sequence[str]) -> Iterator[str]:
    if idle := [name for name in terms if name not in active]:
        yield f"These terms never added to the training return: {', '.join(idle[:_MOST_TERMS])}."
    if len(active) > _MOST_TERMS:
        yield f"metrics.csv has {len(active) - _MOST_TERMS} more reward terms."
