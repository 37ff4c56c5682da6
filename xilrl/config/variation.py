"""A config's `[vary]`: the tables of a gap file, with a range in place of each value."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

_DEEPEST = 20


def checked_ranges(vary: dict[str, Any]) -> dict[str, Any]:
    if problems := [*_problems(vary)]:
        raise ValueError("; ".join(problems[:20]))
    return vary


def _problems(vary: Mapping[str, Any], within: str = "") -> Iterator[str]:
    for key, entry in vary.items():
        if isinstance(entry, Mapping) and within.count(".") < _DEEPEST:
            yield from _problems(entry, f"{within}{key}.")
        elif not (_is_range(entry) or _is_choice(entry)):
            yield (
                f"{within}{key} must be [low, high], [low, likeliest, high] or a list of texts or booleans, "
                f"not {entry!r:.60}"
            )


def drawn(vary: Mapping[str, Any], rng: np.random.Generator) -> dict[str, Any]:
    """One value for each key."""

    def draw(entry: list[Any]) -> Any:
        if _is_choice(entry) or entry[0] == entry[-1]:
            return entry[rng.integers(len(entry))]
        return rng.uniform(*entry) if len(entry) == 2 else rng.triangular(*entry)

    return _mapped(vary, draw)


def extremes(vary: Mapping[str, Any]) -> list[dict[str, Any]]:
    """With the first value of every key, and with the last."""

    def end(entry: list[Any], index: int) -> Any:
        return entry[index] if _is_choice(entry) or entry[0] == entry[-1] else float(entry[index])

    return [_mapped(vary, lambda entry: end(entry, 0)), _mapped(vary, lambda entry: end(entry, -1))] if vary else []


def without(vary: Mapping[str, Any], values: object) -> dict[str, Any]:
    """Less the keys that have one of these `values`."""
    stated = values if isinstance(values, Mapping) else {}
    kept = {
        key: without(entry, stated.get(key)) if isinstance(entry, Mapping) and key in stated else entry
        for key, entry in vary.items()
        if isinstance(entry, Mapping) or key not in stated
    }
    return {key: entry for key, entry in kept.items() if entry != {}}


def _mapped(vary: Mapping[str, Any], pick: Callable[[list[Any]], Any]) -> dict[str, Any]:
    """In the order of the names, which is the same however a config is written or stored."""
    return {
        key: _mapped(vary[key], pick) if isinstance(vary[key], Mapping) else pick(vary[key]) for key in sorted(vary)
    }


def _is_range(entry: Any) -> bool:
    numbers = isinstance(entry, list) and all(type(value) in (int, float) and abs(value) < 1e300 for value in entry)
    return numbers and len(entry) in (2, 3) and entry == sorted(entry)


def _is_choice(entry: Any) -> bool:
    return isinstance(entry, list) and bool(entry) and all(isinstance(value, bool | str) for value in entry)
