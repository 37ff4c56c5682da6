"""Setting up a DAQ list with pyxcp's commands.

Its own `DaqProcessor` cannot go on after a lost packet, fills no static list, and leaves a first ODT empty on CAN.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from pyxcp.daq_stim import DAQ_ID_FIELD_SIZE, DAQ_TIMESTAMP_SIZE
from pyxcp.types import DAQ_TIMESTAMP_UNIT_TO_NS

from xilrl.errors import XilrlError
from xilrl.minion.rigs.drivers.xcp_link import RefusalError, XcpLink

_TIMESTAMP = 0x10
_STOP_ALL, _START_SELECTED, _SELECT = 0, 1, 2
_NO_BIT = _URGENT = 0xFF
_MOST_ODTS, _MOST_ENTRIES = 0x7C, 0xFF


class Piece(NamedTuple):
    extension: int
    address: int
    size: int


class Layout(NamedTuple):
    """Of a list's packets. Each is an ODT: an identification field, in the first a timestamp, and the entries."""

    odts: list[list[Piece]]
    first_pid: int
    pid_mask: int
    id_bytes: int
    stamp_bytes: int
    tick_s: float
    big_endian: bool

    def offsets(self) -> dict[tuple[int, int], int]:
        """Where each byte of memory is in all entries together."""
        pieces = (piece for odt in self.odts for piece in odt)
        places = ((piece.extension, piece.address + n) for piece in pieces for n in range(piece.size))
        return {place: offset for offset, place in enumerate(places)}


def configure(link: XcpLink, values: Sequence[Piece], event: int) -> Layout:
    """The list is left ready for `start`."""
    stop(link)
    processor, resolution = link.run(lambda master: (master.getDaqProcessorInfo(), master.getDaqResolutionInfo()))
    properties, stamp = processor.daqProperties, resolution.timestampMode
    if processor.daqKeyByte.Address_Extension != "AE_DIFFERENT_WITHIN_ODT" and len({v.extension for v in values}) > 1:
        raise XilrlError("the variables have several address extensions, and this server's DAQ lists take one: poll")
    id_bytes = DAQ_ID_FIELD_SIZE[processor.daqKeyByte.Identification_Field]
    stamp_bytes = DAQ_TIMESTAMP_SIZE.get(stamp.size, 0) if properties.timestampSupported else 0
    grain = max(resolution.granularityOdtEntrySizeDaq, 1)
    limits = link.properties.maxDto - id_bytes, stamp_bytes, grain, resolution.maxOdtEntrySizeDaq
    if properties.daqConfigType == "DYNAMIC":
        number, odts = processor.minDaq, pack(values, *limits, _MOST_ENTRIES)
        link.run(lambda master: _allocate(master, number, odts))
    else:
        number, odts = _static_list(link, range(processor.minDaq, processor.maxDaq), event, values, limits)
    for odt, pieces in enumerate(odts):
        for entry, piece in enumerate(pieces):
            _write_entry(link, (number, odt, entry), piece)
    mode = _TIMESTAMP if stamp_bytes else 0
    try:  # A server may hold back the packets of other lists to fill a datagram.
        link.run(lambda master: master.setDaqListMode(mode, number, event, 1, _URGENT))
    except RefusalError:
        link.run(lambda master: master.setDaqListMode(mode, number, event, 1, 0))
    first_pid = link.run(lambda master: master.startStopDaqList(_SELECT, number)).firstPid
    return Layout(
        odts,
        first_pid if id_bytes == 1 else 0,
        0x7F if properties.overloadMsb else 0xFF,
        id_bytes,
        stamp_bytes,
        DAQ_TIMESTAMP_UNIT_TO_NS.get(stamp.unit, 0) * resolution.timestampTicks * 1e-9,
        link.properties.byteOrder != "INTEL",
    )


def start(link: XcpLink) -> None:
    try:
        link.run(lambda master: master.startStopSynch(_START_SELECTED))
    except RefusalError as refusal:
        if refusal.code != "ERR_DAQ_ACTIVE":  # Only the answer was lost.
            raise


def stop(link: XcpLink) -> None:
    with suppress(RefusalError):  # There may be no list.
        link.run(lambda master: master.startStopSynch(_STOP_ALL))


def pack(
    values: Iterable[Piece], room: int, stamp_bytes: int, grain: int, longest: int, most_entries: int
) -> list[list[Piece]]:
    """Into ODTs of `room` bytes. A value is split only where no entry can hold it."""
    longest = min(longest, room) // grain * grain
    if min(longest, room - stamp_bytes) < grain or not most_entries:
        raise XilrlError("the server's DAQ packets have no room for a value: remove connection.event")
    odts: list[list[Piece]] = [[]]
    left, done = room - stamp_bytes, (0, 0)
    for extension, address, size in sorted(values):
        first, end = address // grain * grain, -(-(address + size) // grain) * grain
        first = max((extension, first), done)[1]
        for at in range(first, end, longest):
            piece, odt = Piece(extension, at, min(longest, end - at)), odts[-1]
            joins = odt and odt[-1] == (extension, at - odt[-1].size, odt[-1].size)
            joins = joins and odt[-1].size + piece.size <= longest
            if piece.size > left or (len(odt) == most_entries and not joins):
                odt += [] if odt else [piece._replace(size=grain)]  # Servers refuse an ODT without entries.
                odts.append([piece])
                left = room
            elif joins:
                odt[-1] = odt[-1]._replace(size=odt[-1].size + piece.size)
            else:
                odt.append(piece)
            left -= piece.size
        done = max(done, (extension, end))
    if len(odts) > _MOST_ODTS:
        raise XilrlError(f"a sample takes {len(odts)} DAQ packets, and a list has at most {_MOST_ODTS}: poll")
    return odts


def _allocate(master: Any, number: int, odts: list[list[Piece]]) -> None:
    master.freeDaq()
    master.allocDaq(1)
    master.allocOdt(number, len(odts))
    for odt, pieces in enumerate(odts):
        master.allocOdtEntry(number, odt, len(pieces))


def _static_list(
    link: XcpLink, numbers: range, event: int, values: Sequence[Piece], limits: tuple[int, int, int, int]
) -> tuple[int, list[list[Piece]]]:
    """The first that can take the values, cleared."""

    def claim(number: int) -> list[list[Piece]] | None:
        info = link.run(lambda master: master.getDaqListInfo(number))
        kind = info.daqListProperties
        if kind.predefined or not kind.daq or (kind.eventFixed and info.fixedEvent != event):
            return None
        if len(odts := pack(values, *limits, info.maxOdtEntries)) > info.maxOdt:
            return None
        link.run(lambda master: master.clearDaqList(number))
        return odts

    for number in numbers:
        if odts := claim(number):
            return number, odts
    raise XilrlError(f"no static DAQ list of the server has room for a sample at the event {event}: name another")


def _write_entry(link: XcpLink, pointer: tuple[int, int, int], piece: Piece) -> None:
    link.run(lambda m: (m.setDaqPtr(*pointer), m.writeDaq(_NO_BIT, piece.size, piece.extension, piece.address)))
