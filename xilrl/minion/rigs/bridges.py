"""From what users name as a rig, a rig file or a plant class, to its logbook and its bridge."""

from functools import lru_cache
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, cast

from xilrl.errors import XilrlError
from xilrl.minion.rigs import catalogue
from xilrl.minion.rigs.logbook import Logbook
from xilrl.minion.rigs.plant_rig import PlantRig
from xilrl.minion.rigs.rig_file import RigFile
from xilrl.plants.catalogue import find_plant, plant_file
from xilrl.plants.plant import Plant
from xilrl.protocol.job import Task

if TYPE_CHECKING:
    from xilrl.minion.rigs.bridge import Bridge


def describe_rig(source: str | Path) -> RigFile | PlantRig:
    """Nothing is connected."""
    name = str(source)
    if name.lower().endswith(".toml") or (Path(name).is_file() and not name.endswith(".py")):
        return RigFile.read(source)
    if (maker := find_plant(name)).stage != "hil":
        raise XilrlError(f'{name} is no rig: name a rig file, or a plant class with stage = "hil"')
    return PlantRig.of(cast(type[Plant], maker.build), name)


def open_bridge(source: str | Path, task: Task, stop: Event | None = None) -> "Bridge":
    # Only now, so that a mistake is reported without waiting for numba.
    from xilrl.minion.rigs.plant_bridge import PlantBridge
    from xilrl.minion.rigs.wired_bridge import WiredBridge

    if isinstance(rig := describe_rig(source), RigFile):
        return WiredBridge(rig, task.signature, trained=task.trained, explore=task.explore, stop=stop)
    maker, file = find_plant(rig.source), plant_file(rig.source)
    as_saved = lru_cache(1)(lambda _: cast(PlantRig, describe_rig(rig.source)))  # Reading a class runs its file.

    def describe() -> PlantRig:
        return as_saved(file.read_bytes() if file and file.is_file() else None)

    return PlantBridge(
        lambda: maker(task.parameters), describe, task.signature, trained=task.trained, explore=task.explore, stop=stop
    )


def require_ready(source: str | Path) -> None:
    """What can be refused without a master is refused now."""
    if isinstance(rig := describe_rig(source), RigFile):
        catalogue.find_driver(rig.settings.driver)
    Logbook(rig).require_ready()
