"""One control step: observe, decide, limit."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from xilrl.jit import entry_point, kernel
from xilrl.policies.inputs import Inputs, observe, plan_inputs, scale
from xilrl.policies.limits import Limits, limit, plan_limits, to_range
from xilrl.policies.network import NO_NETWORK, Network, forward, stack_layers
from xilrl.protocol.policy import LOG_STD_LIMIT, Head, Policy
from xilrl.protocol.record import Floats
from xilrl.protocol.signature import Signature

_HEAD = np.dtype([(name, "i8") for name in (*Head._fields, "base")] + [("low", "f8"), ("high", "f8")])


class Controller(NamedTuple):
    """A policy, or only a signature's limits, with the memory to run one episode."""

    inputs: Inputs
    network: Network
    heads: NDArray[np.void]
    """For each action its `Head`, the index of the observation that it corrects or else -1, and that one's range."""
    limits: Limits
    noise_std: float
    explore: Floats
    """The most that exploration may add to each action, in its unit, for a noise of 1."""
    observed: Floats
    """Two rows that take turns: this step's observations and the last one's."""
    action: Floats
    """The last one. Before the first step, where the actuators stand."""
    resumes: bool = False
    """Whether the second row of `observed` holds the step before the first."""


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
    places = {signal.name: index for index, signal in enumerate(signature.observations)}
    bases = [(places[action.base] if action.base else -1, *action.working_range) for action in signature.actions]
    return Controller(
        inputs=plan_inputs(signature),
        network=stack_layers(policy.layers, policy.activation) if policy else NO_NETWORK,
        heads=np.array(
            [(*head, *base) for head, base in zip(policy.heads, bases, strict=True)] if policy else [], _HEAD
        ),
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
def _draw_value(controller: Controller, index: int, outputs: Floats, noise: float) -> tuple[float, float]:
    """The sample and the continuous action. PPO needs the draw from its own distribution, and a critic the action."""
    head = controller.heads[index]
    mean, learned_std = outputs[head["first"]], head["log_std"] >= 0
    if learned_std:
        outputs[head["log_std"]] = log_std = min(max(outputs[head["log_std"]], -LOG_STD_LIMIT), LOG_STD_LIMIT)
        sample = mean + math.exp(log_std) * noise
        share = math.tanh(sample)
    else:
        sample = share = min(max(math.tanh(mean) + controller.noise_std * noise, -1.0), 1.0)
    if controller.explore[index] < math.inf:
        most = controller.explore[index] * abs(noise) / controller.limits.half_range[index]
        share = min(max(share, math.tanh(mean) - most), math.tanh(mean) + most)
    return sample if learned_std else share, to_range(controller.limits, index, share)


@kernel
def _draw_level(controller: Controller, index: int, outputs: Floats, noise: float) -> tuple[float, float]:
    """The sample and the discrete action: the likeliest value without noise, and else the noise's quantile."""
    head = controller.heads[index]
    logits = outputs[head["first"] : head["first"] + head["levels"]]
    sample = likeliest = int(logits.argmax())
    most = 0.0
    if noise != 0:
        total = 0.0
        for logit in logits:
            total += math.exp(logit - logits[likeliest])
        remaining = total * 0.5 * math.erfc(-noise / math.sqrt(2))
        for sample in range(len(logits)):
            remaining -= math.exp(logits[sample] - logits[likeliest])
            if remaining < 0:
                break
        most = np.floor(controller.explore[index] * abs(noise))
    lowest = controller.limits.middle[index] - controller.limits.half_range[index]
    return float(sample), lowest + min(max(sample, likeliest - most), likeliest + most)


@kernel
def _decide(controller: Controller, observed: Floats, decisions: Decisions, step: int) -> None:
    scale(controller.inputs, observed, controller.network.neurons)
    outputs = decisions.distribution[step]
    for index, output in enumerate(forward(controller.network)):
        outputs[index] = output
    for index, head in enumerate(controller.heads):
        if head["levels"]:
            sample, wanted = _draw_level(controller, index, outputs, decisions.noise[step, index])
        else:
            sample, wanted = _draw_value(controller, index, outputs, decisions.noise[step, index])
        if head["base"] >= 0:
            wanted += min(max(observed[head["base"]], head["low"]), head["high"])
        decisions.sampled[step, index], decisions.wanted[step, index] = sample, wanted


@entry_point("policies/*.py")
def act(controller: Controller, measured: Floats, decisions: Decisions, step: int) -> None:
    """Fill row `step` of `decisions`. Steps count up from 0."""
    observed = controller.observed[step % 2]
    first = step == 0 and not controller.resumes
    observe(controller.inputs, measured, controller.action, controller.observed[1 - step % 2], first, observed)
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
