"""A sweep's folder. docs/sweeps.md describes its layout."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import Self

from xilrl.disk import require_empty, write_atomically
from xilrl.errors import XilrlError
from xilrl.locks import exclusive
from xilrl.runs.folder import Run
from xilrl.sweeps.records import Plan, Trial, TrialTable

_COMFORT = "The runs in its trials folder are not affected"


class Sweep:
    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        self.trial_folder = self.folder / "trials"
        self.base_file = self.folder / "base.toml"
        self.best_file = self.folder / "best.toml"
        self.ranking_file = self.folder / "ranking.csv"
        self.page_file = self.folder / "report.html"
        self.log_file = self.folder / "ray.log"
        self._plan_file = self.folder / "sweep.json"
        self._table_file = self.folder / "trials.json"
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
        require_empty(self.folder, "--out", but=self._lock_file)

    def create(self, plan: Plan, table: TrialTable, base: bytes) -> None:
        self.check_vacant()
        write_atomically(self.base_file, base)
        self.write_table(table)
        self.write_plan(plan)

    def locked(self) -> AbstractContextManager[None]:
        return exclusive(self._lock_file, f"the sweep in {self.folder} is running already: `xilrl status` shows it")

    def run(self, trial: Trial) -> Run:
        return Run(self.trial_folder / trial.name)

    def plan(self) -> Plan:
        return Plan.read(self._plan_file, _COMFORT)

    def write_plan(self, plan: Plan) -> None:
        write_atomically(self._plan_file, plan.model_dump_json(indent=1).encode())

    def table(self) -> TrialTable:
        return TrialTable.read(self._table_file, _COMFORT)

    def write_table(self, table: TrialTable) -> None:
        write_atomically(self._table_file, table.model_dump_json().encode())
