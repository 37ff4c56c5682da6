"""The master's own keys, and the minions that it has invited."""

from pathlib import Path

import platformdirs
import tomli_w
from filelock import FileLock

from xilrl.disk import read_toml, write_atomically
from xilrl.errors import XilrlError, suggest
from xilrl.protocol.record import Record
from xilrl.protocol.ticket import Key, KeyPair, MinionName, Ticket


class Guests(Record):
    """Who may connect. A ticket's secret key is in the ticket alone."""

    version: int = 1
    master: KeyPair
    invited: dict[MinionName, Key] = {}  # noqa: RUF012  # pydantic copies defaults.

    def invite(self, name: str, address: str) -> tuple["Guests", Ticket]:
        fields = {
            "name": name,
            "address": address,
            "master_key": self.master.public,
            "keys": KeyPair.generate(),
        }
        ticket = Ticket.parse(fields, "cannot make this ticket")
        return self.replace(invited=self.invited | {name: ticket.keys.public}), ticket


class KeyFolder:
    """Keeps the guest list where only its owner can read it, so that tickets outlive runs."""

    def __init__(self, folder: str | Path | None = None) -> None:
        self.folder = Path(folder or platformdirs.user_config_path("xilrl", appauthor=False) / "keys")
        self._file = self.folder / "keys.toml"
        self._cached: tuple[object, Guests] | None = None
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._lock = FileLock(self.folder / "keys.lock")
        with self._lock:
            if not self._file.exists():
                self._write(Guests(master=KeyPair.generate()))

    def guests(self) -> Guests:
        """The list as it is now: `invite` and `revoke` change it under a running master."""
        stat = self._file.stat()
        stamp = stat.st_mtime_ns, stat.st_size, stat.st_ino
        if self._cached is None or self._cached[0] != stamp:
            self._cached = stamp, Guests.parse(read_toml(self._file), self._file)
        return self._cached[1]

    def invite(self, name: str, address: str, out: Path) -> Ticket:
        with self._lock:
            if name in self.guests().invited:
                raise XilrlError(f"'{name}' is already invited. Choose another name, or `xilrl revoke {name}` first")
            if out.exists():
                raise XilrlError(f"{out} already exists: choose another --out")
            guests, ticket = self.guests().invite(name, address)
            ticket.write(out)
            self._write(guests)
        return ticket

    def revoke(self, name: str) -> None:
        with self._lock:
            invited = dict(self.guests().invited)
            if invited.pop(name, None) is None:
                raise XilrlError(f"no minion called '{name}' is invited: {suggest(name, invited)}")
            self._write(self.guests().replace(invited=invited))

    def _write(self, guests: Guests) -> None:
        write_atomically(self._file, tomli_w.dumps(guests.model_dump()).encode(), private=True)
