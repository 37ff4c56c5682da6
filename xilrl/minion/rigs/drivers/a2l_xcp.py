"""What the IF_DATA of A2L files says about their XCP server."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Self

from xilrl.minion.rigs.drivers.a2l_module import Module
from xilrl.minion.rigs.drivers.a2l_syntax import Block, integer, string

_TRANSPORTS = {"udp": "XCP_ON_UDP_IP", "tcp": "XCP_ON_TCP_IP", "can": "XCP_ON_CAN"}
_NUMBER = re.compile(r"[0-9]{1,10}|0[xX][0-9a-fA-F]{1,8}")


class ServerFacts(NamedTuple):
    """A damaged entry is left out. It does no harm until it is needed, and is then named as missing."""

    protocols: list[str]
    events: dict[str, int]
    master_ids: set[int]
    server_ids: set[int]
    daq_ids: set[int]
    """Bit 31 marks a CAN identifier of 29 bits."""
    full_frames: bool
    """Whether a request on CAN FD has to fill its frame."""
    writable_pages: set[int]
    key_libraries: set[str]

    @classmethod
    def of(cls, modules: Iterable[Module]) -> Self:
        holders = [block for module in modules for block in (module.block, *module.segments)]

        def blocks(kind: str) -> list[Block]:
            return [found for holder in holders for data in xcp_data(holder) for found in data.descendants(kind)]

        def after(kind: str, keyword: str) -> list[str]:
            return [word for block in blocks(kind) for word in block.after(keyword)]

        events = [event.words for daq in blocks("DAQ") for event in daq.inner("EVENT")]
        pages = [page.words for page in blocks("PAGE") if "XCP_WRITE_ACCESS_NOT_ALLOWED" not in page.words]
        return cls(
            [protocol for protocol, kind in _TRANSPORTS.items() if blocks(kind)],
            {string(words[0]): number for words in events for number in _numbers(words[2:3])},
            _numbers(after("XCP_ON_CAN", "CAN_ID_MASTER")),
            _numbers(after("XCP_ON_CAN", "CAN_ID_SLAVE")),
            _numbers(after("DAQ_LIST_CAN_ID", "FIXED") + after("EVENT_CAN_ID_LIST", "FIXED")),
            any("MAX_DLC_REQUIRED" in block.words for block in blocks("CAN_FD")),
            _numbers(word for words in pages for word in words[:1]),
            set(map(string, after("PROTOCOL_LAYER", "SEED_AND_KEY_EXTERNAL_FUNCTION"))) - {""},
        )


def xcp_data(block: Block) -> Iterator[Block]:
    return (data for data in block.inner("IF_DATA") if data.words[:1] in (["XCP"], ["XCPplus"]))


def allowed_events(entry: Block) -> frozenset[int]:
    """Those in which alone a variable can be measured. Empty if any will do."""
    events = (event for data in xcp_data(entry) for event in data.descendants("DAQ_EVENT"))
    lists = (block for event in events for block in (event, *event.inner("FIXED_EVENT_LIST", "AVAILABLE_EVENT_LIST")))
    return frozenset(integer(word) for block in lists for word in block.after("EVENT"))


def _numbers(words: Iterable[str]) -> set[int]:
    return {integer(word) for word in words if _NUMBER.fullmatch(word)}
