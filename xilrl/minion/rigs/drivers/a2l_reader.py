"""Where A2L files (ASAM MCD-2 MC) say that single values and plain arrays lie."""

from pathlib import Path
from typing import Any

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
        try:
            return self._locate(name)
        except _UnusableError as error:
            raise XilrlError(f"'{name}' {error.place}cannot be used, since {error.reason}: {error.remedy}") from None

    def offers(self) -> dict[str, dict[str, Any]]:
        """For `xilrl rig variables`: what each name is, or the problem with it."""
        return {name: self._offer(name) for module in self.modules for name in module.names()}

    def _offer(self, name: str) -> dict[str, Any]:
        try:
            place = self._locate(name)
        except _UnusableError as error:
            return {"problem": error.reason}
        variable, scaling = place.variable, place.scaling
        offer = {"unit": variable.unit or "", "factor": scaling.factor, "offset": scaling.offset + 0.0}
        offer |= {"writable": variable.writable, "address": place.address}
        offer |= {"extension": place.extension} if place.extension else {}
        return offer | ({"size": variable.size} if variable.size > 1 else {})

    def _locate(self, name: str) -> Location:
        found = {location: module for module in self.modules for location in _locations(module, name)}
        if not found:
            known = [other for module in self.modules for other in module.names()]
            raise XilrlError(f"the A2L has no variable '{name}': {suggest(name, known):.300}")
        if narrowest := next((one for one in found if all(one.narrows(other) for other in found)), None):
            return narrowest
        places = " and ".join(f"at {location.address:#x} in {module.label}" for location, module in found.items())
        reason = f"the A2L describes '{name}' in different ways, {places}"
        raise _UnusableError("", reason, "remove or rename all but one")


class _UnusableError(Exception):
    def __init__(self, place: str, reason: str, remedy: str) -> None:
        self.place, self.reason, self.remedy = place, reason, remedy


def _locations(module: Module, name: str) -> list[Location]:
    try:
        return [interpret(module, name, route) for route in module.routes_to(name)]
    except (LookupError, ValueError) as error:
        raise _UnusableError(
            f"in {module.label} ",
            "its entry is incomplete" if isinstance(error, LookupError) else str(error),
            "correct the A2L, or name a value or plain array that has its own address and a linear conversion",
        ) from None
