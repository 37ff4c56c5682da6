"""A drive cycle: the speed that a driver is asked to follow."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import NonNegativeFloat, model_validator

from xilrl.protocol.record import Record, Vector


class Drive(Record):
    """Speed and grade are linear between the samples."""

    name: str
    time_s: Vector
    speed_kmh: Vector
    grade_percent: Vector
    offset_s: NonNegativeFloat = 0.0
    """Where in the named cycle this part of it begins."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not len(self.time_s) == len(self.speed_kmh) == len(self.grade_percent) >= 2:
            raise ValueError("time, speed and grade need the same length, of two samples or more")
        if self.time_s[0] != 0 or (np.diff(self.time_s) <= 0).any():
            raise ValueError("time must start at 0 and rise")
        if (self.speed_kmh < 0).any():
            raise ValueError("speed cannot be negative")
        return self

    @property
    def duration_s(self) -> float:
        return float(self.time_s[-1])

    @property
    def distance_km(self) -> float:
        return float(np.trapezoid(self.speed_kmh, self.time_s)) / 3600

    def steps(self, sample_time_s: float) -> int:
        """How many whole control steps fit into the drive."""
        return int(self.duration_s / sample_time_s + 1e-6)

    def segment(self, start_s: float, duration_s: float) -> "Drive":
        """The part from `start_s` on, with its time starting at 0."""
        duration_s = min(duration_s, self.duration_s - start_s)
        first, last = np.searchsorted(self.time_s, [start_s + 1e-6, start_s + duration_s - 1e-6])
        time_s = np.concatenate([[0.0], self.time_s[first:last] - start_s, [duration_s]])
        return Drive(
            name=self.name,
            time_s=time_s,
            speed_kmh=np.interp(time_s + start_s, self.time_s, self.speed_kmh),
            grade_percent=np.interp(time_s + start_s, self.time_s, self.grade_percent),
            offset_s=self.offset_s + start_s,
        )


def random_segment(drives: Sequence[Drive], duration_s: float, rng: np.random.Generator) -> Drive:
    """A stretch from one of `drives`, each chosen in proportion to its length.

    The window may reach past either end and is then moved back inside. Otherwise the first and last seconds,
    with the cold start, would hardly ever be seen.
    """
    lengths = np.array([drive.duration_s for drive in drives])
    drive = drives[rng.choice(len(drives), p=lengths / lengths.sum())]
    return _around(drive, rng.uniform(0, drive.duration_s), duration_s)


def segment_at(drives: Sequence[Drive], duration_s: float, place: float) -> Drive:
    """The same around a `place` from 0 to 1 on all of `drives`, one after the other."""
    ends_s = np.cumsum([drive.duration_s for drive in drives])
    number = int(np.searchsorted(ends_s, place * ends_s[-1]))
    return _around(drives[number], drives[number].duration_s - (ends_s[number] - place * ends_s[-1]), duration_s)


def _around(drive: Drive, centre_s: float, duration_s: float) -> Drive:
    return drive.segment(max(min(round(centre_s - duration_s / 2), drive.duration_s - duration_s), 0), duration_s)
