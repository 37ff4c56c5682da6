"""The encrypted ZeroMQ link: a listener for the master and a dialler for each minion.

Neither end queues or retries. A message that cannot go now is dropped, and the next hello repairs that.
"""

import math
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from enum import Enum, auto
from typing import NamedTuple

import zmq
from zmq.utils import z85
from zmq.utils.monitor import recv_monitor_message

from xilrl.errors import XilrlError
from xilrl.protocol.messages import MAX_MESSAGE_BYTES
from xilrl.protocol.ticket import KeyPair, Ticket, split_address

_DEAD_LINK_MS = 30_000
_HANDSHAKE_MS = 4_000
_BATCH = 64  # Messages per call, so that a flood cannot starve the caller's other duties.


class _Endpoint:
    """What both ends share: a context, a poller, and a bell with which other threads end a wait."""

    def __init__(self) -> None:
        self._context = zmq.Context()
        self._context.setsockopt(zmq.LINGER, 0)
        self._bell, self._rope = socket.socketpair()
        self._rope.setblocking(False)
        self._poller = zmq.Poller()
        self._poller.register(self._bell, zmq.POLLIN)

    def wake(self) -> None:
        """The only method that other threads may call."""
        with suppress(OSError):
            self._rope.send(b"!")

    def close(self) -> None:
        self._context.destroy()
        self._bell.close()
        self._rope.close()

    def _open(self, kind: int, keys: KeyPair, address: str) -> zmq.Socket[bytes]:
        link: zmq.Socket[bytes] = self._context.socket(kind)
        link.curve_publickey, link.curve_secretkey = keys.public.encode(), keys.secret.encode()
        link.maxmsgsize = MAX_MESSAGE_BYTES + 1024  # Encryption adds a few bytes.
        link.sndhwm = link.rcvhwm = 64
        link.heartbeat_ivl, link.heartbeat_timeout = 1000, _DEAD_LINK_MS
        link.handshake_ivl = _HANDSHAKE_MS
        link.ipv6 = address.startswith("[")
        self._poller.register(link, zmq.POLLIN)
        return link

    def _wait(self, timeout_s: float) -> None:
        if self._bell.fileno() in dict(self._poller.poll(math.ceil(max(timeout_s, 0) * 1000))):
            self._bell.recv(4096)


def _waiting(link: zmq.Socket[bytes]) -> Iterator[list[zmq.Frame]]:
    with suppress(zmq.Again):
        for _ in range(_BATCH):
            yield link.recv_multipart(zmq.NOBLOCK, copy=False)


class Delivery(NamedTuple):
    route: bytes
    """Where answers go."""
    key: str
    """The sender's public key, as the handshake proved it."""
    content: memoryview


class Listener(_Endpoint):
    def __init__(self, address: str, keys: KeyPair, admit: Callable[[str, str], bool]) -> None:
        """`admit(key, host)` decides each handshake. Port 0 takes any free port."""
        host, port = split_address(address)
        super().__init__()
        self._admit = admit
        self._gate = self._context.socket(zmq.REP)
        self._gate.bind("inproc://zeromq.zap.01")
        self._poller.register(self._gate, zmq.POLLIN)
        self._link = self._open(zmq.ROUTER, keys, address)
        self._link.curve_server = True
        self._link.zap_domain = b"xilrl"
        try:
            # ZeroMQ binds to numbers and interfaces, but not to host names.
            interface = host if host == "*" or host.startswith("[") else socket.gethostbyname(host)
            self._link.bind(f"tcp://{interface}:{port or '*'}")
        except (zmq.ZMQError, OSError) as error:
            self.close()
            raise XilrlError(
                f"cannot listen on {address}: {error.strerror}. Choose a free port and an address of this machine"
            ) from None
        self.address = self._link.getsockopt_string(zmq.LAST_ENDPOINT).removeprefix("tcp://")

    def receive(self, timeout_s: float) -> list[Delivery]:
        self._wait(timeout_s)
        for request in _waiting(self._gate):
            self._answer_handshake(*(frame.bytes for frame in request))
        return [
            Delivery(frames[0].bytes, str(frames[-1].get("User-Id")), frames[-1].buffer)
            for frames in _waiting(self._link)
        ]

    def send(self, route: bytes, content: bytes) -> None:
        self._link.send_multipart([route, content])  # A ROUTER drops what it cannot deliver.

    def _answer_handshake(self, version: bytes, request: bytes, _domain: bytes, host: bytes, *rest: bytes) -> None:
        """ZeroMQ's authentication protocol, RFC 27. The last frame is the client's key."""
        key = z85.encode(rest[-1])
        status = b"200" if self._admit(key.decode(), host.decode()) else b"400"
        self._gate.send_multipart([version, request, status, b"", key, b""])


class LinkState(Enum):
    NO_MASTER = auto()
    CONNECTED = auto()
    NOT_INVITED = auto()
    HUNG_UP = auto()
    """The listener ended the handshake: it has other keys than the ticket says, or is no master."""
    NO_ANSWER = auto()
    """The listener accepted the connection and then said nothing."""


class Dialler(_Endpoint):
    def __init__(self, ticket: Ticket) -> None:
        super().__init__()
        self._ticket = ticket
        self._accepted_at = 0.0
        self._dial()

    def receive(self, timeout_s: float) -> Iterator[memoryview | LinkState]:
        """Messages, and a state whenever an attempt to connect has an outcome."""
        self._wait(timeout_s)
        yield from (frames[-1].buffer for frames in _waiting(self._link))
        while self._monitor.poll(0):
            state = self._interpret(recv_monitor_message(self._monitor)["event"])
            if state in (LinkState.NOT_INVITED, LinkState.HUNG_UP, LinkState.NO_ANSWER):
                self._redial()
            if state:
                yield state

    def send(self, content: bytes) -> None:
        with suppress(zmq.Again):
            self._link.send(content, zmq.NOBLOCK, copy=False)

    def _dial(self) -> None:
        self._link = self._open(zmq.DEALER, self._ticket.keys, self._ticket.address)
        self._link.curve_serverkey = self._ticket.master_key.encode()
        self._link.immediate = True
        self._link.reconnect_ivl, self._link.reconnect_ivl_max = 100, 1000
        self._monitor = self._link.get_monitor_socket(addr=f"inproc://monitor-{time.monotonic_ns()}")
        self._poller.register(self._monitor, zmq.POLLIN)
        try:
            self._link.connect(f"tcp://{self._ticket.address}")
        except zmq.ZMQError as error:
            self.close()
            raise XilrlError(f"cannot dial {self._ticket.address}: {error.strerror}") from None

    def _redial(self) -> None:
        """After some failed handshakes ZeroMQ gives up on a socket for good."""
        self._link.disable_monitor()
        for link in (self._monitor, self._link):
            self._poller.unregister(link)
            link.close()
        time.sleep(0.5)
        self._dial()

    def _interpret(self, event: int) -> LinkState | None:
        match event:
            case zmq.EVENT_CONNECTED:
                self._accepted_at = time.monotonic()
            case zmq.EVENT_HANDSHAKE_SUCCEEDED:
                return LinkState.CONNECTED
            case zmq.EVENT_HANDSHAKE_FAILED_AUTH:
                return LinkState.NOT_INVITED
            case zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL | zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL:
                timed_out = time.monotonic() - self._accepted_at > _HANDSHAKE_MS / 2000
                return LinkState.NO_ANSWER if timed_out else LinkState.HUNG_UP
            case zmq.EVENT_CONNECT_RETRIED:
                return LinkState.NO_MASTER
        return None
