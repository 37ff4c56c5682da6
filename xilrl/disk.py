"""Reading the files that users type, and writing files that survive a crash."""

import hashlib
import os
import time
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from xilrl.errors import XilrlError

MAX_TOML_BYTES = 2**22
_SHARING_PATIENCE_S = 3.0


def read_toml(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_TOML_BYTES:
            raise XilrlError(f"{path} is larger than the {MAX_TOML_BYTES // 2**20} MB that a TOML file may have")
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise XilrlError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise XilrlError(f"{path} is not UTF-8 text: save it with that encoding") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise XilrlError(f"{path} is not valid TOML: {error}") from None


def require_empty(folder: Path, option: str, but: Path | None = None) -> None:
    """Refuse to write among other files. `option` is the one that named `folder`."""
    if folder.is_file() or any(path != but for path in folder.glob("*")):
        raise XilrlError(f"{folder} exists and is not an empty folder: choose another {option}")


def write_new(files: Mapping[Path, str]) -> list[Path]:
    """Files for users to edit, so none is written over."""
    for path in files:
        if path.exists():
            raise XilrlError(f"{path} already exists: move it away, or name another folder")
    for path, content in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content, encoding="utf-8")
    return list(files)


def sealed(content: bytes) -> bytes:
    """`content` with a checksum, for a format that has none of its own."""
    return content + hashlib.sha256(content).digest()


def unsealed(stored: bytes) -> bytes:
    """Raises a `ValueError` unless `stored` is what `sealed` gave."""
    if sealed(content := stored[: -hashlib.sha256().digest_size]) != stored:
        raise ValueError("its checksum does not match")
    return content


def write_atomically(path: Path, content: bytes, *, durable: bool = True, private: bool = False) -> None:
    """Replace `path`, so that a crash or a full disk leaves the old content or the new.

    A `durable` file is on the disk on return, and a `private` one is its owner's alone.
    """
    draft = path.with_name(f".{path.name}.part")
    mode = 0o600 if private else 0o666
    try:
        draft.unlink(missing_ok=True)
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        _replace(draft, path)
    except OSError:
        with suppress(OSError):
            draft.unlink()
        raise
    if durable and os.name == "posix":  # Windows cannot open a folder, and NTFS journals the rename.
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def _replace(draft: Path, path: Path) -> None:
    """Windows replaces no file that is open. Readers, virus scanners and indexers let go of it after a moment."""
    deadline = time.monotonic() + _SHARING_PATIENCE_S
    while True:
        try:
            draft.replace(path)
            return
        except PermissionError as error:
            if os.name != "nt":
                raise
            if time.monotonic() > deadline:
                raise PermissionError(error.errno, "it is read-only, or open in another program", str(path)) from None
            time.sleep(0.01)
