"""One control step: observe, decide, limit."""

import math
from typing import NamedTuple

import numpy as np

from xilrl.jit import entry_point, kernel
from xilrl.policies.inputs import Inputs, observe, plan_inputs, scale
from xilrl.policies.limits import Limits, limit, plan_limits, to_range
from xilrl.policies.network import NO_NETWORK, Network, forward, stack_layers
from xilrl.protocol.policy import LOG_STD_LIMIT, Policy
from xilrl.protocol.record import Floats
from xilrl.protocol.signature import Signature


class Controller(NamedTuple):
    """A policy, or only a signature's limits, with the memory to run one episode."""

    inputs: Inputs
    network: Network
    limits: Limits
    noise_std: float
    explore: Floats
    """The most that exploration may add to each action, in its unit, for a noise of 1."""
    observed: Floats
    """Two rows that take turns: this step's observations and the last one's."""
    action: Floats
    """The last one. Before the first step, where the actuators stand."""


class Decisions(NamedTuple):
    """A row for each step."""

    noise: Floats
    """To explore with, in standard deviations; or zeros."""
    distribution: Floats
    sampled: Floats
    wanted: Floats
    """The actions before the limits. Without a policy, the caller fills them in."""
    applied: Floats


def plan_controller(
    signature: Signature, policy: Policy | None, present: Floats | None = None, explore: Floats | None = None
) -> Controller:
    return Controller(
        inputs=plan_inputs(signature),
        network=stack_layers(policy.layers, policy.activation) if policy else NO_NETWORK,
        limits=plan_limits(signature),
        noise_std=(policy and policy.noise_std) or 0.0,
        explore=np.full(len(signature.actions), np.inf) if explore is None else np.array(explore, np.float64),
        observed=np.zeros((2, len(signature.observations))),
        action=np.array([action.rest for action in signature.actions] if present is None else present, np.float64),
    )


def plan_decisions(policy: Policy | None, noise: Floats) -> Decisions:
    steps, actions = noise.shape
    return Decisions(
        noise=noise,
        distribution=np.zeros((steps, len(policy.layers[-1].bias) if policy else 0)),
        sampled=np.zeros((steps, actions if policy else 0)),
        wanted=np.zeros((steps, actions)),
        applied=np.zeros((steps, actions)),
    )


@kernel
def _decide(controller: Controller, observed: Floats, decisions: Decisions, step: int) -> None:
    scale(controller.inputs, observed, controller.network.neurons)
    outputs = forward(controller.network)
    actions = len(controller.action)
    for index in range(actions):
        mean, noise = np.float64(outputs[index]), decisions.noise[step, index]
        decisions.distribution[step, index] = mean
        if len(outputs) > actions:
            log_std = min(max(np.float64(outputs[actions + index]), -LOG_STD_LIMIT), LOG_STD_LIMIT)
            decisions.distribution[step, actions + index] = log_std
            sample = mean + math.exp(log_std) * noise
            share = math.tanh(sample)
        else:
            sample = share = min(max(math.tanh(mean) + controller.noise_std * noise, -1.0), 1.0)
        if controller.explore[index] < math.inf:
            most = controller.explore[index] * abs(noise) / controller.limits.half_range[index]
            share = min(max(share, math.tanh(mean) - most), math.tanh(mean) + most)
        # PPO needs the draw from its own distribution, and a critic of actions the action.
        decisions.sampled[step, index] = sample if len(outputs) > actions else share
        decisions.wanted[step, index] = to_range(controller.limits, index, share)


@entry_point("policies/*.py")
def act(controller: Controller, measured: Floats, decisions: Decisions, step: int) -> None:
    """Fill row `step` of `decisions`. Steps count up from 0."""
    observed = controller.observed[step % 2]
    observe(controller.inputs, measured, controller.observed[1 - step % 2], step == 0, observed)
    if len(controller.network.widths):
        _decide(controller, observed, decisions, step)
    limit(controller.limits, observed, decisions.wanted[step], controller.action)
    for index in range(len(controller.action)):
        decisions.applied[step, index] = controller.action[index]


def replay(policy: Policy, measured: Floats, noise: Floats | None = None, **start: Floats) -> Decisions:
    """What `policy` decides on a recorded sequence of measured observations, one row per step.

    `start` is what else `plan_controller` takes.
    """
    controller = plan_controller(policy.signature, policy, **start)
    decisions = plan_decisions(policy, np.zeros((len(measured), len(controller.action))) if noise is None else noise)
    for step, row in enumerate(np.array(measured, np.float64, order="C")):
        act(controller, row, decisions, step)
    return decisions
