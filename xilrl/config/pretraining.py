"""The schema of a config's `[pretrain]` table. `make docs` writes its docstrings into docs/config.md."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, model_validator

from xilrl.protocol.record import Settings


class ChannelMapping(Settings):
    """Where [recordings](pretraining.md#mapping-channels) hold one signal. Text in its place is the channel's name."""

    name: str | None = None
    """The channel's name, or a heading in full. Unset: the signal's name."""
    unit: str | None = None
    """The unit of the recorded values, where `"1"` is a ratio. Unset: the file's."""
    factor: float | None = None
    """In place of `unit`: `factor * recorded + offset` is in the signature's unit, whatever the file says."""
    offset: float | None = None
    """See `factor`. Either may be given alone."""
    group: NonNegativeInt | None = None
    """Picks one of several MDF channels with this name. The refusal lists their groups."""
    texts: dict[str, float] = Field(default_factory=dict)
    """Numbers for texts, such as those of a value-to-text conversion. A text's raw code is never used."""
    invalid: list[float | str] = Field(default_factory=list)
    """Recorded numbers and texts that stand for a missing value."""
    max_gap_s: PositiveFloat | None = None
    """The longest silence that is not a gap. Unset: `pretrain.max_gap_s`."""
    on_change: bool = False
    """The channel is logged only when it changes, so a value lasts until the next."""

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
    """A table's time column, unless it is called `time`, `t`, `timestamp` or the like."""
    unit: str | None = None
    """That column's unit, where its heading states none."""


class Pretraining(Settings):
    """Only [`xilrl pretrain`](pretraining.md) reads these."""

    channels: dict[str, ChannelMapping] = Field(default_factory=dict)
    """A [channel](#recorded-channels) for each signal, by the signature's names."""
    time: TimeColumn = TimeColumn()
    max_gap_s: PositiveFloat | None = None
    """The longest silence that is not a gap, for all channels that have none of their own. Unset: 3.5 of the channel's
    usual intervals, and at least the sample time."""
    outside_range: Literal["refuse", "clip", "drop"] = "refuse"
    """What to do with steps whose action is outside its range. Up to 1 % of the range is always clipped."""
    held_out: Annotated[float, Field(gt=0, le=0.5)] = 0.2
    """The share of the steps to hold out."""
    steps: Annotated[int, Field(ge=100, le=5_000_000)] = 30_000
    """Without `--data`: how long the reference controller is recorded, in whole training episodes."""
    corrections: Annotated[int, Field(ge=0, le=100)] = 3
    """Without `--data`: rounds in which the clone drives and the reference labels each step. Together they add
    `pretrain.steps` more."""
    updates: Annotated[int, Field(ge=1, le=10_000_000)] | None = None
    """Gradient steps on 256 examples each. Unset: 1000 to 12,000, and fewer for a larger network."""
    lr: PositiveFloat | None = None
    """The peak of a cosine schedule. Unset: 1 / hidden neurons, at most 0.02."""
