"""Any plant as a Gymnasium environment, for use with other libraries."""

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np

from xilrl.jit import entry_point
from xilrl.plants.handover import present_action
from xilrl.plants.plant import Plant, Values
from xilrl.policies.inputs import Inputs, observe, plan_inputs, scale
from xilrl.policies.limits import Limits, limit, plan_limits, to_range
from xilrl.policies.terms import source_columns
from xilrl.protocol.drive import Drive, random_segment
from xilrl.protocol.job import Scenario
from xilrl.protocol.record import Floats, Floats32


class PlantEnvironment(gymnasium.Env[Floats32, Floats32]):
    """The task as our learners see it: scaled observations, actions in [-1, 1], limits and weighted reward.

    Episodes are training episodes. `reset(options={"scenario": Scenario(...)})` runs any other.
    """

    def __init__(self, plant: Plant, weights: Mapping[str, float], drives: Sequence[Drive], steps: int) -> None:
        self.plant, self._drives, self._episode_steps = plant, drives, steps
        signature = plant.signature
        self._inputs, self._limits = plan_inputs(signature), plan_limits(signature)
        self._sources = np.zeros(len(signature.plant_rewards) + 2)
        self._factors = np.bincount(source_columns(signature), signature.reward_factors(weights), len(self._sources))
        self._observed = np.zeros((2, len(signature.observations)))
        largest = np.finfo(np.float32).max  # Values beyond a signal's range are not clipped.
        self.observation_space = gymnasium.spaces.Box(-largest, largest, (len(signature.observations),))
        self.action_space = gymnasium.spaces.Box(-1, 1, (len(signature.actions),))

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Floats32, Any]:
        super().reset(seed=seed)
        signature, rng = self.plant.signature, self.np_random
        scenario = (options or {}).get("scenario")
        if scenario is None:
            duration_s = self._episode_steps * signature.sample_time_s
            drive = random_segment(self._drives, duration_s, rng) if self._drives else None
            scenario = Scenario(seed=int(rng.integers(2**32)), purpose="train", drive=drive)
        self._last_step = scenario.drive.steps(signature.sample_time_s) if scenario.drive else self._episode_steps
        observations = self.plant.reset(scenario)
        self._action, self._step = present_action(self.plant).copy(), 0
        return self._observe(observations), {}

    def step(self, action: Floats32) -> tuple[Floats32, float, bool, bool, dict[str, Any]]:
        shares = np.array(action, np.float64).reshape(self._action.shape)
        correction = _command(self._limits, self._observed[self._step % 2], shares, self._action)
        observations, rewards, ending, cause = self.plant.step(self._action.copy())
        self._step += 1
        if ending == "interrupted":
            return self._scaled, 0.0, False, True, {"cause": cause}
        self._sources[:-2], self._sources[-2], self._sources[-1] = rewards, correction, ending == "failed"
        reward = self._factors.dot(self._sources)
        terminated = ending in ("failed", "terminated")
        truncated = not terminated and (ending is not None or self._step == self._last_step)
        info = self.plant.metrics() if terminated or truncated else {}
        return self._observe(observations), float(reward), terminated, truncated, info

    def close(self) -> None:
        self.plant.close()

    def _observe(self, observations: Values) -> Floats32:
        measured = np.array(observations, np.float64).reshape(self._inputs.measured.shape)
        self._scaled = np.empty(self._observed.shape[1], np.float32)
        _perceive(self._inputs, measured, self._observed, self._step, self._scaled)
        return self._scaled


@entry_point("policies/*.py")
def _perceive(inputs: Inputs, measured: Floats, observed: Floats, step: int, scaled: Floats32) -> None:
    observe(inputs, measured, observed[1 - step % 2], step == 0, observed[step % 2])
    scale(inputs, observed[step % 2], scaled)


@entry_point("policies/*.py")
def _command(limits: Limits, observed: Floats, shares: Floats, action: Floats) -> float:
    """Move `action` as `shares` ask and the limits allow. Returns the size of the correction."""
    for index in range(len(shares)):
        shares[index] = to_range(limits, index, min(max(shares[index], -1.0), 1.0))
    limit(limits, observed, shares, action)
    correction = 0.0
    for index in range(len(shares)):
        correction += abs(shares[index] - action[index])
    return correction
