"""What a DBC file, as cantools reads it, says about a signal. Only the messages in use are judged."""

import math
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import cantools
import numpy as np

from xilrl.errors import XilrlError, suggest
from xilrl.measurements.text import read_text
from xilrl.minion.rigs.drivers.scaling import Scaling, raw_range

_START_VALUE = "GenSigStartValue"


class Signal(NamedTuple):
    message: Any
    entry: Any
    scaling: Scaling

    def to_raw(self, value: float) -> float:
        raw = self.scaling.to_raw(np.array(value)).item()
        return int(raw) if self.scaling.whole else raw

    def is_code(self, raw: float) -> bool:
        """Whether a raw number beyond the range is how senders say "error" or "not available"."""
        if not self.scaling.whole:
            return not math.isfinite(raw) or raw in (self.entry.choices or ())
        least, most = raw_range(_kind(self.entry), self.entry.length)
        reserved = max(2, 5 * 2**self.entry.length // 256)  # From 0xFB in the top byte, as in J1939.
        return raw < least + 2 or raw > most - reserved or raw == -1 or raw in (self.entry.choices or ())


class Dbc:
    def __init__(self, path: Path) -> None:
        try:
            database: Any = cantools.database.load_string(read_text(path, "DBC"), "dbc", strict=False)
        except cantools.Error as error:
            raise XilrlError(f"cannot read the DBC file {path}: {error!s:.300}") from None
        self.messages = database.messages
        definition = database.dbc.attribute_definitions.get(_START_VALUE)
        # cantools leaves this default out. One of 0 is what editors fill in unasked.
        self._usual_start = (definition and definition.default_value) or None
        self._entries = defaultdict(list)
        for message in self.messages:
            for entry in message.signals:
                self._entries[f"{message.name}.{entry.name}"].append((message, entry))

    def signal(self, name: str) -> Signal:
        if name not in self._entries:
            raise XilrlError(f"the DBC has no signal '{name}': {suggest(name, self._entries):.300}")
        (message, entry), *others = self._entries[name]
        if others:
            raise XilrlError(f"the DBC has more than one signal '{name}': rename all but one")
        if message.is_multiplexed():
            raise XilrlError(f"'{name}' is in a multiplexed message: give it a plain one")
        try:
            message.refresh(strict=True)
            limits = entry.minimum or 0, entry.maximum or 0
            return Signal(message, entry, Scaling.of(_kind(entry), entry.length, entry.scale, entry.offset, limits))
        except (cantools.Error, ValueError) as error:
            raise XilrlError(f"'{name}' cannot be used ({error}): correct the DBC") from None

    def start_values(self, message: Any) -> dict[str, float]:
        """The raw number of each signal until it is written. Without a start value it is the one nearest to zero."""
        return {entry.name: self._start_value(f"{message.name}.{entry.name}", entry) for entry in message.signals}

    def _start_value(self, name: str, entry: Any) -> float:
        """One beyond the range stays as it is: it says "not available", and the range's end would be a command."""
        if (raw := self._usual_start if entry.raw_initial is None else entry.raw_initial) is None:
            return self.signal(name).to_raw(0.0)
        least, most = raw_range(_kind(entry), entry.length)
        if _kind(entry) == "i" and most < raw < 2**entry.length:  # Given as the pattern of its bits.
            raw -= 2**entry.length
        if not (least <= raw <= most and (entry.is_float or raw == int(raw))):
            raise XilrlError(f"'{name}' cannot hold its start value {raw}: give its {_START_VALUE} as a raw number")
        return float(raw) if entry.is_float else int(raw)


def _kind(entry: Any) -> str:
    return "f" if entry.is_float else "i" if entry.is_signed else "u"
