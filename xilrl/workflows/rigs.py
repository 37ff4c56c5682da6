"""Checking and releasing rigs, and running the virtual one."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING

from xilrl.errors import XilrlError
from xilrl.minion.rigs.logbook import Logbook
from xilrl.minion.rigs.rig_file import RigFile
from xilrl.minion.rigs.virtual import launch
from xilrl.minion.rigs.virtual.gap import Gap
from xilrl.protocol.signature import Signature
from xilrl.runs.config import Config
from xilrl.runs.config_file import load_config
from xilrl.workflows.experiment import require_match

if TYPE_CHECKING:
    from xilrl.minion.rigs.preflight import Finding


def check_rig(rig: str | Path, *, actuate: bool = False) -> list["Finding"]:
    """Try a rig. Only if all findings have passed with `actuate` may minions actuate it with this file."""
    file = RigFile.read(rig)
    from xilrl.minion.rigs import preflight

    return preflight.check_rig(file, actuate=actuate)


def release_rig(rig: str | Path) -> str | None:
    """Let a stopped rig run again. Returns why it was stopped, or None if it was not."""
    return Logbook(RigFile.read(rig)).release()


def virtual_rig(
    folder: str | Path,
    *,
    gap: str | Path | None = None,
    paced: bool = True,
    speed: float = 1.0,
    hidden: Sequence[int] | None = None,
) -> AbstractContextManager[Path]:
    """The virtual rig in a process of its own, for a `with` block. That gets the path of `folder/rig.toml`."""
    return launch.running(_setup(folder, gap, hidden, paced=paced, speed=speed))


def run_virtual_rig(
    folder: str | Path,
    *,
    gap: str | Path | None = None,
    paced: bool = True,
    speed: float = 1.0,
    hidden: Sequence[int] | None = None,
    ports: tuple[int, int] = (0, 0),
    ready: Callable[[list[Path]], None] = lambda files: None,
    report: Callable[[str], None] = lambda event: None,
    stop: Event | None = None,
) -> None:
    """The virtual rig in this process, until `stop` is set. `ports` are those of XCP and CAN."""
    setup = _setup(folder, gap, hidden, paced=paced, speed=speed, xcp_port=ports[0], can_port=ports[1])
    launch.run(setup, ready, report, stop or Event())


def require_usable(rig: str | Path, config: Config, signature: Signature, *, trained: bool) -> RigFile:
    """Refuse now what would otherwise be refused after the first rig hour."""
    file = RigFile.read(rig)
    settings = file.settings
    require_match(signature, file.signature, f"{rig} serves another signature")
    for name in (*(config.episodes.drive_cycles or []), *(config.validation.drive_cycles or [])):
        file.cycle_number(name)
    if settings.policy_on == "target" and settings.block and settings.block.hidden != config.algorithm.hidden:
        raise XilrlError(f"the RL block of {rig} needs algorithm.hidden = {settings.block.hidden}, or a new build")
    if settings.policy_on == "target" and signature.actions != file.signature.actions:
        raise XilrlError(
            f"the agent was trained for other action ranges, and the RL block of {rig} has them built in: give the rig "
            'file the agent\'s [signature] with its `span` and build the block anew, or use policy_on = "pc"'
        )
    Logbook(file).require_permission(trained=trained)
    return file


def require_passed(rig: Path) -> None:
    if failed := [f"{found.subject}: {found.text}" for found in check_rig(rig, actuate=True) if not found.passed]:
        raise XilrlError("\n  ".join([f"{rig} failed its check:", *failed]))


def _setup(folder: str | Path, gap: str | Path | None, hidden: Sequence[int] | None, **more: object) -> launch.Setup:
    widths = list(hidden or load_config("egr-hil").algorithm.hidden)
    return launch.Setup.parse(
        {"folder": str(folder), "gap": Gap.read(gap), "hidden": widths, **more}, "the virtual rig"
    )
