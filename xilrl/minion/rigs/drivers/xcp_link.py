"""A session with an XCP server through pyxcp, in which no answer is ever taken for that of another request."""

import hashlib
import logging
import socket
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from threading import Lock
from typing import Any, TypeVar

import platformdirs
from can import CanError
from construct import ConstructError  # type: ignore[import-untyped]
from pyxcp.config import create_application_from_config
from pyxcp.master import Master
from pyxcp.transport.base import EmptyFrameError, FrameCategory
from pyxcp.types import Command, Event, XcpResponseError, XcpTimeoutError

from xilrl.errors import XilrlError
from xilrl.locks import exclusive
from xilrl.minion.rigs.drivers.a2l_xcp import ServerFacts
from xilrl.minion.rigs.drivers.xcp_can import XcpBus
from xilrl.minion.rigs.drivers.xcp_options import XcpOptions
from xilrl.minion.rigs.rig import LinkError

_SYNCHED = b"\xfe\x00"
_LONGEST_PENDING = 10  # Timeouts, for a server that keeps saying that it is at work.
_FAREWELLS = 3
_Result = TypeVar("_Result")


class RefusalError(XilrlError):
    def __init__(self, where: str, command: str, code: str) -> None:
        self.code, self.fact = code, f"the XCP server at {where} refused {command} with {code}"
        super().__init__(f"{self.fact}: check that the A2L belongs to the running build")


class _Listener:
    """pyxcp calls this its policy, and feeds it every packet from a thread of its own."""

    def __init__(self) -> None:
        self.on_daq: Callable[[bytes, int, float], None] = lambda packet, counter, stamp_s: None
        self.pending_at = -float("inf")
        self.stream: socket.socket | None = None

    def feed(self, category: Any, counter: int, stamp_ns: int, packet: bytes) -> None:
        # A server with Nagle's algorithm holds a sample back until we acknowledge, which the system puts off by 40 ms.
        if self.stream and category != FrameCategory.CMD and (option := getattr(socket, "TCP_QUICKACK", None)):
            with suppress(OSError):
                self.stream.setsockopt(socket.IPPROTO_TCP, option, 1)
        if category == FrameCategory.DAQ:
            self.on_daq(bytes(packet), counter, stamp_ns * 1e-9)
        elif category == FrameCategory.EVENT and packet[1:2] == bytes([Event.EV_CMD_PENDING]):
            self.pending_at = time.perf_counter()

    def finalize(self) -> None:
        pass


class XcpLink:
    def __init__(self, options: XcpOptions, facts: ServerFacts) -> None:
        self.where, self.listener, self._timeout_s = options.where, _Listener(), options.timeout_s
        self._lossy = options.protocol == "udp"
        self._repeat_s = min(options.repeat_s, options.timeout_s) if self._lossy else options.timeout_s
        self._wait_s, self._failure, self._in_step = self._repeat_s, "", True
        self._turn, self._next_in_line = Lock(), Lock()
        with ExitStack() as stack:
            try:
                bus = self._open(options, facts, stack)
                self._insist(self._master.connect, time.perf_counter() + self._timeout_s)
            except (XcpTimeoutError, XcpResponseError, ConstructError, OSError, CanError, UnicodeError) as error:
                raise LinkError(
                    f"no XCP server answers at {self.where} ({_brief(error)}): "
                    "check that the rig runs, and that no other tool is connected to it"
                ) from None
            self._resources = stack.pop_all()
        self._in_step, self.properties = not self._lossy, self._master.slaveProperties
        if bus and facts.full_frames and options.bus.get("fd"):
            bus.least_bytes = self.properties.maxCto

    def run(self, requests: Callable[[Any], _Result]) -> _Result:
        """`requests` gets pyxcp's master. After a loss it is called again, so it must not depend on an earlier call."""
        with ExitStack() as turn:
            with self._next_in_line:  # A lock alone would let a long transfer shut the other thread out.
                turn.enter_context(self._turn)
            return self._run(requests)

    def close(self) -> None:
        if not self._failure:
            self._failure = "the XCP connection is closed"
            with suppress(XcpTimeoutError, XcpResponseError, OSError, CanError):
                # Once it has heard us it is silent, so a lost answer must not cost the whole timeout.
                patience_s = self._repeat_s * (_FAREWELLS if self._lossy else 1)
                self._insist(self._master.disconnect, time.perf_counter() + patience_s)
        self._resources.close()

    def _run(self, requests: Callable[[Any], _Result]) -> _Result:
        if self._failure:
            raise LinkError(self._failure)
        deadline, wait_s = time.perf_counter() + self._timeout_s, self._repeat_s
        try:
            while True:
                if not self._in_step:
                    self._get_in_step(deadline)
                started, self._wait_s, self._in_step = time.perf_counter(), wait_s, False
                try:
                    result, self._in_step = requests(self._master), True
                    return result
                except XcpResponseError as error:
                    if (code := str(error.get_error_code())) != "ERR_CMD_BUSY" or time.perf_counter() > deadline:
                        self._in_step = True
                        raise RefusalError(self.where, self._master.service.name, code) from None
                    time.sleep(self._repeat_s if self._lossy else 0.001)
                except XcpTimeoutError:
                    if time.perf_counter() > deadline:
                        raise
                    self._get_in_step(deadline)
                    wait_s = 1.2 * (time.perf_counter() - started)  # It may be slow, and have lost nothing.
        except (XcpTimeoutError, OSError, CanError) as error:
            self._failure = f"the XCP server at {self.where} does not answer ({_brief(error)})"
        except (ConstructError, IndexError):
            self._failure = f"the XCP server at {self.where} gave a damaged answer to {self._master.service.name}"
        raise LinkError(self._failure)

    def _open(self, options: XcpOptions, facts: ServerFacts, stack: ExitStack) -> XcpBus | None:
        logging.getLogger("pyxcp").setLevel(logging.CRITICAL + 1)  # What matters is raised.
        config, bus = create_application_from_config(log_level=logging.CRITICAL), None
        # Its handler repeats a request for many seconds, and a DOWNLOAD at the address behind the right one.
        config.general.disable_error_handling = True
        if options.protocol == "can":
            bus = XcpBus(options, facts, config.transport.can)
            stack.callback(bus.shutdown)
            server = f"{self.where} {config.transport.can.can_id_master}"
        else:
            eth = config.transport.eth
            eth.host, eth.port = socket.gethostbyname(options.host), options.port
            eth.protocol, eth.tcp_nodelay, server = options.protocol.upper(), True, f"{eth.host}:{eth.port}"
        config.transport.create_daq_timestamps = bool(bus)
        if not options.shared:
            stack.enter_context(_only_client(server, self.where))
        self._master: Any = Master("can" if bus else "eth", config, self.listener, bus)
        transport = self._master.transport
        stack.callback(lambda: transport.listener.is_alive() and transport.listener.join(1.0))
        stack.callback(self._master.close)
        # With its own, every DAQ packet restarts the timeout, so that a lost answer would be awaited for ever.
        transport.get = self._next_answer
        if bus:  # It would put a second identification field before the packets of a list with its own identifier.
            transport.can_id_pid_map.clear()
        if options.protocol == "tcp" and options.event is not None:
            self.listener.stream = transport.sock
        transport.connect()
        return bus

    def _get_in_step(self, deadline: float) -> None:
        """Answers keep their order, and SYNCH's differs from all others. So each kind flushes out the other."""
        with suppress(XcpResponseError):
            self._insist(lambda: self._master.transport.request(Command.GET_STATUS), deadline)
        self._insist(self._master.synch, deadline)
        self._in_step = True

    def _insist(self, request: Callable[[], object], deadline: float) -> None:
        started = time.perf_counter()
        while True:
            self._wait_s = max(self._repeat_s, (time.perf_counter() - started) / 4)
            try:
                request()
                return
            except XcpTimeoutError:
                if time.perf_counter() > deadline:
                    raise

    def _next_answer(self) -> bytes:
        transport, started = self._master.transport, time.perf_counter()
        synching = transport.last_command_sent == Command.SYNCH
        with transport.resQueue_condition:
            while True:
                while transport.resQueue:
                    if ((answer := bytes(transport.resQueue.popleft()))[:2] == _SYNCHED) == synching:
                        return answer
                until = started + self._wait_s
                if self.listener.pending_at > started:
                    until = min(self.listener.pending_at, started + _LONGEST_PENDING * self._timeout_s)
                    until += self._timeout_s
                if (left := until - time.perf_counter()) <= 0:
                    raise EmptyFrameError
                transport.resQueue_condition.wait(left)


def _only_client(server: str, where: str) -> Any:
    """A second CONNECT would end the first client's session, and with it the episode."""
    name = f"xcp-{hashlib.sha256(server.encode()).hexdigest()[:16]}.lock"
    complaint = (
        f"another xilrl process is connected to the XCP server at {where}: pause its run, or stop it. "
        "If the server keeps a session for each client, set connection.shared = true"
    )
    return exclusive(platformdirs.user_data_path("xilrl", appauthor=False) / "rigs" / name, complaint, LinkError)


def _brief(error: Exception) -> str:
    return "timed out" if isinstance(error, XcpTimeoutError) else f"{error!s:.100}"
