"""Gymnasium environments as plants."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box

from xilrl.errors import XilrlError
from xilrl.plants.plant import Plant, Step
from xilrl.protocol.episode import Ending
from xilrl.protocol.job import Scenario
from xilrl.protocol.record import Floats
from xilrl.protocol.signature import MAX_SIGNALS, Action, Observation, RewardTerm, Signature

_UNBOUNDED = 1e9  # Many environments write the largest float for "no bound".


class GymPlant(Plant):
    """Parameters go to `gymnasium.make`. Termination is the task's normal end, never a failure."""

    def __init__(self, environment_id: str, /, **parameters: Any) -> None:
        try:
            self._environment = environment = gymnasium.make(environment_id, **parameters)
        except (gymnasium.error.Error, ImportError, TypeError) as error:
            raise XilrlError(f"gym:{environment_id}: {error}") from None
        observations = _ranges(environment_id, "observation", environment.observation_space)
        actions = _ranges(environment_id, "action", environment.action_space)
        if None in actions:
            raise XilrlError(f"gym:{environment_id}: every action needs a finite range, to be mapped onto")
        self.signature = Signature(
            sample_time_s=float(getattr(environment.unwrapped, "dt", 1.0)),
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


def _ranges(environment_id: str, role: str, space: gymnasium.Space[Any]) -> list[dict[str, float] | None]:
    if not isinstance(space, Box) or (role == "action" and not np.issubdtype(space.dtype, np.floating)):
        raise XilrlError(f"gym:{environment_id}: its {role} space is {space!s:.80}; xilrl needs a continuous Box")
    if space.low.size > MAX_SIGNALS:
        raise XilrlError(f"gym:{environment_id}: it has {space.low.size} {role}s; xilrl takes up to {MAX_SIGNALS}")
    return [
        {"low": low, "high": high} if -_UNBOUNDED < low < high < _UNBOUNDED else None
        for low, high in zip(space.low.ravel().tolist(), space.high.ravel().tolist(), strict=True)
    ]
