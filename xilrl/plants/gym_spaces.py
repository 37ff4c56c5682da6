"""Gymnasium's spaces as flat lists of named signals, and their values as vectors."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from numpy.typing import NDArray

from xilrl.errors import XilrlError
from xilrl.protocol.record import Floats
from xilrl.protocol.signals import MAX_LEVELS, Action, Observation
from xilrl.protocol.signature import MAX_SIGNALS

_UNBOUNDED = 1e9  # Many environments write the largest float for "no bound".


class _Leaf(NamedTuple):
    """A space that holds no others, with the bounds of each of its elements."""

    path: tuple[Any, ...]
    name: str
    space: Space[Any]
    low: Floats
    high: Floats

    @property
    def unordered(self) -> bool:
        return isinstance(self.space, Discrete | MultiDiscrete)

    def elements(self) -> Iterator[tuple[str, float, float]]:
        numbered = len(self.low) > 1 or not self.path
        for number, (low, high) in enumerate(zip(self.low.tolist(), self.high.tolist(), strict=True)):
            yield f"{self.name}_{number}" if numbered else self.name, low, high


class Spaces:
    """An environment's two spaces. Observations stand in the order of `gymnasium.spaces.flatten`."""

    def __init__(self, observation_space: Space[Any], action_space: Space[Any]) -> None:
        seen, moved = list(_leaves("observation", observation_space)), list(_leaves("action", action_space))
        _check_count(
            "observation", [(leaf.high - leaf.low + 1).sum() if leaf.unordered else len(leaf.low) for leaf in seen]
        )
        _check_count("action", [len(leaf.low) for leaf in moved])
        taken: set[str] = set()
        self.observations = tuple(
            Observation(name=_unused(name, "observation", taken), unit="", low=low, high=high)
            for leaf in seen
            for name, low, high in _observations(leaf)
        )
        self.actions = tuple(
            _action(leaf, _unused(name, "action", taken), low, high)
            for leaf in moved
            for name, low, high in leaf.elements()
        )
        self._readers = [(leaf.path, leaf.name, _one_hot(leaf) if leaf.unordered else None) for leaf in seen]
        self._is_flat = isinstance(observation_space, Box | MultiBinary)
        ends = np.cumsum([len(leaf.low) for leaf in moved]).tolist()
        self.action_of = _writer(action_space, map(slice, [0, *ends], ends))

    def vector_of(self, observation: Any) -> Floats:
        if self._is_flat:
            return np.ravel(observation)
        parts = []
        for path, name, encode in self._readers:
            value = observation
            try:
                for key in path:
                    value = value[key]
                parts.append(encode(value) if encode else value)
            except (LookupError, TypeError, ValueError):
                raise XilrlError(f"the observation has no '{name}' that fits its space: {observation!r:.200}") from None
        return np.concatenate(parts, axis=None)


def _leaves(role: str, space: Space[Any], path: tuple[Any, ...] = (), name: str = "") -> Iterator[_Leaf]:
    if isinstance(space, Dict):
        for key, part in space.spaces.items():
            yield from _leaves(role, part, (*path, key), f"{name}_{key}" if name else str(key))
    elif isinstance(space, Tuple):
        for place, part in enumerate(space.spaces):
            yield from _leaves(role, part, (*path, place), f"{name or role}_{place}")
    elif bounds := _bounds(space):
        low, high = (np.asarray(bound, np.float64).ravel() for bound in bounds)
        yield _Leaf(path, name or role, space, low, high)
    else:
        which = f"'{name}'" if path else "space"
        raise XilrlError(
            f"its {role} {which} is a {type(space).__name__}; xilrl takes Box, Discrete, "
            "MultiDiscrete and MultiBinary, alone or in a Tuple or Dict"
        )


def _bounds(space: Space[Any]) -> tuple[Any, Any] | None:
    match space:
        case Box():
            return space.low, space.high
        case Discrete():
            return space.start, int(space.start) + int(space.n) - 1
        case MultiDiscrete():
            return space.start, space.start.astype(np.int64) + space.nvec - 1
        case MultiBinary():
            return np.zeros(space.shape), np.ones(space.shape)
    return None


def _check_count(role: str, counts: list[Any]) -> None:
    if not 1 <= (count := int(sum(counts))) <= MAX_SIGNALS:
        raise XilrlError(f"it has {count} {role}s; xilrl takes from 1 to {MAX_SIGNALS}")


def _unused(name: str, role: str, taken: set[str]) -> str:
    """A valve's measured position and its command often have the same key."""
    while name in taken:
        name = f"{role}_{name}"
    taken.add(name)
    return name


def _observations(leaf: _Leaf) -> Iterator[tuple[str, float | None, float | None]]:
    for name, low, high in leaf.elements():
        if leaf.unordered:
            yield from ((f"{name}_is_{value}", 0.0, 1.0) for value in range(int(low), int(high) + 1))
        else:
            yield (name, low, high) if -_UNBOUNDED < low < high < _UNBOUNDED else (name, None, None)


def _action(leaf: _Leaf, name: str, low: float, high: float) -> Action:
    if not -_UNBOUNDED < low < high < _UNBOUNDED:
        raise XilrlError(f"every action needs a finite range to be mapped onto, and '{name}' has {low:g} to {high:g}")
    few = high - low < MAX_LEVELS
    if leaf.unordered and not few:
        raise XilrlError(f"the action '{name}' has {high - low + 1:.0f} values; xilrl takes up to {MAX_LEVELS}")
    # Whole numbers in a Box have an order, so where they are many the action is continuous, and is rounded.
    return Action(name=name, unit="", low=low, high=high, discrete=few and not _is_real(leaf.space))


def _is_real(space: Space[Any]) -> bool:
    return bool(np.issubdtype(space.dtype, np.floating))


def _one_hot(leaf: _Leaf) -> Callable[[Any], NDArray[np.bool_]]:
    values = [np.arange(low, high + 1) for _, low, high in leaf.elements()]
    owner, meaning = np.repeat(np.arange(len(values)), list(map(len, values))), np.concatenate(values)

    def encode(value: Any) -> NDArray[np.bool_]:
        hot: NDArray[np.bool_] = np.asarray(value).reshape(len(values))[owner] == meaning
        if np.count_nonzero(hot) != len(values):
            raise ValueError
        return hot

    return encode


def _writer(space: Space[Any], places: Iterator[slice]) -> Callable[[Floats], Any]:
    """What makes a value of `space` from the vector of all actions. `places` has each leaf's part of that."""
    if isinstance(space, Dict):
        by_key = [(key, _writer(part, places)) for key, part in space.spaces.items()]
        return lambda action: {key: write(action) for key, write in by_key}
    if isinstance(space, Tuple):
        writers = [_writer(part, places) for part in space.spaces]
        return lambda action: tuple([write(action) for write in writers])
    place, dtype, shape = next(places), space.dtype, space.shape or ()
    if isinstance(space, Discrete):
        return lambda action: round(float(action[place.start]))
    if _is_real(space):
        return lambda action: action[place].astype(dtype).reshape(shape)
    return lambda action: np.rint(action[place]).astype(dtype).reshape(shape)
