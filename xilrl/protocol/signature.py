"""The contract between a plant and its controller, as data."""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Self

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from xilrl.errors import XilrlError, suggest
from xilrl.protocol.record import Floats, Record
from xilrl.protocol.signals import Action, Bound, Observation, RewardTerm
from xilrl.protocol.timing import ActuatorLimits

MAX_SIGNALS = 4096
WHOLE = 1e-4
"""A limit on a discrete action that is this near to a whole number counts as that number."""

TRAVEL = RewardTerm(name="travel", unit="%", weight=0, source="travel", added=True)
"""Any plant has this term as soon as a config gives it a weight or a requirement."""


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
        """The controller's inputs: what the plant delivers, in its order, and then the bases of corrected actions."""
        return tuple(signal for signal in self.observations if signal.derived is None)

    @cached_property
    def plant_rewards(self) -> tuple[RewardTerm, ...]:
        """The reward terms that the plant delivers, in the order it delivers them."""
        return tuple(term for term in self.rewards if term.source == "plant")

    @cached_property
    def correction_column(self) -> int | None:
        """Which reward term, if any, tells how far the limits moved the actions."""
        return next((index for index, term in enumerate(self.rewards) if term.source == "correction"), None)

    @property
    def is_residual(self) -> bool:
        """Whether the policy corrects the present controller, whose outputs it then needs."""
        return any(action.base for action in self.actions)

    @cached_property
    def of_plant(self) -> "Signature":
        """What the plant declares: all but what xilrl has added for the controller."""
        return self.replace(
            observations=[signal for signal in self.observations if not signal.added],
            actions=[action.replace(base=None, span=None) if action.base else action for action in self.actions],
            rewards=[term for term in self.rewards if not term.added],
        )

    def with_additions_of(self, other: "Signature") -> "Signature":
        """A plant's signature, with what xilrl has added to that of a plant with the same signals."""
        corrected = {a.name: {"base": a.base, "span": a.span} for a in other.actions if a.base}
        own, terms = self.of_plant, {term.name for term in self.of_plant.rewards}
        return own.replace(
            observations=[*own.observations, *(signal for signal in other.observations if signal.added)],
            actions=[action.replace(**corrected.get(action.name, {})) for action in own.actions],
            rewards=[*own.rewards, *(term for term in other.rewards if term.added and term.name not in terms)],
        )

    def with_residual(self, share: float) -> "Signature":
        """For a policy that adds at most `share` of each action's range to the present controller's output."""
        bases = [
            Observation(
                name=self.free_name(f"{action.name[:180]}_reference"),
                unit=action.unit,
                low=action.low,
                high=action.high,
                added=True,
            )
            for action in self.actions
        ]
        most = [share * (action.high - action.low) for action in self.actions]
        actions = [a.replace(base=b.name, span=(-m, m)) for a, b, m in zip(self.actions, bases, most, strict=True)]
        return self.replace(observations=[*self.observations, *bases], actions=actions)

    def free_name(self, name: str) -> str:
        taken = {signal.name for signal in self.observations} | {action.name for action in self.actions}
        while name in taken:
            name += "_"
        return name

    def priced_by(self, terms: Collection[str]) -> "Signature":
        """With the built-in travel term, if it is among `terms` and the plant has no term of that name."""
        wanted = TRAVEL.name in terms and all(term.name != TRAVEL.name for term in self.rewards)
        return self.replace(rewards=[*self.rewards, TRAVEL]) if wanted else self

    def reward_factors(self, weights: Mapping[str, float]) -> Floats:
        """What turns a row of reward terms into the reward, by dot product. `weights` override the defaults."""
        names = [term.name for term in self.rewards]
        for name in weights:
            if name not in names:
                raise XilrlError(
                    f"reward.{name}: the plant has no such reward term: {suggest(name, [*names, TRAVEL.name])}"
                )
        signs = {"cost": -1.0, "gain": 1.0}
        return np.array([signs[term.kind] * weights.get(term.name, term.weight) for term in self.rewards])

    @model_validator(mode="after")
    def _check(self) -> Self:
        if problems := [*self._repeated_names(), *self._dangling_names(), *self._stuck_actions()]:
            raise ValueError("; ".join(problems[:20]))
        return self

    def _repeated_names(self) -> Iterator[str]:
        groups: list[Sequence[_Named]] = [[*self.observations, *self.actions], self.rewards]
        for group in groups:
            counts = Counter(item.name for item in group)
            yield from (f"the name '{name}' is used twice" for name, count in counts.items() if count > 1)

    def _dangling_names(self) -> Iterator[str]:
        known = {signal.name for signal in self.measured}
        actions = dict.fromkeys(action.name for action in self.actions)
        for action in self.actions:
            if action.base and action.base not in known:
                yield f"'{action.name}' corrects '{action.base}', which is not measured"
        for signal in self.observations:
            rule = signal.derived
            for place, name in enumerate(rule.names if rule else ()):
                if rule and rule.operation == "integral" and place == 1:
                    if name not in actions:
                        yield f"'{signal.name}' is held by the unknown action '{name}': {suggest(name, actions)}"
                elif name in actions and rule and rule.operation != "previous":
                    yield f"'{signal.name}' is derived from the action '{name}': derive its `previous` value first"
                elif name not in known and name not in actions:
                    yield f"'{signal.name}' is derived from '{name}', which is neither measured nor before it"
            known.add(signal.name)
        for term in self.rewards:
            if term.of and term.of not in actions and (term.source == "travel" or term.of not in known):
                choices = [*actions] if term.source == "travel" else [*sorted(known), *actions]
                yield f"the reward term '{term.name}' cannot be taken of '{term.of}': {suggest(term.of, choices)}"
        for bound in self.bounds:
            if bound.action not in actions:
                yield f"a bound names the unknown action '{bound.action}': {suggest(bound.action, actions)}"
            for name in (*bound.gains, *(condition.signal for condition in bound.when)):
                if name not in known:
                    yield f"a bound names the unknown observation '{name}': {suggest(name, sorted(known))}"

    def _stuck_actions(self) -> Iterator[str]:
        for action in self.actions:
            rate = min(action.rate_limit or math.inf, action.hard_rate_limit or math.inf)
            if action.discrete and rate * self.sample_time_s < 1 - WHOLE:
                yield f"'{action.name}' is discrete, and its rate limit allows less than one value in a step"

    def mismatches(self, offered: "Signature") -> list[str]:
        """Why a plant with the signature `offered` cannot serve a controller with this one."""
        return self.of_plant._differences(offered.of_plant)

    def _differences(self, offered: "Signature") -> list[str]:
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
            *_compare("observation", self.of_plant.observations, new.of_plant.observations, only=("unit", "derived")),
            *_compare("action", self.actions, new.actions, only=("unit", "discrete")),
            *_compare("reward term", ours, theirs, only=("unit",)),
        ]

    def carried_to(self, new: "Signature") -> "Signature":
        """`new`, with what a network of this signature needs there: its inputs, ranges and reach."""
        new = new.with_additions_of(self)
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
                action = action.replace(
                    span=action.reach, unwidened=action.working_range, low=low, high=high, fallback=limits.fallback
                )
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
