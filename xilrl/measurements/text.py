"""The text of a user's file, such as a CSV, A2L or DBC file."""

import math
from pathlib import Path
from typing import Any

from charset_normalizer import from_bytes

from xilrl.errors import XilrlError

# A2L and DBC prescribe a Western code page, as Excel uses, and many tools write UTF-8 without saying so.
_ENCODINGS = ["utf_8", "cp1252", "latin_1", "utf_16", "utf_32"]
# Units and numbers look like noise to statistics that are made for prose, which would then garble valid UTF-8.
_FIRST_THAT_FITS: dict[str, Any] = {"steps": 1, "chunk_size": 1, "threshold": math.inf, "preemptive_behaviour": False}


def decode(content: bytes) -> str:
    return str(from_bytes(content, cp_isolation=_ENCODINGS, **_FIRST_THAT_FITS).best())


def read_text(path: Path, kind: str) -> str:
    try:
        return decode(path.read_bytes())
    except OSError as error:
        raise XilrlError(f"cannot read the {kind} file {path}: {error.strerror}") from None
