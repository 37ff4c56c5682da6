"""The CAN bus under pyxcp."""

import time
from collections.abc import Collection
from typing import Any

import can
from pyxcp.transport.can import CAN_EXTENDED_ID, MAX_11_BIT_IDENTIFIER, MAX_29_BIT_IDENTIFIER

from xilrl.errors import XilrlError
from xilrl.minion.rigs.drivers.a2l_xcp import ServerFacts
from xilrl.minion.rigs.drivers.can_adapter import open_bus
from xilrl.minion.rigs.drivers.xcp_options import XcpOptions

_SEND_TIMEOUT_S = 0.05


class XcpBus:
    """pyxcp could open the bus itself, but would first search the network for adapters, and switch no bit rate."""

    filters, state = None, can.BusState.ACTIVE

    def __init__(self, options: XcpOptions, facts: ServerFacts, config: Any) -> None:
        """`config` is pyxcp's for CAN, which this fills in."""
        config.can_id_master = _identifier("master_id", options.master_id, facts.master_ids)
        config.can_id_slave = _identifier("server_id", options.server_id, facts.server_ids)
        config.daq_identifier = [_marked(number) for number in facts.daq_ids]
        config.fd = bool(options.bus.get("fd"))
        config.max_dlc_required = True  # Some servers need that, and all allow it.
        self.least_bytes = 0
        self._bus = open_bus(options.bus)

    def set_filters(self, filters: Any) -> None:
        self._bus.set_filters(filters)

    def send(self, frame: can.Message) -> None:
        frame.data = frame.data.ljust(self.least_bytes, b"\0")
        frame.dlc, frame.bitrate_switch = len(frame.data), frame.is_fd
        self._bus.send(frame, _SEND_TIMEOUT_S)

    def recv(self, timeout: float) -> can.Message | None:
        try:
            frame = self._bus.recv(timeout)
        except (can.CanError, OSError):  # The request times out. Meanwhile pyxcp would ask again without a pause.
            time.sleep(timeout)
            return None
        return None if frame is None or frame.is_error_frame else frame

    def shutdown(self) -> None:
        self._bus.shutdown()


def _identifier(key: str, stated: int | None, described: Collection[int]) -> int:
    if stated is None and len(described) != 1:
        found = " and ".join(f"{number:#x}" for number in sorted(described)) or "none"
        raise XilrlError(f"the rig file needs connection.{key}: of such CAN identifiers, the A2L has {found}")
    return _marked(min(described) if stated is None else stated)


def _marked(number: int) -> int:
    if number & ~CAN_EXTENDED_ID > MAX_29_BIT_IDENTIFIER:
        raise XilrlError(f"{number:#x} is no CAN identifier: correct the rig file or the A2L")
    return number | (CAN_EXTENDED_ID if number > MAX_11_BIT_IDENTIFIER else 0)
