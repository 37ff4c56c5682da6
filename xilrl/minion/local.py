"""Minion processes on the master's own machine."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Self

from xilrl.errors import RunStoppedError
from xilrl.protocol.ticket import Ticket

_RESTARTS = 3


class LocalMinions:
    """Starts a minion for each ticket, starts it again if it dies, and leaves none behind."""

    def __init__(self, tickets: list[Ticket], plant: str | None, folder: Path) -> None:
        self._plant, self._folder = plant, folder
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
            try:
                process.wait(timeout=3)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()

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
        paths = os.pathsep.join(map(os.path.abspath, sys.path))
        with self._log(ticket).open("ab") as log:
            process = subprocess.Popen(
                [sys.executable, "-P", "-X", "faulthandler", "-m", "xilrl.minion"],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                bufsize=0,
                env={"OMP_NUM_THREADS": "1", **os.environ, "PYTHONPATH": paths},
                # Ctrl-C is for the master, which then ends its minions. Each system ignores the other's option.
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
            )
        orders = {
            "ticket": ticket.model_dump(),
            "plant": self._plant,
            "spool": str(self._folder / ticket.name),
        }
        assert process.stdin
        process.stdin.write(json.dumps(orders).encode() + b"\n")
        return process

    def _log(self, ticket: Ticket) -> Path:
        return self._folder / f"{ticket.name}.log"
