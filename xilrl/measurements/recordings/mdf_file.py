"""The channels of an ASAM MDF file. Only those that are wanted are read."""

import gc
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from xilrl.errors import XilrlError
from xilrl.measurements.recordings.channels import Channel, Match, Offer, Wanted, match_channels
from xilrl.measurements.text import decode
from xilrl.protocol.record import Floats

MAX_SAMPLES = 200_000_000
"""Of the wanted channels of one file together. Each takes about 30 bytes of memory."""

_PIECE_BYTES = 2**24
_SYNC_TIME = 1
_FINALISED, _UNFINALISED = b"MDF     ", b"UnFinMF "
_OPTIONS: dict[str, Any] = {"process_bus_logging": False}  # Or it decodes all raw bus frames on opening.


def is_mdf(path: Path) -> bool:
    """By its content, since loggers give text files the suffix .dat too."""
    return path.suffix.lower() in (".mf4", ".mdf") or _identifier(path) in (_FINALISED, _UNFINALISED)


def read_mdf(path: Path, wanted: Sequence[Wanted]) -> list[Channel]:
    if not find_spec("asammdf"):
        raise XilrlError(f"{path}: reading MDF files needs asammdf: install xilrl with its extra, as `xilrl[mdf]`")
    from asammdf import MDF

    try:
        # Given a path, asammdf maps the file into memory. From an open file it reads piece by piece.
        # A file that its logger never closed needs the path: asammdf then completes a temporary copy.
        with path.open("rb") as file, MDF(path if _identifier(path) == _UNFINALISED else file, **_OPTIONS) as mdf:
            mdf.configure(read_fragment_size=_PIECE_BYTES)
            matches = match_channels(str(path), wanted, _offers(mdf))
            _check_groups(path, mdf, matches)
            places = [(None, match.offer.group, match.offer.number) for match in matches]
            signals = mdf.select(places, raw=True, copy_master=False)  # type: ignore[arg-type]
            return [_channel(path, match, signal) for match, signal in zip(matches, signals, strict=True)]
    except XilrlError:
        raise
    except Exception as error:  # asammdf passes on whatever its parsers raise.
        cause = str(error)
    _discard_half_opened_file()
    raise XilrlError(f"{path} is damaged or not an MDF file ({cause:.200}); export it again")


def _identifier(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(len(_FINALISED))
    except OSError as error:
        raise XilrlError(f"{path} cannot be read: {error.strerror}") from None


def _discard_half_opened_file() -> None:
    """asammdf's finaliser fails on one, and Python would print that traceback after our message."""
    hook, sys.unraisablehook = sys.unraisablehook, lambda _: None
    try:
        gc.collect()
    finally:
        sys.unraisablehook = hook


def _offers(mdf: Any) -> list[Offer]:
    """A channel is offered under each of its names: asammdf adds display names and names with their source."""
    offers = []
    for name, places in mdf.channels_db.items():
        for group, number in dict.fromkeys(places):
            channel = mdf.groups[group].channels[number]
            # By the standard, a channel's own unit overrules its conversion's.
            unit = channel.unit or (channel.conversion.unit if channel.conversion else "")
            samples = mdf.groups[group].channel_group.cycles_nr
            offers.append(Offer(name, unit.strip(), f"'{name}' in group {group} ({samples:,} samples)", group, number))
    return offers


def _check_groups(path: Path, mdf: Any, matches: Sequence[Match]) -> None:
    samples = 0
    for offer in (match.offer for match in matches):
        # From version 4.2 on, another group may hold the times. Before version 4, a master is always a time.
        owner = mdf.virtual_groups_map[offer.group]
        master = mdf.groups[owner].channels[mdf.masters_db[owner]] if owner in mdf.masters_db else None
        if master is None or getattr(master, "sync_type", _SYNC_TIME) != _SYNC_TIME:
            raise XilrlError(f"{path}: {offer.label} is not recorded over time; choose a channel that is")
        samples += mdf.groups[offer.group].channel_group.cycles_nr
    if samples > MAX_SAMPLES:
        raise XilrlError(f"{path}: the channels have {samples:,} samples, and the limit is {MAX_SAMPLES:,}; cut it")


def _channel(path: Path, match: Match, signal: Any) -> Channel:
    place = f"{path}: '{match.offer.name}'"
    if signal.samples.ndim != 1 or signal.samples.dtype.names:
        raise XilrlError(f"{place} is an array or a structure; set {match.wanted.key}.name to one of its elements")
    if signal.timestamps.any():  # A logger that lost its power leaves zeros in the room that it had reserved.
        signal = signal[: len(np.trim_zeros(signal.timestamps, "b"))]
    time_s = np.asarray(signal.timestamps, np.float64)
    if not (np.isfinite(time_s).all() and (np.diff(time_s) >= 0).all()):
        raise XilrlError(f"{place} has times that run backwards or are no numbers; cut the file there")
    valid = np.ones(len(time_s), bool) if signal.invalidation_bits is None else ~np.asarray(signal.invalidation_bits)
    values = np.full(len(time_s), np.nan)
    if valid.any():
        values[valid] = _physical(place, match.wanted, signal.samples[valid], signal.conversion)
    return match.channel(time_s, values)


def _physical(place: str, wanted: Wanted, raw: Any, conversion: Any) -> Floats:
    """A text's raw code is not its value: gear 'R' may be 0 and gear '1' may be 2."""
    if conversion is None and raw.dtype.kind in "biuf":
        return np.asarray(raw, np.float64)
    distinct, rows = np.unique(raw, return_inverse=True)
    physical = conversion.convert(distinct, as_object=True) if conversion else distinct
    if physical.dtype.kind not in "biuf":
        physical = np.array([_number(wanted, value) for value in physical.tolist()], object)
        if texts := list(dict.fromkeys(value for value in physical if isinstance(value, str))):
            listed = ", ".join(f"'{text:.60}'" for text in texts[:20])
            raise XilrlError(f"{place} holds the text {listed}; for each, {wanted.text_remedy(texts[0][:60])}")
    return np.asarray(physical, np.float64)[rows]


def _number(wanted: Wanted, value: bytes | float) -> float | str:
    """The text itself where it stands for no known number."""
    if not isinstance(value, bytes):
        return value
    text = decode(value).strip("\0 ")
    if (meaning := wanted.meaning(text)) is not None:
        return meaning
    try:
        return float(text)
    except ValueError:
        return text
