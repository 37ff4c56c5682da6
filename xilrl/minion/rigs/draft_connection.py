"""The driver and the `[connection]` of a first rig file."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import tomli_w

from xilrl.errors import XilrlError
from xilrl.minion.rigs.drivers.a2l_xcp import ServerFacts
from xilrl.minion.rigs.offers import Offers

_HOST = '# TODO host = ""', "# TODO port = 5555"
_BUS = '# TODO bus = { interface = "", channel = "", bitrate = 500000 }   # The arguments of python-can\'s Bus'


def draft_connection(offers: Offers | None, folder: Path) -> str:
    if offers is None:
        head = 'driver = "xcp"   # Or "can" or "xil", with their own [connection]'
        lines = [*_HOST, '# TODO a2l = ["rig.a2l"]']
    elif not offers.dbc_files:
        head, files = 'driver = "xcp"', ", ".join(_from(folder, path) for path in offers.a2l_files)
        lines = [f"a2l = [{files}]", *_xcp(ServerFacts.of(offers.a2l.modules))]
    elif len(offers.dbc_files) == 1 and not offers.a2l_files:
        open_node = f'# TODO node = ""   # Our name in the DBC: {_any_of(offers.dbcs[0].nodes)}'
        node = f"node = {quoted(offers.node)}" if offers.node else open_node
        head, lines = 'driver = "can"', [f"dbc = {_from(folder, offers.dbc_files[0])}", node, _BUS]
    else:
        raise XilrlError("a rig file has one driver: give it either A2L files or one DBC file")
    return "\n".join([head, "", "[connection]", *lines, ""])


def quoted(text: str) -> str:
    """As a TOML string, which stays on its line."""
    return tomli_w.dumps({"key": text}).removeprefix("key = ").rstrip("\n")


def _xcp(facts: ServerFacts) -> Iterator[str]:
    protocol, *others = facts.protocols or ["tcp", "udp", "can"]
    yield f'protocol = "{protocol}"' + f"   # Or {_any_of(others)}" * bool(others)
    yield from [_BUS] if protocol == "can" else _HOST
    if facts.events:
        yield f'# event = ""   # For samples by DAQ, the one that ends a sample time: {_any_of(facts.events)}'
    if facts.key_libraries:
        yield f"# TODO seed_and_key = {quoted(min(facts.key_libraries))}"
    if facts.writable_pages:
        yield f"# page = {min(facts.writable_pages)}   # The working page, if the ECU does not start on it"


def _any_of(names: Iterable[str]) -> str:
    return ", ".join(map(quoted, names))


def _from(folder: Path, path: Path) -> str:
    try:
        return quoted(Path(os.path.relpath(path.resolve(), folder.resolve())).as_posix())
    except ValueError:  # On another drive.
        return quoted(path.resolve().as_posix())
