"""The C self-test's data: short scenes, what Python does in them, and how far rounding alone could move that.

Each scene begins with a take-over, and after each step both sides take Python's actions as the last ones. So a policy
that sees its last action amplifies no rounding from step to step, and a near tie spoils no later step.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from xilrl.deploy.precision import TOLERANCE, keeps_remainders, operand_owners, round_limits
from xilrl.deploy.vectors import SCENE_STEPS, probing_inputs
from xilrl.policies.controller import Controller, act, plan_controller, plan_decisions
from xilrl.policies.inputs import INTEGRAL, LAST_ACTION, LOW_PASS
from xilrl.protocol.policy import Policy
from xilrl.protocol.record import HUGE, Floats, Floats32

SCENES = 8

_TRIALS = 24
_JITTER = 1e-6
"""The relative standard deviation of constants in a trial. A rounding is within 6e-8, and the block's tanh 4e-7."""
_BISECTIONS = 24


class Scenes(NamedTuple):
    """Every table counts through the scenes first."""

    present: Floats32
    measured: Floats32
    actions: Floats32
    action_tolerance: Floats
    """One for each step. It is `promised_error`, or more where rounding alone could exceed that."""
    memory: Floats32
    """All observations of a scene's last step."""
    memory_tolerance: Floats


def promised_error(policy: Policy) -> Floats:
    """How far each action of an export may lie from Python's."""
    limits, actions = round_limits(policy.signature), policy.signature.actions
    ranges = np.where([bool(action.base) for action in actions], limits.high - limits.low, 2 * limits.half_range)
    # A narrow range far from zero can be finer than single precision.
    resolution = np.spacing(np.maximum(np.abs(limits.low), np.abs(limits.high)))
    return np.where([action.discrete for action in actions], 0.0, np.maximum(TOLERANCE * ranges, 2 * resolution))


def plan_scenes(policy: Policy) -> Scenes:
    limits, random = round_limits(policy.signature), np.random.default_rng(0)
    measured = probing_inputs(policy.signature, SCENES * SCENE_STEPS).reshape(SCENES, SCENE_STEPS, -1)
    rows, controller = measured.astype(np.float64), plan_controller(policy.signature, policy)

    # The last actions before each step, and after the last.
    last = np.empty((SCENES, SCENE_STEPS + 1, len(limits.low)), np.float32)
    # Where anti-windup begins to act, at either end, and in between.
    shares = random.permuted(np.tile([[0.7], [0.01], [0.3], [0.99]], len(limits.low)), axis=0)
    last[1::2, 0] = limits.low + shares * (limits.high - limits.low)
    last[::2, 0] = [_balance(policy, controller, scene[0]) for scene in rows[::2]]
    memory = np.empty((SCENES, len(policy.signature.observations)))
    for scene, step in _steps(policy, controller, rows, last):
        last[scene, step + 1] = controller.action.clip(limits.low, limits.high)
        memory[scene] = controller.observed[step % 2]

    spread, memory_spread = np.zeros(last[:, 1:].shape), np.zeros(memory.shape)
    for _ in range(_TRIALS):
        for scene, step, action, observed in _trial(policy, rows, last, random):
            spread[scene, step] = np.maximum(spread[scene, step], np.abs(action - last[scene, step + 1]))
            if step == SCENE_STEPS - 1:
                memory_spread[scene] = np.maximum(memory_spread[scene], np.abs(observed - memory[scene]))
    memory_tolerance = memory_spread + _JITTER * np.abs(memory).max(axis=0)
    return Scenes(
        present=last[:, 0],
        measured=measured,
        actions=last[:, 1:],
        action_tolerance=np.maximum(promised_error(policy), spread),
        memory=memory.clip(-HUGE, HUGE).astype(np.float32),
        memory_tolerance=memory_tolerance.clip(max=HUGE),
    )


def _steps(policy: Policy, controller: Controller, rows: Floats, last: Floats32) -> Iterator[tuple[int, int]]:
    """Names each scene and step once `controller` has taken it."""
    decisions = plan_decisions(policy, np.zeros((SCENE_STEPS, len(controller.action))))
    for scene, step in np.ndindex(SCENES, SCENE_STEPS):
        controller.action[:] = last[scene, step]
        act(controller, rows[scene, step], decisions, step)
        yield scene, step


def _balance(policy: Policy, controller: Controller, measured: Floats) -> Floats:
    """Present values that the policy wants to keep, so that no slow rate limit hides the network."""
    low, high = controller.limits.low, controller.limits.high
    decisions = plan_decisions(policy, np.zeros((1, len(low))))
    for _ in range(_BISECTIONS):
        controller.action[:] = middle = (low + high) / 2
        act(controller, measured, decisions, 0)
        wants_more = decisions.wanted[0] > middle
        low, high = np.where(wants_more, middle, low), np.where(wants_more, high, middle)
    return (low + high) / 2


def _trial(
    policy: Policy, rows: Floats, last: Floats32, random: np.random.Generator
) -> Iterator[tuple[int, int, Floats, Floats]]:
    """The actions and observations of each step, with errors in all that a target rounds in its own way."""

    def jitter(values: Floats | Floats32) -> Floats:
        return random.normal(0, _JITTER, values.shape) * np.where(np.isinf(values), 0, values)

    controller, rounded = plan_controller(policy.signature, policy), round_limits(policy.signature)
    rules, bounds, operands = controller.inputs.derived, controller.limits.bounds, controller.limits.operands
    controller.network.parameters[:] += jitter(controller.network.parameters)
    inexact = rules["target"][rules["operation"] != LAST_ACTION]
    for side in ("above", "below"):
        operands[side] += jitter(operands[side]) * np.isin(operands["signal"], inexact)
    changes = jitter(operands["gain"])
    operands["gain"] += changes
    np.subtract.at(bounds["offset"], operand_owners(bounds), changes * rounded.pivots[operands["signal"]])
    bounds["offset"] += jitter(rounded.bounds["offset"])
    for side in ("low", "high"):
        rules[side] += jitter(rules[side]) / 4

    gains, sums = rules["gain"].copy(), np.isin(rules["operation"], (LOW_PASS, INTEGRAL))
    coarse = inexact[:0] if keeps_remainders(policy.signature) else inexact
    for scene, step in _steps(policy, controller, rows, last):
        observed = controller.observed[step % 2]
        yield scene, step, controller.action, observed
        rules["gain"] = gains + jitter(gains) * sums
        observed[coarse] += jitter(observed[coarse])
