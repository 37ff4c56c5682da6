"""One MODULE of an A2L file. Its names, its byte order and its build are its own."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from xilrl.minion.rigs.drivers.a2l_syntax import Block, integer, string

_ENTRIES = ("MEASUREMENT", "CHARACTERISTIC", "INSTANCE", "AXIS_PTS", "BLOB")
_TYPEDEFS = ("TYPEDEF_MEASUREMENT", "TYPEDEF_CHARACTERISTIC", "TYPEDEF_STRUCTURE", "TYPEDEF_AXIS", "TYPEDEF_BLOB")


class Module:
    def __init__(self, block: Block, path: Path) -> None:
        self.block, self.label = block, f"module {' '.join(block.words[:1])} of {path}"
        self._named: defaultdict[str, list[Block]] = defaultdict(list)
        for inner in block.blocks:
            if inner.words:
                self._named[inner.words[0]].append(inner)
        self.entries = [entry for entry in block.inner(*_ENTRIES) if entry.words]
        self.epk = "".join(string(word) for word in self.settings("EPK")[:1])
        """The identifier of the build that it describes. It may be empty or blank."""

    def settings(self, keyword: str) -> list[str]:
        return [word for block in self.block.inner("MOD_PAR", "MOD_COMMON") for word in block.after(keyword)]

    def definition(self, name: str, *kinds: str) -> Block:
        if not (found := self._all(name, *kinds)):
            raise ValueError(f"the module does not define {name}")
        if any(other != found[0] for other in found):
            raise ValueError(f"the module defines {name} in more than one way")
        return found[0]

    def paths_to(self, name: str) -> Iterator[list[Block]]:
        """For each variable of that name, the blocks from its entry through any structures down to its type."""
        for end in (at for at, letter in enumerate(f"{name}.") if letter == "."):
            for entry in self._all(name[:end], *_ENTRIES):
                if entry.kind == "INSTANCE":
                    yield from self._descend([entry], entry.words[2], name[end:])
                elif end == len(name):
                    yield [entry]

    def addresses(self) -> Iterator[int]:
        for entry in self.entries:
            words = entry.after("ECU_ADDRESS") if entry.kind == "MEASUREMENT" else entry.words[3:4]
            yield from (integer(word) for word in words if word[0].isdigit())

    def _descend(self, path: list[Block], type_name: str, rest: str) -> Iterator[list[Block]]:
        path = [*path, typedef := self.definition(type_name, *_TYPEDEFS)]
        if not rest:
            yield path
        for component in typedef.inner("STRUCTURE_COMPONENT"):
            member = f".{component.words[0]}"
            if f"{rest}.".startswith(f"{member}."):
                yield from self._descend([*path, component], component.words[1], rest.removeprefix(member))

    def _all(self, name: str, *kinds: str) -> list[Block]:
        return [block for block in self._named.get(name, ()) if block.kind in kinds]
