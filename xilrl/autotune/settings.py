"""A run's settings, from what its plant has shown and from its budget."""

import math
from typing import Any, TypeVar

import numpy as np

from xilrl.autotune.memory import Memory
from xilrl.autotune.probing import Findings, Habits
from xilrl.config.schema import Config, Ppo
from xilrl.policies.inputs import all_observations
from xilrl.protocol.record import Settings

_Table = TypeVar("_Table", bound=Settings)

_USUAL_BUDGET = 300_000
_BATCH = 5.5  # Times the root of the budget: a larger one goes half into more cycles, and half into better gradients.
_VALIDATIONS, _VALIDATION_STEPS = 12, 4000
_CARE_FOR_REQUIREMENTS = 2  # Times as many validations, and as many starts in each: they steer the weights.
_GENERATED = 0.5
_HORIZON = 1.5  # Times the response.
_SHORT_HORIZON, _LONG_HORIZON, _LONGEST_HORIZON = 5, 100, 200
_WIDE_NOISE = 0.5
_SWITCHING_ROOM = 0.1  # An on-off controller is in a limit cycle, which its successor is not to inherit.
_NOISE_PER_TRAVEL, _QUIET_NOISE = 0.08, 0.01
"""Noise of more than four times a step's travel hides that travel, whose price then only harms."""
_LEAST_TRAVEL = 0.05  # Per cent of a range in a step. A reference that hardly moves is no measure.
_TRAVEL_WORTH, _OFFSET_WORTH = 1.5, 1.5
"""In regrets: the most that the reference's travel may come to cost in training, and what errors of usual size do."""


def budget_steps(config: Config, sample_time_s: float) -> int:
    """The steps that a run is planned for. One without any limit gets a usual number."""
    stop = config.stop
    limits = [stop.steps, stop.plant_hours and math.ceil(stop.plant_hours * 3600 / sample_time_s)]
    limits.append(stop.cycles and stop.cycles * config.algorithm.steps_per_cycle)
    return min((int(limit) for limit in limits if limit), default=_USUAL_BUDGET)


def tuned(config: Config, memory: Memory, findings: Findings) -> Config:
    """With a value for each key of the algorithm and the validation that the config leaves unset."""
    episode_steps, budget = config.episodes.steps or 1, budget_steps(config, memory.signature.sample_time_s)
    pairs = max(round(_BATCH * math.sqrt(budget) / (2 * episode_steps)), 1)
    algorithm = with_defaults(config.algorithm, {"steps_per_cycle": 2 * pairs * episode_steps})
    cycles = min(config.stop.cycles or math.inf, budget / algorithm.steps_per_cycle)
    found = {
        "autotune": True,
        "gamma": _rounded_below_1(1 - 1 / _horizon(findings)),
        "adaptive_lr": "lr" not in algorithm.model_fields_set,
        "kl_target": 0.06,
        "lr_half_life_cycles": _rounded(max(cycles / 2, 10)),
        "noise_smoothing": _rounded_below_1(findings.smoothing),
    }
    # Regulating is precision work. A task without a set point may need a search first, and so a noise that is learned.
    if findings.reference or memory.errors:
        found |= {"paired": True, "gae_lambda": 0.97, "initial_std": _WIDE_NOISE}
    if findings.reference:
        found |= _near_the_reference(config, memory, findings, findings.reference)
    care = _CARE_FOR_REQUIREMENTS if config.require else 1
    starts = 1 if config.episodes.drive_cycles else care * min(max(_VALIDATION_STEPS // episode_steps, 4), 20)
    validation = {"every": math.ceil(cycles / (care * _VALIDATIONS)), "episodes": starts}
    return config.replace(
        algorithm=with_defaults(algorithm, found),
        validation=with_defaults(config.validation, validation),
        episodes=with_defaults(config.episodes, {"generated": _GENERATED} if config.episodes.drive_cycles else {}),
    )


def with_defaults(table: _Table, defaults: dict[str, Any]) -> _Table:
    return table.model_validate(defaults | table.model_dump(exclude_unset=True))


def _horizon(findings: Findings) -> float:
    """In steps. Without a controller that already finishes the task, an agent has to see its end from afar."""
    if findings.reference:
        return min(max(_HORIZON * findings.response_steps, _SHORT_HORIZON), _LONGEST_HORIZON)
    return (
        _LONG_HORIZON if findings.ends else min(max(_HORIZON * findings.response_steps, _SHORT_HORIZON), _LONG_HORIZON)
    )


def _near_the_reference(config: Config, memory: Memory, findings: Findings, reference: Habits) -> dict[str, Any]:
    signature, share = memory.signature, config.algorithm.residual
    noise = _WIDE_NOISE if reference.switches else reference.noise
    if reference.travel >= _LEAST_TRAVEL and not reference.switches:
        noise = min(noise, max(_NOISE_PER_TRAVEL * reference.travel, _QUIET_NOISE))
    observed = np.concatenate([all_observations(signature, trial.episode) for trial in findings.trials])
    worth = _OFFSET_WORTH * findings.regret / max(len(memory.errors), 1)
    found = {
        "critic_first_cycles": 1,
        "initial_std": _rounded(min(noise / (2 * share), 1.0) if share else noise),
        "offset_prices": {
            name: _rounded(worth / math.sqrt(np.mean(error.values(observed) ** 2)))
            for name, error in memory.errors.items()
            if error.squared
        },
    }
    if reference.travel < _LEAST_TRAVEL:
        return found
    assert isinstance(config.algorithm, Ppo)
    room = with_defaults(config.algorithm, {"travel_room": _SWITCHING_ROOM} if reference.switches else {}).travel_room
    price = _TRAVEL_WORTH * findings.regret / (min(room, 1) * reference.travel)
    target = room * reference.travel
    return found | {"travel_room": room, "travel_target": _rounded(target), "travel_price": _rounded(price)}


def _rounded(value: float) -> float:
    """People read these in a run's config."""
    return float(f"{value:.3g}")


def _rounded_below_1(value: float) -> float:
    return round(1 - float(f"{1 - value:.2g}"), 6)
