"""The keywords of an A2L's entries and types that are understood. Any other is refused."""

from xilrl.minion.rigs.drivers.a2l_syntax import NUMBERS, Block, Options, integer

FIXED_WORDS = {
    "MEASUREMENT": 8,
    "CHARACTERISTIC": 9,
    "INSTANCE": 4,
    "STRUCTURE_COMPONENT": 3,
    "TYPEDEF_STRUCTURE": 3,
    "TYPEDEF_MEASUREMENT": 8,
    "TYPEDEF_CHARACTERISTIC": 8,
}
_KEYWORDS = {
    **dict.fromkeys(("READ_ONLY", "READ_WRITE"), 0),
    **dict.fromkeys(("ECU_ADDRESS", "ECU_ADDRESS_EXTENSION", "ADDRESS_TYPE", "CALIBRATION_ACCESS", "PHYS_UNIT"), 1),
    **dict.fromkeys(("BYTE_ORDER", "BIT_MASK", "ERROR_MASK", "ARRAY_SIZE", "NUMBER", "LAYOUT"), 1),
    "MATRIX_DIM": NUMBERS,
    # These say nothing about the storage.
    **dict.fromkeys(("DISCRETE", "CONSISTENT_EXCHANGE"), 0),
    **dict.fromkeys(("DISPLAY_IDENTIFIER", "FORMAT", "STEP_SIZE", "COMPARISON_QUANTITY"), 1),
    **dict.fromkeys(("MODEL_LINK", "SYMBOL_TYPE_LINK", "REF_MEMORY_SEGMENT"), 1),
    **dict.fromkeys(("EXTENDED_LIMITS", "MAX_REFRESH", "SYMBOL_LINK"), 2),
}


def own_options(block: Block) -> Options:
    if block.kind not in FIXED_WORDS:
        raise ValueError(f"it is of the kind {block.kind}")
    return block.options(FIXED_WORDS[block.kind], _KEYWORDS)


def own_shape(block: Block) -> list[int]:
    """The lengths above 1."""
    options = own_options(block)
    lengths = options.get("MATRIX_DIM") or options.get("ARRAY_SIZE") or options.get("NUMBER") or []
    return [length for length in map(integer, lengths) if length > 1]
