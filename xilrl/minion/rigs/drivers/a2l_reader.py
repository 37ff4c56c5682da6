"""Where an A2L file (ASAM MCD-2 MC) says that single values and plain arrays lie."""

import math
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from xilrl.errors import XilrlError, suggest
from xilrl.minion.rigs.drivers.scaling import Scaling
from xilrl.minion.rigs.rig import Variable

_TOKEN = re.compile(r'/\*.*?\*/|//[^\n]*|("(?:[^"\\]|\\.|"")*"|(?:(?!/\*|//)[^\s"])+)', re.DOTALL)
_TYPES = {
    "UBYTE": "u1",
    "SBYTE": "i1",
    "UWORD": "u2",
    "SWORD": "i2",
    "ULONG": "u4",
    "SLONG": "i4",
    "A_UINT64": "u8",
    "A_INT64": "i8",
    "FLOAT32_IEEE": "f4",
    "FLOAT64_IEEE": "f8",
}
# The standard's two older words mean the opposite of what they say, so they are not accepted.
_BYTE_ORDERS = {"MSB_LAST": "<", "MSB_FIRST": ">"}


class Location(NamedTuple):
    variable: Variable
    address: int
    extension: int
    dtype: np.dtype[Any]
    scaling: Scaling

    @property
    def factor(self) -> float:
        return self.scaling.factor


class A2l:
    """An entry is interpreted only when it is asked for, so what we do not support elsewhere does no harm."""

    def __init__(self, paths: list[Path]) -> None:
        self._blocks: dict[tuple[str, str], list[str]] = {}
        self._common: list[str] = []
        for path in paths:
            try:
                self._scan(path.read_bytes().decode("utf-8-sig", "replace"))
            except OSError as error:
                raise XilrlError(f"cannot read the A2L file {path}: {error.strerror}") from None
            except (IndexError, StopIteration):
                raise XilrlError(f"{path} is no A2L file: its /begin and /end do not pair up") from None

    def locate(self, name: str) -> Location:
        kinds = ("MEASUREMENT", "CHARACTERISTIC")
        if not (kind := next((kind for kind in kinds if (kind, name) in self._blocks), None)):
            known = [known for kind, known in self._blocks if kind in kinds]
            raise XilrlError(f"the A2L has no variable '{name}': {suggest(name, known):.300}")
        try:
            return self._interpret(kind, self._blocks[kind, name])
        except (LookupError, ValueError, ZeroDivisionError) as error:
            raise XilrlError(
                f"the A2L entry of '{name}' is incomplete or not supported ({error}): "
                "name a value or plain array with a linear conversion"
            ) from None

    def _scan(self, text: str) -> None:
        tokens = (match[1] for match in _TOKEN.finditer(text) if match[1])
        open_blocks: list[list[str]] = [[]]
        for token in tokens:
            if token == "/begin":
                open_blocks.append([])
            elif token == "/end":
                next(tokens)
                kind, *words = open_blocks.pop()
                if kind == "MOD_COMMON":
                    self._common = words
                elif words:
                    self._blocks[kind, words[0]] = words
            else:
                open_blocks[-1].append(token)
        if len(open_blocks) != 1:
            raise IndexError

    def _interpret(self, kind: str, words: list[str]) -> Location:
        if kind == "MEASUREMENT":
            datatype, conversion, limits, address = words[2], words[3], words[6:8], _after(words, "ECU_ADDRESS")[0]
        elif words[2] in ("VALUE", "VAL_BLK"):
            datatype = _after(self._blocks["RECORD_LAYOUT", words[4]], "FNC_VALUES")[1]
            address, conversion, limits = words[3], words[6], words[7:9]
        else:
            raise ValueError(f"it is a {words[2]}")
        order = _after(words if "BYTE_ORDER" in words else self._common, "BYTE_ORDER")[0]
        dtype = np.dtype(_BYTE_ORDERS[order] + _TYPES[datatype])
        if "BIT_MASK" in words and ~_integer(_after(words, "BIT_MASK")[0]) % 256**dtype.itemsize:
            raise ValueError("it has a BIT_MASK")
        factor, offset, unit = self._conversion(conversion)
        unit = _after(words, "PHYS_UNIT")[0] if "PHYS_UNIT" in words else unit
        scaling = Scaling.of(dtype.kind, 8 * dtype.itemsize, factor, offset, (float(limits[0]), float(limits[1])))
        writable = "READ_ONLY" not in words if kind == "CHARACTERISTIC" else "READ_WRITE" in words
        variable = scaling.variable(writable, unit.strip('"'), _size(words))
        extension = _integer(_after(words, "ECU_ADDRESS_EXTENSION")[0]) if "ECU_ADDRESS_EXTENSION" in words else 0
        return Location(variable, _integer(address), extension, dtype, scaling)

    def _conversion(self, name: str) -> tuple[float, float, str]:
        if name == "NO_COMPU_METHOD":
            return 1.0, 0.0, ""
        words = self._blocks["COMPU_METHOD", name]
        kind, unit = words[2], words[4]
        if kind in ("IDENTICAL", "TAB_VERB"):
            return 1.0, 0.0, unit
        if kind == "LINEAR":
            factor, offset = map(float, _after(words, "COEFFS_LINEAR")[:2])
            return factor, offset, unit
        if kind == "RAT_FUNC":  # This one gives the raw value from the physical: (ax² + bx + c) / (dx² + ex + f).
            a, b, c, d, e, f = map(float, _after(words, "COEFFS")[:6])
            if a == d == e == 0:
                return f / b, -c / b, unit
        raise ValueError(f"its conversion {name} is not linear")


def _after(words: list[str], keyword: str) -> list[str]:
    if keyword not in words:
        raise ValueError(f"{keyword} is missing")
    return words[words.index(keyword) + 1 :]


def _integer(word: str) -> int:
    return int(word, 16 if word.lower().startswith("0x") else 10)


def _size(words: list[str]) -> int:
    for keyword in ("MATRIX_DIM", "ARRAY_SIZE", "NUMBER"):
        if keyword in words:
            lengths = re.match(r"[\d ]*", " ".join(_after(words, keyword)))
            return math.prod(map(int, lengths[0].split())) if lengths else 1
    return 1
