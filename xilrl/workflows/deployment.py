"""Putting controllers on ECUs, and minions on rig PCs."""

import getpass
import os
import sys
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from xilrl.errors import XilrlError
from xilrl.launch.spec import resolve
from xilrl.minion.rigs.rig_file import RigFile
from xilrl.minion.services import systemd_unit, windows_task
from xilrl.plants.catalogue import find_plant
from xilrl.protocol.policy import Policy
from xilrl.protocol.ticket import Ticket
from xilrl.runs.checkpoint import Checkpoint
from xilrl.runs.folder import Run
from xilrl.runs.history import find_checkpoint
from xilrl.runs.trade_off import misses_of

if TYPE_CHECKING:
    from xilrl.deploy.export import Format

ServiceKind = Literal["systemd", "windows"]


def export(
    run: str | Path, format: "Format", out: str | Path, *, trainable: bool = False, force: bool = False
) -> list[Path]:
    """Write a checkpoint's controller as "c", "fmu", "onnx" or "tflite". Returns the files."""
    origin, checkpoint = find_checkpoint(run)
    if checkpoint.validation and checkpoint.validation.problem and not force:
        raise XilrlError(
            f"{run} failed its validation ({checkpoint.validation.problem}). "
            "Export another checkpoint, or this one with --force"
        )
    if (misses := misses_of(origin, checkpoint)) and not force:
        raise XilrlError(f"{run} misses its requirements: {misses[0]}. --force exports it all the same")
    policy = _with_real_sample_time(origin, checkpoint)
    if not trainable and (on_a_rig := checkpoint.validation or checkpoint.progress.reference):
        # The trainable block is given its rig's limits by the minion.
        policy = policy.replace(signature=policy.signature.within(on_a_rig.limits))
    if checkpoint.validation is None:
        warnings.warn(f"{run} was never validated: try it with `xilrl evaluate` before you use it", stacklevel=2)
    from xilrl.deploy.export import export_policy

    return export_policy(policy, format, Path(out), trainable=trainable)


def _with_real_sample_time(run: Run, checkpoint: Checkpoint) -> Policy:
    """An export says how often it must be called, which training does not need to know."""
    policy = checkpoint.policy
    if not policy.signature.counts_steps:
        return policy
    stated = resolve(run.config(), checkpoint).signature
    if stated.timed is False:
        raise XilrlError(
            "the environment states no sample time, and an export needs one. Add the seconds that a step stands for, "
            f"as in `sample_time_s = 0.02`, under [plant.parameters] in {run.folder / 'config.toml'}, and export again"
        )
    if stated.sample_time_s == policy.signature.sample_time_s:
        return policy
    return policy.replace(signature=policy.signature.replace(sample_time_s=stated.sample_time_s, timed=True))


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
    command += ["--log", str(Path.cwd() / f"xilrl-{name}.log")]
    on_windows = kind == "windows" if kind else os.name == "nt"
    path = Path(out) / f"xilrl-{name}.{'xml' if on_windows else 'service'}"
    if path.exists():
        raise XilrlError(f"{path} already exists: move it away, or choose another --out")
    content = (windows_task if on_windows else systemd_unit)(name, command, str(Path.cwd()), getpass.getuser())
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path
