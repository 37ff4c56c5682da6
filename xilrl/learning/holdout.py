"""Keeping examples away from the fit, and measuring a clone on them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from xilrl.errors import XilrlError
from xilrl.learning.examples import Examples, joined
from xilrl.protocol.record import Floats32, Record
from xilrl.protocol.signature import Signature

MIN_STEPS = 50
_BLOCKS, _CHOOSING_EVERY = 100, 10


class Split(NamedTuple):
    fitted: Examples
    choosing: Examples
    """Picks the best epoch, so that the held-out error is not itself the best of many tries."""
    held_out: Examples
    held_out_names: list[str]


class ActionError(Record):
    """On held-out examples, in the action's unit."""

    action: str
    unit: str
    rmse: float
    mae: float
    rmse_of_mean: float
    mae_of_mean: float
    """Of a controller that always gives the mean of the fitted actions."""


def split(names: Sequence[str], parts: Sequence[Examples], share: float, seed: int) -> Split:
    """Neighbouring steps are nearly the same, so single steps are never held out."""
    total = sum(part.steps for part in parts)
    if total < MIN_STEPS:
        raise XilrlError(f"the recordings give {total} usable steps, and cloning needs at least {MIN_STEPS}")
    usable = [index for index, part in enumerate(parts) if part.steps]
    if len(usable) == 1:
        whole, count = parts[usable[0]], max(round(total * share), 1)
        rest, held_out = whole.rows(slice(-count)), whole.rows(slice(-count, None))
        held_names = [f"the last {count / total:.0%} of {names[usable[0]]}"]
    else:
        held = _nearest_share({index: parts[index].steps for index in usable}, share * total, seed)
        rest = joined(parts[index] for index in usable if index not in held)
        held_out, held_names = joined(parts[index] for index in held), [names[index] for index in held]
    blocks = np.arange(rest.steps) * min(_BLOCKS, rest.steps) // rest.steps
    choosing = blocks % _CHOOSING_EVERY == 1
    return Split(rest.rows(~choosing), rest.rows(choosing), held_out, held_names)


def _nearest_share(steps: dict[int, int], wanted: float, seed: int) -> list[int]:
    """Random recordings, each only if it brings their steps nearer to `wanted`, or else the shortest."""
    held, count = [], 0
    for index in np.random.default_rng([seed, 3]).permutation(list(steps)).tolist():
        if count + steps[index] / 2 < wanted:
            held.append(index)
            count += steps[index]
    return sorted(held) or [min(steps, key=steps.__getitem__)]


def action_errors(parts: Split, predicted: Floats32, signature: Signature) -> list[ActionError]:
    """`predicted` holds the clone's shares for the held-out inputs."""
    half_ranges = np.array([(action.high - action.low) / 2 for action in signature.actions])
    clone = (predicted - parts.held_out.shares) * half_ranges
    mean = (parts.fitted.shares.mean(axis=0, dtype=np.float64) - parts.held_out.shares) * half_ranges
    return [
        ActionError(
            action=action.name,
            unit=action.unit,
            rmse=np.sqrt(np.mean(ours**2)),
            mae=np.abs(ours).mean(),
            rmse_of_mean=np.sqrt(np.mean(plain**2)),
            mae_of_mean=np.abs(plain).mean(),
        )
        for action, ours, plain in zip(signature.actions, clone.T, mean.T, strict=True)
    ]
