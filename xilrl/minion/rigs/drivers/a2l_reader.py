"""Where A2L files (ASAM MCD-2 MC) say that single values and plain arrays lie."""

from pathlib import Path

from xilrl.errors import XilrlError, suggest
from xilrl.minion.rigs.drivers.a2l_entry import Location, interpret
from xilrl.minion.rigs.drivers.a2l_module import Module
from xilrl.minion.rigs.drivers.a2l_syntax import parse


class A2l:
    """An entry is interpreted only when it is asked for, so what we do not support elsewhere does no harm."""

    def __init__(self, paths: list[Path]) -> None:
        self.modules: list[Module] = []
        for path in paths:
            if not (blocks := list(parse(path).descendants("MODULE"))):
                raise XilrlError(
                    f"{path} is no A2L file: it has no MODULE. If it is a part, name the file that includes it"
                )
            self.modules += [Module(block, path) for block in blocks]

    def locate(self, name: str) -> Location:
        found = {location: module for module in self.modules for location in _locations(module, name)}
        if not found:
            known = [entry.words[0] for module in self.modules for entry in module.entries]
            raise XilrlError(f"the A2L has no variable '{name}': {suggest(name, known):.300}")
        if len(found) > 1:
            places = " and ".join(f"at {location.address:#x} in {module.label}" for location, module in found.items())
            raise XilrlError(f"the A2L describes '{name}' in different ways, {places}: remove or rename all but one")
        return next(iter(found))


def _locations(module: Module, name: str) -> list[Location]:
    try:
        return [interpret(module, name, path) for path in module.paths_to(name)]
    except (LookupError, ValueError) as error:
        reason = "its entry is incomplete" if isinstance(error, LookupError) else error
        raise XilrlError(
            f"'{name}' in {module.label} cannot be used, since {reason}: "
            "correct the A2L, or name a value or plain array that has its own address and a linear conversion"
        ) from None
