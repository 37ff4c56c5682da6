"""The numbers in XCP's packets (ASAM MCD-1 XCP)."""

from enum import IntEnum

from xilrl.plants.gap import XcpGap

OK = b"\xff"
CALIBRATION, DAQ = 0x01, 0x04
_FRAME_BYTES = {"can": (8,), "can_fd": (8, 12, 16, 20, 24, 32, 48, 64)}


class Command(IntEnum):
    CONNECT, DISCONNECT, GET_STATUS, SYNCH = 0xFF, 0xFE, 0xFD, 0xFC
    GET_SEED, UNLOCK, SET_MTA, UPLOAD, SHORT_UPLOAD = 0xF8, 0xF7, 0xF6, 0xF5, 0xF4
    DOWNLOAD, SHORT_DOWNLOAD, SET_CAL_PAGE = 0xF0, 0xED, 0xEB
    CLEAR_DAQ_LIST, SET_DAQ_PTR, WRITE_DAQ, SET_DAQ_LIST_MODE = 0xE3, 0xE2, 0xE1, 0xE0
    START_STOP_DAQ_LIST, START_STOP_SYNCH = 0xDE, 0xDD
    GET_DAQ_PROCESSOR_INFO, GET_DAQ_RESOLUTION_INFO, GET_DAQ_LIST_INFO = 0xDA, 0xD9, 0xD8
    FREE_DAQ, ALLOC_DAQ, ALLOC_ODT, ALLOC_ODT_ENTRY = 0xD6, 0xD5, 0xD4, 0xD3


class Error:
    CMD_SYNCH, DAQ_ACTIVE, CMD_UNKNOWN, CMD_SYNTAX = b"\xfe\x00", b"\xfe\x11", b"\xfe\x20", b"\xfe\x21"
    OUT_OF_RANGE, WRITE_PROTECTED, ACCESS_DENIED, ACCESS_LOCKED = b"\xfe\x22", b"\xfe\x23", b"\xfe\x24", b"\xfe\x25"
    PAGE_NOT_VALID, SEQUENCE, DAQ_CONFIG = b"\xfe\x26", b"\xfe\x29", b"\xfe\x2a"


def packet_bytes(kind: XcpGap) -> int:
    return max(size for size in _FRAME_BYTES.get(kind.protocol, (kind.packet_bytes,)) if size <= kind.packet_bytes)


def padded(packet: bytes) -> bytes:
    """To the next length that a CAN frame can have, and at least to 8 bytes, as many ECUs do."""
    return packet.ljust(min(size for size in _FRAME_BYTES["can_fd"] if size >= len(packet)), b"\x55")
