"""XCP on Ethernet, through pyxcp. It polls and calibrates, and needs no DAQ lists."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import Field, PositiveFloat
from pyxcp.config import create_application_from_config
from pyxcp.master import Master
from pyxcp.types import Command, XcpResponseError, XcpTimeoutError

from xilrl.errors import XilrlError
from xilrl.minion.rigs.drivers.a2l_entry import Location
from xilrl.minion.rigs.drivers.a2l_reader import A2l
from xilrl.minion.rigs.drivers.epk import require_running_build
from xilrl.minion.rigs.rig import LinkError, Reading, Rig, Variable
from xilrl.protocol.record import Floats, Settings

_SHORT_DOWNLOAD_HEAD = 8
_WIDEST_VALUE = 8
_ID_EPK, _ID_HEAD, _ID_IN_ANSWER = 5, 7, 0x01
_LONGEST_EPK = 1024


class XcpOptions(Settings):
    host: str
    port: Annotated[int, Field(gt=0, lt=2**16)]
    protocol: Literal["tcp", "udp"] = "tcp"
    a2l: Annotated[list[str], Field(min_length=1)]
    timeout_s: PositiveFloat = 1.0


class _Span(NamedTuple):
    """Neighbours in memory, which one request carries."""

    address: int
    extension: int
    content: bytearray


class XcpRig(Rig):
    def __init__(self, options: Mapping[str, Any], folder: Path) -> None:
        settings = XcpOptions.parse(options, "the rig file", within="connection")
        a2l = A2l([folder / name for name in settings.a2l])
        self._locate = cache(a2l.locate)
        self._where = f"{settings.host}:{settings.port}"
        self._short_download, self._failure = True, ""
        config = create_application_from_config(log_level=logging.CRITICAL)
        # Its handler repeats a request for many seconds, where we have to hand back control at once.
        config.general.disable_error_handling = True
        config.transport.timeout = settings.timeout_s
        eth = config.transport.eth
        eth.host, eth.port, eth.protocol, eth.tcp_nodelay = (
            settings.host,
            settings.port,
            settings.protocol.upper(),
            True,
        )
        self._master: Any = None
        try:
            self._master = Master("eth", config=config)
            self._master.transport.connect()
            self._master.connect()
        except Exception as error:  # pyxcp raises a bare Exception for an unknown host.
            self._failure = f"no XCP server answers at {self._where} ({_brief(error)}): check that the rig runs"
            self.close()
            raise LinkError(self._failure) from None
        properties = self._master.slaveProperties
        self._packet = int(properties.maxCto)
        try:
            if properties.bytesPerElement != 1:
                raise XilrlError(f"the XCP server at {self._where} does not address bytes: use another driver")
            require_running_build(a2l.modules, self._reported_epk(), self._peek)
        except BaseException:
            self.close()
            raise

    def describe(self, name: str) -> Variable:
        return self._locate(name).variable

    def read(self, names: Sequence[str]) -> Reading:
        spans: list[_Span] = []
        places = [self._locate(name) for name in names]
        homes = [self._home(spans, place, self._packet - 1, gaps=True) for place in places]
        contents = [self._upload(span.address, span.extension, len(span.content)) for span in spans]
        values = [
            place.decode(contents[home][place.address - spans[home].address :][: place.dtype.itemsize])[0]
            for place, home in zip(places, homes, strict=True)
        ]
        return Reading(np.array(values))

    def write(self, values: Mapping[str, float]) -> None:
        spans: list[_Span] = []
        for name, value in values.items():
            place = self._writable(name, 1)
            raw = place.encode([value])
            spans[self._home(spans, place, self._packet, gaps=False)].content[-len(raw) :] = raw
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
        master, self._master = self._master, None
        if master:
            with suppress(OSError, XcpTimeoutError, XcpResponseError):
                if not self._failure:
                    master.disconnect()
            master.close()
        self._failure = self._failure or "the XCP connection is closed"

    def _within(self, name: str, end: int) -> Location:
        if end > (place := self._locate(name)).variable.size:
            raise XilrlError(f"'{name}' has {place.variable.size} elements in the A2L, not {end}: update the A2L")
        return place

    def _writable(self, name: str, end: int) -> Location:
        if not (place := self._within(name, end)).variable.writable:
            raise XilrlError(f"'{name}' cannot be written, as the A2L describes it: name a variable that can")
        return place

    def _reported_epk(self) -> bytes:
        """Empty if the server has none to tell: GET_ID is optional."""
        with self._link(), suppress(XcpResponseError):
            answer: bytes = self._master.transport.request(Command.GET_ID, _ID_EPK)
            if len(answer) >= _ID_HEAD:
                length = min(self._master.DWORD_unpack(answer[3:_ID_HEAD])[0], _LONGEST_EPK)
                return answer[_ID_HEAD:][:length] if answer[0] & _ID_IN_ANSWER else self._master.fetch(length)
        return b""

    def _peek(self, address: int, length: int) -> bytes | None:
        with self._link(), suppress(XcpResponseError):
            self._master.setMta(address, 0)  # An A2L cannot give the EPK an address extension.
            return bytes(self._master.fetch(length))
        return None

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
        most = self._packet - 1 if length < self._packet else _whole_values(self._packet - 1)
        with self._link():
            starts = range(0, length, most)
            content = b"".join(
                self._master.shortUpload(min(most, length - at), address + at, extension) for at in starts
            )
        if len(content) != length:
            raise LinkError(f"the XCP server at {self._where} sent {len(content)} bytes for {length}")
        return content

    def _download(self, address: int, extension: int, content: bytes) -> None:
        with self._link():
            if self._short_download and len(content) <= self._packet - _SHORT_DOWNLOAD_HEAD:
                try:
                    self._master.shortDownload(address, extension, content)
                    return
                except XcpResponseError:
                    self._short_download = False  # The command is optional.
            self._master.setMta(address, extension)
            most = _whole_values(self._packet - 2)
            for at in range(0, len(content), most):
                self._master.download(content[at : at + most])

    @contextmanager
    def _link(self) -> Iterator[None]:
        """After a timeout nothing more is asked, because the late answer would pass for the next one."""
        if self._failure:
            raise LinkError(self._failure)
        try:
            yield
        except XcpResponseError as error:
            raise XilrlError(
                f"the XCP server at {self._where} refused a request ({_brief(error)}): "
                "check that the A2L belongs to the running build, and that calibration is unlocked"
            ) from None
        except (XcpTimeoutError, OSError) as error:
            self._failure = f"the XCP server at {self._where} does not answer ({_brief(error)})"
            raise LinkError(self._failure) from None
        except KeyboardInterrupt:
            with suppress(Exception):  # Await the answer to the broken-off request, so that the release gets its own.
                self._master.transport.get()
            raise


def _whole_values(room: int) -> int:
    """No value is split between packets, where the target could see half of it."""
    return room - room % _WIDEST_VALUE if room >= _WIDEST_VALUE else 4


def _brief(error: Exception) -> str:
    return "timed out" if isinstance(error, XcpTimeoutError) else f"{error!s:.100}"
