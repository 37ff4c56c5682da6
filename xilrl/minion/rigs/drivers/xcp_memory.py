"""An XCP server's memory, in packets of any size, and on its working page."""

from collections.abc import Collection
from contextlib import suppress
from functools import partial
from typing import Any

from pyxcp.types import Command

from xilrl.errors import XilrlError
from xilrl.minion.rigs.drivers.xcp_link import RefusalError, XcpLink
from xilrl.minion.rigs.rig import LinkError

_SHORT_DOWNLOAD_HEAD = 8
_WIDEST_VALUE = 8
_PACKETS_PER_MTA = 8  # A loss makes us send as many again.
_ID_EPK, _ID_HEAD, _ID_IN_ANSWER = 5, 7, 0x01
_LONGEST_EPK = 1024
_FOR_ECU_AND_XCP, _ALL_SEGMENTS = 0x03, 0x80
_UNKNOWN = "ERR_CMD_UNKNOWN"


class Memory:
    def __init__(self, link: XcpLink, page: int | None, writable_pages: Collection[int]) -> None:
        self._link, self._page, self._writable_pages = link, page, writable_pages
        self._packet: int = link.properties.maxCto
        self._on_page = page is None
        self._short_upload = self._short_download = True  # Both commands are optional.

    def read(self, address: int, extension: int, length: int) -> bytes:
        most = _piece(length, self._packet - 1)
        content = b"".join(
            self._upload(address + at, extension, min(most, length - at)) for at in range(0, length, most)
        )
        if len(content) != length:
            raise LinkError(f"the XCP server at {self._link.where} sent {len(content)} bytes for {length}")
        return content

    def write(self, address: int, extension: int, content: bytes) -> None:
        if not self._on_page:  # Not before, since it changes the ECU's calibration.
            self._switch_page()
        try:
            self._download(address, extension, content)
        except RefusalError as refusal:
            if refusal.code not in ("ERR_WRITE_PROTECTED", "ERR_ACCESS_DENIED", "ERR_PAGE_NOT_VALID"):
                raise
            pages = " or ".join(map(str, sorted(self._writable_pages)))
            raise XilrlError(
                f"{refusal.fact} at {address:#x}: if it is on its reference page, set connection.page to its working "
                f"page{f' ({pages}, says the A2L)' if pages else ''}. Otherwise check the A2L's address and extension"
            ) from None

    def reported_epk(self) -> bytes:
        """Empty if the server has none to tell: GET_ID is optional."""

        def ask(master: Any) -> bytes:
            answer: bytes = master.transport.request(Command.GET_ID, _ID_EPK)
            if len(answer) < _ID_HEAD:
                return b""
            length = min(master.DWORD_unpack(answer[3:_ID_HEAD])[0], _LONGEST_EPK)
            if answer[0] & _ID_IN_ANSWER:
                return answer[_ID_HEAD:][:length]
            sizes = [min(self._packet - 1, length - at) for at in range(0, length, self._packet - 1)]
            return b"".join(_upload(master, size) for size in sizes)

        with suppress(RefusalError):
            return self._link.run(ask)
        return b""

    def peek(self, address: int, length: int) -> bytes | None:
        with suppress(RefusalError):
            return self.read(address, 0, length)  # An A2L cannot give the EPK an address extension.
        return None

    def _upload(self, address: int, extension: int, length: int) -> bytes:
        if self._short_upload:
            try:
                return bytes(self._link.run(lambda master: master.shortUpload(length, address, extension)))
            except RefusalError as refusal:
                if refusal.code != _UNKNOWN:
                    raise
                self._short_upload = False
        return self._link.run(lambda master: (master.setMta(address, extension), _upload(master, length))[1])

    def _download(self, address: int, extension: int, content: bytes) -> None:
        if self._short_download and len(content) <= self._packet - _SHORT_DOWNLOAD_HEAD:
            try:
                self._link.run(lambda master: master.shortDownload(address, extension, content))
                return
            except RefusalError as refusal:
                if refusal.code != _UNKNOWN:
                    raise
                self._short_download = False
        most = _piece(len(content), self._packet - 2)

        def send(master: Any, starts: range) -> None:
            master.setMta(address + starts[0], extension)
            for at in starts:
                master.download(content[at : at + most])

        starts = range(0, len(content), most)
        for first in range(0, len(starts), _PACKETS_PER_MTA):
            self._link.run(partial(send, starts=starts[first : first + _PACKETS_PER_MTA]))

    def _switch_page(self) -> None:
        def switch(mode: int, segment: int) -> None:
            self._link.run(lambda master: master.setCalPage(mode, segment, self._page))

        try:
            try:
                switch(_FOR_ECU_AND_XCP | _ALL_SEGMENTS, 0)
            except RefusalError as refusal:
                if refusal.code != "ERR_MODE_NOT_VALID":
                    raise
                for segment in range(self._link.run(lambda master: master.getPagProcessorInfo()).maxSegments):
                    switch(_FOR_ECU_AND_XCP, segment)
        except RefusalError as refusal:
            raise XilrlError(f"{refusal.fact}: correct connection.page, which is {self._page}") from None
        self._on_page = True


def _upload(master: Any, length: int) -> bytes:
    """On CAN, pyxcp's `upload` would wait for ever for the rest of a short answer."""
    return bytes(master.transport.request(Command.UPLOAD, length)[:length])


def _piece(length: int, room: int) -> int:
    """No value is split between packets, where the target could see half of it, unless it is larger than they."""
    return room if length <= room else room - room % _WIDEST_VALUE if room >= _WIDEST_VALUE else 4
