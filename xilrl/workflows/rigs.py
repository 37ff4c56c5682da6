"""Checking and releasing rigs, and running the virtual one."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING

from xilrl.config.loading import load_config, presets
from xilrl.config.schema import Config
from xilrl.disk import read_toml, write_new
from xilrl.errors import XilrlError
from xilrl.minion.rigs.bridges import describe_rig
from xilrl.minion.rigs.logbook import Logbook
from xilrl.minion.rigs.rig_file import RigFile
from xilrl.minion.rigs.safety import ActionLimits
from xilrl.plants.catalogue import EXAMPLE_PLANT, find_plant
from xilrl.protocol.signature import Signature
from xilrl.virtual import launch
from xilrl.workflows.experiment import opened_plant, require_match, resolve

if TYPE_CHECKING:
    from xilrl.minion.rigs.preflight import Finding


def init_rig(plant: str | Path, folder: str | Path = ".") -> list[Path]:
    """Write a rig file for hardware, and the list of variables that the rig must provide. Returns the two files.

    `plant` is a plant's name or a config.
    """
    from xilrl.minion.rigs.draft import draft_files

    name = Path(str(plant).partition(".py:")[0]).stem
    return write_new(
        {Path(folder) / file: text for file, text in draft_files(name, resolve(_config_for(plant)).signature).items()}
    )


def check_rig(rig: str | Path, *, actuate: bool = False) -> list["Finding"]:
    """Try a rig. Only if all findings have passed with `actuate` may minions actuate it with this file."""
    if not isinstance(file := describe_rig(rig), RigFile):
        raise XilrlError(f"{rig} is a plant class, which has no watchdog to check: `xilrl evaluate --rig` tries it")
    from xilrl.minion.rigs import preflight

    return preflight.check_rig(file, actuate=actuate)


def release_rig(rig: str | Path) -> str | None:
    """Let a stopped rig run again. Returns why it was stopped, or None if it was not."""
    return Logbook(describe_rig(rig)).release()


def virtual_rig(
    folder: str | Path,
    *,
    plant: str | Path | None = None,
    gap: str | Path | None = None,
    paced: bool = True,
    speed: float | None = None,
    hidden: Sequence[int] | None = None,
) -> AbstractContextManager[Path]:
    """The virtual rig in a process of its own, for a `with` block. That gets the path of `folder/rig.toml`.

    `plant` is a plant's name or a config.
    """
    return launch.running(_setup(folder, _config_for(plant, gap), hidden=hidden, paced=paced, speed=speed))


def run_virtual_rig(
    folder: str | Path,
    *,
    plant: str | Path | None = None,
    gap: str | Path | None = None,
    paced: bool = True,
    speed: float | None = None,
    hidden: Sequence[int] | None = None,
    ports: tuple[int, int] = (0, 0),
    ready: Callable[[list[Path]], None] = lambda files: None,
    report: Callable[[str], None] = lambda event: None,
    stop: Event | None = None,
) -> None:
    """The virtual rig in this process, until `stop` is set. `ports` are those of XCP and CAN."""
    options = {"paced": paced, "speed": speed, "xcp_port": ports[0], "can_port": ports[1]}
    launch.run(_setup(folder, _config_for(plant, gap), hidden=hidden, **options), ready, report, stop or Event())


def rehearsal_rig(folder: Path, config: Config, signature: Signature) -> AbstractContextManager[Path]:
    """The unpaced virtual rig for a HiL stage that was given no other."""
    return launch.running(_setup(folder, config, hidden=None, paced=False, speed=None, signature=signature))


def require_usable(rig: str | Path, config: Config, signature: Signature, *, trained: bool) -> None:
    """Refuse now what would otherwise be refused after the first rig hour."""
    require_match(signature, rig_signature(rig, config), f"{rig} serves another signature")
    if isinstance(described := describe_rig(rig), RigFile):
        _require_fit(described, config, signature)
    Logbook(described).require_permission(trained=trained)


def hardware_of(config: Config) -> str | None:
    """The config's plant, if that is a rig."""
    return config.plant.name if config.plant.name and find_plant(config.plant.name).stage == "hil" else None


def rig_signature(rig: str | Path, config: Config) -> Signature:
    return _terms(rig, config)[0]


def rig_limits(rig: str | Path, config: Config) -> ActionLimits:
    return _terms(rig, config)[1]


def _terms(rig: str | Path, config: Config) -> tuple[Signature, ActionLimits]:
    if isinstance(described := describe_rig(rig), RigFile):
        return described.signature, described.limits
    with opened_plant(_with_plant(config, rig)) as plant:
        return plant.signature, described.limits(plant)


def _with_plant(config: Config, plant: str | Path) -> Config:
    return config.replace(plant=config.plant.replace(name=str(plant), gap=None))


def _require_fit(file: RigFile, config: Config, signature: Signature) -> None:
    rig = file.path
    settings = file.settings
    for name in (*(config.episodes.drive_cycles or []), *(config.validation.drive_cycles or [])):
        file.cycle_number(name)
    if settings.policy_on == "target" and settings.block and settings.block.hidden != config.algorithm.hidden:
        raise XilrlError(f"the RL block of {rig} needs algorithm.hidden = {settings.block.hidden}, or a new build")
    if settings.policy_on == "target" and signature.actions != file.signature.actions:
        raise XilrlError(
            f"the agent was trained for other action ranges, and the RL block of {rig} has them built in: give the rig "
            'file the agent\'s [signature] with its `span` and build the block anew, or use policy_on = "pc"'
        )


def require_passed(rig: Path) -> None:
    if failed := [f"{found.subject}: {found.text}" for found in check_rig(rig, actuate=True) if not found.passed]:
        raise XilrlError("\n  ".join([f"{rig} failed its check:", *failed]))


def _config_for(source: str | Path | None, gap: str | Path | None = None) -> Config:
    """Of a config or a plant's name. An FMU's description is a TOML file too, and names its `fmu`."""
    name = str(source or EXAMPLE_PLANT)
    is_config = name in presets() or (name.lower().endswith(".toml") and "fmu" not in read_toml(Path(name)))
    config = load_config(name) if is_config or name.startswith("gym:") else _with_plant(Config(), name)
    return config.replace(plant=config.plant.replace(gap=read_toml(Path(gap)))) if gap else config


def _setup(folder: str | Path, config: Config, hidden: Sequence[int] | None, **more: object) -> launch.Setup:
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
