"""An episode as named signals over time, for plots and for measurement files."""

from collections.abc import Iterator, Mapping

import numpy as np

from xilrl.measurements.traces import Signal
from xilrl.policies.inputs import all_observations
from xilrl.protocol.episode import Episode
from xilrl.protocol.job import Scenario
from xilrl.protocol.signature import Signature
from xilrl.protocol.view import TARGET_SPEED, term_signal


def signals_of(
    signature: Signature, trace_units: Mapping[str, str], scenario: Scenario, episode: Episode
) -> dict[str, Signal]:
    signals: dict[str, Signal] = {}
    for name, signal in _signals(signature, trace_units, scenario, episode):
        while name in signals:
            name += "_"
        signals[name] = signal
    return signals


def _signals(
    signature: Signature, trace_units: Mapping[str, str], scenario: Scenario, episode: Episode
) -> Iterator[tuple[str, Signal]]:
    """What xilrl has added for the controller comes last, so that the plant's own signals keep their places."""
    observations = list(zip(signature.observations, all_observations(signature, episode).T, strict=True))
    yield from ((signal.name, Signal(signal.unit, seen)) for signal, seen in observations if not signal.added)
    if episode.has_actions:
        for action, values in zip(signature.actions, episode.applied.T, strict=True):
            yield action.name, Signal(action.unit, values)
    for term, values in zip(signature.rewards, episode.terms.T, strict=True):
        yield term_signal(term.name), Signal(term.unit, values, first=1)
    if (drive := scenario.drive) and TARGET_SPEED not in episode.traces:
        time_s = np.arange(episode.steps + 1) * signature.sample_time_s
        yield TARGET_SPEED, Signal("km/h", np.interp(time_s, drive.time_s, drive.speed_kmh))
    for name, values in episode.traces.items():
        yield name, Signal(trace_units.get(name, ""), values)
    yield from ((signal.name, Signal(signal.unit, seen)) for signal, seen in observations if signal.added)
