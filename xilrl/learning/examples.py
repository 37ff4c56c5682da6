"""Recordings as a network's inputs and the outputs that it should give."""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from xilrl.errors import XilrlError
from xilrl.learning.action_bounds import action_bounds
from xilrl.measurements.recordings.recording import Recording
from xilrl.policies.inputs import all_observations, network_inputs
from xilrl.protocol.record import Floats32
from xilrl.protocol.signature import Signature

ROUNDING_MARGIN = 0.01
"""An action may lie this share of its range outside it, as a logger's quantisation can make it."""


class Examples(NamedTuple):
    """A row for each step."""

    inputs: Floats32
    shares: Floats32
    """The actions, with their ranges as [-1, 1]."""
    lowest: Floats32
    highest: Floats32
    """The shares beyond which the signature's bounds would step in."""

    @property
    def steps(self) -> int:
        return len(self.inputs)

    def rows(self, chosen: slice | NDArray[np.bool_]) -> "Examples":
        return Examples(*(table[chosen] for table in self))


def joined(parts: Iterable[Examples]) -> Examples:
    return Examples(*map(np.concatenate, zip(*parts, strict=True)))


def examples_of(recording: Recording, signature: Signature) -> Examples:
    low, high = np.array([action.reach for action in signature.actions]).T
    parts = []
    for number, episode in enumerate(recording.episodes):
        taught = recording.advice[number] if recording.advice else episode.applied
        actions = taught, *action_bounds(signature, all_observations(signature, episode)[:-1])
        shares = (((2 * table - high - low) / (high - low)).astype(np.float32) for table in actions)
        parts.append(Examples(network_inputs(signature, episode)[:-1], *shares))
    return joined(parts)


def within_range(
    recordings: Sequence[Recording], signature: Signature, outside: Literal["refuse", "clip", "drop"]
) -> tuple[list[Examples], list[str]]:
    """Each recording's examples, with only actions that a policy can give, and notes on what that took."""
    kept, notes = [], []
    for recording in recordings:
        examples = examples_of(recording, signature)
        beyond = np.abs(examples.shares) > 1 + 2 * ROUNDING_MARGIN
        for column in np.flatnonzero(beyond.any(axis=0)):
            action = signature.actions[column]
            values = np.concatenate([episode.applied[:, column] for episode in recording.episodes])
            notes.append(
                f"{recording.name}: {action.name} runs from {values.min():g} to {values.max():g} {action.unit}, "
                f"outside {action.low:g} to {action.high:g} in {beyond[:, column].sum():,} of {len(values):,} steps"
            )
        examples = examples.rows(np.asarray(~beyond.any(axis=1))) if outside == "drop" else examples
        kept.append(examples._replace(shares=examples.shares.clip(-1, 1)))
    if notes and outside == "refuse":
        remedy = 'Check their units, or set pretrain.outside_range to "clip" or "drop"'
        raise XilrlError("\n  ".join([f"recorded actions lie outside their range. {remedy}:", *notes[:20]]))
    return kept, [f"{note}, which were {'dropped' if outside == 'drop' else 'clipped'}" for note in notes]


def implausible_inputs(examples: Examples, signature: Signature) -> list[str]:
    """A signal that is mostly outside its range points to a wrong channel or unit."""
    outside = (np.abs(examples.inputs) > 1 + 2 * ROUNDING_MARGIN).mean(axis=0)
    return [
        f"{signal.name} is outside {signal.low:g} to {signal.high:g} {signal.unit} in {share:.0%} of the steps: "
        "check its channel and unit"
        for signal, share in zip(signature.observations, outside, strict=True)
        if share > 0.5
    ]
