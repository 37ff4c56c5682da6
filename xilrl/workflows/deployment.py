"""Putting controllers on ECUs, and minions on rig PCs."""

import getpass
import os
import sys
import warnings
from collections.abc import Mapping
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
    run: str | Path,
    format: "Format",
    out: str | Path,
    *,
    name: str | None = None,
    trainable: bool = False,
    fmi: int | None = None,
    fallback: Mapping[str, float] | None = None,
    force: bool = False,
) -> list[Path]:
    """Write a checkpoint's controller as "c", "simulink", "fmu", "onnx" or "tflite". Returns the files."""
    source, checkpoint = find_checkpoint(run)
    if checkpoint.validation and checkpoint.validation.problem and not force:
        raise XilrlError(
            f"{run} failed its validation ({checkpoint.validation.problem}). "
            "Export another checkpoint, or this one with --force"
        )
    if (misses := misses_of(source, checkpoint)) and not force:
        raise XilrlError(f"{run} misses its requirements: {misses[0]}. --force exports it all the same")
    if trainable and fallback:
        raise XilrlError("a trainable block has the rig file's fallbacks: state them there, and not with --fallback")
    from xilrl.deploy.export import render, write_files
    from xilrl.deploy.package import Package
    from xilrl.workflows.handover import cautions, origin_of, with_limits

    policy = _with_real_sample_time(source, checkpoint)
    if not trainable:  # The trainable block is given its rig's limits by the minion.
        policy = with_limits(policy, checkpoint, fallback or {})
    package = Package(policy, checkpoint.coverage, origin_of(source, checkpoint), name, trainable)
    files = render(package, format, fmi)
    if trainable and format != "c":
        from xilrl.minion.rigs.draft_block import draft_for_wrapped_block

        files[f"{package.prefix}_rig.toml"] = draft_for_wrapped_block(package, as_fmu=format == "fmu").encode()
    written = write_files(files, Path(out))
    for caution in cautions(str(run), package, checkpoint, fallback or {}):
        warnings.warn(caution, stacklevel=2)
    return written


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
