"""From a plant's name to the plant."""

import importlib.util
import inspect
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib.metadata import entry_points
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

from xilrl.errors import XilrlError, suggest
from xilrl.plants import fingerprint
from xilrl.plants.gap import Gap, Tables, merged
from xilrl.plants.plant import Plant
from xilrl.plants.values import declaration_problems
from xilrl.plants.watchdog import PlantHungError, Watchdog
from xilrl.protocol.job import Stage
from xilrl.protocol.signature import Signature
from xilrl.protocol.view import PlantView

BUILT_IN_PLANTS = {
    "egr": "xilrl.plants.egr.plant:EgrPlant",
    "hev": "xilrl.plants.hev.plant:HevPlant",
    "pendulum": "xilrl.plants.gym:Pendulum",
}
EXAMPLE_PLANT = "egr"
"""What the virtual rig holds unless it is given another."""
ENTRY_POINT_GROUP = "xilrl.plants"
_PLANTS_WITH_A_VIEW = ("egr", "hev")
_LONGEST_PATIENCE_S = 1_000_000
_plant_folders: set[str] = set()


class PlantMaker(NamedTuple):
    name: str
    build: Callable[..., Plant]
    fingerprint: Callable[[], str]
    """Of what `build` would make now: Python is read once, and an FMU each time."""
    stage: Stage = "mil"
    hang_after_s: float | None = None
    may_hang: bool = True
    """Built-in plants do not, and an FMU has a process and a timeout of its own."""

    def __call__(self, parameters: Mapping[str, Any], gap: Tables | None = None) -> Plant:
        if gap is None:
            return self._built(parameters)
        from xilrl.plants.imperfect import with_gap

        own = Gap.parse({"plant": gap.get("plant", {})}, "the gap").plant
        with ExitStack() as otherwise:
            otherwise.callback(
                (plant := self._built(merged(parameters, own), "plant.parameters and the gap's [plant]")).close
            )
            model = with_gap(plant, gap)
            otherwise.pop_all()
        return model

    def _built(self, parameters: Mapping[str, Any], source: str = "plant.parameters") -> Plant:
        try:
            inspect.signature(self.build).bind(**parameters)
        except TypeError as error:
            raise XilrlError(f"{source} do not suit {self.name}: {error}") from None
        with users_code(f"{self.name} could not be set up"), Watchdog(self.hang_after_s).watching("set-up"):
            plant = self.build(**parameters)
        if problems := declaration_problems(plant):
            raise XilrlError(f"{self.name}: {'; '.join(problems)}")
        return plant


def find_plant(name: str) -> PlantMaker:
    """A built-in plant, `gym:ID`, `FILE.py`, `FILE.py:Class`, an FMU's `FILE.toml`, or an entry point."""
    file, class_name = _split_class(name)
    digest = fingerprint.digest(name)
    if name.startswith("gym:"):
        build = partial(resolve_name("xilrl.plants.gym:GymPlant"), name.removeprefix("gym:"))
        return PlantMaker(name, build, lambda: digest)
    if name.lower().endswith(".toml"):
        build = partial(resolve_name("xilrl.plants.fmu.plant:FmuPlant"), Path(name))
        return PlantMaker(name, build, partial(fingerprint.of_fmu, Path(name)), may_hang=False)
    if name.lower().endswith(".fmu"):
        raise XilrlError(f"{name}: name the TOML file that describes this FMU's signals (see docs/fmu-plants.md)")
    if name in BUILT_IN_PLANTS:
        kind = resolve_name(BUILT_IN_PLANTS[name])
    elif file.endswith(".py"):
        kind = _class_in_file(Path(file), class_name)
        digest = fingerprint.of_python(Path(file), kind.__name__)
    else:
        installed = entry_points(group=ENTRY_POINT_GROUP)
        if name not in installed.names:
            raise XilrlError(f"unknown plant '{name}': {suggest(name, [*BUILT_IN_PLANTS, *installed.names])}")
        with Watchdog().watching("import"):
            kind = installed[name].load()
    if kind.stage not in ("mil", "hil"):
        raise XilrlError(f'{name}: `stage` must be "mil" or "hil", not {kind.stage!r}')
    patience_s = kind.hang_after_s
    if patience_s is not None and not (isinstance(patience_s, int | float) and 0 < patience_s <= _LONGEST_PATIENCE_S):
        raise XilrlError(
            f"{name}: `hang_after_s` must be above 0 and at most {_LONGEST_PATIENCE_S}, not {patience_s!r}"
        )
    return PlantMaker(name, kind, lambda: digest, kind.stage, patience_s, may_hang=name not in BUILT_IN_PLANTS)


def built_in_view(name: str | None, parameters: Mapping[str, Any], signature: Signature) -> PlantView | None:
    """Of the built-in plant with this name or these signals, so that a rig or an FMU of it is shown as it is."""
    for built_in in _PLANTS_WITH_A_VIEW:
        kind: type[Plant] = resolve_name(BUILT_IN_PLANTS[built_in])
        if name == built_in:
            return kind(**parameters).report_view()
        if not signature.mismatches(kind.signature) and (view := kind().report_view()):
            return view.replace(operating_map=None)  # It would be that of other components.
    return None


def plant_file(name: str) -> Path | None:
    """The user's file that a plant's name stands for. None for a plant that is installed."""
    file, _ = _split_class(name)
    return Path(file) if file.lower().endswith((".py", ".toml")) and not name.startswith("gym:") else None


def _split_class(name: str) -> tuple[str, str]:
    file, _, class_name = name.rpartition(":") if ".py:" in name else (name, "", "")
    return file, class_name


def _class_in_file(path: Path, class_name: str) -> type[Plant]:
    if not path.is_file():
        raise XilrlError(f"there is no plant file {path}")
    spec = importlib.util.spec_from_file_location(f"xilrl_plant_{path.stem}", path)
    assert spec
    assert spec.loader
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    _offer_neighbours(str(path.resolve().parent))
    try:
        with Watchdog().watching("import"):
            spec.loader.exec_module(module)
    except PlantHungError as error:
        raise XilrlError(f"{path} could not be loaded: {error}") from None
    except Exception:
        raise XilrlError(f"{path} could not be loaded:\n{users_traceback()}") from None
    classes = {
        name: kind
        for name, kind in inspect.getmembers(module, inspect.isclass)
        if issubclass(kind, Plant) and (class_name or kind.__module__ == spec.name)
    }
    if class_name and class_name not in classes:
        raise XilrlError(f"{path} has no plant class '{class_name}': {suggest(class_name, classes)}")
    if not class_name and len(classes) != 1:
        raise XilrlError(f"{path} defines {len(classes)} subclasses of xilrl.Plant: name one, as in {path}:MyPlant")
    return classes[class_name or next(iter(classes))]


def _offer_neighbours(folder: str) -> None:
    """A plant may import from its folder. That comes after installed packages, and before earlier plants' folders."""
    if folder in sys.path and folder not in _plant_folders:
        return
    _plant_folders.add(folder)
    others = [entry for entry in sys.path if entry in _plant_folders and entry != folder]
    sys.path[:] = [*(entry for entry in sys.path if entry not in _plant_folders), folder, *others]


@contextmanager
def users_code(complaint: str) -> Iterator[None]:
    """Turn what a user's plant raises into an error with their traceback. Our own errors pass as they are."""
    try:
        yield
    except XilrlError:
        raise
    except Exception:
        raise XilrlError(f"{complaint}:\n{users_traceback()}") from None


def users_traceback() -> str:
    """The current exception without our own frames."""
    report = traceback.TracebackException(*sys.exc_info())
    report.stack[:] = [
        frame for frame in report.stack if frame.filename != __file__ and "<frozen" not in frame.filename
    ]
    return "".join(report.format()).rstrip()
