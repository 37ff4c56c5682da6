"""Episodes as they are fit to learn from. One absurd value would set every scale, and spoil a critic for good."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from xilrl.errors import RunStoppedError
from xilrl.learning.outliers import (
    COST_GAP,
    observation_outliers,
    require_rewards_below,
    reward_outliers,
    term_peaks,
    too_large,
)
from xilrl.policies.inputs import all_observations, network_inputs
from xilrl.protocol.episode import Episode
from xilrl.protocol.record import HUGE, Floats
from xilrl.protocol.signals import Observation
from xilrl.protocol.signature import Signature

_HELD_SHARE = 0.1
"""Of the gap that makes a cost an outlier: what an outlier counts as."""
_DROWNS = 1e9
"""Beside a number that is so many times larger, nothing is left of another in single precision."""


class Finding(NamedTuple):
    """The outliers of one signal."""

    signal: str
    largest: float
    steps: int
    treatment: str

    def __str__(self) -> str:
        where = "in one step" if self.steps == 1 else f"in the worst of {self.steps} steps"
        return f"{self.signal} was {self.largest:.4g} {where}, far beyond all others. {self.treatment}"


class Screened(NamedTuple):
    pieces: list[list[Episode]]
    """What is left of each episode: as a rule, itself."""
    findings: list[Finding]

    @property
    def episodes(self) -> list[Episode]:
        return [piece for pieces in self.pieces for piece in pieces]


def screen(episodes: Sequence[Episode], signature: Signature, factors: Floats, gap: float = COST_GAP) -> Screened:
    """Rare outliers are made harmless. Values that are too large and not rare stop the run.

    A cost is an outlier from `gap` times all other rewards.
    """
    require_rewards_below(episodes, signature, factors)
    held, findings = _with_rewards_held(episodes, signature, factors, gap)
    require_rewards_below(held, signature, factors, HUGE)
    _require_nothing_drowned(held, signature, factors)
    pieces, more = _without_far_observations(held, signature)
    return Screened(pieces, findings + more)


def observation_too_large(signal: Observation, scaled: float) -> RunStoppedError:
    low, high = signal.range
    beyond = "too large to compute with" if signal.low is None else f"far outside its range [{low:.4g}, {high:.4g}]"
    value = _unscaled(signal, scaled)
    size = f"{value:.4g}" if abs(scaled) < HUGE else f"over {abs(_unscaled(signal, HUGE)):.0e}"
    return RunStoppedError(
        f"the observation '{signal.name}' reached {size}, which is {beyond}. "
        "Look for a fault in the plant, or check the signal's unit and range"
    )


def scaled_inputs(episodes: Sequence[Episode], signature: Signature) -> Floats:
    """The network's inputs in all steps. What overflows single precision is its largest number."""
    inputs = np.concatenate([network_inputs(signature, episode) for episode in episodes])
    return np.array(np.nan_to_num(inputs, copy=False), float)


def _with_rewards_held(
    episodes: Sequence[Episode], signature: Signature, factors: Floats, gap: float
) -> tuple[list[Episode], list[Finding]]:
    """An outlier may be a real event, so it stays by far the largest reward of the batch."""
    outliers = reward_outliers(episodes, signature, factors, gap)
    tables = {number: episodes[number].terms.copy() for number in {outlier.episode for outlier in outliers}}
    findings: dict[int, Finding] = {}
    for number, step, term, ordinary in outliers:
        value = tables[number][step, term]
        tables[number][step, term] = held = np.copysign(_HELD_SHARE * gap * ordinary / factors[term], value)
        name = f"the reward term '{signature.rewards[term].name}'"
        first = findings.get(term) or Finding(name, value, 0, f"The agent learns from it as if it were {held:.4g}")
        findings[term] = first._replace(steps=first.steps + 1)
    return [e.replace(terms=tables[n]) if n in tables else e for n, e in enumerate(episodes)], [*findings.values()]


def _require_nothing_drowned(episodes: Sequence[Episode], signature: Signature, factors: Floats) -> None:
    """A huge penalty, or a huge offset in every step, leaves the agent nothing else to learn from."""
    peaks, failure = term_peaks(episodes), np.array([term.source == "failure" for term in signature.rewards])
    sizes = np.abs(peaks * factors)
    if sizes[largest := int(sizes.argmax())] < _DROWNS:
        return
    if failure[largest]:
        rest = sizes[~failure].max(initial=0)
    else:
        rest = np.ptp(np.concatenate([episode.terms for episode in episodes]) @ factors)
        rest += sizes[largest] * any(episode.terminal for episode in episodes)  # The offset then pays for going on.
    if sizes[largest] > _DROWNS * rest:
        raise too_large(signature.rewards[largest], peaks[largest], factors[largest], "drowns all other rewards")


def _without_far_observations(
    episodes: Sequence[Episode], signature: Signature
) -> tuple[list[list[Episode]], list[Finding]]:
    inputs = scaled_inputs(episodes, signature)
    far = observation_outliers(inputs, 1.0)
    sound = ~far.any(axis=1)
    peaks = np.abs(inputs[sound]).max(axis=0, initial=0)
    if peaks.max() >= _DROWNS:
        column = inputs[sound, peaks.argmax()]
        raise observation_too_large(signature.observations[peaks.argmax()], column[np.abs(column).argmax()])
    if sound.all():
        return [[episode] for episode in episodes], []
    by_episode = np.split(sound, np.cumsum([episode.steps + 1 for episode in episodes])[:-1])
    pieces = [list(_pieces(episode, signature, rows)) for episode, rows in zip(episodes, by_episode, strict=True)]
    return pieces, list(_far_observations(episodes, signature, inputs, far))


def _far_observations(
    episodes: Sequence[Episode], signature: Signature, inputs: Floats, far: NDArray[np.bool_]
) -> Iterator[Finding]:
    tables = np.concatenate([episode.observations for episode in episodes]).T
    measured = {signal.name: values for signal, values in zip(signature.measured, tables, strict=True)}
    for signal, scaled, rows in zip(signature.observations, inputs.T, far.T, strict=True):
        if rows.any():
            worst = np.abs(scaled).argmax()
            value = _unscaled(signal, scaled[worst]) if signal.derived else measured[signal.name][worst]
            treatment = "The agent does not learn from such a step"
            yield Finding(f"the observation '{signal.name}'", value, int(rows.sum()), treatment)


def _pieces(episode: Episode, signature: Signature, sound: NDArray[np.bool_]) -> Iterator[Episode]:
    """The parts between observations that are not `sound`. The action that answered one is as absurd."""
    if episode.terminal and not sound[-1] and sound[-2]:  # The ending must be learned, and its state has no value.
        episode = episode.replace(observations=np.vstack([episode.observations[:-1], episode.observations[-2]]))
        sound = np.append(sound[:-1], True)
    observed = all_observations(signature, episode)
    for usable, group in groupby(range(episode.steps), lambda step: sound[step] and sound[step + 1]):
        if usable:
            steps = list(group)
            tables = {name: getattr(episode, name)[steps] for name in ("distribution", "sampled", "applied", "terms")}
            ending = episode.ending if steps[-1] == episode.steps - 1 else "interrupted"
            if steps[0]:  # What was absurd stays absurd in single precision, and is still a number.
                memory = np.nan_to_num(observed[steps[0] - 1]).clip(-HUGE, HUGE)
                tables |= {"present": episode.applied[steps[0] - 1], "memory": memory}
            yield episode.replace(observations=episode.observations[steps[0] : steps[-1] + 2], ending=ending, **tables)


def _unscaled(signal: Observation, scaled: float) -> float:
    low, high = signal.range
    return (low + high) / 2 + float(scaled) * (high - low) / 2
