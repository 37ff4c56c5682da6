"""The values that a sweep may give each key."""

import itertools
import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence, Sized
from typing import Any

from pydantic import JsonValue
from pydantic_core import PydanticSerializationError, to_jsonable_python

from xilrl.config.loading import parse_value, parse_values
from xilrl.errors import XilrlError
from xilrl.protocol.record import Record

MAX_VALUES = 1000
_NUMBER = r"\s*([-+]?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?)\s*"
_RANGE = re.compile(rf"{_NUMBER}\.\.{_NUMBER}(:log)?")


class Range(Record):
    low: int | float
    high: int | float
    log: bool = False

    @property
    def whole(self) -> bool:
        return isinstance(self.low, int) and isinstance(self.high, int)

    @property
    def size(self) -> float:
        return self.high - self.low + 1 if self.whole else math.inf

    def rounded(self, value: float) -> float:
        """To digits that a person would type: about a thousand steps across the range."""
        scale = min(self.high - self.low, value if self.log else math.inf)
        return min(max(round(value, 3 - math.ceil(math.log10(scale))), self.low), self.high)


Axis = list[JsonValue] | Range
Space = Mapping[str, Axis]
Values = dict[str, JsonValue]
"""One setting, by dotted key."""


def parse_axis(key: str, given: object) -> Axis:
    """A sequence of values, or text: `a,b,c`, `LOW..HIGH` or `LOW..HIGH:log`."""
    if isinstance(given, str) and (match := _RANGE.fullmatch(given.strip())):
        return _range(key, *match.groups())
    if isinstance(given, Sized) and not isinstance(given, str):
        _require_few(key, given)
    values = parse_values(given) if isinstance(given, str) else plain(key, given)
    if not isinstance(values, list) or not values or "" in values or any(map(_is_broken_range, values)):
        raise XilrlError(f"--vary {key}: give values such as 0.1,0.2 or a range such as 0.1..0.4 or 1e-4..1e-2:log")
    _require_few(key, values)
    return list({json.dumps(value): value for value in plain(key, values)}.values())


def plain(key: str, value: object) -> Any:
    """As JSON holds it. Paths become text, and numpy's numbers Python's."""
    try:
        return to_jsonable_python(value, fallback=lambda it: it.tolist() if hasattr(it, "tolist") else list(it))
    except (TypeError, PydanticSerializationError):
        raise XilrlError(f"{key}: a config cannot hold {value!r:.60}") from None


def grid_size(space: Space) -> float:
    """How many different settings there are."""
    return math.prod(axis.size if isinstance(axis, Range) else len(axis) for axis in space.values())


def has_range(space: Space) -> bool:
    return any(isinstance(axis, Range) for axis in space.values())


def grid(space: Space) -> Iterator[Values]:
    for values in itertools.product(*map(_extremes, space.values())):
        yield dict(zip(space, values, strict=True))


def probes(space: Space) -> Iterator[Values]:
    """Few settings that between them hold every listed value and both ends of every range."""
    first = next(grid(space))
    yield first
    yield from (first | {key: value} for key, axis in space.items() for value in _extremes(axis)[1:])


def describe(values: Values) -> str:
    return " ".join(f"{key}={spell(value)}" for key, value in values.items())


def spell(value: JsonValue) -> str:
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def _require_few(key: str, values: Sized) -> None:
    if len(values) > MAX_VALUES:
        raise XilrlError(f"--vary {key}: a list may have {MAX_VALUES} values. Give a range instead")


def _extremes(axis: Axis) -> Sequence[JsonValue]:
    return (axis.low, axis.high) if isinstance(axis, Range) else axis


def _range(key: str, low: str, high: str, log: str | None) -> Range:
    ends = {"low": parse_value(low), "high": parse_value(high)}
    found = Range.parse(ends | {"log": bool(log)}, f"--vary {key}")
    if not -1e15 < found.low < found.high < 1e15:
        raise XilrlError(f"--vary {key}: write the range as LOW..HIGH, with the lower number first and both below 1e15")
    if found.log and found.low <= 0:
        raise XilrlError(f"--vary {key}: a :log range must start above zero")
    return found


def _is_broken_range(value: object) -> bool:
    return isinstance(value, str) and re.match(r"[-+.\deE]*\d\s*\.\.", value) is not None
