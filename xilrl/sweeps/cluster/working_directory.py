"""What of a user's plant travels to the nodes of a cluster. Drive cycles need not: they are part of each job."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, Self

from xilrl.errors import XilrlError
from xilrl.plants.catalogue import plant_file
from xilrl.protocol.ticket import TICKET_HEADING

MAX_FILES, MAX_BYTES = 5000, 200 * 2**20
_MARKS_OF_FOLDERS_THAT_STAY = {"run.json", "sweep.json", "keys.toml", "pyvenv.cfg", "conda-meta", "CACHEDIR.TAG"}


class WorkingDirectory(NamedTuple):
    """The folder of a plant's file, because a plant may import or read its neighbours."""

    folder: Path
    files: list[Path]

    @classmethod
    def of(cls, *plants: str) -> Self | None:
        """None where the plants are installed ones."""
        if not (own := [file for plant in plants if (file := plant_file(plant))]):
            return None
        file, *others = own
        if any(other.parent != file.parent for other in others):
            raise XilrlError(f"--ray sends one folder to the cluster: put all plant files into {file.parent}")
        files, size = [], 0
        for path in _files_to_send(file.parent):
            files.append(path.relative_to(file.parent))
            size += path.stat().st_size
            if len(files) > MAX_FILES or size > MAX_BYTES:
                raise XilrlError(
                    f"--ray sends the plant's folder to the cluster, and {file.parent} has more than {MAX_FILES} files "
                    f"or {MAX_BYTES // 2**20} MB. Move {file.name} and what it needs into a folder of their own"
                )
        directory = cls(file.parent, files)
        for file in own:
            if file.suffix.lower() == ".toml":
                directory._require_fmu(file)
        return directory

    def pack(self, into: Path) -> Path:
        for file in self.files:
            (into / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(self.folder / file, into / file)
        return into

    def _require_fmu(self, description: Path) -> None:
        from xilrl.plants.fmu.description import read_description

        fmu = Path(read_description(description).fmu)
        if not fmu.is_absolute() and fmu not in self.files:
            raise XilrlError(f"--ray sends only {self.folder} to the cluster: move {fmu} into it")


def name_on_node(plant: str) -> str:
    """A process on a node works in its copy of the plant's folder."""
    return Path(plant).name if plant_file(plant) else plant


def _files_to_send(folder: Path) -> Iterator[Path]:
    """Without hidden files, runs, sweeps, environments, caches, keys and tickets."""
    for parent, folders, files in os.walk(folder):
        if Path(parent) != folder and _MARKS_OF_FOLDERS_THAT_STAY.intersection([*folders, *files]):
            folders.clear()
            continue
        folders[:] = [name for name in folders if not name.startswith((".", "__pycache__"))]
        paths = (Path(parent, name) for name in files if not name.startswith("."))
        yield from (path for path in paths if path.is_file() and not _is_secret(path))


def _is_secret(path: Path) -> bool:
    with path.open("rb") as file:
        return path.suffix == ".ticket" or path.name == "keys.toml" or file.readline(200) == TICKET_HEADING.encode()
