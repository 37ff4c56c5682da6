"""What a rig PC remembers about a rig across reboots: whether it may be actuated."""

from contextlib import AbstractContextManager
from datetime import datetime

import platformdirs
from pydantic import ValidationError

from xilrl.disk import write_atomically
from xilrl.errors import RigStoppedError, XilrlError
from xilrl.locks import exclusive
from xilrl.minion.rigs.references import References
from xilrl.minion.rigs.rig_file import RigFile
from xilrl.protocol.record import Record


class _Entries(Record):
    checked: tuple[str, ...] = ()
    """The digests of the rig files that have passed `rig check --actuate`."""
    trips: int = 0
    """Episodes in a row that did not end well."""
    stopped: str | None = None
    code: int = 0
    """The trouble code that stopped the rig. Once a person has released the rig, it may be cleared once."""


class Logbook:
    """By the rig's name, so that editing, copying or moving its file lifts no lock-out."""

    def __init__(self, file: RigFile) -> None:
        self._file, self._safety = file, file.settings.safety
        folder = platformdirs.user_data_path("xilrl", appauthor=False) / "rigs"
        if self._safety.state_folder:
            folder = file.path.parent / self._safety.state_folder
        self._path = folder / f"{file.settings.name}.json"
        self.references = References(folder / f"{file.settings.name}.references", file.digest)

    def exclusive(self) -> AbstractContextManager[None]:
        """Be the only process on this PC that actuates the rig."""
        complaint = f"another xilrl process is using the rig '{self._file.settings.name}': stop it"
        return exclusive(self._path.with_suffix(".lock"), complaint)

    def require_released(self) -> None:
        entries = self._read()
        if reason := self._reason(entries):
            raise RigStoppedError(
                f"the rig '{self._file.settings.name}' is stopped: {reason}. "
                f"Inspect it, then run `xilrl rig release {self._file.path}`"
            )

    def require_ready(self) -> None:
        self.require_released()
        if self._file.digest not in self._read().checked:
            raise XilrlError(
                f"the rig has not shown that it takes over with {self._file.path} as it is now: "
                f"run `xilrl rig check {self._file.path} --actuate`"
            )

    def require_permission(self, *, trained: bool) -> None:
        self.require_ready()
        if not trained and not self._safety.allow_untrained:
            raise XilrlError(
                f"the policy is untrained, and {self._file.path} does not allow that: train in simulation and start "
                "with --from, or set safety.allow_untrained = true for a rig that random actions cannot harm"
            )

    def note_check(self, *, passed: bool) -> None:
        """People check a rig when they have changed it, so what its controller did before no longer counts."""
        self.references.forget()
        others = [digest for digest in self._read().checked[-20:] if digest != self._file.digest]
        self._change(checked=(*others, *([self._file.digest] if passed else [])))

    def begin_episode(self) -> None:
        """It is a trip until it has ended well, so that a minion that keeps crashing is stopped too."""
        self._change(trips=self._read().trips + 1)

    def end_episode(self, trouble: str | None) -> None:
        if trouble is None:
            self._change(trips=0)
        elif (entries := self._read()).trips >= self._safety.most_trips and not entries.stopped:
            self._stop(f"{entries.trips} episodes in a row ended badly, the last because {trouble}", entries.code)

    def may_clear(self, code: int) -> bool:
        """Whether the trouble code may be cleared. If not, the rig is stopped."""
        codes, entries = self._file.settings.trouble_codes, self._read()
        if codes and code in codes.harmless:
            return True
        if code == entries.code and not entries.stopped:
            self._change(code=0)
            return True
        self._stop(f"the ECU set trouble code {code:#06x}, which is not listed as harmless", code)
        return False

    def release(self) -> str | None:
        """Returns why the rig was stopped, if it was."""
        if reason := self._reason(self._read()):
            self._change(stopped=None, trips=0)
        return reason

    def _reason(self, entries: _Entries) -> str | None:
        crashed = entries.trips >= self._safety.most_trips
        return entries.stopped or (f"{entries.trips} episodes in a row did not end well" if crashed else None)

    def _stop(self, reason: str, code: int) -> None:
        self._change(stopped=f"{reason} ({datetime.now():%Y-%m-%d %H:%M})", code=code)

    def _read(self) -> _Entries:
        try:
            return _Entries.model_validate_json(self._path.read_bytes())
        except FileNotFoundError:
            return _Entries()
        except ValidationError:
            return _Entries(stopped=f"its logbook {self._path} is damaged")

    def _change(self, **changes: object) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(self._path, self._read().replace(**changes).model_dump_json(indent=1).encode())
