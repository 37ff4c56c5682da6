"""What A2L and DBC files offer to a rig file, and which of it may stand for a signal."""

import re
from collections.abc import Sequence
from difflib import get_close_matches
from itertools import islice
from pathlib import Path
from typing import Any

from xilrl.errors import XilrlError, suggest
from xilrl.measurements.units import conversion, is_known
from xilrl.minion.rigs.drivers.a2l_reader import A2l
from xilrl.minion.rigs.drivers.dbc import Dbc

Offer = dict[str, Any]
"""A variable's `unit`, `factor`, `offset`, `writable` and so on, or its `problem`."""

_MOST_GUESSES, _SIMILAR = 3, 0.7


class Offers:
    def __init__(self, paths: Sequence[Path], node: str | None = None) -> None:
        """`node` is our name in the DBC files."""
        self.a2l_files, self.dbc_files = ([p for p in paths if p.suffix.lower() == end] for end in (".a2l", ".dbc"))
        if others := [path for path in paths if path not in (*self.a2l_files, *self.dbc_files)]:
            raise XilrlError(f"{others[0]} is neither an A2L nor a DBC file: its name must end in .a2l or .dbc")
        if node and not self.dbc_files:
            raise XilrlError("only a DBC file has nodes: leave the node out")
        self.a2l, self.node, self.dbcs = A2l(self.a2l_files), node, [Dbc(path) for path in self.dbc_files]
        self.variables: dict[str, Offer] = self.a2l.offers()
        for dbc in self.dbcs:
            if node and node not in dbc.nodes:
                raise XilrlError(f"'{node}' is no node of the DBC: {suggest(node, dbc.nodes):.300}")
            for name, offer in dbc.variables(node).items():
                if self.variables.setdefault(name, offer) != offer:
                    self.variables[name] = {"problem": "the files describe it in different ways"}

    def match(self, names: Sequence[str], unit: str, *, written: bool) -> str | None:
        """The one variable that is called as the first of `names` that any is, whatever its case and its prefix."""
        usable = self._usable(written)
        for wanted in map(_letters, names):
            if found := [name for name in usable if wanted in (_letters(name), _letters(_last_part(name)))]:
                return found[0] if len(found) == 1 and self._converts(found[0], unit) else None
        return None

    def guesses(self, names: Sequence[str], unit: str, *, written: bool) -> list[str]:
        """Variables with a similar name, unless their unit is of another quantity."""
        by_letters: dict[str, list[str]] = {}
        for name in self._usable(written):
            by_letters.setdefault(_letters(_last_part(name)), []).append(name)
        keys = [key for key in map(_letters, names) if key in by_letters]
        keys = keys or [key for name in names for key in get_close_matches(_letters(name), by_letters, 10, _SIMILAR)]
        found = (name for key in dict.fromkeys(keys) for name in by_letters[key])
        fitting = (name for name in found if self._converts(name, unit) or not is_known(self.variables[name]["unit"]))
        return list(islice(fitting, _MOST_GUESSES))

    def _usable(self, written: bool) -> list[str]:
        """The RL block's members show the rig's signals only while it runs."""
        return [
            name
            for name, offer in self.variables.items()
            if not ("problem" in offer or "size" in offer or name.startswith("xilrl."))
            and (offer["writable"] or not written)
        ]

    def _converts(self, name: str, unit: str) -> bool:
        return not (theirs := self.variables[name]["unit"]) or conversion(theirs, unit) is not None


def _last_part(name: str) -> str:
    return name.rpartition(".")[2]


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()
