"""Drive cycles that nobody has recorded: from a jam to a motorway, gentle or hard, level or hilly."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np

from xilrl.protocol.drive import Drive

NAME = "generated"
_FASTER, _HARDER = 1.15, 1.75  # Than the most that the given cycles ask for.
_COLD_SHARE, _LONGEST_LEAD_S = 0.2, 1500
_SMOOTHING = np.array([0.25, 0.5, 0.25])


class Traffic(NamedTuple):
    """What the vehicle is asked for at most, in km/h and seconds."""

    speed: float
    acceleration: float
    power: float
    """Acceleration times speed."""
    grade_percent: float

    @classmethod
    def beyond(cls, drives: Sequence[Drive], grade_percent: float | None) -> Self:
        """A little more than `drives` ask for, so that a fork lift is not sent onto a motorway."""
        speeds = [np.interp(np.arange(max(d.duration_s, 2)), d.time_s, d.speed_kmh) for d in drives]
        speed, change = np.concatenate([s[1:] for s in speeds]), np.concatenate([np.diff(s) for s in speeds])
        top = max(_FASTER * speed.max(), 1.0)
        acceleration = max(_HARDER * np.abs(change).max(), top / 100)
        power = max(_HARDER * (change * speed).max(), acceleration * top / 10)
        steepest = max(np.abs(drive.grade_percent).max() for drive in drives)
        return cls(top, acceleration, power, steepest if grade_percent is None else grade_percent)

    def drive(self, duration_s: float, rng: np.random.Generator) -> Drive:
        """It begins a trip, from rest, or is a part from the middle of one."""
        time_s = np.append(np.arange(duration_s - 1e-6), duration_s)
        offset_s = 0.0 if rng.random() < _COLD_SHARE else float(rng.integers(_LONGEST_LEAD_S))
        speed = np.interp(time_s, *np.array([*self._corners(duration_s, rng, moving=offset_s > 0)]).T)
        speed *= 1 + _wander(time_s, rng.uniform(2, 8), rng) * rng.uniform(0, 2) / np.maximum(speed, 10)
        hilliness = max(rng.uniform(-1, 1), 0.0)
        return Drive(
            name=f"{NAME}-{rng.integers(2**32):08x}",
            time_s=time_s,
            speed_kmh=np.convolve(np.pad(speed, 1, "edge"), _SMOOTHING, "valid").clip(0, self.speed),
            grade_percent=hilliness * self.grade_percent * _wander(time_s, rng.uniform(30, 120), rng),
            offset_s=offset_s,
        )

    def _corners(self, duration_s: float, rng: np.random.Generator, *, moving: bool) -> Iterator[tuple[float, float]]:
        """Times and speeds. The slower the road, the more often the traffic stops and the less steady it is."""
        pace, vigour = 0.1 + 0.9 * rng.random() ** 1.5, rng.uniform(0.3, 1)
        steady_s = (2 + 15 * pace) * rng.uniform(0.1, 1.2)

        def cruising() -> float:
            return float(self.speed * pace * rng.uniform(0.1 + 0.6 * pace, 1))

        time_s, speed = 0.0, cruising() if moving else 0.0
        yield time_s, speed
        while time_s < duration_s:
            time_s += rng.uniform(1, 25) if speed == 0 else 0.5 + rng.exponential(steady_s)
            yield time_s, speed
            wanted = 0.0 if speed and rng.random() < 0.03 + 0.5 * (1 - pace) ** 2 else cruising()
            effort = vigour * rng.uniform(0.35, 1)
            for target in np.linspace(speed, wanted, 4)[1:]:
                most = min(self.acceleration, self.power / target) if target > speed else self.acceleration
                time_s, speed = time_s + max(abs(target - speed) / (effort * most), 0.5), target
                yield time_s, speed


def _wander(time_s: np.ndarray, spacing_s: float, rng: np.random.Generator) -> np.ndarray:
    """Between -1 and 1, with a new value every `spacing_s`."""
    corners = np.arange(0, time_s[-1] + spacing_s, spacing_s)
    return np.asarray(np.interp(time_s, corners, rng.uniform(-1, 1, len(corners))))
