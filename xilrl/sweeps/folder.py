"""A sweep's folder, with its plan and the table of how far its trials have come. docs/sweeps.md has the layout."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import Literal, Self

from pydantic import JsonValue

from xilrl.disk import require_empty, write_atomically
from xilrl.errors import XilrlError
from xilrl.locks import exclusive
from xilrl.protocol.record import Record
from xilrl.runs.archive import Versioned
from xilrl.runs.folder import Run
from xilrl.sweeps.objective import Figures, Objective
from xilrl.sweeps.space import Axis, Values

_COMFORT = "The runs in its trials folder are not affected"


class Placement(Record):
    ray: str | None = None
    parallel: int | None = None
    """Trials at a time. By default as many as there are CPUs for."""
    minions: int = 1
    """For each trial, which takes as many CPUs."""


class Plan(Versioned):
    version: int = 1
    workdir: str
    """Where the sweep was started. File names in the space and in the plant's parameters count from there."""
    overrides: dict[str, JsonValue]
    space: dict[str, Axis]
    settings: int
    """How many to try. A grid lists them all in the table at the start, and a search adds them one by one."""
    seeds: list[int]
    parent: str | None
    plants: list[str]
    fingerprints: dict[str, str | None] = {}  # noqa: RUF012  # pydantic copies defaults.
    """By plant. Trials on two versions of one would be ranked as if they had had the same test."""
    yardstick: Objective
    """The stored name of `objective`."""
    same_validation: bool
    """False where the varied keys change the test itself, and not only the agent that takes it."""
    early_stop: bool
    placement: Placement

    @property
    def objective(self) -> Objective:
        return self.yardstick

    def overrides_for(self, values: Values, seed: int) -> Values:
        """What turns the sweep's base config into a trial's."""
        return self.overrides | values | {"seed": seed}


class Trial(Record):
    setting: int
    """Counts from 1."""
    seed: int
    state: Literal["waiting", "running", "finished", "stopped", "failed"] = "waiting"
    share_done: float = 0.0
    validated: bool = False
    """Whether it has had a validation, complete or not."""
    figures: Figures = {}  # noqa: RUF012  # pydantic copies defaults.
    """Of the run's best checkpoint."""
    reference: Figures = {}  # noqa: RUF012
    marks: tuple[float | None, ...] = ()
    """Its merit at each milestone that it has passed. None where no validation had been complete."""
    problem: str | None = None

    @property
    def name(self) -> str:
        return f"{self.setting:03d}-seed{self.seed}"

    @property
    def is_over(self) -> bool:
        return self.state not in ("waiting", "running")


class TrialTable(Versioned):
    version: int = 1
    settings: list[Values]
    trials: dict[str, Trial]
    """By name."""
    problem: str | None = None
    """Why Ray could not run the trials."""

    @property
    def is_over(self) -> bool:
        return all(trial.is_over for trial in self.trials.values())

    def add(self, values: Values, seeds: list[int]) -> None:
        self.settings.append(values)
        for seed in seeds:
            self.enter(Trial(setting=len(self.settings), seed=seed))

    def enter(self, trial: Trial) -> None:
        self.trials[trial.name] = trial

    def by_setting(self) -> dict[int, list[Trial]]:
        groups: dict[int, list[Trial]] = {}
        for trial in self.trials.values():
            groups.setdefault(trial.setting, []).append(trial)
        return groups


class Sweep:
    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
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
        return Run(self.folder / "trials" / trial.name)

    def plan(self) -> Plan:
        return Plan.read(self._plan_file, _COMFORT)

    def write_plan(self, plan: Plan) -> None:
        write_atomically(self._plan_file, plan.model_dump_json(indent=1).encode())

    def table(self) -> TrialTable:
        return TrialTable.read(self._table_file, _COMFORT)

    def write_table(self, table: TrialTable) -> None:
        write_atomically(self._table_file, table.model_dump_json().encode())
