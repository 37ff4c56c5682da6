"""Any plant as a Gymnasium environment, for use with other libraries."""

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np

from xilrl.minion.rollout import reward_terms
from xilrl.plants.plant import Plant, Values
from xilrl.policies.controller import Decisions, act, plan_controller, plan_decisions, preview
from xilrl.protocol.drive import Drive, random_segment
from xilrl.protocol.job import Scenario
from xilrl.protocol.record import Floats, Floats32


class PlantEnvironment(gymnasium.Env[Floats32, Floats32]):
    """The task as our learners see it: scaled observations, actions in [-1, 1], limits and weighted reward.

    Episodes are training episodes. `reset(options={"scenario": Scenario(...)})` runs any other.
    """

    def __init__(self, plant: Plant, weights: Mapping[str, float], drives: Sequence[Drive], steps: int) -> None:
        self.plant, self._drives, self._episode_steps = plant, drives, steps
        self._factors = plant.signature.reward_factors(weights)
        largest = np.finfo(np.float32).max  # Values beyond a signal's range are not clipped.
        self.observation_space = gymnasium.spaces.Box(-largest, largest, (len(plant.signature.observations),))
        self.action_space = gymnasium.spaces.Box(-1, 1, (len(plant.signature.actions),))

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Floats32, Any]:
        super().reset(seed=seed)
        signature, rng = self.plant.signature, self.np_random
        scenario = (options or {}).get("scenario")
        if scenario is None:
            duration_s = self._episode_steps * signature.sample_time_s
            drive = random_segment(self._drives, duration_s, rng) if self._drives else None
            scenario = Scenario(seed=int(rng.integers(2**32)), purpose="train", drive=drive)
        self._last_step = scenario.drive.steps(signature.sample_time_s) if scenario.drive else self._episode_steps
        self._controller = plan_controller(signature, None)
        self._decisions = plan_decisions(None, np.zeros((self._last_step + 1, len(signature.actions))))
        self._step = 0
        return self._observe(self.plant.reset(scenario)), {}

    def step(self, action: Floats32) -> tuple[Floats32, float, bool, bool, dict[str, Any]]:
        limits, row = self._controller.limits, slice(self._step, self._step + 1)
        self._decisions.wanted[row] = limits.low + (np.clip(action, -1, 1) + 1) / 2 * (limits.high - limits.low)
        act(self._controller, self._measured, self._decisions, self._step)
        decision = Decisions(*(table[row] for table in self._decisions))
        observations, rewards, ending, cause = self.plant.step(decision.applied[0].copy())
        self._step += 1
        if ending == "interrupted":
            return self._scaled, 0.0, False, True, {"cause": cause}
        terms = reward_terms(self.plant.signature, np.array([rewards]), decision, ending == "failed")
        terminated = ending in ("failed", "terminated")
        truncated = not terminated and (ending is not None or self._step == self._last_step)
        info = self.plant.metrics() if terminated or truncated else {}
        return self._observe(observations), float(terms[0] @ self._factors), terminated, truncated, info

    def close(self) -> None:
        self.plant.close()

    def _observe(self, observations: Values) -> Floats32:
        self._measured: Floats = np.array(observations, np.float64)
        self._scaled = preview(self._controller, self._measured, self._step)
        return self._scaled
