"""Opening the bus that a rig file names."""

import logging
from collections.abc import Mapping
from typing import Any

import can

from xilrl.errors import XilrlError
from xilrl.minion.rigs.rig import LinkError


def open_bus(options: Mapping[str, Any]) -> can.BusABC:
    # It warns of every frame that arrives in two pieces, and of each of its endless attempts to connect.
    logging.getLogger("can.interfaces.socketcand").setLevel(logging.ERROR)
    # Where python-can filters in software, a frame that it drops looks like an empty buffer.
    arguments = {key: value for key, value in options.items() if key != "can_filters"}
    try:
        return can.Bus(ignore_config=True, **arguments)
    except (can.CanError, OSError) as error:
        raise LinkError(f"cannot open the CAN bus ({error}): check connection.bus and the adapter") from None
    except (TypeError, ValueError) as error:
        raise XilrlError(f"connection.bus does not suit python-can: {error}") from None
