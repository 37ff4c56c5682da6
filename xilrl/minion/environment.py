"""Any plant as a Gymnasium environment, for use with other libraries."""

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

from xilrl.jit import entry_point
from xilrl.plants.handover import present_action
from xilrl.plants.plant import Plant, Values
from xilrl.policies.inputs import Inputs, observe, plan_inputs, scale
from xilrl.policies.limits import Limits, limit, plan_limits, to_range
from xilrl.policies.terms import add_terms, plan_terms
from xilrl.protocol.drive import Drive, random_segment
from xilrl.protocol.job import Scenario
from xilrl.protocol.record import Floats, Floats32


class PlantEnvironment(gymnasium.Env[Floats32, NDArray[Any]]):
    """The task as our learners see it: scaled observations, actions in [-1, 1], limits and weighted reward.

    Episodes are training episodes. `reset(options={"scenario": Scenario(...)})` runs any other.
    """

    def __init__(self, plant: Plant, weights: Mapping[str, float], drives: Sequence[Drive], steps: int) -> None:
        self.plant, self._drives, self._episode_steps = plant, drives, steps
        signature = plant.signature.priced_by(weights)
        self._inputs, self._limits, self._parts = plan_inputs(signature), plan_limits(signature), plan_terms(signature)
        self._factors = signature.reward_factors(weights)
        self._observed = np.zeros((2, len(signature.observations)))
        largest = np.finfo(np.float32).max  # Values beyond a signal's range are not clipped.
        self.observation_space = gymnasium.spaces.Box(-largest, largest, (len(signature.observations),))
        self.action_space = _action_space(np.array([action.levels for action in signature.actions]))
        self._numbered = not isinstance(self.action_space, gymnasium.spaces.Box)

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
        self._action, self._step = present_action(self.plant), 0
        return self._observe(observations), {}

    def step(self, action: NDArray[Any]) -> tuple[Floats32, float, bool, bool, dict[str, Any]]:
        observed, applied = self._observed, self._action
        wanted, before = np.array(action, np.float64).reshape(applied.shape), applied.copy()
        _command(self._limits, observed[self._step % 2], wanted, applied, self._numbered)
        observations, rewards, ending, cause = self.plant.step(applied.copy())
        self._step += 1
        if ending == "interrupted":
            return self._scaled, 0.0, False, True, {"cause": cause}
        self._observe(observations)
        terms, before = np.zeros((1, len(self._factors))), before if self._step > 1 else applied
        tables = np.array(rewards, np.float64, ndmin=2), observed[self._step % 2, None], wanted[None], applied[None]
        add_terms(self._parts, *tables, before, ending == "failed", terms)
        terminated = ending in ("failed", "terminated")
        truncated = not terminated and (ending is not None or self._step == self._last_step)
        info = self.plant.metrics() if terminated or truncated else {}
        return self._scaled, float(self._factors.dot(terms[0])), terminated, truncated, info

    def close(self) -> None:
        self.plant.close()

    def _observe(self, observations: Values) -> Floats32:
        measured = np.array(observations, np.float64).reshape(len(self._inputs.measured))
        self._scaled = np.empty(self._observed.shape[1], np.float32)
        _perceive(self._inputs, measured, self._action, self._observed, self._step, self._scaled)
        return self._scaled


def _action_space(levels: NDArray[np.int64]) -> gymnasium.Space[Any]:
    """Few libraries take a mixed space. So beside a continuous action a discrete one is a share too, and is rounded."""
    if not levels.all():
        return gymnasium.spaces.Box(-1, 1, levels.shape)
    return gymnasium.spaces.MultiDiscrete(levels) if len(levels) > 1 else gymnasium.spaces.Discrete(levels[0])


@entry_point("policies/*.py")
def _perceive(inputs: Inputs, measured: Floats, action: Floats, observed: Floats, step: int, scaled: Floats32) -> None:
    observe(inputs, measured, action, observed[1 - step % 2], step == 0, observed[step % 2])
    scale(inputs, observed[step % 2], scaled)


@entry_point("policies/*.py")
def _command(limits: Limits, observed: Floats, wanted: Floats, action: Floats, numbered: bool) -> None:
    """Turn `wanted` from shares, or the numbers of values, into actions. Move `action` there as the limits allow."""
    for index in range(len(wanted)):
        share = wanted[index] / limits.half_range[index] - 1 if numbered else wanted[index]
        value = to_range(limits, index, min(max(share, -1.0), 1.0))
        wanted[index] = np.floor(value + 0.5) if limits.discrete[index] else value
    limit(limits, observed, wanted, action)
