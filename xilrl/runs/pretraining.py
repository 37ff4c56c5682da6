"""The schema of a config's `[pretrain]` table. docs/pretraining.md explains it to users."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, model_validator

from xilrl.protocol.record import Settings


class ChannelMapping(Settings):
    """Where recordings hold one signal. Text in its place is the channel's name."""

    name: str | None = None
    unit: str | None = None
    factor: float | None = None
    offset: float | None = None
    """With either, `factor * recorded + offset` is in the signature's unit, whatever the file says."""
    group: NonNegativeInt | None = None
    """Picks one of several MDF channels with the same name."""
    texts: dict[str, float] = Field(default_factory=dict)
    invalid: list[float | str] = Field(default_factory=list)
    max_gap_s: PositiveFloat | None = None
    on_change: bool = False
    """The logger writes a sample only when the value changes, so silence is not a gap."""

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, data: Any) -> Any:
        return {"name": data} if isinstance(data, str) else data

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.unit is not None and (self.factor, self.offset) != (None, None):
            raise ValueError("give a unit to convert from, or a factor and an offset, not both")
        if self.factor == 0:
            raise ValueError("a factor of 0 would leave nothing of the signal")
        return self


class TimeColumn(Settings):
    name: str | None = None
    unit: str | None = None


class Pretraining(Settings):
    channels: dict[str, ChannelMapping] = Field(default_factory=dict)
    """By the signature's names."""
    time: TimeColumn = TimeColumn()
    max_gap_s: PositiveFloat | None = None
    outside_range: Literal["refuse", "clip", "drop"] = "refuse"
    held_out: Annotated[float, Field(gt=0, le=0.5)] = 0.2
    steps: Annotated[int, Field(ge=100, le=5_000_000)] = 30_000
    """How long the reference controller is recorded, where there are no recordings."""
    corrections: Annotated[int, Field(ge=0, le=100)] = 3
    """Rounds in which the clone drives and the reference says what it would have done."""
    updates: Annotated[int, Field(ge=1, le=10_000_000)] | None = None
    lr: PositiveFloat | None = None
