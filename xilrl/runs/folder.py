"""A run's folder. docs/runs.md describes its layout."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Self

import tomli_w
from pydantic import Field

from xilrl.config.loading import Overrides, load_config
from xilrl.config.schema import Config
from xilrl.disk import require_empty, write_atomically
from xilrl.errors import XilrlError
from xilrl.locks import exclusive, is_held
from xilrl.protocol.job import Id
from xilrl.protocol.record import Record
from xilrl.protocol.signature import Signature
from xilrl.protocol.timing import RigIdentity
from xilrl.runs.archive import Versioned
from xilrl.runs.checkpoint import Checkpoint
from xilrl.runs.inheritance import Inheritance
from xilrl.runs.status import Status


class Launch(Record):
    """How a run finds its minions: it listens for invited ones, or starts some of its own."""

    listen: str | None = None
    keys: str | None = None
    minions: int | None = None
    rig: str | None = None
    """The rig file or plant class of its one minion. A HiL stage without one starts the virtual rig."""
    ray: str | None = None
    """The Ray cluster on which it starts its own."""


class RunInfo(Versioned):
    version: int = 1
    """Of the folder's layout and of its text files."""
    id: Id
    signature: Signature
    parent: str | None = None
    inheritance: Inheritance | None = None
    trained: bool = False
    """Whether the parent's policy had passed a validation."""
    explore: dict[str, float] = Field(default_factory=dict)
    """What the model showed to be affordable on a rig, by action."""
    probed_steps: int = 0
    """That finding its settings took. They count as training steps."""
    launch: Launch
    fingerprint: Id | None = None
    """Of the plant. Where the master has no file of it, the first minion tells."""
    rig: RigIdentity | None = None
    """The one that drives all validations of a HiL stage: the first that was ready."""


class Run:
    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        self.metrics_file = self.folder / "metrics.csv"
        self.episode_folder = self.folder / "episodes"
        self.inherited_folder = self.folder / "inherited"
        self.drive_folder = self.folder / "drives"
        self.report_file = self.folder / "report.html"
        self.comparison_file = self.folder / "comparison.html"
        self.tensorboard_folder = self.folder / "tensorboard"
        self.replay_folder = self.folder / "replay"
        self.minion_folder = self.folder / "minions"
        self.virtual_rig_folder = self.folder / "virtual-rig"
        self.parent_file = self.folder / "parent.safetensors"
        self.pause_file = self.folder / "pause"
        self._info_file = self.folder / "run.json"
        self._status_file = self.folder / "status.json"
        self._lock_file = self.folder / "master.lock"

    @classmethod
    def open(cls, folder: str | Path) -> Self:
        run = cls(folder)
        if not run._info_file.is_file():
            raise XilrlError(f"{folder} is not a run folder: it has no {run._info_file.name}")
        run.info()
        return run

    def check_vacant(self) -> None:
        if self._info_file.exists():
            raise XilrlError(
                f"{self.folder} already holds a run. Go on with `xilrl resume {self.folder}`, or choose another --out"
            )
        require_empty(self.folder, "--out", but=self._lock_file)

    def create(self, info: RunInfo, config: Config, files: Mapping[str, bytes], parent: Checkpoint | None) -> None:
        """`files` are further inputs that the run must not lose, by their path in the folder."""
        self.check_vacant()
        (self.folder / "checkpoints").mkdir()
        for name, content in files.items():
            (self.folder / name).parent.mkdir(exist_ok=True)
            write_atomically(self.folder / name, content)
        if parent:
            parent.write(self.parent_file)
        self.write_config(config)
        self.write_info(info)

    def locked(self) -> AbstractContextManager[None]:
        """Be the run's only master."""
        return exclusive(self._lock_file, f"another master is using {self.folder}: stop it, or `xilrl pause` it")

    def has_master(self) -> bool:
        return is_held(self._lock_file)

    def info(self) -> RunInfo:
        return RunInfo.read(self._info_file)

    def write_info(self, info: RunInfo) -> None:
        write_atomically(self._info_file, info.model_dump_json(indent=1).encode())

    def config(self, overrides: Overrides | None = None) -> Config:
        return load_config(self.folder / "config.toml", overrides)

    def write_config(self, config: Config) -> None:
        tree = config.model_dump(exclude_none=True)
        for section in ("episodes", "validation"):
            cycles = [Path(name) for name in tree[section].get("drive_cycles", [])]
            # Files in the folder are named from it, so that the folder can be moved.
            inside = self.folder.absolute()
            tree[section]["drive_cycles"] = [
                (path.relative_to(inside) if path.is_relative_to(inside) else path).as_posix() for path in cycles
            ]
        write_atomically(self.folder / "config.toml", tomli_w.dumps(tree).encode())

    def status(self) -> Status:
        with suppress(OSError, ValueError):  # It is only a view, and the next master rewrites it.
            status = Status.model_validate_json(self._status_file.read_bytes())
            if status.state in ("running", "pausing") and not self.has_master():
                return status.replace(state="stopped", activity="the master was killed", minions=(), time_left_s=None)
            return status
        return Status(state="running" if self.has_master() else "stopped")

    def write_status(self, status: Status) -> None:
        with suppress(OSError):  # A full disk is for the next checkpoint to report.
            write_atomically(self._status_file, status.model_dump_json().encode(), durable=False)
