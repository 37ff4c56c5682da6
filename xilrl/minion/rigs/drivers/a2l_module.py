"""One MODULE of an A2L file. Its names, its byte order and its build are its own."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from xilrl.minion.rigs.drivers.a2l_keywords import own_shape
from xilrl.minion.rigs.drivers.a2l_syntax import Block, integer, string

_ENTRIES = ("MEASUREMENT", "CHARACTERISTIC", "INSTANCE", "AXIS_PTS", "BLOB")
_TYPEDEFS = ("TYPEDEF_MEASUREMENT", "TYPEDEF_CHARACTERISTIC", "TYPEDEF_STRUCTURE", "TYPEDEF_AXIS", "TYPEDEF_BLOB")
_INDEX = re.compile(r"(?:\[([0-9]{1,10})\])?(.*)", re.DOTALL)
_MOST_MEMBERS = 100_000  # That are listed of one instance. Nested arrays may have billions.
_NEAR_ZERO = 256  # Bytes. Variables this low show that address 0 is real memory.


class Route(NamedTuple):
    """The way to a variable."""

    blocks: tuple[Block, ...] = ()
    """Its entry. After an INSTANCE follows its type, and after each structure a component and that one's type."""
    indices: tuple[int | None, ...] = ()
    """For the entry and each component, the element that is meant."""


class Module:
    def __init__(self, block: Block, path: Path) -> None:
        self.block, self.label = block, f"module {' '.join(block.words[:1])} of {path}"
        self._named: defaultdict[str, list[Block]] = defaultdict(list)
        for inner in block.blocks:
            if inner.words:
                self._named[inner.words[0]].append(inner)
        self.entries = [entry for entry in block.inner(*_ENTRIES) if entry.words]
        self._common = block.inner("MOD_PAR", "MOD_COMMON")
        self.segments = [found for common in self._common for found in common.inner("MEMORY_SEGMENT", "MEMORY_LAYOUT")]
        self.codings, self.transformers = block.inner("VARIANT_CODING"), block.inner("TRANSFORMER")
        self.epk = "".join(string(word) for word in self.settings("EPK")[:1])
        """The identifier of the build that it describes. It may be empty or blank."""

    def settings(self, keyword: str) -> list[str]:
        return [word for block in self._common for word in block.after(keyword)]

    def definition(self, name: str, *kinds: str) -> Block:
        if not (found := self._all(name, *kinds)):
            raise ValueError(f"the module does not define {name}")
        if any(other != found[0] for other in found):
            raise ValueError(f"the module defines {name} in more than one way")
        return found[0]

    def names(self) -> Iterator[str]:
        """Of its entries, and in place of a structure those of its members."""
        for entry in self.entries:
            is_typed = entry.kind == "INSTANCE"
            yield from islice(self._members(entry, ()), _MOST_MEMBERS) if is_typed else entry.words[:1]

    def routes_to(self, name: str) -> Iterator[Route]:
        """An entry that has the whole name comes before a member or an element that could be called so."""
        ends = [at for at, letter in enumerate(name) if letter in ".["]
        for end in [len(name)] if self._all(name, *_ENTRIES) else ends:
            for entry in self._all(name[:end], *_ENTRIES):
                yield from self._descend(Route(), entry, name[end:])

    @cached_property
    def uses_address_zero(self) -> bool:
        words = (e.after("ECU_ADDRESS") if e.kind == "MEASUREMENT" else e.words[3:4] for e in self.entries)
        return any(0 < integer(word) < _NEAR_ZERO for found in words for word in found if word[0].isdigit())

    def _descend(self, route: Route, holder: Block, rest: str) -> Iterator[Route]:
        """`rest` is what follows the name of `holder`, which is an entry or a component."""
        index, rest = _INDEX.findall(rest)[0]
        indices = (*route.indices, int(index) if index else None)
        choices: list[tuple[Block, ...]] = [(holder, typedef) for typedef in self._types_of(holder)]
        for blocks in choices or [(holder,)]:
            onward = Route((*route.blocks, *blocks), indices)
            if not rest:
                yield onward
            for component in blocks[-1].inner("STRUCTURE_COMPONENT"):
                if rest.startswith(member := f".{component.words[0]}") and rest[len(member) :][:1] in ".[":
                    yield from self._descend(onward, component, rest.removeprefix(member))

    def _members(self, holder: Block, within: tuple[Block, ...]) -> Iterator[str]:
        """A holder with a flaw stands for itself, so that its flaw is told."""
        try:
            typedef, count = self._types_of(holder)[0], math.prod(own_shape(holder))
        except (LookupError, ValueError):
            typedef, count = None, 1
        components = [found for found in typedef.inner("STRUCTURE_COMPONENT") if found.words] if typedef else []
        if not typedef or not components or any(typedef is outer for outer in within):
            yield holder.words[0]
            return
        for index in range(count):
            prefix = f"{holder.words[0]}[{index}]" if count > 1 else holder.words[0]
            for component in components:
                yield from (f"{prefix}.{member}" for member in self._members(component, (*within, typedef)))

    def _types_of(self, holder: Block) -> list[Block]:
        """Generators name a member's type after the member, so that two structures may each define it."""
        if not (place := {"INSTANCE": 2, "STRUCTURE_COMPONENT": 1}.get(holder.kind)):
            return []
        found = self._all(name := holder.words[place], *_TYPEDEFS)
        is_value = found and all(typedef.kind != "TYPEDEF_STRUCTURE" for typedef in found)
        return found if is_value else [self.definition(name, *_TYPEDEFS)]

    def _all(self, name: str, *kinds: str) -> list[Block]:
        return [block for block in self._named.get(name, ()) if block.kind in kinds]
