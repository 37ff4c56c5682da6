"""Describing, checking and releasing rigs, and running the virtual one."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Any

from xilrl.config.loading import load_config, presets
from xilrl.config.schema import Config
from xilrl.disk import read_toml, write_new
from xilrl.errors import XilrlError
from xilrl.launch.plant import with_plant
from xilrl.launch.rigs import virtual_setup
from xilrl.launch.spec import resolve
from xilrl.minion.rigs.bridges import describe_rig
from xilrl.minion.rigs.logbook import Logbook
from xilrl.minion.rigs.rig_file import RigFile
from xilrl.plants.catalogue import EXAMPLE_PLANT
from xilrl.virtual import launch

if TYPE_CHECKING:
    from xilrl.minion.rigs.preflight import Finding


def rig_variables(*files: str | Path, node: str | None = None) -> dict[str, dict[str, Any]]:
    """What A2L and DBC files offer: for each name its `unit`, `factor`, `offset` and so on, or its `problem`.

    `node` is our name in a DBC file, which decides what is `writable`.
    """
    from xilrl.minion.rigs.offers import Offers

    return Offers([*map(Path, files)], node).variables


def init_rig(
    plant: str | Path, folder: str | Path = ".", *, files: Sequence[str | Path] = (), node: str | None = None
) -> list[Path]:
    """Write a rig file for hardware, and the list of variables that the rig must provide. Returns the two files.

    `plant` is a plant's name or a config. The mapping is drafted from the rig's A2L or DBC `files`, if there are any.
    """
    from xilrl.minion.rigs.draft import draft_files
    from xilrl.minion.rigs.offers import Offers

    name, offers = Path(str(plant).partition(".py:")[0]).stem, Offers([*map(Path, files)], node)
    texts = draft_files(name, resolve(_config_for(plant)).signature, offers if files else None, Path(folder))
    return write_new({Path(folder) / file: text for file, text in texts.items()})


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
    return launch.running(virtual_setup(folder, _config_for(plant, gap), hidden=hidden, paced=paced, speed=speed))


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
    launch.run(virtual_setup(folder, _config_for(plant, gap), hidden=hidden, **options), ready, report, stop or Event())


def _config_for(source: str | Path | None, gap: str | Path | None = None) -> Config:
    """Of a config or a plant's name. An FMU's description is a TOML file too, and names its `fmu`."""
    name = str(source or EXAMPLE_PLANT)
    is_config = name in presets() or (name.lower().endswith(".toml") and "fmu" not in read_toml(Path(name)))
    config = load_config(name) if is_config or name.startswith("gym:") else with_plant(Config(), name)
    return config.replace(plant=config.plant.replace(gap=read_toml(Path(gap)))) if gap else config
