"""Where and how an A2L entry's value is stored. A keyword is honoured, known to be harmless, or refused."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from xilrl.minion.rigs.drivers.a2l_conversion import Conversion, read_conversion
from xilrl.minion.rigs.drivers.a2l_keywords import FIXED_WORDS, own_options, own_shape
from xilrl.minion.rigs.drivers.a2l_module import Module, Route
from xilrl.minion.rigs.drivers.a2l_syntax import Block, Options, integer, number, string
from xilrl.minion.rigs.drivers.a2l_xcp import allowed_events, xcp_data
from xilrl.minion.rigs.drivers.scaling import NO_LIMITS, Scaling
from xilrl.minion.rigs.rig import Variable
from xilrl.protocol.record import Floats

_TYPES = {
    "UBYTE": ("u1", "BYTE"),
    "SBYTE": ("i1", "BYTE"),
    "UWORD": ("u2", "WORD"),
    "SWORD": ("i2", "WORD"),
    "ULONG": ("u4", "LONG"),
    "SLONG": ("i4", "LONG"),
    "A_UINT64": ("u8", "INT64"),
    "A_INT64": ("i8", "INT64"),
    "FLOAT16_IEEE": ("f2", "FLOAT16_IEEE"),
    "FLOAT32_IEEE": ("f4", "FLOAT32_IEEE"),
    "FLOAT64_IEEE": ("f8", "FLOAT64_IEEE"),
}
"""numpy's name, and the one in the type's ALIGNMENT keyword."""
# The standard's two older words mean the opposite of what they say, so they are not accepted.
_BYTE_ORDERS = {"MSB_LAST": "<", "MSB_FIRST": ">"}
_INNER_BLOCKS = {"ANNOTATION", "FUNCTION_LIST", "IF_DATA", "STRUCTURE_COMPONENT", "DEPENDENT_CHARACTERISTIC"}


class Location(NamedTuple):
    variable: Variable
    address: int
    extension: int
    dtype: np.dtype[Any]
    scaling: Scaling
    bit_mask: int
    """0 where the value has all the bits."""
    error_mask: int
    status_codes: tuple[tuple[float, float], ...]
    by_column: bool
    """Tools disagree on which length of a MATRIX_DIM counts the rows, so such a matrix cannot be reordered."""
    events: frozenset[int]
    """The DAQ events in which alone it can be measured. Empty if any will do."""
    order_assumed: bool
    """Whether it has several bytes, and the A2L does not state their order."""

    @property
    def factor(self) -> float:
        return self.scaling.factor

    def narrows(self, other: "Location") -> bool:
        """Whether the two differ at most in their limits, and these are within the other's."""
        ours, theirs, other = self.variable, other.variable, other._replace(order_assumed=self.order_assumed)
        return (
            theirs.low <= ours.low <= ours.high <= theirs.high
            and self.scaling[:3] == other.scaling[:3]
            and self == other._replace(variable=theirs._replace(low=ours.low, high=ours.high), scaling=self.scaling)
        )

    def decode(self, content: bytes) -> Floats:
        raw = stored = np.frombuffer(content, self.dtype)
        if self.bit_mask:
            raw = (_unsigned(stored) & self.bit_mask) // _lowest_bit(self.bit_mask)
        with np.errstate(invalid="ignore"):
            values = raw.astype(np.float64) * self.factor + self.scaling.offset
        if self.error_mask:
            values[_unsigned(stored) & self.error_mask != 0] = np.nan
        for first, last in self.status_codes:
            values[(first <= raw) & (raw <= last)] = np.nan
        return values

    def encode(self, values: list[float]) -> bytes:
        return self.scaling.to_raw(np.array([*map(self.variable.saturate, values)])).astype(self.dtype).tobytes()


def interpret(module: Module, name: str, route: Route) -> Location:
    """Raises a ValueError that says what stands in the way."""
    path, index = route.blocks, route.indices[-1]
    entry, leaf = path[0], path[-1]
    options = _options(path)
    shape = [length for block in path[-2:] for length in own_shape(block)]
    orders = options.get("LAYOUT", [])
    if calibrated := leaf.kind.endswith("CHARACTERISTIC"):
        layout_name, _, conversion_name, *limits = leaf.words[: FIXED_WORDS[leaf.kind]][-5:]
        datatype, order = _record_layout(module, layout_name, is_array=bool(shape))
        orders = [*orders, order]
    else:
        datatype, conversion_name, _, _, *limits = leaf.words[2:8]
    if shape and (odd := set(orders) - {"ROW_DIR", "COLUMN_DIR"}):
        raise ValueError(f"its elements are in the order {min(odd)}")

    dtype, conversion = _dtype(module, datatype, options), read_conversion(module, conversion_name)
    low, high = map(number, limits)
    scaling, bit_mask, is_limited = _scaling(dtype, options, conversion, (low, high))
    writable = (
        (calibrated or "READ_WRITE" in options)
        and "READ_ONLY" not in options
        and options.get("CALIBRATION_ACCESS", ["CALIBRATION"]) == ["CALIBRATION"]
        and is_limited
        # It would have to follow other values, or share its bytes with them.
        and not (entry.inner("DEPENDENT_CHARACTERISTIC") or bit_mask)
    )
    unit = string(options["PHYS_UNIT"][0]) if "PHYS_UNIT" in options else conversion.unit
    offset = _offset(route) + _element(path[-2:][0], index, math.prod(shape)) * dtype.itemsize
    address, extension = _address(module, path, options, offset)
    if obstacle := next(_indirections(module, name, entry, address, options, writable), None):
        raise ValueError(obstacle)
    error_mask = integer(options.get("ERROR_MASK", ["0"])[0]) % 256**dtype.itemsize
    variable = scaling.variable(writable, unit, math.prod(shape) if index is None else 1)
    by_column = index is None and len(shape) > 1 and "COLUMN_DIR" in orders
    storage = dtype, scaling, bit_mask, error_mask, conversion.status_codes
    order_assumed = dtype.itemsize > 1 and not _stated_order(module, options)
    return Location(variable, address, extension, *storage, by_column, allowed_events(entry), order_assumed)


def _options(path: Sequence[Block]) -> Options:
    """Those of all the blocks on the way to a value."""
    if path[-1].kind.endswith("CHARACTERISTIC") and path[-1].words[2] not in ("VALUE", "VAL_BLK"):
        raise ValueError(f"it is of the kind {path[-1].words[2]}")
    if path[-1].kind == "TYPEDEF_STRUCTURE":
        members = (component.words[0] for component in path[-1].inner("STRUCTURE_COMPONENT"))
        raise ValueError(f"it is a structure, with the members {', '.join(members):.200}")
    options: Options = {}
    for block in path:
        for keyword, values in own_options(block).items():
            options.setdefault(keyword, []).extend(values)
        for inner in block.blocks:
            if inner.kind.startswith("VIRTUAL"):
                raise ValueError(f"it is {inner.kind}, so it is computed and has no address")
            idle = inner.kind == "BIT_OPERATION" and set(inner.words) <= {"LEFT_SHIFT", "RIGHT_SHIFT", "0"}
            if not (idle or inner.kind in _INNER_BLOCKS):
                raise ValueError(f"it has {inner.kind}")
    if pointers := set(options.get("ADDRESS_TYPE", ())) - {"DIRECT"}:
        raise ValueError(f"its address is that of a pointer, ADDRESS_TYPE {min(pointers)}")
    return options


def _offset(route: Route) -> int:
    """Of the value or plain array, from the entry's address."""
    offset = sum(integer(block.words[2]) for block in route.blocks if block.kind == "STRUCTURE_COMPONENT")
    for holder, structure, index in zip(route.blocks[:-2:2], route.blocks[1::2], route.indices, strict=False):
        if (count := math.prod(own_shape(holder))) > 1 and index is None:
            raise ValueError(f"it is a part of an array of structures, so it needs an index: {holder.words[0]}[0]")
        offset += _element(holder, index, count) * integer(structure.words[2])
    return offset


def _element(holder: Block, index: int | None, count: int) -> int:
    if index is not None and index >= count:
        raise ValueError(f"the last index of {holder.words[0]} is {count - 1}")
    return index or 0


def _record_layout(module: Module, name: str, *, is_array: bool) -> tuple[str, str]:
    """The data type and the order of the elements."""
    layout = module.definition(name, "RECORD_LAYOUT")
    words = layout.words[1:]
    if "FNC_VALUES" not in words:
        raise ValueError(f"its record layout {name} has no FNC_VALUES")
    position, datatype, order, addressing = words[words.index("FNC_VALUES") + 1 :][:4]
    if addressing != "DIRECT":
        raise ValueError(f"its address is that of a pointer, {addressing} in the record layout {name}")
    for item, place in pairwise(words):
        stored = place[0].isdigit() and not item.startswith(("FNC_VALUES", "ALIGNMENT_", "FIX_NO_"))
        if stored and integer(place) <= integer(position):
            raise ValueError(f"its record layout {name} has {item} before the value")
    if is_array and datatype in _TYPES:
        code, size = _TYPES[datatype]
        alignment = layout.after(keyword := f"ALIGNMENT_{size}") or module.settings(keyword)
        if alignment and integer(alignment[0]) > np.dtype(code).itemsize:
            raise ValueError(f"{keyword} {alignment[0]} may put gaps between its elements")
    return datatype, order


def _stated_order(module: Module, options: Options) -> str | None:
    return next(iter(options.get("BYTE_ORDER") or module.settings("BYTE_ORDER")), None)


def _dtype(module: Module, datatype: str, options: Options) -> np.dtype[Any]:
    order = _stated_order(module, options) or "MSB_LAST"
    if order not in _BYTE_ORDERS:
        raise ValueError(f"its BYTE_ORDER is {order}, and neither {' nor '.join(_BYTE_ORDERS)}")
    if datatype not in _TYPES:
        raise ValueError(f"its data type is {datatype}")
    return np.dtype(_BYTE_ORDERS[order] + _TYPES[datatype][0])


def _scaling(
    dtype: np.dtype[Any], options: Options, conversion: Conversion, limits: tuple[float, float]
) -> tuple[Scaling, int, bool]:
    """With the mask of the value's bits if they are not all, and whether the limits allow any value."""
    every, line = 256**dtype.itemsize - 1, (conversion.factor, conversion.offset)
    mask = integer(options["BIT_MASK"][0]) & every if "BIT_MASK" in options else every
    kind = dtype.kind
    if mask != every:
        # Tools disagree on whether the top bit is then a sign, unless the limits rule that out.
        is_unsigned = kind == "u" or (
            kind == "i" and limits != NO_LIMITS and all((end - line[1]) * line[0] >= 0 for end in limits)
        )
        if not is_unsigned or not mask or (mask + _lowest_bit(mask)) & mask:
            raise ValueError(f"its BIT_MASK {mask:#x} is not one run of bits without a sign")
        kind = "u"
    unlimited, bit_mask = Scaling.of(kind, mask.bit_count(), *line), mask * (mask != every)
    try:
        return Scaling.of(kind, mask.bit_count(), *line, limits), bit_mask, True
    except ValueError:  # Such as 0 to -256, from a tool that printed an unsigned number with a sign.
        return unlimited, bit_mask, False


def _address(module: Module, path: Sequence[Block], options: Options, offset: int) -> tuple[int, int]:
    """With its extension. `offset` is from the entry's address."""
    entry = path[0]
    if entry.kind == "MEASUREMENT" and "ECU_ADDRESS" not in options:
        others = [data.words[0] for data in entry.inner("IF_DATA") if "KP_BLOB" in data.words]
        raise ValueError("it has no ECU_ADDRESS" + (f", only an address for {' and '.join(others)}" if others else ""))
    address = integer(options["ECU_ADDRESS"][0] if entry.kind == "MEASUREMENT" else entry.words[3])
    extension = integer(options.get("ECU_ADDRESS_EXTENSION", ["0"])[0])
    if path[-1].kind.endswith("CHARACTERISTIC") and (
        shift := sum(map(integer, module.settings("ECU_CALIBRATION_OFFSET")))
    ):
        if entry.kind == "INSTANCE":
            raise ValueError("ECU_CALIBRATION_OFFSET may or may not apply to an INSTANCE")
        return (address + shift + offset) % 2**32, extension
    if address == extension == 0 and not module.uses_address_zero:
        raise ValueError("its address is the placeholder 0, so it was never updated from the linked program")
    address += offset
    if not (0 <= address < 2**32 and 0 <= extension < 2**8):
        raise ValueError(f"XCP cannot reach its address {address:#x} with the extension {extension}")
    return address, extension


def _indirections(
    module: Module, name: str, entry: Block, address: int, options: Options, writable: bool
) -> Iterator[str]:
    """What the rest of the module puts between an entry's address and its value."""
    names = {name, entry.words[0]}
    for coding in module.codings:
        if any(names.intersection(coded.words[:1]) for coded in coding.inner("VAR_CHARACTERISTIC")):
            yield "VARIANT_CODING gives it an address for each variant"
    for transformer in module.transformers:
        if any(names.intersection(objects.words) for objects in transformer.blocks):
            yield f"it passes through the TRANSFORMER {transformer.words[0]}"
    for segment in module.segments:
        start, size, *mirrors = map(integer, segment.words[5 if segment.kind == "MEMORY_SEGMENT" else 1 :])
        if not start <= address < start + size:
            continue
        where = f"its {segment.kind} {segment.words[0]}"
        if writable and set(mirrors) - {-1, 0, 2**32 - 1}:
            yield f"{where} has mirrors, which a write would have to reach too"
        for xcp in xcp_data(segment):
            for mapping in xcp.descendants("ADDRESS_MAPPING"):
                source, destination, length = map(integer, mapping.words)
                if source != destination and source <= address < source + length:
                    yield f"{where} has an ADDRESS_MAPPING"
            if "ECU_ADDRESS_EXTENSION" not in options and any(integer(s.words[2]) for s in xcp.inner("SEGMENT")):
                yield f"{where} has an address extension, and the entry has no ECU_ADDRESS_EXTENSION"


def _lowest_bit(mask: int) -> int:
    return mask & -mask


def _unsigned(stored: NDArray[Any]) -> NDArray[Any]:
    return stored.view(f"{stored.dtype.byteorder}u{stored.itemsize}")
