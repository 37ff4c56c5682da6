"""Matching the signals that a controller needs with the channels that a file has."""

import re
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from typing import NamedTuple

import numpy as np

from xilrl.errors import XilrlError
from xilrl.measurements.units import Linear, conversion, is_known
from xilrl.protocol.record import Floats

_NO_VALUE = ("", "-", "nan", "-nan", "na", "n/a", "#n/a", "null", "none", "sna", "inf", "-inf")
_NO_UNIT = ("", "-", "--")  # Loggers write a dash whether the signal is a ratio, a percentage or a count.


class Wanted(NamedTuple):
    """A signal, and what the user has said about its channel."""

    signal: str
    signal_unit: str
    key: str
    """The table of the config that maps it."""
    name: str
    unit: str | None = None
    scaling: Linear | None = None
    group: int | None = None
    texts: Mapping[str, float] = {}
    invalid: Sequence[float | str] = ()
    max_gap_s: float | None = None
    """None stands for a few of the channel's usual intervals."""

    def meaning(self, text: str) -> float | None:
        """NaN for a text that marks a sample as invalid, and None for one that nothing is known about."""
        if text in self.texts:
            return self.texts[text]
        return np.nan if text in self.invalid or text.lower() in _NO_VALUE else None

    def text_remedy(self, text: str) -> str:
        return f'give it a number in {self.key}.texts, as {{ "{text}" = 0 }}, or list it in {self.key}.invalid'


class Offer(NamedTuple):
    """A channel of a file."""

    name: str
    unit: str
    label: str
    """Tells it from others of the same name, where the file can: a heading in full."""
    group: int | None
    number: int


class Channel(NamedTuple):
    time_s: Floats
    """Never falls."""
    values: Floats
    """In the signal's unit, and NaN where a sample is invalid."""
    max_gap_s: float | None = None


class Match(NamedTuple):
    wanted: Wanted
    offer: Offer
    scaling: Linear

    def channel(self, time_s: Floats, recorded: Floats) -> Channel:
        markers = [value for value in self.wanted.invalid if not isinstance(value, str)]
        # A marker such as 6553.5 comes out of a file's scaling or single precision slightly changed.
        invalid = np.isclose(recorded[:, None], markers, rtol=1e-7, atol=0).any(axis=1) | ~np.isfinite(recorded)
        values = np.where(invalid, np.nan, recorded) * self.scaling.factor + self.scaling.offset
        return Channel(time_s, values, self.wanted.max_gap_s)


def match_channels(source: str, wanted: Sequence[Wanted], offers: Sequence[Offer]) -> list[Match]:
    matches, problems = [], []
    for signal in wanted:
        try:
            offer = _find(signal, offers)
            matches.append(Match(signal, offer, signal.scaling or _scaling(signal, offer)))
        except XilrlError as error:
            problems.append(f"{signal.signal}: {error}")
    if problems:
        raise XilrlError("\n  ".join([f"{source} does not give the controller's signals:", *problems]))
    return matches


def plain_name(name: str) -> str:
    """Without what exports and editors change: case, and spaces for underscores."""
    return re.sub(r"[\s_]+", "_", name.strip().casefold())


def _find(wanted: Wanted, offers: Sequence[Offer]) -> Offer:
    found = [offer for offer in offers if wanted.name in (offer.name, offer.label)]
    found = found or [offer for offer in offers if plain_name(offer.name) == plain_name(wanted.name)]
    # Loggers name a channel's source after it, as in "speed (OBD)" and INCA's "speed\ETKC:1".
    found = found or [o for o in offers if plain_name(re.split(r"[(\\]", o.name)[0]) == plain_name(wanted.name)]
    if not found:
        raise XilrlError(f"there is no channel '{wanted.name}'{_near(wanted.name, offers)}; set {wanted.key}.name")
    chosen = [offer for offer in found if wanted.group is None or offer.group in (wanted.group, None)]
    if len(chosen) == 1:
        return chosen[0]
    if found[0].group is None:
        places = " and ".join(f"'{offer.label}' (column {offer.number + 1})" for offer in found[:10])
        raise XilrlError(f"{places} may each be it; put one heading in full in {wanted.key}.name, or rename the others")
    places = " and ".join(offer.label for offer in found[:10])
    raise XilrlError(f"the file has {places}; choose one with {wanted.key}.group or .name")


def _near(name: str, offers: Sequence[Offer]) -> str:
    names = {plain_name(offer.name): offer.name for offer in offers if offer.name}
    plain = plain_name(name)
    # Loggers add a device or a message to a name, which makes it look quite different as a whole.
    near = dict.fromkeys([*(other for other in names if plain in other), *get_close_matches(plain, names, cutoff=0.5)])
    listed = ", ".join(f"'{names[other]:.80}'" for other in (list(near)[:4] or list(names)[:8]))
    return f" (nearest: {listed})" if near else f" (among its {len(names)} names: {listed or 'none'})"


def _scaling(wanted: Wanted, offer: Offer) -> Linear:
    in_file = None if offer.unit in _NO_UNIT else offer.unit
    # The mapping may say what a spelling means that is not known here, but not overrule a known one.
    if in_file and wanted.unit is not None and is_known(in_file) and conversion(in_file, wanted.unit) != Linear(1.0):
        raise XilrlError(
            f"'{offer.name}' is in {in_file}, but {wanted.key}.unit says {wanted.unit or 'it has none'}; "
            "leave that out, or correct the file"
        )
    unit = in_file if wanted.unit is None else wanted.unit
    if unit is None and wanted.signal_unit not in _NO_UNIT:
        raise XilrlError(
            f"'{offer.name}' has no unit; if it is in {wanted.signal_unit}, "
            f'set {wanted.key}.unit = "{wanted.signal_unit}"'
        )
    if scaling := conversion(unit or "", wanted.signal_unit):
        return scaling
    raise XilrlError(
        f"no conversion is known from '{unit}' of '{offer.name}' to '{wanted.signal_unit}'; "
        f"check the channel, or say what it is in with {wanted.key}.unit or, for a signal, .factor"
    )
