"""The parts of a signature: observations, actions, bounds and reward terms."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from xilrl.protocol.record import Record

MAX_LEVELS = 256

Name = Annotated[str, Field(min_length=1, max_length=200)]
Operation = Literal["difference", "change", "positive", "previous", "low_pass", "integral"]


class Derivation(Record):
    """How the controller computes an observation from others, so that no plant or rig has to.

    difference   `of[0] - of[1]`. One of the two may be a number.
    change       How `of[0]` has changed since the last step, and 0 at first.
    positive     `max(of[0], 0)`.
    previous     `of[0]` one step ago, and its present value at first. Of an action: the one applied last.
    low_pass     `of[0]` through a first-order filter, which starts from its first value.
    integral     Of `of[0]` over time, from 0 and within `limit`. `of[1]` may name the action that a growing
                 integral raises: at either end of that action's range, the integral then pushes no further.
    """

    operation: Operation
    of: tuple[Name | float, ...]
    time_constant_s: PositiveFloat | None = None
    limit: PositiveFloat | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        counts = {"difference": (2,), "integral": (1, 2)}.get(self.operation, (1,))
        if len(self.of) not in counts:
            wanted = " or ".join(map(str, counts))
            raise ValueError(f"a {self.operation} is taken of {wanted} signal(s), not {len(self.of)}")
        if len(self.of) - len(self.names) > (self.operation == "difference"):
            raise ValueError("a number can stand only for one of the two sides of a difference")
        for key, owner in (("time_constant_s", "low_pass"), ("limit", "integral")):
            if (getattr(self, key) is None) == (self.operation == owner):
                raise ValueError(f"every {owner} needs a `{key}`, and no other operation takes one")
        return self

    @property
    def names(self) -> list[str]:
        return [operand for operand in self.of if isinstance(operand, str)]


class Observation(Record):
    """A signal that the policy sees. Its range is scaled to [-1, 1], and values beyond are not clipped."""

    name: Name
    unit: str
    low: float | None = None
    high: float | None = None
    """Without a range, training measures one in its first episodes."""
    derived: Derivation | None = None
    added: bool = False
    """Whether xilrl has added it for the controller. The plant knows nothing of it."""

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
    discrete: bool = False
    """Whether it takes only the whole numbers from `low` to `high`, as a switch or a gear does."""
    rate_limit: PositiveFloat | None = None
    """The largest change per second."""
    hard_rate_limit: PositiveFloat | None = None
    """One that not even a bound overrules. An export has that of the rig on which it was validated."""
    fallback: float | None = None
    """The safe value, if that is not the value nearest to zero."""
    span: tuple[float, float] | None = None
    """What the network's outputs are mapped onto, where that is not this range."""
    base: Name | None = None
    """The observation with the present controller's output. The network's is then a correction that is added to it."""
    unwidened: tuple[float, float] | None = None
    """The range as trained, where an export's had to be widened to take in a rig's fallback."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.low >= self.high or self.reach[0] >= self.reach[1]:
            raise ValueError(f"'{self.name}' needs low < high")
        if not self.low <= self.rest <= self.high:
            raise ValueError(f"the fallback of '{self.name}' lies outside its range")
        if self.discrete and self.base:
            raise ValueError(f"'{self.name}' is discrete, so it cannot be corrected by a share of its range")
        if self.discrete and any(value % 1 for value in (self.low, self.high, self.rest, *self.reach)):
            raise ValueError(f"'{self.name}' is discrete, so its low, high and fallback must be whole numbers")
        if self.levels > MAX_LEVELS:
            raise ValueError(f"'{self.name}' has {self.levels} values, and a discrete action may have {MAX_LEVELS}")
        return self

    @property
    def reach(self) -> tuple[float, float]:
        return self.span or (self.low, self.high)

    @property
    def working_range(self) -> tuple[float, float]:
        return self.unwidened or (self.low, self.high)

    @property
    def levels(self) -> int:
        """How many values the network chooses from. 0 for a continuous action."""
        return round(self.reach[1] - self.reach[0]) + 1 if self.discrete else 0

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
    """One part of the reward: `weight * value` is subtracted for a cost and added for a gain.

    plant        The plant reports the value.
    correction   How far the limits moved the actions.
    failure      1 at a failure.
    magnitude    The absolute value of `of`: an observation after the step, or the action in it.
    square       The square of that.
    travel       How far the action `of` has moved. Without `of`, all actions, each in per cent of its range.
    """

    name: Name
    unit: str
    kind: Literal["cost", "gain"] = "cost"
    weight: NonNegativeFloat = 1.0
    """The default; `reward.<name>` in a config overrides it."""
    source: Literal["plant", "correction", "failure", "magnitude", "square", "travel"] = "plant"
    of: Name | None = None
    added: bool = False
    """Whether xilrl has added it because a config gives it a weight."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.source in ("magnitude", "square") and self.of is None:
            raise ValueError(f"'{self.name}' is a {self.source}, so it needs `of` to name a signal")
        if self.source in ("plant", "correction", "failure") and self.of is not None:
            raise ValueError(f"'{self.name}' has `of`, so its source must be 'magnitude', 'square' or 'travel'")
        return self
