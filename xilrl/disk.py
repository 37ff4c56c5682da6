"""Writing files so that a crash, a power cut or a full disk leaves the old content or the new."""

import os
from pathlib import Path


def write_atomically(path: Path, content: bytes, *, durable: bool = True, private: bool = False) -> None:
    """Replace `path`. A `durable` file is on the disk on return; a `private` one is its owner's alone."""
    draft = path.with_name(f".{path.name}.part")
    mode = 0o600 if private else 0o666
    try:
        draft.unlink(missing_ok=True)
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(path)
    except OSError:
        draft.unlink(missing_ok=True)
        raise
    if durable and os.name == "posix":  # Windows cannot open a folder, and NTFS journals the rename.
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
