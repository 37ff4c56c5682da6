"""A logger's file as a recording."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from xilrl.errors import XilrlError
from xilrl.measurements.recordings.channels import Wanted
from xilrl.measurements.recordings.csv_file import read_csv
from xilrl.measurements.recordings.mdf_file import is_mdf, read_mdf
from xilrl.measurements.recordings.recording import Recording, recorded_episode
from xilrl.measurements.recordings.resampling import resample, usual_interval
from xilrl.protocol.signature import Signature

SUFFIXES = (".csv", ".tsv", ".ascii", ".xlsx", ".mf4", ".mdf", ".dat")
"""Of the files that count in a folder."""


def read_recording(
    path: Path, signature: Signature, wanted: Sequence[Wanted], time: Wanted
) -> tuple[Recording, list[str]]:
    """`wanted` holds the measured observations and then the actions. Also returns notes for the user."""
    read = read_mdf(path, wanted) if is_mdf(path) else read_csv(path, wanted, time)
    channels = {signal.signal: channel for signal, channel in zip(wanted, read, strict=True)}
    try:
        tables = resample(channels, signature.sample_time_s)
    except XilrlError as error:
        raise XilrlError(f"{path}: {error}") from None
    width, step_s = len(signature.measured), signature.sample_time_s
    recording = Recording(str(path), [recorded_episode(t[:, :width], t[:, width:], step_s) for t in tables])
    notes = []
    if len(tables) > 1:
        span_s = max(channel.time_s[-1] for channel in read) - min(channel.time_s[0] for channel in read)
        notes.append(
            f"{path}: gaps split it into {len(tables):,} episodes, with {recording.steps * step_s:g} of its "
            f"{np.round(span_s, 3):g} s"
        )
    for action in signature.actions:
        channel = channels[action.name]
        if channel.max_gap_s != np.inf and (interval := usual_interval(channel) or 0) > 1.5 * step_s:
            notes.append(
                f"{path}: {action.name} is recorded only every {interval:.3g} s, and the controller acts every "
                f"{step_s:g} s, so the clone learns from outdated actions"
            )
    return recording, notes
