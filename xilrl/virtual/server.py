"""The virtual rig on the wall clock and on loopback."""

import select
import socket
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from threading import Event
from typing import Self

from xilrl.errors import XilrlError
from xilrl.virtual.can_server import CanServer
from xilrl.virtual.layout import TICKS
from xilrl.virtual.machine import Machine
from xilrl.virtual.xcp_server import Ecu, XcpServer
from xilrl.virtual.xcp_transports import XcpOnCan, XcpOnUdp

HOST = "127.0.0.1"
_PATIENCE_S = 1.0  # An unpaced rig's clock stands this long after a burst. Then it runs, and so does the watchdog.
_LONGEST_BACKLOG = 2**20
_Client = XcpServer | XcpOnCan | CanServer


class Server:
    def __init__(self, xcp_port: int, can_port: int, xcp_protocol: str = "tcp") -> None:
        """A port of 0 is any free one."""
        self._ecu = Ecu()
        xcp = partial(XcpOnCan if xcp_protocol.startswith("can") else XcpServer, ecu=self._ecu)
        self._listeners: dict[socket.socket, Callable[[Machine], _Client]] = {}
        with ExitStack() as stack:
            for port, kind in ((xcp_port, xcp), (can_port, CanServer)):
                try:
                    is_udp = kind is xcp and xcp_protocol == "udp"
                    listener = _datagram_port(port) if is_udp else socket.create_server((HOST, port))
                    self._listeners[stack.enter_context(listener)] = kind
                except (OSError, OverflowError) as error:
                    raise XilrlError(f"cannot listen on port {port} ({error}): choose another") from None
            stack.pop_all()
        self.xcp_port, self.can_port = (listener.getsockname()[1] for listener in self._listeners)
        self._clients: dict[socket.socket, _Client] = {}
        self._datagrams: dict[socket.socket, XcpOnUdp] = {}
        self._backlog: dict[socket.socket, bytes] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for connection in (*self._listeners, *self._clients):
            connection.close()

    def serve(self, machine: Machine, speed: float, stop: Event) -> None:
        """The machine is brought up to the wall clock at each sample and before each request, tick by tick."""
        machine.on_sample = self._publish
        self._datagrams = {s: XcpOnUdp(s, machine, self._ecu) for s in self._listeners if s.type == socket.SOCK_DGRAM}
        tick_s = machine.tick_s / speed
        origin = time.perf_counter() - machine.ticks * tick_s
        while not stop.is_set():
            next_sample = origin + (machine.ticks // TICKS + 1) * TICKS * tick_s
            timeout_s = min(max(next_sample - time.perf_counter(), 0.0), 0.2)
            # Unlike epoll, select sleeps to the microsecond.
            readable, writable, _ = select.select([*self._listeners, *self._clients], self._backlog, [], timeout_s)
            machine.advance_to(int((time.perf_counter() - origin) / tick_s))
            for connection in writable:
                self._send(connection, b"")
            for connection in readable:
                before = machine.ticks
                self._attend(connection, machine)
                if machine.ticks != before:
                    origin = time.perf_counter() - machine.ticks * tick_s + _PATIENCE_S * machine.runs_ahead

    def _attend(self, connection: socket.socket, machine: Machine) -> None:
        if connection in self._datagrams:
            self._datagrams[connection].attend()
        elif connection in self._listeners:
            with suppress(OSError):
                client, _ = connection.accept()
                client.setblocking(False)
                client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._clients[client] = self._listeners[connection](machine)
                self._send(client, self._clients[client].greeting)
        elif connection in self._clients:
            data = b""
            with suppress(OSError):
                data = connection.recv(2**16)
            self._send(connection, self._clients[connection].hear(data)) if data else self._drop(connection)

    def _publish(self) -> None:
        for port in self._datagrams.values():
            port.publish()
        for connection, client in list(self._clients.items()):
            # As on a real bus, a node that does not read loses frames, and holds up nobody.
            if connection not in self._backlog:
                self._send(connection, client.publish())

    def _send(self, connection: socket.socket, data: bytes) -> None:
        if connection not in self._clients or not (data := self._backlog.pop(connection, b"") + data):
            return
        try:
            with suppress(BlockingIOError):
                data = data[connection.send(data) :]
        except OSError:
            self._drop(connection)
            return
        if len(data) > _LONGEST_BACKLOG:
            self._drop(connection)
        elif data:
            self._backlog[connection] = data

    def _drop(self, connection: socket.socket) -> None:
        del self._clients[connection]
        self._backlog.pop(connection, None)
        connection.close()


def _datagram_port(port: int) -> socket.socket:
    with ExitStack() as otherwise:
        bound = otherwise.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        bound.bind((HOST, port))
        bound.setblocking(False)
        otherwise.pop_all()
    return bound
