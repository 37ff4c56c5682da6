"""Minions that the master starts itself, and child processes that end with their parent."""

import json
import os
import subprocess
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from threading import Event, Thread
from typing import IO, Any, Generic, Self, TypeVar

from xilrl.errors import RunStoppedError
from xilrl.protocol.signature import Signature
from xilrl.protocol.ticket import Ticket

_RESTARTS = 3
REFUSED = 78
"""The exit status of a minion that its master will not have, so that a restart is of no use: EX_CONFIG."""
GRACE_S = 2.0
_RIG_GRACE_S = 30.0

Handle = TypeVar("Handle")


def hand_back_s(signature: Signature) -> float:
    """The longest that a rig needs to finish its step and ramp every action to its fallback."""
    ramps_s = [(action.high - action.low) / action.rate_limit for action in signature.actions if action.rate_limit]
    return max(ramps_s, default=0.0) + 2 * signature.sample_time_s


def rig_grace_s(signature: Signature) -> float:
    """How long a rig's minion may take to end. It is interrupted after that, and killed after twice that."""
    return _RIG_GRACE_S + hand_back_s(signature)


def start_child(module: str, orders: object, out: IO[bytes] | int, errors: IO[bytes] | None) -> subprocess.Popen[bytes]:
    """Run a module that calls `follow_parent`. Its orders go to standard input, so that no key touches the disk."""
    ours = {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)), "PYTHONIOENCODING": "utf-8"}
    process = subprocess.Popen(
        [sys.executable, "-P", "-X", "faulthandler", "-m", module],
        stdin=subprocess.PIPE,
        stdout=out,
        stderr=errors,
        bufsize=0,
        env={"OMP_NUM_THREADS": "1", **os.environ, **ours},
        # Ctrl-C is for the parent, which then ends its children. Each system ignores the other's option.
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
    )
    assert process.stdin
    process.stdin.write(json.dumps(orders).encode() + b"\n")
    return process


def end_child(process: subprocess.Popen[bytes], grace_s: float = GRACE_S) -> None:
    assert process.stdin
    process.stdin.close()
    try:
        process.wait(timeout=grace_s + 1)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


def follow_parent(grace_s: Callable[[Any], float] = lambda orders: GRACE_S) -> tuple[Any, Event] | None:
    """In the child: its orders, and an event that tells it to stop. None if the parent has gone already.

    `grace_s` says, from the orders, how long the child may live after that.
    """

    def end_with_parent() -> None:
        """The pipe closes however the parent ends, `kill -9` included."""
        while os.read(pipe, 1):
            pass
        stop.set()
        time.sleep(grace_s(orders))
        os._exit(0)

    if not (line := sys.stdin.readline()):
        return None
    orders, stop, pipe = json.loads(line), Event(), os.dup(sys.stdin.fileno())
    if sys.platform == "win32":
        # There, all that touches a pipe waits behind a pending read. OpenBLAS looks at standard input when it is
        # loaded, and so would wait for ever: https://github.com/numpy/numpy/issues/24290
        with Path(os.devnull).open("rb") as nothing:
            os.dup2(nothing.fileno(), sys.stdin.fileno())
    Thread(target=end_with_parent, daemon=True).start()
    return orders, stop


class OwnMinions(ABC, Generic[Handle]):
    """Starts a minion for each ticket, starts it again if it dies, and leaves none behind."""

    def __init__(
        self, tickets: list[Ticket], plant: str | None, folder: Path, rig: str | None = None, grace_s: float = GRACE_S
    ) -> None:
        self._plant, self._folder, self._rig, self._grace_s = plant, folder, rig, grace_s
        self._tickets = tickets
        self._minions: list[Handle] = []
        self._deaths = 0
        self._cycle = 0

    def __enter__(self) -> Self:
        self._minions = [self._start(ticket) for ticket in self._tickets]
        return self

    def __exit__(self, *_: object) -> None:
        self._end(self._minions)

    def supervise(self, cycle: int) -> None:
        if cycle != self._cycle:  # Deaths count as repeated only while the run gets nowhere.
            self._cycle, self._deaths = cycle, 0
        for number, (ticket, minion) in enumerate(zip(self._tickets, self._minions, strict=True)):
            if (words := self._last_words(ticket, minion)) is None:
                continue
            self._deaths += 1
            if self._deaths > _RESTARTS * len(self._tickets):
                raise RunStoppedError(f"minion {ticket.name} keeps dying {words}")
            self._minions[number] = self._start(ticket)

    def _log(self, ticket: Ticket) -> Path:
        self._folder.mkdir(exist_ok=True)
        return self._folder / f"{ticket.name}.log"

    @abstractmethod
    def _start(self, ticket: Ticket) -> Handle: ...

    @abstractmethod
    def _last_words(self, ticket: Ticket, minion: Handle) -> str | None:
        """None while it lives."""

    @abstractmethod
    def _end(self, minions: list[Handle]) -> None: ...


class LocalMinions(OwnMinions[subprocess.Popen[bytes]]):
    def _start(self, ticket: Ticket) -> subprocess.Popen[bytes]:
        spool = str(self._folder / ticket.name)
        orders = {"ticket": ticket.model_dump(), "plant": self._plant, "rig": self._rig, "spool": spool}
        with self._log(ticket).open("ab") as log:
            return start_child("xilrl.minion", orders | {"grace_s": self._grace_s}, log, log)

    def _last_words(self, ticket: Ticket, minion: subprocess.Popen[bytes]) -> str | None:
        if minion.poll() is None:
            return None
        end_child(minion)
        log = self._log(ticket).read_text(encoding="utf-8", errors="replace")
        if minion.returncode == REFUSED:
            raise RunStoppedError(f"minion {ticket.name} cannot go on: {log.rpartition('Error: ')[2].strip()}")
        return f"(status {minion.returncode}):\n{log[-3000:]}"

    def _end(self, minions: list[subprocess.Popen[bytes]]) -> None:
        for process in minions:
            assert process.stdin
            process.stdin.close()
        for process in minions:
            end_child(process, 2 * self._grace_s)
