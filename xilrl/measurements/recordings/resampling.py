"""From channels at their own rates to rows at the controller's sample time."""

from collections.abc import Mapping

import numpy as np

from xilrl.errors import XilrlError
from xilrl.measurements.recordings.channels import Channel
from xilrl.measurements.recordings.recording import MAX_STEPS
from xilrl.protocol.record import Floats

GAP_INTERVALS = 3.5
"""A channel may miss two samples in a row. Any longer silence is a gap."""


def resample(channels: Mapping[str, Channel], sample_time_s: float) -> list[Floats]:
    """A table for each stretch in which all channels are alive, with a column for each channel.

    Every value is the last one recorded by then, as a controller would have read it. Nothing is interpolated,
    which would use the future and make gears of 2.5.
    """
    valid = {name: _valid(channel) for name, channel in channels.items()}
    if dead := [name for name, channel in valid.items() if not len(channel.values)]:
        raise XilrlError(f"there is no valid sample of {', '.join(dead)}")
    # Times such as 0.1 * 3 are not exact, least of all in a Unix time.
    latest = max(float(np.abs(channel.time_s).max()) for channel in valid.values())
    slack_s = 1e-6 * sample_time_s + 4 * float(np.spacing(latest))
    end_s = max(channel.time_s[-1] + _interval(channel, sample_time_s) for channel in valid.values())
    starts, ends = _overlap([_alive(channel, sample_time_s, end_s, slack_s) for channel in channels.values()])
    steps = np.ceil((ends - starts - 2 * slack_s) / sample_time_s).clip(0)
    if steps.sum() > MAX_STEPS:
        raise XilrlError(f"it lasts {steps.sum():,.0f} steps, and the limit is {MAX_STEPS:,}; check the unit of time")
    if not steps.any():
        spans = ", ".join(f"{name} {c.time_s[0]:g} to {c.time_s[-1]:g} s" for name, c in valid.items())
        raise XilrlError(
            f"its channels are never all recorded at once ({spans:.500}); "
            "set on_change = true for any that is logged only when it changes"
        )
    grids = [start + np.arange(count) * sample_time_s + slack_s for start, count in zip(starts, steps, strict=True)]
    return [
        np.column_stack([c.values[np.searchsorted(c.time_s, grid, side="right") - 1] for c in valid.values()])
        for grid in grids
        if len(grid)
    ]


def usual_interval(channel: Channel) -> float | None:
    """Between valid samples. None where they all have one time."""
    intervals = np.diff(_valid(channel).time_s)
    intervals = intervals[intervals > 0]
    return float(np.quantile(intervals, 0.5, method="lower")) if len(intervals) else None


def _interval(channel: Channel, sample_time_s: float) -> float:
    """How long the last sample before a gap counts."""
    usual = None if channel.max_gap_s == np.inf else usual_interval(channel)
    return min(usual or sample_time_s, channel.max_gap_s or np.inf)


def _valid(channel: Channel) -> Channel:
    kept = ~np.isnan(channel.values)
    return channel if kept.all() else channel._replace(time_s=channel.time_s[kept], values=channel.values[kept])


def _alive(channel: Channel, sample_time_s: float, end_s: float, slack_s: float) -> tuple[Floats, Floats]:
    """The starts and ends of the stretches without a gap."""
    valid = ~np.isnan(channel.values)
    times = channel.time_s[valid]
    if channel.max_gap_s == np.inf:  # Logged on change: a value lasts until the next, even if that is invalid.
        until = np.append(channel.time_s[1:], end_s)[valid]
        joined = until[:-1] >= times[1:]
    else:
        interval = _interval(channel, sample_time_s)
        until = times + interval
        joined = np.diff(times) <= (channel.max_gap_s or max(GAP_INTERVALS * interval, sample_time_s)) + slack_s
    return times[np.append(True, ~joined)], until[np.append(~joined, True)]


def _overlap(stretches: list[tuple[Floats, Floats]]) -> tuple[Floats, Floats]:
    starts, ends = (np.concatenate(part) for part in zip(*stretches, strict=True))
    # Ends come first, and a stable sort keeps them ahead of starts at the same time.
    moments, changes = np.concatenate([ends, starts]), np.repeat([-1, 1], len(starts))
    order = np.argsort(moments, kind="stable")
    complete = np.flatnonzero(changes[order].cumsum() == len(stretches))
    return moments[order][complete], moments[order][complete + 1]
