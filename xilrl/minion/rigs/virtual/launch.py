"""Starting the virtual rig, in this process or in one of its own."""

import json
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event
from typing import Annotated

from pydantic import Field

from xilrl.errors import XilrlError
from xilrl.minion.local import end_child, start_child
from xilrl.minion.rigs.clock import punctual
from xilrl.minion.rigs.virtual.gap import Gap
from xilrl.protocol.record import Settings

EVENT_FILE = "events.jsonl"


class Setup(Settings):
    folder: str
    gap: Gap
    hidden: Annotated[list[Annotated[int, Field(gt=0, le=2048)]], Field(min_length=1)]
    paced: bool
    speed: Annotated[float, Field(ge=0.1, le=100)]
    xcp_port: int = 0
    can_port: int = 0


def run(setup: Setup, ready: Callable[[list[Path]], None], report: Callable[[str], None], stop: Event) -> None:
    """Serve until `stop` is set. `ready` gets the rig files, and `report` each line of the event file."""
    from xilrl.minion.rigs.virtual.files import write_files
    from xilrl.minion.rigs.virtual.machine import Machine
    from xilrl.minion.rigs.virtual.server import Server

    folder = Path(setup.folder)
    if any(folder.glob("rig*")) and not (folder / EVENT_FILE).exists():
        raise XilrlError(f"{folder} holds rig files that are not a virtual rig's: choose another folder")
    folder.mkdir(parents=True, exist_ok=True)
    with (
        Server(setup.xcp_port, setup.can_port) as server,
        TemporaryDirectory(ignore_cleanup_errors=True) as build,
        (folder / EVENT_FILE).open("w", buffering=1, encoding="utf-8") as events,
    ):

        def note(event: str, **details: object) -> None:
            print(line := json.dumps({"event": event, **details, "unix_s": round(time.time(), 4)}), file=events)
            report(line)

        machine = Machine(setup.gap, setup.hidden, Path(build), paced=setup.paced, note=note)
        ports = server.xcp_port, server.can_port
        files = write_files(folder, setup.gap, machine.policy, setup.speed, ports, setup.paced)
        ready(files)
        with punctual(collecting=True) if setup.paced else nullcontext():
            server.serve(machine, setup.speed, stop)


@contextmanager
def running(setup: Setup) -> Iterator[Path]:
    """A process that ends with this block, or with this process. Gives the rig file for the policy on the target."""
    process = start_child("xilrl.minion.rigs.virtual", setup.model_dump(), subprocess.PIPE, None)
    try:
        assert process.stdout
        with process.stdout:
            answer = process.stdout.readline().decode(errors="replace").strip()
        if answer != "ready":
            raise XilrlError(f"the virtual rig did not start: {json.loads(answer) if answer else 'see above'}")
        yield Path(setup.folder) / "rig.toml"
    finally:
        end_child(process)
