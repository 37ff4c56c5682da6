"""Records on disk, each with the version of its format."""

import hashlib
import json
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from xilrl.disk import write_atomically
from xilrl.errors import XilrlError
from xilrl.protocol.record import Record

Arrays = dict[str, NDArray[Any]]


class Versioned(Record):
    """Stored as JSON. A subclass gives `version` the default that it writes and reads."""

    version: int

    @classmethod
    def read(cls, path: Path, comfort: str = "") -> Self:
        """`comfort` ends the message about a damaged file."""
        try:
            fields = json.loads(path.read_bytes())
            _check_version(path, fields["version"], cls.model_fields["version"].default)
        except (FileNotFoundError, ValueError, KeyError, TypeError) as error:
            raise XilrlError(f"{path} is damaged ({error}){comfort and '. '}{comfort}") from None
        return cls.parse(fields, path)


class Archived(Record):
    """Stored with its arrays as safetensors, the rest as JSON in the header, and a checksum over both."""

    FORMAT: ClassVar[str]
    VERSION: ClassVar[int]

    def write(self, path: Path) -> None:
        arrays: Arrays = {}
        fields = json.dumps(_take_arrays(self.model_dump(), "", arrays))
        header = {"format": self.FORMAT, "version": str(self.VERSION), "fields": fields}
        write_atomically(path, safetensors.numpy.save(arrays, header | {"sha256": _checksum(fields, arrays)}))

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            with safetensors.safe_open(path, "numpy") as file:
                header = file.metadata() or {}
                arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118  # Not a dict.
        except (safetensors.SafetensorError, TypeError, OSError) as error:
            raise XilrlError(f"{path} is damaged or unreadable ({error})") from None
        if header.get("format") != cls.FORMAT:
            raise XilrlError(f"{path} is damaged, or not an {cls.FORMAT} file")
        _check_version(path, header.get("version"), cls.VERSION)
        if header.get("sha256") != _checksum(header.get("fields", ""), arrays):
            raise XilrlError(f"{path} is damaged (its checksum does not match)")
        return cls.parse(_put_arrays(json.loads(header["fields"]), "", arrays), path)


def _check_version(path: Path, found: object, known: int) -> None:
    if str(found) != str(known):
        raise XilrlError(f"{path} has format version {found}, and this xilrl reads version {known}: upgrade xilrl")


def _checksum(fields: str, arrays: Arrays) -> str:
    digest = hashlib.sha256(fields.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype} {array.shape}".encode())
        digest.update(array.data)
    return digest.hexdigest()


def _take_arrays(tree: Any, path: str, arrays: Arrays) -> Any:
    """Move the arrays into `arrays`, named by their place in the tree, and leave nulls behind."""
    if isinstance(tree, np.ndarray):
        arrays[path] = tree
        return None
    if isinstance(tree, dict):
        return {key: _take_arrays(value, f"{path}/{key}", arrays) for key, value in tree.items()}
    if isinstance(tree, list | tuple):
        return [_take_arrays(value, f"{path}/{index}", arrays) for index, value in enumerate(tree)]
    return tree


def _put_arrays(tree: Any, path: str, arrays: Arrays) -> Any:
    if isinstance(tree, dict):
        return {key: _put_arrays(value, f"{path}/{key}", arrays) for key, value in tree.items()}
    if isinstance(tree, list):
        return [_put_arrays(value, f"{path}/{index}", arrays) for index, value in enumerate(tree)]
    return arrays.get(path) if tree is None else tree
