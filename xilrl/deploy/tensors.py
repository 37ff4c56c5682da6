"""A list of tensor operations, which ONNX and TensorFlow Lite both have."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

Operator = Literal[
    "abs", "add", "concat", "dense", "floor", "gather", "less", "max", "min", "mul", "relu", "sub", "tanh", "where"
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

    def prune(self) -> None:
        """Drop what no output needs."""
        needed = set(self.outputs)
        for node in reversed(self.nodes):
            if node.output in needed:
                needed.update(node.inputs)
        self.nodes = [node for node in self.nodes if node.output in needed]
        self.constants = [constant for constant in self.constants if constant in needed]

    def apply(self, operator: Operator, *operands: Tensor | ArrayLike) -> Tensor:
        """An operation element by element."""
        rows = [self.row(operand) for operand in operands]
        return self._node(operator, rows, max(row.width for row in rows))

    def clamp(self, value: Tensor, low: Tensor | ArrayLike, high: Tensor | ArrayLike) -> Tensor:
        return self.apply("min", self.apply("max", value, low), high)

    def concat(self, *operands: Tensor | ArrayLike) -> Tensor:
        rows = [self.row(operand) for operand in operands]
        return self._node("concat", rows, sum(row.width for row in rows))

    def gather(self, row: Tensor, columns: Sequence[int]) -> Tensor:
        return self._node("gather", [row, self._constant(np.array(columns, np.int32))], len(columns))

    def merge(self, chosen: Sequence[bool], row: Tensor, otherwise: Tensor) -> Tensor:
        """`where`, for a choice that is the same in every step."""
        columns = [column + row.width * (not first) for column, first in enumerate(chosen)]
        return row if all(chosen) else self.gather(self.concat(row, otherwise), columns)

    def dense(self, row: Tensor, weight: ArrayLike, bias: ArrayLike) -> Tensor:
        matrix, vector = (self._constant(np.array(part, np.float32)) for part in (weight, bias))
        return self._node("dense", [row, matrix, vector], vector.width)

    def all(self, conditions: Tensor, groups: ArrayLike) -> Tensor:
        """For each row of `groups`, whether all the conditions hold that it marks with a 1."""
        broken = self.dense(self.apply("where", conditions, 0, 1), groups, np.zeros(np.shape(groups)[0]))
        return self.apply("less", broken, 0.5)

    def row(self, operand: Tensor | ArrayLike) -> Tensor:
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
