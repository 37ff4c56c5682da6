"""What the IF_DATA of A2L files says about their XCP server."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, Self

from xilrl.errors import XilrlError
from xilrl.minion.rigs.drivers.a2l_module import Module
from xilrl.minion.rigs.drivers.a2l_syntax import Block, integer, string


class ServerFacts(NamedTuple):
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

        try:
            return cls(
                {string(e.words[0]): integer(e.words[2]) for daq in blocks("DAQ") for e in daq.inner("EVENT")},
                set(map(integer, after("XCP_ON_CAN", "CAN_ID_MASTER"))),
                set(map(integer, after("XCP_ON_CAN", "CAN_ID_SLAVE"))),
                set(map(integer, after("DAQ_LIST_CAN_ID", "FIXED") + after("EVENT_CAN_ID_LIST", "FIXED"))),
                any("MAX_DLC_REQUIRED" in block.words for block in blocks("CAN_FD")),
                {integer(page.words[0]) for page in blocks("PAGE") if page.words[3] != "XCP_WRITE_ACCESS_NOT_ALLOWED"},
                set(map(string, after("PROTOCOL_LAYER", "SEED_AND_KEY_EXTERNAL_FUNCTION"))) - {""},
            )
        except (IndexError, ValueError) as error:
            reason = "a block is incomplete" if isinstance(error, IndexError) else error
            raise XilrlError(f"the A2L's IF_DATA for XCP cannot be used, since {reason}: correct it") from None


def xcp_data(block: Block) -> Iterator[Block]:
    return (data for data in block.inner("IF_DATA") if data.words[:1] in (["XCP"], ["XCPplus"]))


def allowed_events(entry: Block) -> frozenset[int]:
    """Those in which alone a variable can be measured. Empty if any will do."""
    events = (event for data in xcp_data(entry) for event in data.descendants("DAQ_EVENT"))
    lists = (block for event in events for block in (event, *event.inner("FIXED_EVENT_LIST", "AVAILABLE_EVENT_LIST")))
    return frozenset(integer(word) for block in lists for word in block.after("EVENT"))
