"""Starting and resuming runs."""

from pathlib import Path

from xilrl.config.loading import Overrides
from xilrl.errors import XilrlError
from xilrl.launch.launcher import Watch
from xilrl.launch.training import resume_run, start_run
from xilrl.runs.folder import Launch, Run
from xilrl.runs.status import Status
from xilrl.sweeps.cluster.nodes import ray_nodes


def train(
    config: str | Path,
    out: str | Path,
    *,
    overrides: Overrides | None = None,
    minions: int | None = None,
    parent: str | Path | None = None,
    rig: str | Path | None = None,
    ray: str | None = None,
    watch: Watch | None = None,
) -> Status:
    """Train with a master and its own minions: on this machine, or on the Ray cluster at `ray`.

    `parent` is a checkpoint to start from, `rig` a rig file.
    """
    launch = Launch(minions=minions, rig=_absolute(rig), ray=ray)
    return start_run(Run(out), config, overrides, launch, parent, watch, ray_nodes)


def run_master(
    config: str | Path,
    out: str | Path,
    listen: str,
    *,
    overrides: Overrides | None = None,
    parent: str | Path | None = None,
    keys: str | Path | None = None,
    watch: Watch | None = None,
) -> Status:
    """Train with the invited minions that connect to `listen`."""
    return start_run(Run(out), config, overrides, Launch(listen=listen, keys=_absolute(keys)), parent, watch)


def resume(
    run: str | Path,
    *,
    overrides: Overrides | None = None,
    listen: str | None = None,
    keys: str | Path | None = None,
    minions: int | None = None,
    rig: str | Path | None = None,
    ray: str | None = None,
    watch: Watch | None = None,
) -> Status:
    """Go on where a run stopped, with the minions that it had unless `listen`, `minions`, `rig` or `ray` differ."""
    if listen and (minions is not None or rig or ray):
        raise XilrlError(f"give --listen or {'--rig' if rig else '--ray' if ray else '--minions'}, not both")
    asked = Launch(listen=listen, keys=_absolute(keys), minions=minions, rig=_absolute(rig), ray=ray)
    return resume_run(Run.open(run), overrides, asked, watch, ray_nodes)


def _absolute(path: str | Path | None) -> str | None:
    return str(Path(path).absolute()) if path else None
