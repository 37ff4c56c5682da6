"""Gymnasium environments as plants."""

import math
import sys
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from xilrl.errors import XilrlError
from xilrl.plants.gym_spaces import Spaces
from xilrl.plants.plant import Plant, Step
from xilrl.protocol.episode import Ending
from xilrl.protocol.job import Scenario
from xilrl.protocol.record import Floats
from xilrl.protocol.signals import RewardTerm
from xilrl.protocol.signature import Signature

_SETTING = "sample_time_s"
# Not `timestep` or `time_step`, which is as often a counter or the solver's step.
_ATTRIBUTES = ("dt", _SETTING, "sample_time", "sampling_time", "Ts")


class GymPlant(Plant):
    """Parameters go to `gymnasium.make`, and `sample_time_s` overrules what the environment states.

    Termination is the task's normal end, never a failure.
    """

    def __init__(self, environment_id: str, /, **parameters: Any) -> None:
        given = parameters.get(_SETTING)
        if given is not None and _seconds(given) is None:
            raise XilrlError(f"plant.parameters.{_SETTING} must be a positive number of seconds, not {given!r:.60}")
        if ":" in environment_id and (folder := str(Path.cwd())) not in sys.path:
            sys.path.append(folder)
        try:
            self._environment = environment = _make(environment_id, parameters)
        except (gymnasium.error.Error, ImportError, TypeError) as error:
            raise XilrlError(f"gym:{environment_id}: {error}") from None
        try:
            self._spaces = Spaces(environment.observation_space, environment.action_space)
        except XilrlError as error:
            environment.close()
            raise XilrlError(f"gym:{environment_id}: {error}") from None
        sample_time_s = _seconds(given) or _stated_sample_time(environment.unwrapped)
        self.signature = Signature(
            sample_time_s=sample_time_s or 1.0,
            timed=sample_time_s is not None,
            observations=self._spaces.observations,
            actions=self._spaces.actions,
            rewards=(RewardTerm(name="task", unit="", kind="gain"),),
        )
        if environment.spec and environment.spec.max_episode_steps:
            self.episode_steps = environment.spec.max_episode_steps

    def reset(self, scenario: Scenario) -> Floats:
        observation, _ = self._environment.reset(seed=scenario.seed)
        return self._spaces.vector_of(observation)

    def step(self, action: Floats) -> Step:
        observation, reward, terminated, truncated, _ = self._environment.step(self._spaces.action_of(action))
        ending: Ending | None = "terminated" if terminated else "truncated" if truncated else None
        return Step(self._spaces.vector_of(observation), np.ravel(np.asarray(reward)), ending)

    def close(self) -> None:
        self._environment.close()


class Pendulum(GymPlant):
    """Gymnasium's pendulum under a built-in name, so that every minion can run it."""

    def __init__(self, g: float = 10.0) -> None:
        super().__init__("Pendulum-v1", g=g)


def _make(environment_id: str, parameters: dict[str, Any]) -> gymnasium.Env[Any, Any]:
    """The sample time goes to the environment too, if that takes it."""
    try:
        return gymnasium.make(environment_id, **parameters)
    except TypeError as error:
        if f"unexpected keyword argument '{_SETTING}'" not in str(error):
            raise
    return gymnasium.make(environment_id, **{key: value for key, value in parameters.items() if key != _SETTING})


def _stated_sample_time(environment: gymnasium.Env[Any, Any]) -> float | None:
    for name in _ATTRIBUTES:
        if seconds := _seconds(getattr(environment, name, None)):
            return seconds
    # `tau` is CartPole's step, and elsewhere a time constant. It is the step if a frame is drawn that often.
    tau, frames_per_s = _seconds(getattr(environment, "tau", None)), environment.metadata.get("render_fps")
    return tau if tau and frames_per_s and math.isclose(tau * frames_per_s, 1) else None


def _seconds(value: Any) -> float | None:
    """None for anything but a positive duration."""
    with suppress(TypeError, ValueError):
        seconds = value.total_seconds() if isinstance(value, timedelta) else float(value)
        if 0 < seconds < math.inf and not isinstance(value, bool):
            return seconds
    return None
