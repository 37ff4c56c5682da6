"""ASAM XIL's value containers, to and from numpy."""

from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from xilrl.protocol.record import Floats


class Kind(NamedTuple):
    word: str
    """As in `IFloatValue` and `CreateFloatValue`."""
    element: str
    convert: type
    low: float
    high: float


# XIL's integers have 64 bits whatever the model's have. Most are 32 bits wide, so values saturate there.
_KINDS = (
    Kind("Float", "Double", float, -np.inf, np.inf),
    Kind("Int", "Int64", int, -(2**31), 2**31 - 1),
    Kind("Uint", "UInt64", int, 0, 2**32 - 1),
    Kind("Boolean", "Boolean", bool, 0, 1),
)
_FORMS = ("", "Vector", "Matrix")
NUMERIC_TYPES = {
    f"e{kind.word.upper()}{form and '_'}{form.upper()}": (kind, rank)
    for kind in _KINDS
    for rank, form in enumerate(_FORMS)
}
"""The kind and the number of dimensions of each `DataType`."""


def unpack(container: Any, first: int = 0, count: int | None = None) -> Floats:
    """Its elements, row by row. Of a matrix, only the rows that are asked for leave .NET."""
    kind, rank, value = _opened(container)
    if rank < 2:
        elements = _copied(kind, value) if rank else np.array([value], np.float64)
    else:
        width = len(value[0])
        skipped, first = divmod(first, width)
        end = len(value) if count is None else skipped + (first + count - 1) // width + 1
        elements = np.concatenate([_copied(kind, value[row]) for row in range(skipped, end)])
    return elements[first:][:count]


def matrix_shape(container: Any) -> tuple[int, int]:
    rows = _opened(container)[2]
    return len(rows), len(rows[0])


def pack(factory: Any, kind: Kind, values: Floats) -> Any:
    """A container of the shape of `values`, from an `IValueFactory`."""
    system = import_module("System")
    content = (values if kind.convert is float else np.rint(values)).astype(kind.convert).tolist()
    vector = system.Array[getattr(system, kind.element)]
    if values.ndim:
        content = vector(content) if values.ndim == 1 else system.Array[vector](list(map(vector, content)))
    return getattr(factory, f"Create{kind.word}{_FORMS[values.ndim]}Value")(content)


def _opened(container: Any) -> tuple[Kind, int, Any]:
    """pythonnet shows a container as the interface that was declared for it, which has no `Value`."""
    kind, rank = NUMERIC_TYPES[str(container.Type)]
    return kind, rank, _interface(f"I{kind.word}{_FORMS[rank]}Value")(container).Value


def _copied(kind: Kind, elements: Any) -> Floats:
    """As one block of memory, because pythonnet takes microseconds for each element that it iterates."""
    return np.array(memoryview(_list_of(kind.element)(elements).ToArray()), np.float64)


@cache
def _interface(name: str) -> Any:
    return getattr(import_module("ASAM.XIL.Interfaces.Testbench.Common.ValueContainer"), name)


@cache
def _list_of(element: str) -> Any:
    return import_module("System.Collections.Generic").List[getattr(import_module("System"), element)]
