"""One control step as tensor operations."""

import json
from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from xilrl.deploy.block import Flag
from xilrl.deploy.graph_inputs import Memory, Pairs, excess, observe
from xilrl.deploy.package import Package
from xilrl.deploy.precision import (
    Limits32,
    operand_owners,
    round_bases,
    round_limits,
    round_network,
    state_parts,
    state_size,
)
from xilrl.deploy.tensors import Graph, Tensor
from xilrl.deploy.text import STATE_PARTS, Signal, derived_signals, summary
from xilrl.protocol.policy import Policy, heads
from xilrl.protocol.record import HUGE, Floats
from xilrl.protocol.signature import WHOLE, Signature


def step_graph(package: Package) -> Graph:
    """`measured, state` to `action, next_state, fault`, with the arithmetic of `c/xilrl_block.c`."""
    policy, signature, region, graph = package.policy, package.signature, package.region, Graph()
    limits, discrete = round_limits(signature), [action.discrete for action in signature.actions]
    measured = graph.input("measured", len(signature.measured))
    state = graph.input("state", state_size(signature))
    stage, last, carry, *remembered = (graph.gather(state, part) for part in state_parts(signature).values())
    started, has_action = graph.apply("less", 0.5, stage), graph.apply("less", 0.5, graph.apply("abs", stage))
    last = graph.apply("where", has_action, last, limits.fallback)

    observed = observe(graph, signature, measured, Memory(started, Pairs(*remembered), last))
    network = round_network(policy, with_std=False)
    centred = excess(graph, observed, network.centre)
    outputs = forward(graph, policy, graph.apply("mul", centred, network.scale))
    wanted = _decide(graph, signature, limits, outputs, observed.values)

    if any(discrete):
        last = graph.merge(discrete, graph.apply("floor", graph.apply("add", last, 0.5)), last)
    action, carry = _limit_rate(graph, limits, wanted, last, carry)
    watched = [measured, state, outputs]
    if signature.bounds:
        watched.append(values := _bound_values(graph, limits, centred, discrete))
        action = _apply_bounds(graph, limits, observed.values, values, action)
    if any(each.hard_rate_limit for each in signature.actions):
        action = graph.clamp(action, *(graph.apply(side, last, limits.hard_change) for side in ("sub", "add")))
    action = graph.clamp(action, limits.low, limits.high)

    # Any comparison with a NaN is false, and `where` passes on nothing of the side that it leaves.
    usable = np.full(sum(row.width for row in watched) - measured.width, np.nextafter(np.float32(HUGE), 0))
    ends = np.append(region.plausible_low, -usable), np.append(region.plausible_high, usable)
    sound = _all_within(graph, graph.concat(*watched), *np.clip(ends, -usable[0], usable[0]))
    outside = graph.apply("where", _all_within(graph, measured, region.low, region.high), 0, Flag.OUTSIDE)
    graph.output("action", graph.apply("where", sound, action, limits.fallback))
    graph.output("next_state", graph.apply("where", sound, graph.concat(1, action, carry, *observed.rows), 0))
    graph.output("fault", graph.apply("where", sound, outside, 1))
    graph.prune()
    return graph


def forward(graph: Graph, policy: Policy, scaled: Tensor) -> Tensor:
    """The network alone, up to the means and the logits."""
    *hidden, last = round_network(policy, with_std=False).layers
    for layer in hidden:
        scaled = graph.apply(policy.activation, graph.dense(scaled, layer.weight, layer.bias))
    return graph.dense(scaled, last.weight, last.bias)


def describe_graph(package: Package) -> str:
    """JSON that says what each column of the graph's inputs and outputs is."""
    signature, (low, high, least, most) = package.signature, np.array(package.region).tolist()
    special = {name for a in signature.actions if a.base or a.discrete for name in (a.name, a.base)}

    def meaning(signal: Signal) -> dict[str, str]:
        """Only where the numbers do not speak for themselves: this text takes flash as part of a model."""
        return {"description": summary(signal, signature)} if signal.name in special else {}

    description = {
        "policy_hash": package.policy.hash,
        "origin": package.origin.model_dump(exclude_none=True),
        "sample_time_s": signature.sample_time_s,
        "measured": [
            signal.model_dump(exclude={"derived", "added"}) | meaning(signal) for signal in signature.measured
        ],
        "action": [
            action.model_dump(exclude={"unwidened"}) | {"fallback": action.rest} | meaning(action)
            for action in signature.actions
        ],
        "region": {"low": low, "high": high, "plausible_low": least, "plausible_high": most},
        "usual_start": package.usual_start,
        "derived": derived_signals(signature),
        "state_size": state_size(signature),
        "state": [
            {"name": name, "first": places.start, "size": len(places), "description": STATE_PARTS[name]}
            for name, places in state_parts(signature).items()
        ],
    }
    return json.dumps(description, indent=2) + "\n"


def _all_within(graph: Graph, row: Tensor, low: Floats, high: Floats) -> Tensor:
    """The ends count as within. Moving them out by one bit saves the runtime a further operator."""
    below, above = np.nextafter(np.array([low, high], np.float32), np.array([[-np.inf], [np.inf]], np.float32))
    kept = graph.apply("less", graph.concat(below, row), graph.concat(row, above))
    return graph.all(kept, np.ones(kept.shape))


def _decide(graph: Graph, signature: Signature, limits: Limits32, outputs: Tensor, observed: Tensor) -> Tensor:
    """The actions before the limits."""
    layout, actions = heads(signature, learned_std=False), signature.actions
    groups = [range(head.first, head.first + (head.levels or 1)) for head in layout]
    # A mean is the largest of a group of one.
    means, levels = _largest(graph, outputs, groups)
    wanted = graph.apply("add", graph.apply("mul", graph.apply("tanh", means), limits.half_range), limits.middle)
    if signature.is_residual:
        places, low, high = round_bases(signature)  # An action that corrects nothing has a range of zero.
        bases = graph.gather(observed, [max(place, 0) for place in places])
        wanted = graph.apply("add", wanted, graph.clamp(bases, low, high))
    if any(discrete := [action.discrete for action in actions]):
        wanted = graph.merge(discrete, graph.apply("add", levels, limits.middle - limits.half_range), wanted)
    return wanted


def _largest(graph: Graph, row: Tensor, groups: Sequence[range]) -> tuple[Tensor, Tensor]:
    """Each group's largest value and its place in the group, by a knockout in which the earlier one wins a tie.

    ONNX and TensorFlow Lite give their own argmax different types and shapes.
    """
    places = graph.row([place for group in sorted(groups, key=min) for place in range(len(group))])
    while row.width > len(groups):
        matches = [[(column, min(column + 1, group[-1])) for column in group[::2]] for group in groups]
        sides = list(zip(*(match for group in matches for match in group), strict=True))
        (early, late), (early_places, late_places) = (
            [graph.gather(each, side) for side in sides] for each in (row, places)
        )
        late_wins = graph.apply("less", early, late)
        row = graph.apply("where", late_wins, late, early)
        places = graph.apply("where", late_wins, late_places, early_places)
        ends = accumulate(map(len, matches))
        groups = [range(end - len(group), end) for group, end in zip(matches, ends, strict=True)]
    return row, places


def _limit_rate(graph: Graph, limits: Limits32, wanted: Tensor, last: Tensor, carry: Tensor) -> tuple[Tensor, Tensor]:
    down, up = graph.apply("sub", carry, limits.largest_change), graph.apply("add", carry, limits.largest_change)
    action = graph.clamp(wanted, graph.apply("add", last, down), graph.apply("add", last, up))
    intended = graph.clamp(graph.apply("sub", wanted, last), down, up)
    return action, graph.apply("sub", intended, graph.apply("sub", action, last))


def _bound_values(graph: Graph, limits: Limits32, centred: Tensor, discrete: list[bool]) -> Tensor:
    """`centred` are the observations less their pivots."""
    bounds, operands = limits.bounds, limits.operands
    gains = np.zeros((len(bounds), centred.width))
    np.add.at(gains, (operand_owners(bounds), operands["signal"]), operands["gain"])
    values = graph.dense(centred, gains, bounds["offset"])
    if any(whole := [discrete[index] for index in bounds["action"]]):
        signs = np.where(bounds["upper"], 1, -1)
        inwards = graph.apply("floor", graph.apply("add", graph.apply("mul", values, signs), WHOLE))
        values = graph.merge(whole, graph.apply("mul", inwards, signs), values)
    return values


def _apply_bounds(graph: Graph, limits: Limits32, observed: Tensor, values: Tensor, action: Tensor) -> Tensor:
    bounds, operands, owners = limits.bounds, limits.operands, operand_owners(limits.bounds)
    if len(operands):
        signals = graph.gather(observed, operands["signal"].tolist())
        inside = graph.apply("less", graph.concat(operands["above"], signals), graph.concat(signals, operands["below"]))
        active = graph.all(inside, np.tile(owners == np.arange(len(bounds))[:, None], 2))
        values = graph.apply("where", active, values, np.where(bounds["upper"], HUGE, -HUGE))
    # One after the other, since a later bound overrules an earlier one. Other actions meet an endless bound.
    choices = graph.concat(values, [-HUGE, HUGE])
    for number, (index, upper) in enumerate(bounds[["action", "upper"]].tolist()):
        columns = [number if other == index else len(bounds) + upper for other in range(action.width)]
        action = graph.apply("min" if upper else "max", action, graph.gather(choices, columns))
    return action
