"""What the agent does with its actuators that the reference does not: chatter, saturation, standing still."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from xilrl.protocol.record import Floats
from xilrl.protocol.signature import TRAVEL
from xilrl.reports.blocks import counted, share
from xilrl.reports.diagnosis import steps
from xilrl.reports.diagnosis.evidence import Evidence
from xilrl.reports.diagnosis.findings import Finding, Step, amount, rounded
from xilrl.reports.diagnosis.loss import Loss
from xilrl.reports.subject import Subject

_MORE_TRAVEL = 3
"""Times the reference's."""
_LEAST_REVERSALS = 10
_LEAST_SWING = 0.02
"""Of an action's range. A smaller one is no reversal."""
_FAST_STEPS = 4
"""Up to this many steps from one reversal to the next it is chatter, and beyond that a limit cycle."""
_NEAR_THE_END = 0.02
"""Of what the network reaches, because a tanh never quite gets there."""
_SATURATED, _SATURATED_ALONE = 0.2, 0.5
"""The share of the time at an end: while the reference is not there, and where its actions are unknown."""
_HARDLY = 0.02
_TRAVEL_SHARE = 0.25
"""Of the reference's return. The agent's extra travel is priced at no less, and the reference's at no more."""
_MOST_RAISE = 4
"""Of a price that travel already has. The agent may then be behind for another reason."""
_ENTROPY_COEFF = 0.02

Saturation = tuple[Finding, NDArray[np.bool_]]
"""With the steps in which it holds."""


def chatter(run: Subject, loss: Loss, evidence: Evidence) -> Finding | None:
    """Of all actions together, because one weight prices them all."""
    seen = {index: text for index in range(len(run.signature.actions)) if (text := _restless(evidence, index))}
    return Finding("chatter", " ".join([*seen.values()][:3]), _priced(run, loss, evidence, min(seen))) if seen else None


def _restless(evidence: Evidence, index: int) -> str | None:
    action, moves = evidence.signature.actions[index], evidence.agent.moves[:, index]
    theirs = evidence.reference.moves[:, index] if evidence.knows_reference else None
    if theirs is not None and np.abs(moves).sum() < _MORE_TRAVEL * np.abs(theirs).sum():
        return None
    turns = _reversals(evidence.agent.actions[:, index], _LEAST_SWING * (action.high - action.low))
    if len(turns) < _LEAST_REVERSALS:
        return None
    half_period = float(np.median(np.diff(turns)))
    # A disturbance makes any controller swing, but hardly in every few steps of a whole drive.
    if theirs is None and len(turns) * _FAST_STEPS < evidence.steps and not _plant_swings_more(evidence):
        return None
    if action.discrete:
        against = "" if theirs is None else f", against {np.count_nonzero(theirs):,} of the reference"
        return f"`{action.name}` chatters, with {np.count_nonzero(moves):,} switches in {evidence.drive}{against}."
    period = amount(2 * half_period * evidence.signature.sample_time_s, "s")
    how = "chatters" if half_period <= _FAST_STEPS else "runs in a limit cycle"
    against = "" if theirs is None else f" against the reference's {amount(np.abs(theirs).sum(), action.unit)}"
    travel = amount(np.abs(moves).sum(), action.unit)
    return f"`{action.name}` {how} with a period of about {period}, and travels {travel} in {evidence.drive}{against}."


def _plant_swings_more(evidence: Evidence) -> bool:
    """Where a rig does not tell its own controller's actions, its sensors still show their effect."""
    places = [evidence.place_of(signal.name) for signal in evidence.signature.of_plant.measured]
    ours, theirs = (np.abs(c.after - c.before)[:, places].sum(axis=0) for c in (evidence.agent, evidence.reference))
    return bool((ours > _MORE_TRAVEL * theirs).any())


def _reversals(values: Floats, swing: float) -> list[int]:
    """The steps at which a signal has come back by more than `swing` from its last extreme."""
    turns, direction, extreme = [], 0, float(values[0])
    for step, value in enumerate(values.tolist()):
        if (value - extreme) * direction > 0:
            extreme = value
        elif abs(value - extreme) > swing:
            turns += [step] * abs(direction)
            direction, extreme = 1 if value > extreme else -1, value
    return turns


def _priced(run: Subject, loss: Loss, evidence: Evidence, index: int) -> Step:
    """A weight at which the extra travel costs what the agent is behind, and moving at all still pays."""
    actions, courses = evidence.signature.actions, (evidence.agent, evidence.reference)
    own = [
        (place, term.name)
        for place, term in enumerate(evidence.signature.rewards)
        if term.name == TRAVEL.name or (term.source == "travel" and term.of in (None, actions[index].name))
    ]
    if own:
        place, name = own[0]
        ours, theirs = (course.terms[:, place].sum() / len(evidence.lengths) for course in courses)
        extra = ours - theirs
    else:
        name, per_cent = TRAVEL.name, np.array([100 / (action.high - action.low) for action in actions])
        by_action = [np.abs(course.moves).sum(axis=0) * per_cent / len(evidence.lengths) for course in courses]
        ours, theirs = (travel.sum() for travel in by_action)
        extra = np.maximum(by_action[0] - by_action[1], 0).sum()
    if extra <= 0:  # The plant's own term of that name is about something else.
        return Step(f'Give the plant a reward term with `source = "travel"` and `of = "{actions[index].name}"`.')
    present, fair = run.legs[-1].reward.get(name, 0.0), _TRAVEL_SHARE * loss.size
    more = min(max(loss.gap, fair) / extra, fair / theirs if theirs > 0 and fair else np.inf)
    weight = rounded(np.clip(present + more, 2 * present, _MOST_RAISE * present) if present else more)
    advice = (
        f"Put a {'higher ' * bool(present)}price on travel. At this weight it costs the agent {amount(weight * ours)}"
    )
    advice += f" and the reference {amount(weight * theirs)}" * evidence.knows_reference
    return Step(f"{advice}:", steps.new_run(run, {f"reward.{name}": weight}, keeps_agent=True))


def saturation(run: Subject, evidence: Evidence) -> Iterator[Saturation]:
    """An action that chatters between its ends is not saturated."""
    for index, action in enumerate(evidence.signature.actions):
        if not (action.discrete or _restless(evidence, index)):
            detect = _corrected_fully if action.base else _at_an_end
            sides = [found for side in (0, 1) if (found := detect(run, evidence, index, side))]
            yield from sorted(sides, key=lambda found: -found[1].sum())[:1]


def _corrected_fully(run: Subject, evidence: Evidence, index: int, side: int) -> Saturation | None:
    action = evidence.signature.actions[index]
    base = np.clip(evidence.agent.before[:, evidence.place_of(str(action.base))], action.low, action.high)
    there = np.abs(evidence.agent.actions[:, index] - base - action.reach[side]) < _NEAR_THE_END * np.ptp(action.reach)
    if there.mean() < _SATURATED:
        return None
    seen = (
        f"The correction of `{action.name}` is saturated at {'+' * side}{amount(action.reach[side], action.unit)} "
        f"for {share(there.mean())} of {evidence.drive}."
    )
    now = rounded(action.reach[1] / (action.high - action.low))
    advice = "If the plant needs more than that, give the correction a larger share of the range"
    step = steps.from_scratch(run, advice, {"algorithm.residual": min(2 * now, 1)}) if now < 1 else steps.longer(run)
    return Finding("saturation", seen, step), there


def _at_an_end(run: Subject, evidence: Evidence, index: int, side: int) -> Saturation | None:
    action, ours = evidence.signature.actions[index], evidence.agent.actions[:, index]
    near, sign = _NEAR_THE_END * np.ptp(action.reach), 2 * side - 1
    stop, end = (action.low, action.high)[side], min(max(action.reach[side], action.low), action.high)
    there = np.abs(ours - end) < near
    seen = f"`{action.name}` is saturated at {amount(end, action.unit)} for {share(there.mean())} of {evidence.drive}"
    step = Step(f"If the actuator can go further, widen its `{('low', 'high')[side]}` in the plant, and train anew.")
    if not evidence.knows_reference:
        return (Finding("saturation", f"{seen}.", step), there) if there.mean() >= _SATURATED_ALONE else None
    beyond = sign * (evidence.reference.actions[:, index] - end)
    if end != stop and (short := there & (beyond > near)).mean() >= _SATURATED:
        seen += ", which is as far as the network of `--from` reaches, while the reference goes further."
        return Finding("saturation", seen, steps.from_scratch(run, "Train without `--from`", {})), short
    if (there & (beyond <= -near)).mean() < _SATURATED:
        return None
    if (theirs := (beyond > -near).mean()) < _HARDLY:
        advice = (
            "The reference does not need that end, so a wider range would not help. Steps that are too large can "
            "drive an agent there, so learn more slowly"
        )
        step = steps.from_scratch(run, advice, {"algorithm.lr": rounded(run.config.algorithm.lr / 3)})
    return Finding("saturation", f"{seen}, and under the reference for {share(theirs)}.", step), there


def stuck(run: Subject, evidence: Evidence) -> Finding | None:
    """A discrete action whose other values the agent has given up."""
    for index, action in enumerate(evidence.signature.actions):
        values, switches = evidence.agent.actions[:, index], np.count_nonzero(evidence.reference.moves[:, index])
        if action.discrete and evidence.knows_reference and switches > 1 and np.ptp(values) == 0:
            seen = (
                f"`{action.name}` stays at {amount(values[0], action.unit)} throughout {evidence.drive}, "
                f"while the reference switches {counted(int(switches), 'time')}."
            )
            bonus = max(2 * getattr(run.config.algorithm, "entropy_coeff", 0.0), _ENTROPY_COEFF)
            advice = "Have the agent keep trying the other values for longer"
            return Finding("stuck", seen, steps.from_scratch(run, advice, {"algorithm.entropy_coeff": bonus}))
    return None
