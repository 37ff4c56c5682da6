"""Putting minions on rig PCs."""

import getpass
import os
import sys
from pathlib import Path
from typing import Literal

from xilrl.deploy.services import systemd_unit, windows_task
from xilrl.errors import XilrlError
from xilrl.plants.catalogue import find_plant
from xilrl.protocol.ticket import Ticket

ServiceKind = Literal["systemd", "windows"]


def write_service(
    ticket: str | Path, out: str | Path = ".", *, plant: str | None = None, kind: ServiceKind | None = None
) -> Path:
    """Write a service that keeps this minion running on this PC, as this user and in the current folder."""
    name = Ticket.read(Path(ticket)).name
    command = [sys.executable, "-m", "xilrl", "minion", str(Path(ticket).absolute())]
    if plant:
        find_plant(plant)
        command += ["--plant", plant]
    on_windows = kind == "windows" if kind else os.name == "nt"
    path = Path(out) / f"xilrl-{name}.{'xml' if on_windows else 'service'}"
    if path.exists():
        raise XilrlError(f"{path} already exists: move it away, or choose another --out")
    content = (windows_task if on_windows else systemd_unit)(
        name, command, str(Path.cwd()), getpass.getuser()
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path
