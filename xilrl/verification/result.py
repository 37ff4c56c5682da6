"""`verify.json`. docs/verify.md describes it."""

from contextlib import suppress
from typing import Self

from xilrl.errors import XilrlError
from xilrl.runs.archive import Versioned
from xilrl.runs.checkpoint import Checkpoint
from xilrl.runs.folder import Run
from xilrl.verification.criteria import Check, Robustness
from xilrl.verification.estimates import Estimate
from xilrl.verification.search import Worst
from xilrl.verification.sensors import RangeFlag, SensorFault

JSON_NAME, PAGE_NAME = "verify.json", "verify.html"


class Verification(Versioned):
    version: int = 1
    passed: bool
    cycle: int
    policy: str
    """The checkpoint's hash."""
    plant: str
    delay_margin_steps: dict[str, float | None]
    """Of `agent` and `reference`."""
    checks: tuple[Check, ...]
    caveats: tuple[str, ...]
    scenarios: int
    margin_scenarios: int
    requirements: tuple[Estimate, ...]
    mean_return: Estimate
    """It is held against the reference's, and has no say in `passed`."""
    worst: Worst
    agent: Robustness
    reference: Robustness | None
    sensor_faults: tuple[SensorFault, ...]
    range_flag: RangeFlag

    @classmethod
    def of(cls, run: Run, checkpoint: Checkpoint) -> Self | None:
        """The stored one, if it is readable and of this checkpoint's policy."""
        with suppress(XilrlError, OSError):
            stored = cls.read(run.folder / JSON_NAME)
            return stored if stored.policy == checkpoint.policy.hash else None
        return None

    @property
    def controllers(self) -> dict[str, Robustness]:
        return {"agent": self.agent} | ({"reference": self.reference} if self.reference else {})

    @property
    def missed(self) -> list[str]:
        return [check.name for check in self.checks if check.passed is False]

    @property
    def is_behind(self) -> bool:
        """Whether the agent's mean return is below the reference's."""
        ours, theirs = self.mean_return.agent, self.mean_return.reference
        return ours is not None and theirs is not None and ours < theirs

    @property
    def verdict(self) -> str:
        if not self.passed:
            return f"The agent fails verification in: {'; '.join(self.missed)}"
        return "The agent passes verification" + ", but its return is below the reference's" * self.is_behind
