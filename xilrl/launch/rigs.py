"""A stage's rig: what it offers, whether it suits, and the virtual one that stands in for it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, Self

from xilrl.config.schema import Config
from xilrl.errors import XilrlError
from xilrl.launch.plant import opened_plant, with_plant
from xilrl.launch.signatures import require_match
from xilrl.launch.spec import RunSpec
from xilrl.minion.rigs.bridges import describe_rig
from xilrl.minion.rigs.logbook import Logbook
from xilrl.minion.rigs.plant_rig import PlantRig
from xilrl.minion.rigs.rig_file import RigFile
from xilrl.minion.rigs.safety import ActionLimits
from xilrl.protocol.signature import Signature
from xilrl.virtual import launch


class RigTerms(NamedTuple):
    """What a rig offers. A plant class has to be built to tell, so it is asked once."""

    name: str
    described: RigFile | PlantRig
    signature: Signature
    limits: ActionLimits
    has_reference: bool

    @classmethod
    def of(cls, rig: str | Path, config: Config) -> Self:
        if isinstance(described := describe_rig(rig), RigFile):
            return cls(str(rig), described, described.signature, described.limits, described.settings.has_reference)
        with opened_plant(with_plant(config, rig)) as plant:
            return cls(str(rig), described, plant.signature, described.limits(plant), plant.has_reference)

    def require_usable(self, spec: RunSpec, *, trained: bool) -> None:
        """Refuse now what would otherwise be refused after the first rig hour."""
        require_match(spec.signature, self.signature, f"{self.name} serves another signature")
        if isinstance(self.described, RigFile):
            _require_fit(self.described.serving(spec.signature), spec.config)
        else:
            self.described.require_serves(spec.signature, has_reference=self.has_reference)
        Logbook(self.described).require_permission(trained=trained)


def _require_fit(file: RigFile, config: Config) -> None:
    rig = file.path
    settings = file.settings
    for name in (*(config.episodes.drive_cycles or []), *(config.validation.drive_cycles or [])):
        file.cycle_number(name)
    if settings.policy_on == "target" and settings.block and settings.block.hidden != config.algorithm.hidden:
        layers = " ".join(f"--hidden {width}" for width in config.algorithm.hidden)
        remedy = f"a new start with `{layers}`" if settings.handshake.virtual else "a new build"
        raise XilrlError(f"the RL block of {rig} needs algorithm.hidden = {settings.block.hidden}, or {remedy}")


def require_passed(rig: Path) -> None:
    from xilrl.minion.rigs.preflight import check_rig

    findings = check_rig(RigFile.read(rig), actuate=True)
    if failed := [f"{found.subject}: {found.text}" for found in findings if not found.passed]:
        raise XilrlError("\n  ".join([f"{rig} failed its check:", *failed]))


@contextmanager
def rehearsal_rig(folder: Path, spec: RunSpec) -> Iterator[str]:
    """The unpaced virtual rig, checked, for a HiL stage that was given no other."""
    setup = virtual_setup(folder, spec.config, hidden=None, paced=False, speed=None)
    with launch.running(setup) as rig:
        require_passed(rig)
        yield str(rig.absolute())


def virtual_setup(folder: str | Path, config: Config, hidden: Sequence[int] | None, **more: object) -> launch.Setup:
    if config.plant.name is None:
        raise XilrlError("the virtual rig needs a model: set plant.name")
    setup = {
        "folder": str(folder),
        "plant": config.plant.name,
        "parameters": config.plant.parameters,
        "gap": config.plant.gap or {},
        "cycles": [*(config.episodes.drive_cycles or []), *(config.validation.drive_cycles or [])],
        "speed_unit": config.episodes.speed_unit,
        "hidden": list(hidden or config.algorithm.hidden),
    }
    return launch.Setup.parse(setup | more, "the virtual rig")
