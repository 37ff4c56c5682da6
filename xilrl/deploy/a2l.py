"""The trainable block's variables in ASAM MCD-2 MC (A2L) 1.71, for XCP tools."""

from collections.abc import Iterator, Sequence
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
_WORD_BYTES = 4


def describe_block(
    policy: Policy,
    address: int = 0,
    capacity: int = CAPACITY,
    more: Sequence[str] = (),
    *,
    epk: str = "",
    epk_address: int | None = None,
    extension: int = 0,
) -> str:
    """The A2L text for a block that lies at `address` in a little-endian target, and `more` entries.

    `epk` is the identifier of the target's build. Without an `epk_address` its XCP server must tell it by GET_ID.
    `extension` is the address extension under which that server has the block.
    """
    if not 0 <= extension < 2**8:
        raise XilrlError(f"an address extension is from 0 to 255, and not {extension}")
    place = "" if epk_address is None else f" ADDR_EPK 0x{epk_address:X}"
    build = [f'    /begin MOD_PAR "" EPK {_string(epk)}{place} /end MOD_PAR'] if epk else []
    objects = "\n".join([*build, *_objects(policy, address, capacity, extension), *more])
    derived = [summary(signal, policy.signature) for signal in policy.signature.observations if signal.derived]
    memory = "".join(f"    /* The block derives and remembers {ascii_text(line)} */\n" for line in derived)
    return f"""ASAP2_VERSION 1 71
/begin PROJECT xilrl "The xilrl RL block"
  /begin MODULE rl_block "Layout {layout_id(policy):08x}"
{memory}    /begin MOD_COMMON ""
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


def _objects(policy: Policy, address: int, capacity: int, extension: int) -> Iterator[str]:
    describe = partial(describe_variable, SYMBOL, extension=extension)
    fields = memory_layout(policy, capacity).fields
    assert fields is not None
    signature = policy.signature
    signals: dict[str, Sequence[Signal]] = {"measured": signature.measured, "action": signature.actions}
    for member in variables(policy, capacity):
        start, symbol = address + fields[member.name][1], f"{SYMBOL}.{member.name}"
        if member.name in signals:
            names = identifiers(signal.name for signal in signals[member.name])
            for index, (name, signal) in enumerate(zip(names, signals[member.name], strict=True)):
                # Each part of a dotted name must start with a letter or an underscore.
                part = f"_{name}" if name[0].isdigit() else name
                element = Variable(f"{member.name}.{part}", member.dtype, (), summary(signal, signature))
                yield describe(element, start + _WORD_BYTES * index, f'"{symbol}[{index}]" 0', signal.unit)
        elif member.name == "calibration":
            for name, words in calibration_pieces(np.arange(member.shape[0])):
                piece, first = member._replace(name=name, shape=words.shape), int(words[0])
                yield describe(piece, start + _WORD_BYTES * first, f'"{symbol}" {_WORD_BYTES * first}')
        elif member.name != "internal":
            shape = tuple(min(length, _LONGEST_ARRAY) for length in member.shape)
            yield describe(member._replace(shape=shape), start, f'"{symbol}" 0')


def describe_variable(
    owner: str, member: Variable, address: int, link: str = "", unit: str = "", extension: int = 0
) -> str:
    datatype, limits = _TYPES[member.dtype]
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
