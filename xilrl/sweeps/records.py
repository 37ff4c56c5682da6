"""What a sweep stores: the plan that it was started with, and the table of how far it has come."""

from typing import Literal

from pydantic import JsonValue

from xilrl.protocol.record import Record
from xilrl.runs.archive import Versioned
from xilrl.sweeps.objective import Figures, Objective
from xilrl.sweeps.space import Axis, Values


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
