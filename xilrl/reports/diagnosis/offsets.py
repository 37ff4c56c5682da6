"""Errors that the agent leaves standing and the reference removes."""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from xilrl.measurements.units import product
from xilrl.protocol.record import Floats
from xilrl.protocol.signals import Observation
from xilrl.reports.blocks import share
from xilrl.reports.diagnosis import steps
from xilrl.reports.diagnosis.evidence import Evidence
from xilrl.reports.diagnosis.findings import Finding, Step, amount, rounded
from xilrl.reports.diagnosis.loss import Loss
from xilrl.reports.subject import Subject

_STRETCHES, _SHORTEST_STRETCH = 40, 3
"""A drive is cut into this many stretches, each of this many steps or more."""
_STEADY = 0.15
"""A signal has settled where the means of three stretches in a row differ by less than this share of their size."""
_DEVIATIONS = 2
"""They may differ by this many standard errors more, which is what is left of the noise."""
_LARGER = 3
"""Times the reference's, at the same moment."""
_LEAST_TIME = 0.2
_LEAST_PART = 0.25
"""Of all the error that the agent has more than the reference."""

Mask = NDArray[np.bool_]


def offsets(run: Subject, evidence: Evidence, explained: Mask) -> Iterator[Finding]:
    """`explained` are the steps in which an actuator is saturated or stuck, so that no integral would help."""
    told: list[Floats] = []
    for signal in _errors(run, evidence):
        place = evidence.place_of(signal.name)
        ours, theirs = evidence.agent.after[:, place], evidence.reference.after[:, place]
        if any(np.allclose(np.abs(ours), other, atol=0) for other in told):
            continue
        if found := _standing(ours, theirs, evidence.lengths, explained):
            told.append(np.abs(ours))
            standing, size, other = found
            seen = (
                f"{_named(signal)} has an offset: it settles {amount(size, signal.unit)} from zero for "
                f"{share(standing.mean())} of {evidence.drive}, "
                f"where the reference leaves {amount(other, signal.unit)}."
            )
            yield Finding("offset", seen, _integral_step(run, evidence, ours, signal, standing, size))


def settled_cost(run: Subject, loss: Loss, evidence: Evidence, explained: Mask) -> Finding | None:
    """For a plant that reports its error only as a cost."""
    places = {t.name: i for i, t in enumerate(run.signature.rewards) if (t.source, t.kind) == ("plant", "cost")}
    for name in (name for name, lost in loss.by_term.items() if name in places and lost > _LEAST_PART * loss.gap):
        ours, theirs = (course.terms[:, places[name]] for course in (evidence.agent, evidence.reference))
        found = _standing(ours, theirs, evidence.lengths, explained)
        # The size of an error that swings about zero has a steady mean too.
        if found and np.abs(np.diff(ours, prepend=ours[0]))[found[0]].mean() < _STEADY * found[1]:
            (standing, size, other), unit = found, run.signature.rewards[places[name]].unit
            seen = (
                f"The cost `{name}` settles at {amount(size, unit)} for {share(standing.mean())} of {evidence.drive}, "
                f"where the reference's is {amount(other, unit)}."
            )
            if _errors(run, evidence):
                return Finding("offset", seen, steps.longer(run))
            advice = (
                "If it measures a control error, that is an offset, and the agent has no integral to remove it. Give "
                'the plant an observation with `operation = "difference"` of set point and measurement, and one with '
                '`operation = "integral"` of that, and train anew.'
            )
            return Finding("offset", seen, Step(advice))
    return None


def gain_for_integral(run: Subject, evidence: Evidence) -> Finding | None:
    """For an agent that oscillates: a gain that is too high is its only means against an offset."""
    if any(signal.derived and signal.derived.operation == "integral" for signal in evidence.signature.observations):
        return None
    for signal in _errors(run, evidence):
        place = evidence.place_of(signal.name)
        ours, theirs = (float(np.abs(course.after[:, place]).mean()) for course in (evidence.agent, evidence.reference))
        if ours > _LARGER * theirs and (entry := _new_integral(run, evidence, signal, ours)):
            seen = (
                f"`{signal.name}` is {amount(ours, signal.unit)} from zero on average, against the reference's "
                f"{amount(theirs, signal.unit)}. The agent has no integral of it, so a high gain is its only means "
                "against an offset."
            )
            return Finding("gain", seen, Step("Add an integral to the plant's observations, and train anew:", entry))
    return None


def _errors(run: Subject, evidence: Evidence) -> list[Observation]:
    """The observations that should be zero. The plant's own stand before those that xilrl has added."""
    signature, weights = evidence.signature, run.legs[-1].reward
    names = {term.of for term in signature.rewards if term.kind == "cost" and weights.get(term.name)}
    for signal in signature.observations:
        if (rule := signal.derived) and rule.operation in ("difference", "integral"):
            names.add(signal.name if rule.operation == "difference" else rule.names[0])
    return sorted((signal for signal in signature.observations if signal.name in names), key=lambda s: s.added)


def _standing(ours: Floats, theirs: Floats, lengths: list[int], explained: Mask) -> tuple[Mask, float, float] | None:
    """The steps in which the agent's signal has settled far above the reference's, and the size of each there."""
    drives = [
        _settled(*pair) for pair in zip(*(np.split(x, np.cumsum(lengths)[:-1]) for x in (ours, theirs)), strict=True)
    ]
    settled, level, other = map(np.concatenate, zip(*drives, strict=True))
    standing, excess = settled & (level > _LARGER * other) & ~explained, np.abs(ours) - np.abs(theirs)
    if standing.mean() < _LEAST_TIME or not 0 < _LEAST_PART * excess.sum() < excess[standing].sum():
        return None
    return standing, float(level[standing].mean()), float(other[standing].mean())


def _settled(ours: Floats, theirs: Floats) -> tuple[Mask, Floats, Floats]:
    """For each step of one drive: whether the agent's signal has settled, and the size of both signals' means."""
    stretches = max(min(_STRETCHES, len(ours) // _SHORTEST_STRETCH), 1)
    stretch = np.arange(len(ours)) * stretches // len(ours)
    level, other = (np.bincount(stretch, values) / np.bincount(stretch) for values in (ours, theirs))
    settled = np.zeros(stretches, bool)
    if stretches >= 3:
        threes = sliding_window_view(level, 3)
        size = np.abs(threes.mean(axis=1))
        # The median step of white noise is about its deviation, and a transient hardly moves that median.
        scatter = _DEVIATIONS * np.median(np.abs(np.diff(ours))) * (stretches / len(ours)) ** 0.5
        steady = (np.ptp(threes, axis=1) < _STEADY * size + scatter) & (size > 2 * scatter)
        settled = np.convolve(steady, np.ones(3)) > 0
    return settled[stretch], np.abs(level)[stretch], np.abs(other)[stretch]


def _named(signal: Observation) -> str:
    """Users do not know the names of what xilrl has added."""
    if signal.added and signal.derived and signal.derived.operation == "difference":
        return " minus ".join(f"`{side}`" if isinstance(side, str) else f"{side:g}" for side in signal.derived.of)
    return f"`{signal.name}`"


def _integral_step(
    run: Subject, evidence: Evidence, error: Floats, signal: Observation, standing: Mask, size: float
) -> Step:
    for place, integral in enumerate(evidence.signature.observations):
        if not ((rule := integral.derived) and rule.limit):
            continue
        if not np.allclose(np.abs(evidence.agent.after[:, evidence.place_of(rule.names[0])]), np.abs(error), atol=0):
            continue
        if not integral.added and (np.abs(evidence.agent.after[standing, place]) >= rule.limit).mean() > 0.5:
            return Step(
                f"Its integral `{integral.name}` stands at its limit of {amount(rule.limit, integral.unit)} then. "
                f"Raise that `limit` and its range to {rounded(4 * rule.limit):g} in the plant, and train anew."
            )
        step = steps.longer(run)
        return step._replace(advice=f"The agent sees its integral, but has not learned to use it. {step.advice}")
    if entry := _new_integral(run, evidence, signal, size):
        return Step("The agent has no integral of it. Add one to the plant's observations, and train anew:", entry)
    return steps.longer(run)


def _new_integral(run: Subject, evidence: Evidence, signal: Observation, size: float) -> str | None:
    """With a limit that an error of this size reaches in half a drive."""
    limit = rounded(size * evidence.signature.sample_time_s * float(np.mean(evidence.lengths)) / 2)
    return None if signal.added else steps.integral_entry(run, signal.name, product(signal.unit, "s"), limit)
