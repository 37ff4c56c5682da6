"""XCP on TCP, UDP and CAN, through pyxcp."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from xilrl.errors import XilrlError, suggest
from xilrl.minion.rigs.drivers import xcp_daq
from xilrl.minion.rigs.drivers.a2l_entry import Location
from xilrl.minion.rigs.drivers.a2l_reader import A2l
from xilrl.minion.rigs.drivers.a2l_xcp import ServerFacts
from xilrl.minion.rigs.drivers.epk import require_running_build
from xilrl.minion.rigs.drivers.xcp_link import RefusalError, XcpLink
from xilrl.minion.rigs.drivers.xcp_memory import Memory
from xilrl.minion.rigs.drivers.xcp_options import XcpOptions
from xilrl.minion.rigs.drivers.xcp_samples import Samples
from xilrl.minion.rigs.drivers.xcp_unlock import unlock
from xilrl.minion.rigs.rig import LinkError, Reading, Rig, Variable
from xilrl.protocol.record import Floats

_LEAST_PACKET = 8
_OVERDUE, _SLOW, _ABSENT = 1.2, 1.5, 10  # Periods since the last sample of a DAQ list.


class _Span(NamedTuple):
    """Neighbours in memory, which one request carries."""

    address: int
    extension: int
    content: bytearray


class _Subscription(NamedTuple):
    samples: Samples
    offsets: dict[str, list[int]]
    """Of each variable's bytes in a sample."""
    period_s: float


class XcpRig(Rig):
    _event: int | None = None
    _subscription: _Subscription | None = None

    def __init__(self, options: Mapping[str, Any], folder: Path) -> None:
        settings = XcpOptions.parse(options, "the rig file", within="connection")
        a2l = A2l([folder / name for name in settings.a2l])
        self._locate, facts = cache(a2l.locate), ServerFacts.of(a2l.modules)
        if isinstance(event := settings.event, str) and event not in facts.events:
            raise XilrlError(f"the A2L has no event '{event}': {suggest(event, facts.events)}. Its number will do too")
        self._event = facts.events[event] if isinstance(event, str) else event
        self._link = link = XcpLink(settings, facts)
        self.takes_two_threads = True
        self._memory, self._packet = Memory(link, settings.page, facts.writable_pages), link.properties.maxCto
        try:
            if link.properties.bytesPerElement != 1:
                raise XilrlError(f"the XCP server at {link.where} does not address bytes: use another driver")
            if self._packet < _LEAST_PACKET:
                raise XilrlError(f"the server at {link.where} has packets that are too small for XCP: check the port")
            if event is not None and not link.properties.supportsDaq:
                raise XilrlError(f"the XCP server at {link.where} has no DAQ: remove connection.event")
            key = folder / settings.seed_and_key if settings.seed_and_key else None
            unlock(link, ["calpag", *["daq"] * (event is not None)], key, facts.key_libraries)
            require_running_build(a2l.modules, self._memory.reported_epk(), self._memory.peek)
        except BaseException:
            self.close()
            raise

    def describe(self, name: str) -> Variable:
        place = self._locate(name)
        if place.order_assumed and self._link.properties.byteOrder != "INTEL":
            raise XilrlError(
                f"the A2L gives '{name}' no BYTE_ORDER, which means MSB_LAST, but the XCP server at {self._link.where} "
                "is big-endian: state the order in MOD_COMMON"
            )
        return place.variable

    def subscribe(self, names: Sequence[str], period_s: float) -> None:
        known = self._subscription.offsets if self._subscription else {}
        if self._event is None or known.keys() >= set(names):
            return
        places = {name: self._locate(name) for name in (*known, *names)}
        for name, place in places.items():
            if place.events and self._event not in place.events:
                events = " or ".join(map(str, sorted(place.events)))
                raise XilrlError(f"the A2L ties '{name}' to the event {events}, and connection.event is {self._event}")
        pieces = [xcp_daq.Piece(place.extension, place.address, place.dtype.itemsize) for place in places.values()]
        try:
            samples = Samples(layout := xcp_daq.configure(self._link, pieces, self._event))
            self._link.listener.on_daq = samples.hear
            xcp_daq.start(self._link)
        except RefusalError as refusal:
            raise XilrlError(f"{refusal.fact}: check connection.event, or remove it to poll") from None
        at = layout.offsets()
        offsets = [[at[extension, address + n] for n in range(size)] for extension, address, size in pieces]
        self._subscription = _Subscription(samples, dict(zip(places, offsets, strict=True)), period_s)

    def read(self, names: Sequence[str]) -> Reading:
        if not (self._subscription and self._subscription.offsets.keys() >= set(names)):
            return Reading(self._poll(names))
        samples, offsets, period_s = self._subscription
        sample, now = samples.newest, time.perf_counter()
        if now - sample.taken <= _OVERDUE * period_s:
            values = [self._locate(name).decode(bytes(sample.content[n] for n in offsets[name]))[0] for name in names]
            return Reading(np.array(values), now - sample.taken)
        polled = self._poll(names)  # In place of a lost sample. If the first has changed meanwhile, so may others.
        if not np.array_equal(polled[:1], self._poll(names[:1])):
            polled = self._poll(names)
        samples.asked = now
        # If it was we who stood still, the samples that had piled up have come in before the answers.
        silent_s = now - samples.newest.arrived
        if silent_s > _ABSENT * period_s or samples.cycle_s > _SLOW * period_s:
            raise LinkError(
                f"the XCP server at {self._link.where} has sent no sample for {max(silent_s, samples.cycle_s):.3g} s: "
                "connection.event must occur in every sample time"
            )
        return Reading(polled)

    def write(self, values: Mapping[str, float]) -> None:
        spans: list[_Span] = []
        for name, value in values.items():
            place = self._writable(name, 1)
            raw = place.encode([value])
            spans[self._home(spans, place, self._packet - 2, gaps=False)].content[-len(raw) :] = raw
        for span in spans:
            self._download(span.address, span.extension, bytes(span.content))

    def read_array(self, name: str, first: int, count: int) -> Floats:
        place = self._within(name, first + count)
        size = place.dtype.itemsize
        return place.decode(self._upload(place.address + first * size, place.extension, count * size))

    def write_array(self, name: str, values: Floats) -> None:
        place = self._writable(name, len(values))
        self._download(place.address, place.extension, place.encode(values.tolist()))

    def close(self) -> None:
        subscription, self._subscription = self._subscription, None
        if subscription:
            with suppress(LinkError):
                xcp_daq.stop(self._link)
        self._link.close()

    def _poll(self, names: Sequence[str]) -> Floats:
        spans: list[_Span] = []
        places = [self._locate(name) for name in names]
        homes = [self._home(spans, place, self._packet - 1, gaps=True) for place in places]
        contents = [self._upload(span.address, span.extension, len(span.content)) for span in spans]
        values = [
            place.decode(contents[home][place.address - spans[home].address :][: place.dtype.itemsize])[0]
            for place, home in zip(places, homes, strict=True)
        ]
        return np.array(values)

    def _within(self, name: str, end: int) -> Location:
        if end > (place := self._locate(name)).variable.size:
            raise XilrlError(f"'{name}' has {place.variable.size} elements in the A2L, not {end}: update the A2L")
        if place.by_column:
            raise XilrlError(f"'{name}' is stored in the order COLUMN_DIR: name single elements, or store it by row")
        return place

    def _writable(self, name: str, end: int) -> Location:
        if not (place := self._within(name, end)).variable.writable:
            raise XilrlError(f"'{name}' cannot be written, as the A2L describes it: name a variable that can")
        return place

    @staticmethod
    def _home(spans: list[_Span], place: Location, longest: int, *, gaps: bool) -> int:
        """Grow the last span to hold `place`, or begin another. Returns the span's index."""
        if spans and spans[-1].extension == place.extension:
            last = spans[-1]
            start = place.address - last.address
            end = start + place.dtype.itemsize
            if (start >= 0 if gaps else start == len(last.content)) and end <= longest:
                last.content.extend(bytes(max(end - len(last.content), 0)))
                return len(spans) - 1
        spans.append(_Span(place.address, place.extension, bytearray(place.dtype.itemsize)))
        return len(spans) - 1

    def _upload(self, address: int, extension: int, length: int) -> bytes:
        return self._memory.read(address, extension, length)

    def _download(self, address: int, extension: int, content: bytes) -> None:
        self._memory.write(address, extension, content)
