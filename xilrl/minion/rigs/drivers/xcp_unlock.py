"""Seed and key. pyxcp's own sequence fails on a seed that takes several packets, so only its commands are used."""

import logging
import runpy
from collections.abc import Callable, Collection, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from pyxcp.dllif import DllResult, getKey
from pyxcp.types import RESOURCE_VALUES, Command

from xilrl.errors import XilrlError
from xilrl.minion.rigs.drivers.xcp_link import RefusalError, XcpLink
from xilrl.plants.catalogue import users_code

ComputeKey = Callable[[int, bytes], bytes]
"""From the resource's bit and the seed."""

_PURPOSES = {"calpag": "calibration", "daq": "DAQ"}
_LONGEST_KEY = 255


def unlock(link: XcpLink, resources: Sequence[str], source: Path | None, libraries: Collection[str]) -> None:
    """Those of the `resources` that are locked. A wrong key is not tried twice, since ECUs count the attempts."""
    status = link.run(lambda master: master.transport.request(Command.GET_STATUS))
    if not (locked := [name for name in resources if int.from_bytes(status[1:2]) & RESOURCE_VALUES[name]]):
        return
    if source is None:
        library = f" ({', '.join(sorted(libraries))}, says the A2L)" if libraries else ""
        raise XilrlError(
            f"the XCP server at {link.where} has locked {' and '.join(_PURPOSES[name] for name in locked)}: "
            f"set connection.seed_and_key to its maker's library{library}, or to a Python file with compute_key"
        )
    if not source.is_file():
        raise XilrlError(f"there is no file {source}: correct connection.seed_and_key")
    compute = _from_python(source) if source.suffix.lower() == ".py" else partial(_from_library, source)
    for name in locked:
        try:
            link.run(partial(_exchange, resource=RESOURCE_VALUES[name], compute=compute))
        except RefusalError as refusal:
            raise XilrlError(
                f"{refusal.fact}: check that {source} gives this ECU's key for {_PURPOSES[name]}"
            ) from None


def _exchange(master: Any, resource: int, compute: ComputeKey) -> None:
    answer = master.transport.request(Command.GET_SEED, 0, resource)
    if not (length := answer[0]):  # It is unlocked already.
        return
    seed = answer[1:]
    while len(seed) < length and len(answer) > 1:
        seed += (answer := master.transport.request(Command.GET_SEED, 1, resource))[1:]
    key, room = compute(resource, seed[:length]), master.slaveProperties.maxCto - 2
    for at in range(0, len(key), room):
        master.unlock(len(key) - at, key[at : at + room])


def _from_python(path: Path) -> ComputeKey:
    with users_code(f"{path} failed"):
        function = runpy.run_path(str(path)).get("compute_key")

    def compute(resource: int, seed: bytes) -> bytes:
        with users_code(f"{path} failed"):
            key = function(resource, seed) if callable(function) else None
        if not isinstance(key, bytes | bytearray) or not 0 < len(key) <= _LONGEST_KEY:
            raise XilrlError(f"{path} needs a function compute_key(resource, seed) that returns 1 to 255 bytes")
        return bytes(key)

    return compute


def _from_library(path: Path, resource: int, seed: bytes) -> bytes:
    """One for another word size than Python's is left to pyxcp's loader, which is a process of its own."""
    for same_word_size in (True, False):
        try:
            result, key = getKey(logging.getLogger("pyxcp"), None, str(path), resource, seed, same_word_size)
        except AttributeError:
            raise XilrlError(f"{path} has no XCP_ComputeKeyFromSeed: name the library for XCP") from None
        if result != DllResult.ERR_COULD_NOT_LOAD_DLL:
            break
    if result != DllResult.ACK or not key:
        reason = next((known.name for known in DllResult if known == result), result)
        raise XilrlError(f"{path} gave no key ({reason}): check that it is this ECU's library, for this system")
    return bytes(key)
