"""The text of an A2L or DBC file."""

from pathlib import Path

from charset_normalizer import from_bytes

from xilrl.errors import XilrlError

# Both formats prescribe a Western code page, and many tools write UTF-8 without saying so.
_ENCODINGS = ["utf_8", "cp1252", "latin_1", "utf_16", "utf_32"]


def read_text(path: Path, kind: str) -> str:
    try:
        return str(from_bytes(path.read_bytes(), cp_isolation=_ENCODINGS, threshold=1).best() or "")
    except OSError as error:
        raise XilrlError(f"cannot read the {kind} file {path}: {error.strerror}") from None
