"""What a rig PC remembers about a rig across reboots: whether it may be actuated."""

import uuid
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from datetime import datetime
from pathlib import Path
from typing import Protocol

import platformdirs
from pydantic import Field, ValidationError

from xilrl.disk import write_atomically
from xilrl.errors import RigStoppedError, RigUnavailableError, XilrlError
from xilrl.locks import exclusive
from xilrl.minion.rigs.references import References
from xilrl.minion.rigs.safety import Safety
from xilrl.protocol.record import Record


class Described(Protocol):
    """A rig, as its file or its plant class describes it."""

    @property
    def name(self) -> str: ...

    @property
    def source(self) -> str:
        """What people give to `xilrl rig release`."""

    @property
    def digest(self) -> str: ...

    @property
    def safety(self) -> Safety: ...

    @property
    def harmless(self) -> Sequence[int]:
        """The trouble codes that may be cleared."""

    @property
    def needs_check(self) -> bool: ...


class _Entries(Record):
    serial: str = ""
    checked: tuple[str, ...] = ()
    """The digests of the rig files that have passed `rig check --actuate`."""
    armed: dict[str, dict[str, int]] = Field(default_factory=dict)
    """For each of those, the repeats after which an observation is frozen, as its noise suggested."""
    trips: int = 0
    """Episodes in a row that did not end well."""
    stopped: str | None = None
    code: int = 0
    """The trouble code that stopped the rig. Once a person has released the rig, it may be cleared once."""


class Logbook:
    """By the rig's name, so that editing, copying or moving its file lifts no lock-out."""

    def __init__(self, rig: Described) -> None:
        self._rig, self._safety, self.source = rig, rig.safety, rig.source
        folder = Path(rig.safety.state_folder or platformdirs.user_data_path("xilrl", appauthor=False) / "rigs")
        name = rig.name.lower()  # As Windows would have it anyway.
        self._path = folder / f"{name}.json"
        self.references = References(folder / f"{name}.references", rig.digest)

    def exclusive(self) -> AbstractContextManager[None]:
        """Be the only process on this PC that actuates the rig."""
        complaint = f"another xilrl process is using the rig '{self._rig.name}': pause its run, or stop it"
        return exclusive(self._path.with_suffix(".lock"), complaint, RigUnavailableError)

    def serial(self) -> str:
        """Two rigs on two PCs may have one name, and never one logbook."""
        if not self._read().serial:
            self._change(serial=uuid.uuid4().hex[:8])
        return self._read().serial

    def armed(self) -> Mapping[str, int] | None:
        """None where the noise has not been measured."""
        return self._read().armed.get(self._rig.digest)

    def require_released(self) -> None:
        if reason := self._reason(self._read()):
            raise RigStoppedError(
                f"the rig '{self._rig.name}' is stopped: {reason}. "
                f"Inspect it, then run `xilrl rig release {self.source}`"
            )

    def require_ready(self) -> None:
        self.require_released()
        if self._rig.needs_check and self._rig.digest not in self._read().checked:
            raise RigUnavailableError(
                f"the rig has not shown that it takes over with {self.source} as it is now: "
                f"run `xilrl rig check {self.source} --actuate`"
            )

    def require_permission(self, *, trained: bool) -> None:
        self.require_ready()
        if not trained and not self._safety.allow_untrained:
            raise XilrlError(
                f"the policy is untrained, which means that it has completed no validation without a failure, and "
                f"{self.source} does not allow that: train in simulation and take that run's best checkpoint, or set "
                "safety.allow_untrained = true for a rig that random actions cannot harm"
            )

    def note_check(self, *, passed: bool, armed: Mapping[str, int] = {}) -> None:
        """People check a rig when they have changed it, so what its controller did before no longer counts."""
        self.references.forget()
        entries, digest = self._read(), self._rig.digest
        checked = {other: entries.armed.get(other, {}) for other in entries.checked[-20:] if other != digest}
        checked |= {digest: dict(armed)} if passed else {}
        self._change(checked=tuple(checked), armed=checked)

    def begin_episode(self) -> None:
        """It is a trip until it has ended well, so that a minion that keeps crashing is stopped too."""
        self._change(trips=self._read().trips + 1)

    def end_episode(self, trouble: str | None) -> None:
        if trouble is None:
            self._change(trips=0)
        elif (entries := self._read()).trips >= self._safety.most_trips and not entries.stopped:
            self.stop(f"{entries.trips} episodes in a row ended badly, the last because {trouble}", entries.code)

    def may_clear(self, code: int) -> bool:
        """Whether the trouble code may be cleared. If not, the rig is stopped."""
        entries = self._read()
        if code in self._rig.harmless:
            return True
        if code == entries.code and not entries.stopped:
            self._change(code=0)
            return True
        self.stop(f"the ECU set trouble code {code:#06x}, which is not listed as harmless", code)
        return False

    def stop(self, reason: str, code: int = 0) -> None:
        self._change(stopped=f"{reason} ({datetime.now():%Y-%m-%d %H:%M})", code=code)

    def release(self) -> str | None:
        """Returns why the rig was stopped, if it was."""
        if reason := self._reason(self._read()):
            self._change(stopped=None, trips=0)
        return reason

    def _reason(self, entries: _Entries) -> str | None:
        crashed = entries.trips >= self._safety.most_trips
        return entries.stopped or (f"{entries.trips} episodes in a row did not end well" if crashed else None)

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
