"""An episode's reward terms, from what the plant reported and what the controller observed and decided."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from xilrl.jit import entry_point
from xilrl.policies.controller import Decisions
from xilrl.policies.inputs import all_observations
from xilrl.protocol.episode import Episode
from xilrl.protocol.record import Floats
from xilrl.protocol.signature import Signature

_REPORTED, _CORRECTION, _FAILURE, _OBSERVATION, _ACTION, _TRAVEL = range(6)
_PART = np.dtype([("term", "i8"), ("source", "i8"), ("column", "i8"), ("squared", "?"), ("factor", "f8")], align=True)


def plan_terms(signature: Signature) -> NDArray[np.void]:
    """Each term is the sum of its parts. Only the correction and the travel of all actions have several."""
    reported = {term.name: column for column, term in enumerate(signature.plant_rewards)}
    signals = {signal.name: (_OBSERVATION, column) for column, signal in enumerate(signature.observations)}
    signals |= {action.name: (_ACTION, column) for column, action in enumerate(signature.actions)}
    parts: list[tuple[int, int, int, bool, float]] = []
    for number, term in enumerate(signature.rewards):
        if term.source == "plant":
            parts.append((number, _REPORTED, reported[term.name], False, 1.0))
        elif term.source == "failure":
            parts.append((number, _FAILURE, 0, False, 1.0))
        elif term.of is None:
            for column, action in enumerate(signature.actions):
                per_cent = 100 / (action.high - action.low)
                source, factor = (_TRAVEL, per_cent) if term.source == "travel" else (_CORRECTION, 1.0)
                parts.append((number, source, column, False, factor))
        else:
            source, column = signals[term.of]
            parts.append((number, _TRAVEL if term.source == "travel" else source, column, term.source == "square", 1.0))
    return np.array(parts, _PART)


@entry_point()
def add_terms(
    parts: NDArray[np.void],
    reported: Floats,
    observed: Floats,
    wanted: Floats,
    applied: Floats,
    before: Floats,
    failed: bool,
    terms: Floats,
) -> None:
    """Each table has a row for each step. `observed` is after it, and `before` the action before the first."""
    for step in range(len(terms)):
        for part in parts:
            source, column = part["source"], part["column"]
            if source == _REPORTED:
                value = reported[step, column]
            elif source == _CORRECTION:
                value = abs(wanted[step, column] - applied[step, column])
            elif source == _FAILURE:
                value = 1.0 if failed and step == len(terms) - 1 else 0.0
            elif source == _TRAVEL:
                value = abs(applied[step, column] - (applied[step - 1, column] if step else before[column]))
            else:
                value = abs(observed[step, column] if source == _OBSERVATION else applied[step, column])
            terms[step, part["term"]] += part["factor"] * (value * value if part["squared"] else value)


def episode_of(signature: Signature, measured: Floats, reported: Floats, decisions: Decisions, **rest: Any) -> Episode:
    """`reported` has the plant's own reward terms, and `rest` the episode's other fields.

    The first step has no travel: many plants cannot tell where their actuators stood before it.
    """
    episode = Episode(
        observations=measured,
        distribution=decisions.distribution,
        sampled=decisions.sampled,
        applied=decisions.applied,
        terms=np.zeros((len(reported), len(signature.rewards))),
        **rest,
    )
    if episode.steps:
        parts, applied, failed = plan_terms(signature), episode.applied, episode.ending == "failed"
        observed = all_observations(signature, episode)[1:] if (parts["source"] == _OBSERVATION).any() else applied
        reported, wanted = np.array(reported, order="C"), np.ascontiguousarray(decisions.wanted)
        add_terms(parts, reported, observed, wanted, applied, applied[0], failed, episode.terms)
    return episode.replace()  # Checked again, now with its terms.
