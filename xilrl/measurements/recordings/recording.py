"""What a controller saw and did, at its own sample time."""

from typing import NamedTuple

import numpy as np

from xilrl.protocol.episode import Episode
from xilrl.protocol.record import Floats

MAX_STEPS = 5_000_000
"""Of all recordings together."""


class Recording(NamedTuple):
    """A file, or one of our own episodes: what is held out as a whole."""

    name: str
    episodes: list[Episode]
    """The stretches between its gaps."""
    advice: list[Floats] | None = None
    """For each episode, what the controller would have done, where another one drove."""

    @property
    def steps(self) -> int:
        return sum(episode.steps for episode in self.episodes)


def recorded_episode(observations: Floats, actions: Floats, sample_time_s: float) -> Episode:
    """A row of each for every step. A recording knows no rewards and no final state, so the last state is repeated."""
    nothing = np.zeros((len(actions), 0))
    return Episode(
        observations=np.concatenate([observations, observations[-1:]]),
        distribution=nothing,
        sampled=nothing,
        applied=actions,
        terms=nothing,
        ending="interrupted",
        plant_s=len(actions) * sample_time_s,
        wall_s=0.0,
    )
