"""Putting controllers on ECUs, and minions on rig PCs."""

import getpass
import os
import sys
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from xilrl.deploy.services import systemd_unit, windows_task
from xilrl.errors import XilrlError
from xilrl.minion.rigs.rig_file import RigFile
from xilrl.plants.catalogue import find_plant
from xilrl.protocol.ticket import Ticket
from xilrl.runs.history import find_checkpoint

if TYPE_CHECKING:
    from xilrl.deploy.export import Format

ServiceKind = Literal["systemd", "windows"]


def export(
    run: str | Path, format: "Format", out: str | Path, *, trainable: bool = False, force: bool = False
) -> list[Path]:
    """Write a checkpoint's controller as "c", "fmu", "onnx" or "tflite". Returns the files."""
    _, checkpoint = find_checkpoint(run)
    if checkpoint.validation and checkpoint.validation.problem and not force:
        raise XilrlError(
            f"{run} failed its validation ({checkpoint.validation.problem}). "
            "Export another checkpoint, or this one with --force"
        )
    if checkpoint.validation is None:
        warnings.warn(f"{run} was never validated: try it with `xilrl evaluate` before you use it", stacklevel=2)
    from xilrl.deploy.export import export_policy

    return export_policy(checkpoint.policy, format, Path(out), trainable=trainable)


def write_service(
    ticket: str | Path,
    out: str | Path = ".",
    *,
    plant: str | None = None,
    rig: str | Path | None = None,
    kind: ServiceKind | None = None,
) -> Path:
    """Write a service that keeps this minion running on this PC, as this user and in the current folder."""
    name = Ticket.read(Path(ticket)).name
    command = [sys.executable, "-m", "xilrl", "minion", str(Path(ticket).absolute())]
    if plant and rig:
        raise XilrlError("give --plant or --rig, not both")
    if rig:
        command += ["--rig", str(RigFile.read(rig).path)]
    if plant:
        find_plant(plant)
        command += ["--plant", plant]
    on_windows = kind == "windows" if kind else os.name == "nt"
    path = Path(out) / f"xilrl-{name}.{'xml' if on_windows else 'service'}"
    if path.exists():
        raise XilrlError(f"{path} already exists: move it away, or choose another --out")
    content = (windows_task if on_windows else systemd_unit)(name, command, str(Path.cwd()), getpass.getuser())
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path
