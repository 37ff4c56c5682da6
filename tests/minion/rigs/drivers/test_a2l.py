import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from xilrl import XilrlError
from xilrl.minion.rigs.drivers.a2l_reader import A2l


def block(kind, words):
    return f"/begin {kind} {words} /end {kind}\n"


def measurement(more="", name="x", conversion="NO_COMPU_METHOD", address="0x1000", datatype="UWORD"):
    return block("MEASUREMENT", f'{name} "" {datatype} {conversion} 0 0 0 0 ECU_ADDRESS {address} {more}')


def characteristic(more="", layout="FNC_VALUES 1 UWORD ROW_DIR DIRECT", kind="VALUE"):
    entry = block("CHARACTERISTIC", f'x "" {kind} 0x1000 r 0 NO_COMPU_METHOD 0 100 {more}')
    return entry + block("RECORD_LAYOUT", f"r {layout}")


def converted(kind, more, unit="rpm"):
    return measurement(conversion="c") + block("COMPU_METHOD", f'c "" {kind} "%6.1" "{unit}" {more}')


def formula(text):
    return converted("FORM", block("FORMULA", f'"{text}"'))


def segment(mirrors="-1", more=""):
    words = f's "" DATA FLASH INTERN 0x1000 0x100 {mirrors} -1 -1 -1 -1 {more}'
    return block("MOD_PAR", '"" ' + block("MEMORY_SEGMENT", words))


def xcp_segment(extension=0, more=""):
    return segment(more=block("IF_DATA", "XCP " + block("SEGMENT", f"0 2 {extension} 0 0 {more}")))


def structure(instance="", component=""):
    inner = block("STRUCTURE_COMPONENT", "a m 0") + block("STRUCTURE_COMPONENT", "alive c 2")
    outer = block("STRUCTURE_COMPONENT", f"link inner 0x10 {component}")
    return "".join(
        [
            block("RECORD_LAYOUT", "r FNC_VALUES 1 UWORD ROW_DIR DIRECT"),
            block("TYPEDEF_MEASUREMENT", 'm "" SBYTE NO_COMPU_METHOD 0 0 0 0 MATRIX_DIM 2'),
            block("TYPEDEF_CHARACTERISTIC", 'c "" VALUE r 0 NO_COMPU_METHOD 0 255'),
            block("TYPEDEF_STRUCTURE", f'inner "" 4 {inner}'),
            block("TYPEDEF_STRUCTURE", f'outer "" 20 {outer}'),
            block("INSTANCE", f'my.rig "" outer 0x1000 {instance}'),
        ]
    )


def project(*modules):
    return block("PROJECT", 'p "" ' + "".join(block("MODULE", f'm{n} "" {body}') for n, body in enumerate(modules)))


@pytest.fixture
def read(tmp_path):
    def read(*texts, encoding="utf-8"):
        paths = [tmp_path / f"{number}.a2l" for number in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_bytes(text.encode(encoding))
        return A2l(paths)

    return read


@pytest.mark.parametrize("together", [False, True], ids=["files", "modules"])
def test_each_module_has_its_own_byte_order_and_conversions(read, together):
    ecu = block("MOD_COMMON", '"" BYTE_ORDER MSB_FIRST') + converted("LINEAR", "COEFFS_LINEAR 0.1 0")
    other = converted("LINEAR", "COEFFS_LINEAR 0.025 0").replace("MEASUREMENT x", "MEASUREMENT y")
    a2l = read(project(ecu, other)) if together else read(project(ecu), project(other))
    assert a2l.locate("x").decode((920).to_bytes(2, "big")) == pytest.approx([92])
    assert a2l.locate("y").decode((920).to_bytes(2, "little")) == pytest.approx([23])


def test_a_name_with_two_meanings_is_refused(read):
    assert read(project(measurement()), project(measurement())).locate("x").address == 0x1000
    with pytest.raises(XilrlError, match=r"'x' in different ways, at 0x1000 in .*0.a2l and at 0x2000 in .*1.a2l"):
        read(project(measurement()), project(measurement(address="0x2000"))).locate("x")


@pytest.mark.parametrize("encoding", ["latin-1", "utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_a_unit_survives_the_encoding(read, encoding):
    assert read(project(converted("IDENTICAL", "", "°C")), encoding=encoding).locate("x").variable.unit == "°C"


def test_includes(read, tmp_path):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts" / "a.a2l").write_text("/include b.a2l")
    (tmp_path / "parts" / "b.a2l").write_text(measurement())
    assert read(project('/include "absent.aml" /include "parts\\a.a2l"')).locate("x").address == 0x1000
    for name, complaint in (("absent.a2l", "cannot read the A2L file .*absent"), ("0.a2l", "includes itself")):
        with pytest.raises(XilrlError, match=complaint):
            read(project(f"/include {name}"))


def test_members_of_structures(read):
    a2l = read(project(structure("ECU_ADDRESS_EXTENSION 1")))
    assert a2l.locate("my.rig.link.alive")[:4] == ((True, 0, 255, None, 1, 1, 0), 0x1012, 1, np.dtype("<u2"))
    assert a2l.locate("my.rig.link.a")[:2] == ((False, -128, 127, None, 2, 1, 0), 0x1010)
    with pytest.raises(XilrlError, match="structure, with the members a, alive"):
        a2l.locate("my.rig.link")


def test_elements_of_arrays_and_of_arrays_of_structures(read):
    a2l = read(project(structure("MATRIX_DIM 3", "MATRIX_DIM 2") + measurement("MATRIX_DIM 2 3 LAYOUT COLUMN_DIR")))
    assert a2l.locate("my.rig[2].link[1].alive").address == 0x1000 + 2 * 20 + 0x10 + 4 + 2
    element = a2l.locate("my.rig[0].link[0].a[1]")
    assert (element.address, element.variable.size) == (0x1011, 1)
    assert (a2l.locate("x").by_column, a2l.locate("x[5]").by_column, a2l.locate("x[5]").address) == (
        True,
        False,
        0x100A,
    )
    for name, complaint in {
        "x[6]": "last index of x is 5",
        "my.rig[3].link[0].a": "last index of my.rig is 2",
        "my.rig[1].link.a": r"needs an index: link\[0\]",
        "my.rig[1].link[0].al": "no variable",
    }.items():
        with pytest.raises(XilrlError, match=complaint):
            a2l.locate(name)


def test_an_entry_comes_before_a_member_of_the_same_name(read):
    a2l = read(project(structure() + measurement(name="my.rig.link.alive", address="0x2000")))
    assert a2l.locate("my.rig.link.alive").address == 0x2000


def test_a_type_that_is_defined_twice_has_the_narrower_limits_or_is_refused(read):
    def locate(conversion, limits):
        again = block("TYPEDEF_CHARACTERISTIC", f'c "again" VALUE r 0 {conversion} {limits}')
        return read(
            project(structure() + again + block("COMPU_METHOD", 'half "" LINEAR "" "" COEFFS_LINEAR 0.5 0'))
        ).locate("my.rig.link.alive")

    assert locate("NO_COMPU_METHOD", "0 100").variable[:3] == (True, 0, 100)
    for other in (("NO_COMPU_METHOD", "9 999"), ("half", "0 100")):
        with pytest.raises(XilrlError, match="in different ways"):
            locate(*other)


def test_limits_that_allow_no_value_make_it_read_only(read):
    variable = read(project(characteristic().replace("0 100", "0 -256"))).locate("x").variable
    assert variable[:3] == (False, 0, 65535)


def test_the_offers_are_every_value_and_array_or_its_problem(read):
    loop = block("TYPEDEF_STRUCTURE", 'loop "" 4 ' + block("STRUCTURE_COMPONENT", "again loop 0"))
    others = block("INSTANCE", 'endless "" loop 0x3000') + block("INSTANCE", 'untyped "" absent 0x3000')
    body = structure("ECU_ADDRESS_EXTENSION 2", "MATRIX_DIM 2") + formula("2*X1+10") + loop + others
    offers = read(project(body)).offers()
    members = [f"my.rig.link[{index}].{member}" for index in range(2) for member in ("a", "alive")]
    assert list(offers) == [*members, "x", "endless.again", "untyped"]
    assert offers["x"] == {"unit": "rpm", "factor": 2, "offset": 10, "writable": False, "address": 0x1000}
    assert [offers["my.rig.link[1].a"][key] for key in ("address", "extension", "size")] == [0x1014, 2, 2]
    assert offers["untyped"] == {"problem": "the module does not define absent"}
    assert list(offers["endless.again"]) == ["problem"]


@pytest.mark.parametrize(
    ("body", "raw", "value"),
    [
        (measurement(), 65535, 65535),
        (measurement("BIT_MASK 0xF0"), 0x1234, 3),
        (measurement("BIT_MASK 0xFFFFFFFF", datatype="SWORD"), 0xFFFF, -1),
        (measurement("BIT_MASK 0xC000", datatype="SWORD").replace("0 0 ECU", "0 3 ECU"), 0x8001, 2),
        (measurement("BYTE_ORDER MSB_FIRST"), 0x0100, 1),
        (measurement("DISPLAY_IDENTIFIER BIT_MASK"), 7, 7),
        (measurement(datatype="FLOAT16_IEEE"), 0x3E00, 1.5),
        (measurement("BIT_MASK 0xFF ERROR_MASK 0x8000"), 0x4005, 5),
        (measurement("ERROR_MASK 0x8000", datatype="SWORD"), 0x8005, np.nan),
        (formula("2*X1+10"), 3, 16),
        (formula("-(X1 - 40) / 4"), 48, -2),
        *(
            (converted("IDENTICAL", "STATUS_STRING_REF t") + block(kind, table), raw, value)
            for kind, table in (
                ("COMPU_VTAB", 't "" TAB_VERB 2 254 "a" 255 "b"'),
                ("COMPU_VTAB_RANGE", 't "" 1 254 300 "a" DEFAULT_VALUE ""'),
            )
            for raw, value in ((253, 253), (255, np.nan))
        ),
    ],
    ids=lambda value: "" if isinstance(value, str) else None,
)
def test_values(read, body, raw, value):
    assert read(project(body)).locate("x").decode(raw.to_bytes(2, "little")) == pytest.approx([value], nan_ok=True)


def test_what_is_honoured(read):
    def locate(body, name="x"):
        return read(project(body)).locate(name)

    offset = block("MOD_PAR", '"" ECU_CALIBRATION_OFFSET 0x8000')
    assert (locate(offset + characteristic()).address, locate(offset + measurement()).address) == (0x9000, 0x1000)
    assert locate(measurement()).variable[1:3] == (0, 65535)
    assert locate(measurement("READ_WRITE BIT_MASK 0xF0")).variable[:3] == (False, 0, 15)
    assert locate(measurement(address="0") + measurement(name="y", address="4")).address == 0
    assert not locate(measurement(name="READ_WRITE"), "READ_WRITE").variable.writable
    unit = block("UNIT", 'u "" "km/h" DERIVED')
    assert locate(converted("IDENTICAL", "REF_UNIT u") + unit).variable.unit == "km/h"
    layout = "FNC_VALUES 1 UWORD COLUMN_DIR DIRECT RESERVED 2 WORD ALIGNMENT_BYTE 1"
    assert locate(xcp_segment() + characteristic("MATRIX_DIM 3 1 1", layout, "VAL_BLK")).variable.size == 3
    assert locate(segment("0x100") + measurement()).address == 0x1000
    assert locate(characteristic("CALIBRATION_ACCESS CALIBRATION")).variable.writable
    for more in ("READ_ONLY", "CALIBRATION_ACCESS NO_CALIBRATION", block("DEPENDENT_CHARACTERISTIC", '"X1" y')):
        assert not locate(characteristic(more)).variable.writable


REFUSED = {
    "VIRTUAL,": measurement(block("VIRTUAL", "y")),
    "VIRTUAL_CHARACTERISTIC": characteristic(block("VIRTUAL_CHARACTERISTIC", '"2*X1" y')),
    "placeholder 0": measurement(address="0x0000") + measurement(name="y"),
    "@ECU_Address@x@": measurement(address="@ECU_Address@x@"),
    "cannot reach": measurement(address="0x100001000"),
    "ECU_ADDRESS twice": measurement("ECU_ADDRESS 0x2000"),
    "ADDRESS_TYPE PLONG": measurement("ADDRESS_TYPE PLONG"),
    "PWORD": characteristic(layout="FNC_VALUES 1 UWORD ROW_DIR PWORD"),
    "RESERVED before": characteristic(layout="FNC_VALUES 2 UWORD ROW_DIR DIRECT RESERVED 1 WORD"),
    "order ALTERNATE_CURVES": characteristic("MATRIX_DIM 2 3", "FNC_VALUES 1 UWORD ALTERNATE_CURVES DIRECT", "VAL_BLK"),
    "only an address for ETK": block(
        "MEASUREMENT", 'x "" UWORD NO_COMPU_METHOD 0 0 0 0 ' + block("IF_DATA", "ETK KP_BLOB 8")
    ),
    "ALIGNMENT_WORD 4": characteristic("NUMBER 2", kind="VAL_BLK") + block("MOD_COMMON", '"" ALIGNMENT_WORD 4'),
    "CURVE": characteristic(kind="CURVE"),
    "BIT_OPERATION": measurement(block("BIT_OPERATION", "RIGHT_SHIFT 4")),
    "BIT_MASK 0x5": measurement("BIT_MASK 5"),
    "BIT_MASK 0xf": measurement("BIT_MASK 15", datatype="SWORD"),
    "MSB_FIRST_MSW_LAST": measurement("BYTE_ORDER MSB_FIRST_MSW_LAST"),
    "NEW_KEYWORD": measurement("NEW_KEYWORD 1"),
    "not linear": formula("X1*X1"),
    "c is not linear": formula("1/X1"),
    "factor 0": converted("LINEAR", "COEFFS_LINEAR 0 1"),
    "more than one way": formula("X1") + block("COMPU_METHOD", 'c "" IDENTICAL "" ""'),
    "VARIANT_CODING": characteristic() + block("VARIANT_CODING", block("VAR_CHARACTERISTIC", "x gear")),
    "TRANSFORMER t": characteristic() + block("TRANSFORMER", "t " + block("TRANSFORMER_OUT_OBJECTS", "x")),
    "mirrors": characteristic() + segment("0x100"),
    "ADDRESS_MAPPING": characteristic() + xcp_segment(more=block("ADDRESS_MAPPING", "0x1000 0x8000 0x100")),
    "address extension": characteristic() + xcp_segment(extension=1),
    "ADDRESS_TYPE PBYTE": structure(component="ADDRESS_TYPE PBYTE"),
    "array of structures": structure(component="MATRIX_DIM 2"),
    "OVERWRITE": structure(block("OVERWRITE", "link.alive 0 CONVERSION other")),
    "ECU_CALIBRATION_OFFSET": structure() + block("MOD_PAR", '"" ECU_CALIBRATION_OFFSET 16'),
}


@pytest.mark.parametrize("reason", REFUSED)
def test_what_is_not_honoured_is_refused_by_name(read, reason):
    a2l = read(project(REFUSED[reason] + measurement(name="sound", address="0x4000")))
    name = "my.rig.link.alive" if "INSTANCE" in REFUSED[reason] else "x"
    with pytest.raises(XilrlError, match=f"'{name}' in module m0 .* since .*{re.escape(reason)}"):
        a2l.locate(name)
    assert a2l.locate("sound").address == 0x4000


def test_a_damaged_file_gives_a_message_or_a_location(read):
    body = structure() + xcp_segment() + formula("2*X1") + characteristic().replace(" x ", " y ")
    words = project(body).split()

    @given(st.integers(0, len(words) - 1), st.sampled_from(["", "0", "-1", '"', '""', "/*", "1e999", "outer", "x y"]))
    def survive(at, word):
        for name in ("x", "y", "my.rig.link.alive"):
            try:
                (a2l := read(" ".join([*words[:at], word, *words[at + 1 :]]))).offers()
                address = a2l.locate(name).address
            except XilrlError:
                continue
            assert 0 < address < 2**32

    survive()
