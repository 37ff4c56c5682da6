"""Minion processes on the master's own machine."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from threading import Event, Thread
from typing import IO, Any, Self

from xilrl.errors import RunStoppedError
from xilrl.protocol.ticket import Ticket

_RESTARTS = 3
_GRACE_S = 2.0


def start_child(module: str, orders: object, out: IO[bytes] | int, errors: IO[bytes] | None) -> subprocess.Popen[bytes]:
    """Run a module that calls `follow_parent`. Its orders go to standard input, so that no key touches the disk."""
    process = subprocess.Popen(
        [sys.executable, "-P", "-X", "faulthandler", "-m", module],
        stdin=subprocess.PIPE,
        stdout=out,
        stderr=errors,
        bufsize=0,
        env={"OMP_NUM_THREADS": "1", **os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
        # Ctrl-C is for the parent, which then ends its children. Each system ignores the other's option.
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
    )
    assert process.stdin
    process.stdin.write(json.dumps(orders).encode() + b"\n")
    return process


def end_child(process: subprocess.Popen[bytes]) -> None:
    assert process.stdin
    process.stdin.close()
    try:
        process.wait(timeout=_GRACE_S + 1)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


def follow_parent() -> tuple[Any, Event] | None:
    """In the child: its orders, and an event that tells it to stop. None if the parent has gone already."""

    def end_with_parent() -> None:
        """The pipe closes however the parent ends, `kill -9` included."""
        while os.read(sys.stdin.fileno(), 1):
            pass
        stop.set()
        time.sleep(_GRACE_S)
        os._exit(0)

    if not (line := sys.stdin.readline()):
        return None
    stop = Event()
    Thread(target=end_with_parent, daemon=True).start()
    return json.loads(line), stop


class LocalMinions:
    """Starts a minion for each ticket, starts it again if it dies, and leaves none behind."""

    def __init__(self, tickets: list[Ticket], plant: str | None, folder: Path, rig: str | None = None) -> None:
        self._plant, self._folder, self._rig = plant, folder, rig
        self._tickets = tickets
        self._processes: list[subprocess.Popen[bytes]] = []
        self._deaths = 0
        self._cycle = 0

    def __enter__(self) -> Self:
        self._processes = [self._start(ticket) for ticket in self._tickets]
        return self

    def __exit__(self, *_: object) -> None:
        for process in self._processes:
            assert process.stdin
            process.stdin.close()
        for process in self._processes:
            end_child(process)

    def supervise(self, cycle: int) -> None:
        if cycle != self._cycle:  # Deaths count as repeated only while the run gets nowhere.
            self._cycle, self._deaths = cycle, 0
        for number, (ticket, process) in enumerate(zip(self._tickets, self._processes, strict=True)):
            if process.poll() is None:
                continue
            self._deaths += 1
            if self._deaths > _RESTARTS * len(self._tickets):
                output = self._log(ticket).read_text(errors="replace")[-3000:]
                raise RunStoppedError(f"minion {ticket.name} keeps dying (status {process.returncode}):\n{output}")
            assert process.stdin
            process.stdin.close()
            self._processes[number] = self._start(ticket)

    def _start(self, ticket: Ticket) -> subprocess.Popen[bytes]:
        self._folder.mkdir(exist_ok=True)
        spool = str(self._folder / ticket.name)
        orders = {"ticket": ticket.model_dump(), "plant": self._plant, "rig": self._rig, "spool": spool}
        with self._log(ticket).open("ab") as log:
            return start_child("xilrl.minion", orders, log, log)

    def _log(self, ticket: Ticket) -> Path:
        return self._folder / f"{ticket.name}.log"
