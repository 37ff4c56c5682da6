"""The contract between a plant and its controller, as data."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from xilrl.errors import XilrlError, suggest
from xilrl.protocol.record import Floats, Record
from xilrl.protocol.timing import ActuatorLimits

MAX_SIGNALS = 4096

Name = Annotated[str, Field(min_length=1, max_length=200)]


class Derivation(Record):
    """How the controller computes an observation from others, so that no plant or rig has to."""

    operation: Literal["difference", "change", "positive"]
    """`of[0] - of[1]`, the change of `of[0]` since the last step (0 at first), or `max(of[0], 0)`."""
    of: tuple[Name, ...]

    @model_validator(mode="after")
    def _check(self) -> Self:
        operands = 2 if self.operation == "difference" else 1
        if len(self.of) != operands:
            raise ValueError(f"a {self.operation} is taken of {operands} signal(s), not {len(self.of)}")
        return self


class Observation(Record):
    """A signal that the policy sees. Its range is scaled to [-1, 1], and values beyond are not clipped."""

    name: Name
    unit: str
    low: float | None = None
    high: float | None = None
    """Without a range, training measures one in its first episodes."""
    derived: Derivation | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.low is None) != (self.high is None):
            raise ValueError(f"'{self.name}' needs both low and high, or neither")
        if self.low is not None and self.high is not None and self.low >= self.high:
            raise ValueError(f"'{self.name}' needs low < high")
        return self

    @property
    def range(self) -> tuple[float, float]:
        return (-1.0, 1.0) if self.low is None or self.high is None else (self.low, self.high)


class Action(Record):
    name: Name
    unit: str
    low: float
    high: float
    rate_limit: PositiveFloat | None = None
    """The largest change per second."""
    hard_rate_limit: PositiveFloat | None = None
    """One that not even a bound overrules. An export has that of the rig on which it was validated."""
    fallback: float | None = None
    """The safe value, if that is not the value nearest to zero."""
    span: tuple[float, float] | None = None
    """What the network's outputs are mapped onto, where it was trained for another range than this."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.low >= self.high or self.reach[0] >= self.reach[1]:
            raise ValueError(f"'{self.name}' needs low < high")
        if not self.low <= self.rest <= self.high:
            raise ValueError(f"the fallback of '{self.name}' lies outside its range")
        return self

    @property
    def reach(self) -> tuple[float, float]:
        return self.span or (self.low, self.high)

    @property
    def rest(self) -> float:
        """The action before the first step, and whenever the controller cannot be trusted."""
        return min(max(0.0, self.low), self.high) if self.fallback is None else self.fallback


class Condition(Record):
    """True while an observation lies strictly between the given limits."""

    signal: Name
    above: float | None = None
    below: float | None = None


class Bound(Record):
    """While all of `when` holds, an action stays on one side of `offset + sum(gain * observation)`."""

    action: Name
    side: Literal["upper", "lower"]
    offset: float
    gains: dict[Name, float] = Field(default_factory=dict)
    when: tuple[Condition, ...] = ()


class RewardTerm(Record):
    """One part of the reward: `weight * value` is subtracted for a cost and added for a gain."""

    name: Name
    unit: str
    kind: Literal["cost", "gain"] = "cost"
    weight: NonNegativeFloat = 1.0
    """The default; `reward.<name>` in a config overrides it."""
    source: Literal["plant", "correction", "failure"] = "plant"
    """The plant reports the value; or it is how far the limits moved the actions; or 1 at a failure."""


class Signature(Record):
    sample_time_s: PositiveFloat
    observations: tuple[Observation, ...] = Field(min_length=1, max_length=MAX_SIGNALS)
    actions: tuple[Action, ...] = Field(min_length=1, max_length=MAX_SIGNALS)
    rewards: tuple[RewardTerm, ...] = Field(min_length=1, max_length=MAX_SIGNALS)
    bounds: tuple[Bound, ...] = Field(default=(), max_length=MAX_SIGNALS)
    timed: bool | None = None
    """Whether a Gymnasium environment has a sample time. If not, `sample_time_s` is 1, so that times count steps."""

    @property
    def counts_steps(self) -> bool:
        """Whether the sample time may be no real one. An environment's stored signature need not have `timed`."""
        if self.timed is None:
            return self.sample_time_s == 1 and self.observations[0].name == "observation_0"
        return not self.timed

    @cached_property
    def measured(self) -> tuple[Observation, ...]:
        """The observations that the plant delivers, in the order it delivers them."""
        return tuple(signal for signal in self.observations if signal.derived is None)

    @cached_property
    def plant_rewards(self) -> tuple[RewardTerm, ...]:
        """The reward terms that the plant delivers, in the order it delivers them."""
        return tuple(term for term in self.rewards if term.source == "plant")

    @cached_property
    def correction_column(self) -> int | None:
        """Which reward term, if any, tells how far the limits moved the actions."""
        return next((index for index, term in enumerate(self.rewards) if term.source == "correction"), None)

    def reward_factors(self, weights: Mapping[str, float]) -> Floats:
        """What turns a row of reward terms into the reward, by dot product. `weights` override the defaults."""
        names = [term.name for term in self.rewards]
        for name in weights:
            if name not in names:
                raise XilrlError(f"reward.{name}: the plant has no such reward term: {suggest(name, names)}")
        signs = {"cost": -1.0, "gain": 1.0}
        return np.array([signs[term.kind] * weights.get(term.name, term.weight) for term in self.rewards])

    @model_validator(mode="after")
    def _check(self) -> Self:
        if problems := [*self._repeated_names(), *self._dangling_names()]:
            raise ValueError("; ".join(problems[:20]))
        return self

    def _repeated_names(self) -> Iterator[str]:
        groups: list[Sequence[_Named]] = [[*self.observations, *self.actions], self.rewards]
        for group in groups:
            counts = Counter(item.name for item in group)
            yield from (f"the name '{name}' is used twice" for name, count in counts.items() if count > 1)

    def _dangling_names(self) -> Iterator[str]:
        known = {signal.name for signal in self.measured}
        for signal in self.observations:
            for name in signal.derived.of if signal.derived else ():
                if name not in known:
                    yield f"'{signal.name}' is derived from '{name}', which is neither measured nor before it"
            known.add(signal.name)
        actions = [action.name for action in self.actions]
        for bound in self.bounds:
            if bound.action not in actions:
                yield f"a bound names the unknown action '{bound.action}': {suggest(bound.action, actions)}"
            for name in (*bound.gains, *(condition.signal for condition in bound.when)):
                if name not in known:
                    yield f"a bound names the unknown observation '{name}': {suggest(name, sorted(known))}"

    def mismatches(self, offered: "Signature") -> list[str]:
        """Why a plant with the signature `offered` cannot serve a controller with this one."""
        problems = self._other_sample_time(offered)
        unranged = {signal.name for signal in offered.observations if signal.low is None}
        observations = [
            signal.replace(low=None, high=None) if signal.name in unranged else signal for signal in self.observations
        ]
        problems += _compare("observation", observations, offered.observations)
        problems += _compare("action", self.actions, offered.actions)
        problems += _compare("reward term", self.rewards, offered.rewards)
        if differing := [b for b in (*self.bounds, *offered.bounds) if (b in self.bounds) != (b in offered.bounds)]:
            problems.append(f"the bounds on action '{differing[0].action}' differ")
        return problems

    def obstacles(self, new: "Signature") -> list[str]:
        """Why a controller with this signature cannot be carried to a plant with the `new` one."""
        shared = {term.name for term in self.rewards} & {term.name for term in new.rewards}
        ours, theirs = ([term for term in signature.rewards if term.name in shared] for signature in (self, new))
        return [
            *self._other_sample_time(new),
            *_compare("observation", self.observations, new.observations, only=("unit", "derived")),
            *_compare("action", self.actions, new.actions, only=("unit",)),
            *_compare("reward term", ours, theirs, only=("unit",)),
        ]

    def carried_to(self, new: "Signature") -> "Signature":
        """`new`, with what a network of this signature needs there: ranges where it has none, and the same reach."""
        ranges = {signal.name: {"low": signal.low, "high": signal.high} for signal in self.observations}
        reach = {action.name: action.reach for action in self.actions}
        return new.replace(
            observations=[s.replace(**ranges[s.name]) if s.low is None else s for s in new.observations],
            actions=[a.replace(span=None if reach[a.name] == (a.low, a.high) else reach[a.name]) for a in new.actions],
        )

    def within(self, rig: Sequence[ActuatorLimits]) -> "Signature":
        """With a rig's fallbacks and rate limits, wherever those make a difference."""
        actions, bounds = list(self.actions), list(self.bounds)
        for index, (action, limits) in enumerate(zip(self.actions, rig, strict=False)):
            if not action.low <= limits.fallback <= action.high:  # Then bounds keep the policy to its range.
                bounds += [
                    Bound(action=action.name, side=s, offset=at)
                    for s, at in (("lower", action.low), ("upper", action.high))
                ]
                low, high = min(action.low, limits.fallback), max(action.high, limits.fallback)
                action = action.replace(span=action.reach, low=low, high=high, fallback=limits.fallback)
            elif limits.fallback != action.rest:
                action = action.replace(fallback=limits.fallback)
            bounded = any(bound.action == action.name for bound in bounds)
            actions[index] = (
                action.replace(hard_rate_limit=limits.rate_limit) if bounded and limits.rate_limit else action
            )
        return self.replace(actions=actions, bounds=bounds)

    def _other_sample_time(self, offered: "Signature") -> list[str]:
        # An environment that is given its sample time after training takes the same steps as before.
        same = offered.sample_time_s == self.sample_time_s or (self.counts_steps and offered.timed)
        if not same and offered.timed is False:
            return [f"the environment states no sample time: set plant.parameters.sample_time_s = {self.sample_time_s}"]
        return [] if same else [f"the sample time is {offered.sample_time_s} s, expected {self.sample_time_s} s"]


_Named = Observation | Action | RewardTerm
_NOT_THE_PLANTS = ("weight", "span")


def _meaning(item: _Named) -> dict[str, object]:
    """Stating the fallback that an action had anyway changes nothing."""
    return dict(item) | ({"fallback": item.rest} if isinstance(item, Action) else {})


def _compare(kind: str, expected: Sequence[_Named], offered: Sequence[_Named], only: Sequence[str] = ()) -> list[str]:
    """With `only`, nothing but these keys has to agree, and the order is free."""
    wanted, found = ({item.name: _meaning(item) for item in items} for items in (expected, offered))
    problems = [f"{kind} '{name}' is missing" for name in wanted if name not in found]
    problems += [f"{kind} '{name}' is not expected" for name in found if name not in wanted]
    if not problems and not only:
        moved = [(want, have) for want, have in zip(wanted, found, strict=True) if want != have]
        problems += [f"{kind} '{have}' stands where '{want}' is expected" for want, have in moved[:1]]
    for name in (name for name in wanted if name in found):
        problems += [
            f"{kind} '{name}' has {key} {found[name][key]!r}, expected {wanted[name][key]!r}"
            for key in only or wanted[name]
            if key not in _NOT_THE_PLANTS and found[name][key] != wanted[name][key]
        ]
    return problems
