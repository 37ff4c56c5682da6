"""What the twin's networks are told about one step."""

import numpy as np

from xilrl.jit import entry_point, kernel
from xilrl.protocol.episode import Episode
from xilrl.protocol.record import Floats, Floats32


def log_of(episode: Episode, history: int) -> Floats:
    """A row for each instant, with its observations and then its actions.

    The first is repeated, so that every step has a `history`. The last has no actions of its own.
    """
    rows = np.hstack([episode.observations, np.vstack([episode.applied, episode.applied[-1:]])])
    return np.vstack([np.repeat(rows[:1], history - 1, axis=0), rows])


def width(observations: int, actions: int, history: int) -> int:
    return history * (observations + actions) + observations


@kernel
def describe(window: Floats, observations: int, features: Floats32) -> None:
    """`window` is the log from a step's history to the instant after it.

    The features are the present row, how each row differs from the one before, and last how the observations
    change in this step. Delays and lags of the plant are learned from the differences.
    """
    now, columns = len(window) - 2, window.shape[1]
    for column in range(columns):
        features[column] = window[now, column]
        for back in range(1, now + 1):
            features[back * columns + column] = window[now - back + 1, column] - window[now - back, column]
    for column in range(observations):
        features[(now + 1) * columns + column] = window[now + 1, column] - window[now, column]


@entry_point()
def describe_all(log: Floats, observations: int, features: Floats32) -> None:
    """A row for each step of an episode."""
    rows = len(log) - len(features) + 1
    for step in range(len(features)):
        describe(log[step : step + rows], observations, features[step])
