"""One control step as a list of tensor operations, which ONNX and TensorFlow Lite both have."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from xilrl.deploy.precision import Limits32, operand_owners, round_limits, round_network, state_size
from xilrl.policies.inputs import CHANGE, DIFFERENCE, plan_inputs
from xilrl.protocol.policy import Policy
from xilrl.protocol.record import HUGE
from xilrl.protocol.signature import Signature

Operator = Literal[
    "abs", "add", "concat", "dense", "gather", "less", "max", "min", "mul", "relu", "sub", "tanh", "where"
]


@dataclass(eq=False)
class Tensor:
    name: str
    shape: tuple[int, ...]
    dtype: str = "float32"
    value: NDArray[Any] | None = None
    """Only a constant has one."""

    @property
    def width(self) -> int:
        return self.shape[-1]


class Node(NamedTuple):
    operator: Operator
    inputs: tuple[Tensor, ...]
    output: Tensor


@dataclass
class Graph:
    """Signals are rows of shape (1, width). One of width 1 goes with any other."""

    inputs: list[Tensor] = field(default_factory=list)
    outputs: list[Tensor] = field(default_factory=list)
    constants: list[Tensor] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)

    def input(self, name: str, width: int) -> Tensor:
        self.inputs.append(Tensor(name, (1, width)))
        return self.inputs[-1]

    def output(self, name: str, tensor: Tensor) -> None:
        tensor.name = name
        self.outputs.append(tensor)

    def apply(self, operator: Operator, *operands: Tensor | ArrayLike) -> Tensor:
        """An operation element by element."""
        rows = [self._row(operand) for operand in operands]
        return self._node(operator, rows, max(row.width for row in rows))

    def clamp(self, value: Tensor, low: Tensor | ArrayLike, high: Tensor | ArrayLike) -> Tensor:
        return self.apply("min", self.apply("max", value, low), high)

    def concat(self, *operands: Tensor | ArrayLike) -> Tensor:
        rows = [self._row(operand) for operand in operands]
        return self._node("concat", rows, sum(row.width for row in rows))

    def gather(self, row: Tensor, columns: Sequence[int]) -> Tensor:
        return self._node("gather", [row, self._constant(np.array(columns, np.int32))], len(columns))

    def dense(self, row: Tensor, weight: ArrayLike, bias: ArrayLike) -> Tensor:
        matrix, vector = (self._constant(np.array(part, np.float32)) for part in (weight, bias))
        return self._node("dense", [row, matrix, vector], vector.width)

    def all(self, conditions: Tensor, groups: ArrayLike) -> Tensor:
        """For each row of `groups`, whether all the conditions hold that it marks with a 1."""
        broken = self.dense(self.apply("where", conditions, 0, 1), groups, np.zeros(np.shape(groups)[0]))
        return self.apply("less", broken, 0.5)

    def _row(self, operand: Tensor | ArrayLike) -> Tensor:
        if isinstance(operand, Tensor):
            return operand
        return self._constant(np.array(operand, np.float32).reshape(1, -1))

    def _constant(self, value: NDArray[Any]) -> Tensor:
        self.constants.append(Tensor(f"constant_{len(self.constants)}", value.shape, value.dtype.name, value))
        return self.constants[-1]

    def _node(self, operator: Operator, inputs: list[Tensor], width: int) -> Tensor:
        output = Tensor(f"{operator}_{len(self.nodes)}", (1, width), "bool" if operator == "less" else "float32")
        self.nodes.append(Node(operator, tuple(inputs), output))
        return output


def step_graph(policy: Policy) -> Graph:
    """`measured, state` to `action, next_state, fault`, with the arithmetic of `c/xilrl_block.c`."""
    signature, graph = policy.signature, Graph()
    limits, actions = round_limits(signature), len(signature.actions)
    measured = graph.input("measured", len(signature.measured))
    state = graph.input("state", state_size(signature))
    stage = graph.gather(state, [0])
    started, has_action = graph.apply("less", 0.5, stage), graph.apply("less", 0.5, graph.apply("abs", stage))
    last = graph.apply("where", has_action, graph.gather(state, range(1, 1 + actions)), limits.fallback)
    carry = graph.gather(state, range(1 + actions, 1 + 2 * actions))

    observed = _observe(graph, signature, measured, state, started)
    network = round_network(policy, with_std=False)
    centred = graph.apply("sub", observed, network.centre)
    means = forward(graph, policy, graph.apply("mul", centred, network.scale))
    wanted = graph.apply("add", graph.apply("mul", graph.apply("tanh", means), limits.half_range), limits.middle)

    action, carry = _limit_rate(graph, limits, wanted, last, carry)
    watched = [measured, state, means]
    if signature.bounds:
        action, values = _apply_bounds(graph, limits, observed, action)
        watched.append(values)
    if any(each.hard_rate_limit for each in signature.actions):
        action = graph.clamp(action, *(graph.apply(side, last, limits.hard_change) for side in ("sub", "add")))
    action = graph.clamp(action, limits.low, limits.high)

    # Any comparison with a NaN is false, and `where` passes on nothing of the side that it leaves.
    usable = graph.apply("less", graph.apply("abs", graph.concat(*watched)), HUGE)
    sound = graph.all(usable, np.ones(usable.shape))
    graph.output("action", graph.apply("where", sound, action, limits.fallback))
    graph.output("next_state", graph.apply("where", sound, graph.concat(1, action, carry, observed), 0))
    graph.output("fault", graph.apply("where", sound, 0, 1))
    return graph


def forward(graph: Graph, policy: Policy, scaled: Tensor) -> Tensor:
    """The network alone, up to the means."""
    *hidden, last = round_network(policy, with_std=False).layers
    for layer in hidden:
        scaled = graph.apply(policy.activation, graph.dense(scaled, layer.weight, layer.bias))
    return graph.dense(scaled, last.weight, last.bias)


def describe_graph(policy: Policy) -> str:
    """JSON that says what each column of the graph's inputs and outputs is."""
    signature = policy.signature
    description = {
        "policy_hash": policy.hash,
        "sample_time_s": signature.sample_time_s,
        "measured": [signal.model_dump(exclude={"derived"}) for signal in signature.measured],
        "action": [action.model_dump() | {"fallback": action.rest} for action in signature.actions],
        "state_size": state_size(signature),
    }
    return json.dumps(description, indent=2) + "\n"


def _observe(graph: Graph, signature: Signature, measured: Tensor, state: Tensor, started: Tensor) -> Tensor:
    inputs, previous = plan_inputs(signature), state.width - len(signature.observations)
    known, column = measured, {index: number for number, index in enumerate(inputs.measured[:, 0].tolist())}
    waiting = [(*row[:3], row[3] if row[1] == DIFFERENCE else row[2]) for row in inputs.derived.tolist()]
    while waiting:
        # All signals of one kind whose operands are known share their nodes. The first one's always are.
        operation = waiting[0][1]
        batch = [row for row in waiting if row[1] == operation and row[2] in column and row[3] in column]
        targets, _, lefts, rights = zip(*batch, strict=True)
        left = graph.gather(known, [column[index] for index in lefts])
        if operation == DIFFERENCE:
            derived = graph.apply("sub", left, graph.gather(known, [column[index] for index in rights]))
        elif operation == CHANGE:
            change = graph.apply("sub", left, graph.gather(state, [previous + index for index in lefts]))
            derived = graph.apply("where", started, change, 0)
        else:
            derived = graph.apply("relu", left)
        column |= {target: known.width + number for number, target in enumerate(targets)}
        known = graph.concat(known, derived)
        waiting = [row for row in waiting if row[0] not in column]
    return graph.gather(known, [column[index] for index in range(len(signature.observations))])


def _limit_rate(graph: Graph, limits: Limits32, wanted: Tensor, last: Tensor, carry: Tensor) -> tuple[Tensor, Tensor]:
    down, up = graph.apply("sub", carry, limits.largest_change), graph.apply("add", carry, limits.largest_change)
    action = graph.clamp(wanted, graph.apply("add", last, down), graph.apply("add", last, up))
    intended = graph.clamp(graph.apply("sub", wanted, last), down, up)
    return action, graph.apply("sub", intended, graph.apply("sub", action, last))


def _apply_bounds(graph: Graph, limits: Limits32, observed: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
    """The bounded actions, and each bound's value."""
    bounds, operands, owners = limits.bounds, limits.operands, operand_owners(limits.bounds)
    gains = np.zeros((len(bounds), observed.width))
    np.add.at(gains, (owners, operands["signal"]), operands["gain"])
    values = effective = graph.dense(graph.apply("sub", observed, limits.pivots), gains, bounds["offset"])
    if len(operands):
        signals = graph.gather(observed, operands["signal"].tolist())
        inside = graph.apply("less", graph.concat(operands["above"], signals), graph.concat(signals, operands["below"]))
        active = graph.all(inside, np.tile(owners == np.arange(len(bounds))[:, None], 2))
        effective = graph.apply("where", active, values, np.where(bounds["upper"], HUGE, -HUGE))
    # One after the other, since a later bound overrules an earlier one. Other actions meet an endless bound.
    choices = graph.concat(effective, [-HUGE, HUGE])
    for number, (index, upper) in enumerate(bounds[["action", "upper"]].tolist()):
        columns = [number if other == index else len(bounds) + upper for other in range(action.width)]
        action = graph.apply("min" if upper else "max", action, graph.gather(choices, columns))
    return action, values
