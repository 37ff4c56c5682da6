"""Gymnasium environments as plants."""

import math
import sys
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box

from xilrl.errors import XilrlError
from xilrl.plants.plant import Plant, Step
from xilrl.protocol.episode import Ending
from xilrl.protocol.job import Scenario
from xilrl.protocol.record import Floats
from xilrl.protocol.signals import Action, Observation, RewardTerm
from xilrl.protocol.signature import MAX_SIGNALS, Signature

_UNBOUNDED = 1e9  # Many environments write the largest float for "no bound".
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
        observations = _ranges(environment_id, "observation", environment.observation_space)
        actions = _ranges(environment_id, "action", environment.action_space)
        if None in actions:
            raise XilrlError(f"gym:{environment_id}: every action needs a finite range, to be mapped onto")
        sample_time_s = _seconds(given) or _stated_sample_time(environment.unwrapped)
        self.signature = Signature(
            sample_time_s=sample_time_s or 1.0,
            timed=sample_time_s is not None,
            observations=tuple(
                Observation(name=f"observation_{number}", unit="", **limits or {})
                for number, limits in enumerate(observations)
            ),
            actions=tuple(
                Action(name=f"action_{number}", unit="", **limits or {}) for number, limits in enumerate(actions)
            ),
            rewards=(RewardTerm(name="task", unit="", kind="gain"),),
        )
        if environment.spec and environment.spec.max_episode_steps:
            self.episode_steps = environment.spec.max_episode_steps

    def reset(self, scenario: Scenario) -> Floats:
        observation, _ = self._environment.reset(seed=scenario.seed)
        return np.ravel(observation)

    def step(self, action: Floats) -> Step:
        space = self._environment.action_space
        observation, reward, terminated, truncated, _ = self._environment.step(
            action.astype(space.dtype).reshape(space.shape or ())
        )
        ending: Ending | None = "terminated" if terminated else "truncated" if truncated else None
        return Step(np.ravel(observation), np.ravel(np.asarray(reward)), ending)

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


def _ranges(environment_id: str, role: str, space: gymnasium.Space[Any]) -> list[dict[str, float] | None]:
    if not isinstance(space, Box) or (role == "action" and not np.issubdtype(space.dtype, np.floating)):
        raise XilrlError(f"gym:{environment_id}: its {role} space is {space!s:.80}; xilrl needs a continuous Box")
    if space.low.size > MAX_SIGNALS:
        raise XilrlError(f"gym:{environment_id}: it has {space.low.size} {role}s; xilrl takes up to {MAX_SIGNALS}")
    return [
        {"low": low, "high": high} if -_UNBOUNDED < low < high < _UNBOUNDED else None
        for low, high in zip(space.low.ravel().tolist(), space.high.ravel().tolist(), strict=True)
    ]
