"""The base of all data that crosses a border: immutable, and checked when it is made."""

from functools import partial
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, PlainSerializer, PlainValidator, ValidationError, model_validator

from xilrl.errors import XilrlError, suggest

Floats = NDArray[np.float64]
Floats32 = NDArray[np.float32]

HUGE = 1e30
"""From this size on a value counts as not finite.

Networks compute in single precision, and TensorFlow Lite saturates where C overflows.
"""

_NO_KEYS = ("", "dict", "list", "float")  # pydantic names the kinds of value on its way through free tables.


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, data: Any) -> Any:
        fields = cls.__pydantic_fields__
        if isinstance(data, dict) and (unknown := [str(key) for key in data if key not in fields]):
            raise ValueError("; ".join(f"unknown key '{key}': {suggest(key, fields)}" for key in unknown[:5]))
        return data

    @classmethod
    def parse(cls, data: Any, source: object, within: str = "") -> Self:
        """Check `data`, which stands under the key `within`, and blame `source` for every problem in it."""
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            raise XilrlError(f"{source}: {describe(error, within)}") from None

    def replace(self, **changes: Any) -> Self:
        return type(self)(**{name: getattr(self, name) for name in self.__pydantic_fields__} | changes)


class Settings(Record):
    """A record that users type. `true` or `"3"` where a number belongs is a mistake, not a 1 or a 3."""

    model_config = ConfigDict(strict=True)


def describe(error: ValidationError, within: str = "") -> str:
    """A line for each problem, with the dotted key and the offending value."""
    lines = []
    for problem in error.errors(include_url=False)[:20]:
        key = ".".join(str(part) for part in (within, *problem["loc"]) if part not in _NO_KEYS)
        text = problem["msg"].removeprefix("Value error, ")
        if isinstance(problem["input"], str | int | float):
            text += f" (got {problem['input']!r:.80})"
        lines.append(f"{key}: {text}" if key else text)
    return "\n  ".join(lines)


def pack_array(array: NDArray[Any]) -> dict[str, Any]:
    return {"dtype": array.dtype.name, "shape": array.shape, "data": array.tobytes()}


def _to_array(dtype: str, dimensions: int, value: Any) -> NDArray[Any]:
    try:
        if isinstance(value, dict):
            if value["dtype"] != dtype:
                raise ValueError(f"the array must be {dtype}")
            value = np.frombuffer(value["data"], dtype).reshape(value["shape"])
        # numba compiles anew for each memory layout, so there is only one.
        array = np.require(value, dtype, ["C_CONTIGUOUS", "WRITEABLE", "ALIGNED"])
    except (KeyError, TypeError, OverflowError):
        raise ValueError("this is not an array of numbers") from None
    if array.ndim != dimensions:
        raise ValueError(f"the array must have {dimensions} dimensions, not {array.ndim}")
    if not np.isfinite(array).all():
        raise ValueError("the array holds a value that is not finite")
    return array


_AS_IS = PlainSerializer(lambda array: array)
Vector = Annotated[Floats, PlainValidator(partial(_to_array, "float64", 1)), _AS_IS]
Table = Annotated[Floats, PlainValidator(partial(_to_array, "float64", 2)), _AS_IS]
Vector32 = Annotated[Floats32, PlainValidator(partial(_to_array, "float32", 1)), _AS_IS]
Table32 = Annotated[Floats32, PlainValidator(partial(_to_array, "float32", 2)), _AS_IS]
