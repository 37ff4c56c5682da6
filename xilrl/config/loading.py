"""From a TOML file or a preset, and overrides, to a checked config."""

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from xilrl.config.schema import ALGORITHMS, Config, PlantChoice
from xilrl.config.variation import without
from xilrl.disk import read_toml
from xilrl.errors import XilrlError, suggest

Overrides = Mapping[str, Any]
"""Values by dotted key, such as `{"algorithm.lr": 1e-4}`."""

PRESET_FOLDER = Path(__file__).parent / "presets"
_FILE_KEYS = ("plant.name", "episodes.drive_cycles", "validation.drive_cycles")
_RANGE_TABLES = ("vary", "algorithm.perturb")  # An empty one switches them off. Other tables are changed key by key.
_DEEPEST_TABLE = 5
_FILE_NAME = re.compile(r"(?!gym:).*\.\w+(:\w+)?")


def presets() -> list[str]:
    return sorted(path.stem for path in PRESET_FOLDER.glob("*.toml") if path.stem != "gym")


def preset_file(name: str) -> Path:
    if name.startswith("gym:"):
        return PRESET_FOLDER / "gym.toml"
    if name not in presets():
        raise XilrlError(f"'{name}' is neither a preset nor a file: {suggest(name, [*presets(), 'gym:ID'])}")
    return PRESET_FOLDER / f"{name}.toml"


def config_path(source: str | Path) -> Path:
    is_file = isinstance(source, Path) or Path(source).is_file() or source.endswith(".toml")
    return Path(source) if is_file else preset_file(str(source))


def parse_override(text: str) -> tuple[str, Any]:
    """`a.b=VALUE`."""
    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        raise XilrlError(f"--set {text}: write KEY=VALUE, such as algorithm.lr=1e-4")
    return key.strip(), parse_value(value)


def parse_value(text: str) -> Any:
    """A TOML value. Text needs no quotes, which shells would eat."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except (tomllib.TOMLDecodeError, RecursionError):
        return text.strip()


def parse_values(text: str) -> list[Any]:
    """A TOML array, with or without its brackets and quotes."""
    for attempt in (text, f"[{text}]"):
        if isinstance(values := parse_value(attempt), list):
            return values
    return [parse_value(word) for word in re.sub(r"^\[(.*)]$", r"\1", text.strip()).split(",")]


def load_config(source: str | Path, overrides: Overrides | None = None) -> Config:
    """Files that the config names count from its own folder, and those in `overrides` from the current one."""
    overrides = dict(overrides or {})
    path = config_path(source)
    tree = read_toml(path)
    _refuse_stray_requirements(tree, source)
    if str(source).startswith("gym:"):
        tree["plant"] = {"name": source}
    _anchor_files(tree, path.parent)
    plant = tree["plant"]
    if gap_is_given := isinstance(overrides.get("plant.gap"), str | Path):
        plant["gap"] = _read_gap(Path(overrides.pop("plant.gap")))
    elif isinstance(plant.get("gap"), str):
        plant["gap"] = _read_gap(path.parent / plant["gap"])
    _pin(tree, overrides, gap_is_given)
    # Once to choose the algorithm and change its table, and again to overrule that table.
    _assign_all(tree, overrides)
    _choose_algorithm(tree, source)
    _assign_all(tree, overrides)
    for name in ALGORITHMS:
        tree["algorithm"].pop(name, None)
    _anchor_files(tree, Path.cwd())
    algorithm = tree["algorithm"]
    tree["algorithm"] = ALGORITHMS[algorithm["name"]].parse(algorithm, source, within="algorithm")
    return Config.parse(tree, source)


def _refuse_stray_requirements(tree: Mapping[str, Any], source: object, within: str = "") -> None:
    """TOML gives a line to the table above it, and a plant that takes any parameter would swallow this one."""
    if within and re.search("[<>]=|[≤≥]", str(tree.get("require"))):
        raise XilrlError(f"{source}: `require` stands in the table [{within[:-1]}]: move it above the first table")
    for key, table in tree.items():
        if isinstance(table, Mapping) and within.count(".") < _DEEPEST_TABLE:
            _refuse_stray_requirements(table, source, f"{within}{key}.")


def _pin(tree: dict[str, Any], overrides: Overrides, gap_is_given: bool) -> None:
    """What the command line says of the plant holds in every episode, so the file's range for it goes."""
    if "vary" not in tree:
        return
    _assign_all(stated := dict[str, Any](), overrides)
    plant = _table(stated, ["plant"])
    for values in ({"plant": plant.get("parameters")}, tree["plant"]["gap"] if gap_is_given else plant.get("gap")):
        tree["vary"] = without(_table(tree, ["vary"]), values)
    if "name" in plant and Path(str(plant["name"])).name != Path(str(tree["plant"].get("name"))).name:
        tree["vary"].pop("plant", None)


def _choose_algorithm(tree: dict[str, Any], source: object) -> None:
    """A table such as `[algorithm.td3]` holds settings that count only when that algorithm is chosen."""
    algorithm = _table(tree, ["algorithm"])
    name = algorithm.setdefault("name", "ppo")
    if not isinstance(name, str) or name not in ALGORITHMS:
        raise XilrlError(f"{source}: algorithm.name: unknown algorithm {name!r}: {suggest(str(name), ALGORITHMS)}")
    algorithm.update(_table(tree, ["algorithm", name]))


def _table(tree: dict[str, Any], path: list[str]) -> dict[str, Any]:
    for depth, part in enumerate(path, 1):
        tree = tree.setdefault(part, {})
        if not isinstance(tree, dict):
            raise XilrlError(f"{'.'.join(path[:depth])} must be a table, with keys of its own, not {tree!r:.60}")
    return tree


def _assign_all(tree: dict[str, Any], overrides: Overrides) -> None:
    for key, value in overrides.items():
        _assign(tree, key, value)


def _assign(tree: dict[str, Any], key: str, value: Any) -> None:
    *path, leaf = key.split(".")
    table = _table(tree, path)
    if key in _RANGE_TABLES and value == {}:
        table[leaf] = {}
    elif isinstance(value, Mapping):
        for inner, item in value.items():
            _assign(tree, f"{key}.{inner}", item)
    elif isinstance(table.get(leaf), dict):
        raise XilrlError(f"{key} is a table: set one of its keys, such as {key}.{next(iter(table[leaf]), 'KEY')}")
    else:
        table[leaf] = str(value) if isinstance(value, Path) else value


def _read_gap(path: Path) -> object:
    return PlantChoice.parse({"gap": read_toml(path)}, path).gap


def _anchor_files(tree: dict[str, Any], folder: Path) -> None:
    def anchor(value: Any) -> Any:
        if isinstance(value, list):
            return [anchor(item) for item in value]
        is_file = isinstance(value, str | Path) and _FILE_NAME.fullmatch(str(value))
        if not is_file:
            return value
        # Runs of version 1 name a preset's plant by the place that it had then.
        return re.sub(r".*xilrl[/\\]runs[/\\]presets", lambda _: str(PRESET_FOLDER), str(folder.absolute() / value))

    for section, leaf in (key.split(".") for key in _FILE_KEYS):
        if leaf in (table := _table(tree, [section])):
            listed = leaf == "drive_cycles" and isinstance(table[leaf], str)
            table[leaf] = anchor([table[leaf]] if listed else table[leaf])
