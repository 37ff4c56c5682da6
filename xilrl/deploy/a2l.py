"""A block's variables in ASAM MCD-2 MC (A2L) 1.71, for XCP tools."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xilrl.deploy.block import CAPACITY, Variable, layout_id, memory_layout, variables
from xilrl.deploy.text import Signal, ascii_text, identifiers, summary
from xilrl.errors import XilrlError
from xilrl.protocol.policy import Policy

SYMBOL = "xilrl"
"""The name under which the target's code defines its `xilrl_block`."""

_TYPES = {"u4": ("ULONG", "0 4294967295"), "f4": ("FLOAT32_IEEE", "-3.4E38 3.4E38")}
_LONGEST_ARRAY = 65_535  # MATRIX_DIM takes 16-bit numbers.
WORD_BYTES = 4


def describe_block(
    policy: Policy,
    address: int = 0,
    capacity: int = CAPACITY,
    more: Sequence[str] = (),
    *,
    epk: str = "",
    epk_address: int | None = None,
    extension: int = 0,
    name: str = SYMBOL,
    symbol: str | None = None,
    remarks: Sequence[str] = (),
) -> str:
    """The A2L text for a block that lies at `address` in a little-endian target, and `more` entries.

    `epk` is the identifier of the target's build. Without an `epk_address` its XCP server must tell it by GET_ID.
    `extension` is the address extension under which that server has the block.
    `name` begins each entry's name, and `symbol` is the block in C, if that has another.
    """
    if not 0 <= extension < 2**8:
        raise XilrlError(f"an address extension is from 0 to 255, and not {extension}")
    place = "" if epk_address is None else f" ADDR_EPK 0x{epk_address:X}"
    build = [f'    /begin MOD_PAR "" EPK {_string(epk)}{place} /end MOD_PAR'] if epk else []
    objects = [*build, *_objects(policy, address, capacity, extension, name, symbol or name), *more]
    derived = [summary(signal, policy.signature) for signal in policy.signature.observations if signal.derived]
    remarks = [*remarks, *(f"The block derives and remembers {line}" for line in derived)]
    return describe_module(name, "rl_block", f"Layout {layout_id(policy):08x}", remarks, objects)


def describe_module(project: str, module: str, title: str, remarks: Sequence[str], entries: Iterable[str]) -> str:
    comments, objects = "".join(f"    /* {ascii_text(line)} */\n" for line in remarks), "\n".join(entries)
    return f"""ASAP2_VERSION 1 71
/begin PROJECT {project} "Exported by xilrl"
  /begin MODULE {module} "{title}"
{comments}    /begin MOD_COMMON ""
      BYTE_ORDER MSB_LAST
      ALIGNMENT_LONG 4
      ALIGNMENT_FLOAT32_IEEE 4
    /end MOD_COMMON
    /begin RECORD_LAYOUT xilrl_words
      FNC_VALUES 1 ULONG ROW_DIR DIRECT
    /end RECORD_LAYOUT
    /begin RECORD_LAYOUT xilrl_floats
      FNC_VALUES 1 FLOAT32_IEEE ROW_DIR DIRECT
    /end RECORD_LAYOUT
{objects}
  /end MODULE
/end PROJECT
"""


def calibration_pieces(words: NDArray[Any]) -> Iterator[tuple[str, NDArray[Any]]]:
    """The calibration array in the parts that an A2L can describe, each with its name."""
    for number, first in enumerate(range(0, len(words), _LONGEST_ARRAY)):
        yield f"calibration_{number + 1}" if number else "calibration", words[first : first + _LONGEST_ARRAY]


def _objects(policy: Policy, address: int, capacity: int, extension: int, owner: str, block: str) -> Iterator[str]:
    describe = partial(describe_variable, owner, extension=extension)
    fields = memory_layout(policy, capacity).fields
    assert fields is not None
    signature = policy.signature
    signals: dict[str, Sequence[Signal]] = {"measured": signature.measured, "action": signature.actions}
    for member in variables(policy, capacity):
        start, symbol = address + fields[member.name][1], f"{block}.{member.name}"
        if member.name in signals:
            names = identifiers((signal.name for signal in signals[member.name]), alone=True)
            for index, (name, signal) in enumerate(zip(names, signals[member.name], strict=True)):
                element = Variable(f"{member.name}.{name}", member.dtype, (), summary(signal, signature))
                yield describe(element, start + WORD_BYTES * index, f'"{symbol}[{index}]" 0', signal.unit)
        elif member.name == "calibration":
            for name, words in calibration_pieces(np.arange(member.shape[0])):
                piece, first = member._replace(name=name, shape=words.shape), int(words[0])
                yield describe(piece, start + WORD_BYTES * first, f'"{symbol}" {WORD_BYTES * first}')
        elif member.name != "internal":
            shape = tuple(min(length, _LONGEST_ARRAY) for length in member.shape)
            yield describe(member._replace(shape=shape), start, f'"{symbol}" 0')


def describe_variable(
    owner: str, member: Variable, address: int, link: str = "", unit: str = "", extension: int = 0
) -> str:
    datatype, limits = _TYPES[member.dtype]
    if member.limits:
        limits = " ".join(f"{limit:.9G}" for limit in member.limits)
    if member.writable:
        keyword, kind = "CHARACTERISTIC", "VAL_BLK" if member.shape else "VALUE"
        layout = "xilrl_floats" if member.dtype == "f4" else "xilrl_words"
        lines = [f"{kind} 0x{address:X} {layout} 0 NO_COMPU_METHOD {limits}"]
    else:
        keyword = "MEASUREMENT"
        lines = [f"{datatype} NO_COMPU_METHOD 0 0 {limits}", f"ECU_ADDRESS 0x{address:X}"]
    if extension:
        lines.append(f"ECU_ADDRESS_EXTENSION {extension}")
    if member.shape:
        lines.append(f"MATRIX_DIM {' '.join(map(str, member.shape))}")
    if unit:
        lines.append(f"PHYS_UNIT {_string(unit)}")
    if link:
        lines.append(f"SYMBOL_LINK {link}")
    body = "".join(f"      {line}\n" for line in lines)
    return f"    /begin {keyword} {owner}.{member.name} {_string(member.meaning)}\n{body}    /end {keyword}"


def _string(text: str) -> str:
    return f'"{ascii_text(text)[:255]}"'
