"""Whether A2L files describe the build that runs. The EPK is the text by which a build identifies itself."""

from collections.abc import Callable, Sequence

from xilrl.errors import XilrlError
from xilrl.minion.rigs.drivers.a2l_module import Module
from xilrl.minion.rigs.drivers.a2l_syntax import integer

Peek = Callable[[int, int], bytes | None]
"""The bytes at an address and of a length, or None if the server refuses them."""


def require_running_build(modules: Sequence[Module], reported: bytes, peek: Peek) -> None:
    """`reported` is the server's answer to GET_ID, or empty."""
    running = _text(reported)
    identified = [module for module in modules if module.epk.strip()]
    if running and not identified:
        raise XilrlError(
            f"the rig runs the build '{running}', and no A2L file says which build it describes: use the A2L of that "
            f'build. If {modules[0].label} is that, give its MOD_PAR the line EPK "{running}"'
        )
    for module in identified:
        epk = module.epk.strip()
        found = [_text(content) for address in _addresses(module) if (content := peek(address, len(module.epk)))]
        # Memory does not show where an EPK ends, so V1.1 would pass for V1.10.
        if running and (not found or running.startswith(epk)):
            found.append(running)
        if not found:
            raise XilrlError(
                f"{module.label} describes the build '{epk}', and the rig tells its own neither at an ADDR_EPK nor by "
                "GET_ID: use the A2L of the running build. If the build has no EPK, remove the A2L's"
            )
        if others := [other for other in found if other != epk]:
            raise XilrlError(
                f"{module.label} describes the build '{epk}', but the rig runs {running or others[0]!r}, where the "
                "addresses may differ: use the A2L of the running build, or flash the build of this A2L"
            )


def _addresses(module: Module) -> list[int]:
    try:
        return [integer(word) % 2**32 for word in module.settings("ADDR_EPK")]
    except ValueError as error:
        raise XilrlError(f"the ADDR_EPK of {module.label} cannot be used, since {error}: correct it") from None


def _text(content: bytes) -> str:
    return content.partition(b"\0")[0].decode("latin-1").strip()
