"""Where an exported controller comes from, and what evidence there is for it."""

from importlib.metadata import PackageNotFoundError, version
from typing import Literal

from pydantic import Field

from xilrl.protocol.record import Record


def _tool() -> str:
    try:
        return f"xilrl {version('xilrl')}"
    except PackageNotFoundError:
        return "xilrl, from a checkout that is not installed"


class Origin(Record):
    tool: str = Field(default_factory=_tool)
    run: str | None = None
    """The name of its folder. None for a policy that comes from no run."""
    run_id: str | None = None
    cycle: int | None = None
    checkpoint_policy: str | None = None
    """The checkpoint's hash. A rig's limits or another fallback give the export one of its own."""
    validated_on: Literal["model", "virtual rig", "hardware", "unnamed rig"] | None = None
    rig: str | None = None
    validation_problem: str | None = None
    missed_requirements: tuple[str, ...] | None = None
    verify: Literal["passed", "failed", "not verified"] = "not verified"

    def lines(self) -> list[str]:
        """They still need `ascii_text` or `xml_text`."""
        lines = [f"Exported by: {self.tool}"]
        if self.run is not None:
            lines.append(f"Run: {self.run} (id {self.run_id})")
            lines.append(f"Checkpoint: cycle {self.cycle}, policy {self.checkpoint_policy}")
        rig = f" '{self.rig}'" if self.rig else ""
        problem = f", where it FAILED: {self.validation_problem}" if self.validation_problem else ""
        lines.append(f"Validated on: {self.validated_on}{rig}{problem}" if self.validated_on else "Never validated")
        lines += [f"It MISSES the requirement {one}" for one in self.missed_requirements or ()]
        return [*lines, f"xilrl verify: {self.verify}"]
