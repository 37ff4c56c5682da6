"""Looking after minions and a running master."""

import hashlib
import time
from pathlib import Path
from threading import Event

import platformdirs

from xilrl.errors import XilrlError
from xilrl.locks import exclusive
from xilrl.master.keys import KeyFolder
from xilrl.protocol.ticket import Ticket
from xilrl.runs.folder import Run
from xilrl.runs.status import Status


def invite(name: str, address: str, out: str | Path, *, keys: str | Path | None = None) -> None:
    """Write the ticket with which one minion joins this machine's masters at `address`."""
    KeyFolder(keys).invite(name, address, Path(out))


def revoke(name: str, *, keys: str | Path | None = None) -> None:
    """End a ticket. A running master refuses that minion's next message."""
    KeyFolder(keys).revoke(name)


def run_minion(
    ticket: str | Path,
    *,
    plant: str | None = None,
    rig: str | Path | None = None,
    spool: str | Path | None = None,
    stop: Event | None = None,
) -> None:
    """Serve the ticket's master, run after run, until `stop` is set or the master refuses."""
    if plant and rig:
        raise XilrlError("give --plant or --rig, not both")
    credentials = Ticket.read(Path(ticket))
    folder = Path(spool) if spool else _spool_folder(credentials)
    complaint = f"a minion called '{credentials.name}' is already running with the spool {folder}"
    with exclusive(folder / "minion.lock", f"{complaint}. Each minion needs its own ticket"):
        from xilrl.minion.serve import serve

        serve(credentials, plant, folder, stop or Event(), rig)


def status(run: str | Path) -> Status:
    return Run.open(run).status()


def pause(run: str | Path) -> Status:
    """Have the run's master stop once no minion is in an episode, and wait for that. Ctrl-C withdraws it."""
    folder = Run.open(run)
    if not folder.has_master():
        raise XilrlError(f"no master is running on {run}")
    try:
        while folder.has_master():
            folder.pause_file.touch()
            time.sleep(0.1)
    finally:
        folder.pause_file.unlink(missing_ok=True)
    return folder.status()


def _spool_folder(ticket: Ticket) -> Path:
    """By master and name, so that a replaced ticket still delivers what its predecessor spooled."""
    master = hashlib.sha256(ticket.master_key.encode()).hexdigest()[:8]
    return platformdirs.user_data_path("xilrl", appauthor=False) / "spool" / f"{ticket.name}-{master}"
