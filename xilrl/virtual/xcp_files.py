"""What the virtual rig's files say about its XCP server."""

import inspect
from typing import Any

from xilrl.plants.gap import XcpGap
from xilrl.virtual.server import HOST
from xilrl.virtual.xcp_daq_lists import EVENT
from xilrl.virtual.xcp_packets import packet_bytes
from xilrl.virtual.xcp_server import WORKING_PAGE, compute_key
from xilrl.virtual.xcp_transports import MASTER_ID, SERVER_ID

_KEY_FILE = "rig-key.py"


def connection(kind: XcpGap, port: int, policy_on: str) -> dict[str, Any]:
    table: dict[str, Any] = {"protocol": kind.protocol, "host": HOST, "port": port}
    if kind.protocol.startswith("can"):
        bus = {"interface": "socketcand", "host": HOST, "port": port, "channel": "can1", "tcp_tune": True}
        table = {"protocol": "can", "bus": bus | {"fd": kind.protocol == "can_fd"}}
    optional = {
        "event": kind.daq != "none" and policy_on == "pc" and EVENT,
        "seed_and_key": kind.seed_and_key and _KEY_FILE,
        "page": kind.pages and WORKING_PAGE,
        "shared": kind.protocol == "tcp" and not kind.one_client,
    }
    return table | {"a2l": ["rig.a2l"]} | {key: value for key, value in optional.items() if value}


def key_file(kind: XcpGap) -> dict[str, str]:
    return {_KEY_FILE: inspect.getsource(compute_key)} if kind.seed_and_key else {}


def interface_data(kind: XcpGap) -> str:
    size = packet_bytes(kind)
    blocks = {"PROTOCOL_LAYER": f"0x100 {'1000 ' * 7}{size} {size} BYTE_ORDER_MSB_LAST ADDRESS_GRANULARITY_BYTE"}
    if kind.daq != "none":
        blocks["DAQ"] = (
            f"{kind.daq.upper()} 1 1 0 OPTIMISATION_TYPE_DEFAULT ADDRESS_EXTENSION_FREE "
            f"IDENTIFICATION_FIELD_TYPE_ABSOLUTE GRANULARITY_ODT_ENTRY_SIZE_DAQ_BYTE {size - 1} "
            "NO_OVERLOAD_INDICATION\n"
            "        /begin TIMESTAMP_SUPPORTED 1 SIZE_DWORD UNIT_1US /end TIMESTAMP_SUPPORTED\n"
            f'        /begin EVENT "{EVENT}" "{EVENT}" 0 DAQ 1 0 0 0 /end EVENT'
        )
    if kind.protocol.startswith("can"):
        fd = f" /begin CAN_FD MAX_DLC {size} /end CAN_FD" * (kind.protocol == "can_fd")
        blocks["XCP_ON_CAN"] = f"0x100 CAN_ID_MASTER {MASTER_ID:#x} CAN_ID_SLAVE {SERVER_ID:#x}{fd}"
    body = "".join(f"      /begin {name} {words} /end {name}\n" for name, words in blocks.items())
    return f"    /begin IF_DATA XCP\n{body}    /end IF_DATA"
