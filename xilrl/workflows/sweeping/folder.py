"""A sweep's folder. docs/sweeps.md describes its layout."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self, TypeVar

from filelock import FileLock, Timeout

from xilrl.disk import write_atomically
from xilrl.errors import XilrlError
from xilrl.runs.archive import check_version
from xilrl.runs.folder import Run
from xilrl.workflows.sweeping.records import VERSION, Ledger, Plan, Trial

_Stored = TypeVar("_Stored", Plan, Ledger)


class Sweep:
    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        self.trial_folder = self.folder / "trials"
        self.base_file = self.folder / "base.toml"
        self.best_file = self.folder / "best.toml"
        self.table_file = self.folder / "ranking.csv"
        self.page_file = self.folder / "report.html"
        self.log_file = self.folder / "ray.log"
        self._plan_file = self.folder / "sweep.json"
        self._ledger_file = self.folder / "trials.json"
        self._lock_file = self.folder / "sweep.lock"

    @classmethod
    def open(cls, folder: str | Path) -> Self:
        if not (sweep := cls(folder)).exists():
            raise XilrlError(f"{folder} is not a sweep's folder: it has no {sweep._plan_file.name}")
        return sweep

    def exists(self) -> bool:
        return self._plan_file.is_file()

    def check_vacant(self) -> None:
        if self.exists():
            raise XilrlError(
                f"{self.folder} already holds a sweep. Go on with `xilrl resume {self.folder}`, or choose another --out"
            )
        if self.folder.is_file() or any(path != self._lock_file for path in self.folder.glob("*")):
            raise XilrlError(f"{self.folder} exists and is not an empty folder: choose another --out")

    def create(self, plan: Plan, ledger: Ledger, base: bytes) -> None:
        self.check_vacant()
        write_atomically(self.base_file, base)
        self.write_ledger(ledger)
        self.write_plan(plan)

    @contextmanager
    def locked(self) -> Iterator[None]:
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            held = FileLock(self._lock_file).acquire(timeout=0.5)
        except Timeout:
            raise XilrlError(f"the sweep in {self.folder} is running already: `xilrl status` shows it") from None
        with held:
            yield

    def run(self, trial: Trial) -> Run:
        return Run(self.trial_folder / trial.name)

    def plan(self) -> Plan:
        return _read(Plan, self._plan_file)

    def write_plan(self, plan: Plan) -> None:
        write_atomically(self._plan_file, plan.model_dump_json(indent=1).encode())

    def ledger(self) -> Ledger:
        return _read(Ledger, self._ledger_file)

    def write_ledger(self, ledger: Ledger) -> None:
        write_atomically(self._ledger_file, ledger.model_dump_json().encode())


def _read(kind: type[_Stored], path: Path) -> _Stored:
    try:
        fields = json.loads(path.read_bytes())
        check_version(path, fields["version"], VERSION)
    except (FileNotFoundError, ValueError, KeyError, TypeError) as error:
        raise XilrlError(f"{path} is damaged ({error}). The runs in its trials folder are not affected") from None
    return kind.parse(fields, path)
