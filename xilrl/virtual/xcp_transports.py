"""The virtual rig's XCP server on UDP and on CAN."""

import socket
import time
from contextlib import suppress

from xilrl.virtual.machine import Machine
from xilrl.virtual.socketcand import Socketcand
from xilrl.virtual.xcp_packets import Command, padded
from xilrl.virtual.xcp_server import Ecu, XcpServer

MASTER_ID, SERVER_ID = 0x7E0, 0x7E1


class XcpOnUdp:
    """Whoever has connected last is the client."""

    def __init__(self, port: socket.socket, machine: Machine, ecu: Ecu) -> None:
        self._port, self._machine, self._ecu = port, machine, ecu
        self._session, self._client = XcpServer(machine, ecu), ("", 0)

    def attend(self) -> None:
        with suppress(OSError):
            datagram, sender = self._port.recvfrom(2**16)
            if self._is_lost():
                return
            if datagram[4:5] == bytes([Command.CONNECT]):
                self._session, self._client = XcpServer(self._machine, self._ecu), sender
            if sender == self._client:
                self._send(self._session.answer(datagram[4 : 4 + int.from_bytes(datagram[:2], "little")]))

    def publish(self) -> None:
        self._send(self._session.sample())

    def _send(self, packets: list[bytes]) -> None:
        for datagram in map(self._session.framed, packets):
            with suppress(OSError):
                if not self._is_lost():
                    self._port.sendto(datagram, self._client)

    def _is_lost(self) -> bool:
        return self._ecu.random.random() < self._machine.model.gap.xcp.loss


class XcpOnCan(Socketcand):
    """On a bus of its own."""

    def __init__(self, machine: Machine, ecu: Ecu) -> None:
        self._session = XcpServer(machine, ecu)

    def publish(self) -> bytes:
        return _frames(self._session.sample())

    def _receive(self, identifier: int, data: bytes) -> bytes | None:
        return _frames(self._session.answer(data)) if identifier == MASTER_ID else None


def _frames(packets: list[bytes]) -> bytes:
    return "".join(f"< frame {SERVER_ID:03X} {time.time():.6f} {padded(p).hex().upper()} >" for p in packets).encode()
