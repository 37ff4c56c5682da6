import can
import e2e
import numpy as np
import pytest

from xilrl import XilrlError

IDS = list(range(100, 116))


def dbc(crc="0|8@1+", more=""):
    signals = f' SG_ crc : {crc} (1,0) [0|0] "" X\n SG_ value : 176|8@1+ (1,0) [0|0] "" X\n{more}'
    return f"BU_: Rig Us\nBO_ 1 Out: 24 Us\n{signals}BO_ 2 In: 24 Rig\n{signals}"


def protected(on_can, text, **options):
    return on_can(text, messages={"Out": {"e2e": options}, "In": {"e2e": options}})


def sent(rig, other, values):
    for value in values:
        rig.write({"Out.value": value})
    return [frame.data for frame in iter(lambda: other.recv(0), None)]


def heard(rig, other, data):
    other.send(can.Message(arbitration_id=2, is_extended_id=False, is_fd=True, data=data))
    return rig.read(["In.value"]).values[0]


def profile_1(mode, offset=0):
    constant = getattr(e2e.p01, f"E2E_P01_DATAID_{mode.upper()}")
    options = {"profile": 1, "data_id": 0x123, "data_id_mode": mode}
    return options, f"{8 * offset}|8@1+", e2e.p01.e2e_p01_protect, {"data_id_mode": constant, "offset": offset}


@pytest.mark.parametrize(
    ("options", "crc", "protect", "arguments"),
    [
        *(profile_1(mode) for mode in ("both", "low", "alt", "nibble")),
        profile_1("both", offset=3),
        ({"profile": 2, "data_id": IDS}, "7|8@0+", e2e.p02.e2e_p02_protect, {}),
        ({"profile": 4, "data_id": 0xA0B0C0D}, "71|32@0+", e2e.p04.e2e_p04_protect, {}),
        ({"profile": 5, "data_id": 0x1234}, "16|16@1+", e2e.p05.e2e_p05_protect, {"offset": 2}),
        ({"profile": 6, "data_id": 0x1234}, "7|16@0+", e2e.p06.e2e_p06_protect, {}),
        ({"profile": 7, "data_id": 0xA0B0C0D}, "7|64@0+", e2e.p07.e2e_p07_protect, {}),
        ({"profile": 11, "data_id": 0x123}, "0|8@1+", e2e.p11.e2e_p11_protect, {}),
        (
            {"profile": 11, "data_id": 0x123, "data_id_mode": "nibble"},
            "0|8@1+",
            e2e.p11.e2e_p11_protect,
            {"data_id_mode": e2e.p11.E2E_P11_DATAID_NIBBLE},
        ),
    ],
)
def test_frames_are_those_of_the_autosar_library_in_both_directions(on_can, options, crc, protect, arguments):
    rig, other = protected(on_can, dbc(crc), crc="crc", **options)
    data_id, expected = options["data_id"], bytearray(24)
    for number, frame in enumerate(sent(rig, other, range(20))):
        expected[22] = value = max(number - 1, 0)  # The first goes out twice.
        protect(expected, bytes(IDS) if data_id == IDS else data_id, increment_counter=number > 0, **arguments)
        assert frame == expected
        assert heard(rig, other, frame) == value
    assert number == 20
    protect(expected, bytes(IDS) if data_id == IDS else data_id, **arguments)
    expected[22] ^= 0x80
    assert heard(rig, other, expected) == 19
    assert "In was rejected, since its checksum is wrong" in rig.diagnose(["In.value"], 9)


@pytest.mark.parametrize(("size", "offset", "checksums"), [(8, 0, "0e1b98310d189b65081d9e370b1e9dcd0e"), (16, 8, "01")])
def test_profile_22_has_its_check_values(on_can, size, offset, checksums):
    """Of zeros, from the counter 0 on, as the Rust crate autosar-e2e has them. The Python library lacks the profile."""
    signals = f' SG_ crc : {8 * offset}|8@1+ (1,0) [0|0] "" X\n SG_ value : 56|8@1+ (1,0) [0|0] "" X\n'
    text = f"BU_: Rig Us\nBO_ 1 Out: {size} Us\n{signals}BO_ 2 In: {size} Rig\n{signals}"
    rig, other = protected(on_can, text, profile=22, crc="crc", data_id=list(range(1, 17)))
    frames = sent(rig, other, [0] * 16)
    for count, crc in enumerate(bytes.fromhex(checksums)):
        assert frames[count] == (bytes(offset) + bytes([crc, count % 16])).ljust(size, b"\0")
        assert (heard(rig, other, frames[count]), rig.diagnose(["In.value"], 9)) == (0, "")


@pytest.mark.parametrize(("profile", "checksum"), [("sum", 0xDD), ("xor", 0x31), ("crc8", 0x4B)])
def test_plain_checksums_have_their_check_values(on_can, profile, checksum):
    """Of the text 123456789."""
    text = 'BU_: Us\nBO_ 2 In: 10 Rig\n SG_ value : 0|8@1+ (1,0) [0|0] "" X\n SG_ crc : 72|8@1+ (1,0) [0|0] "" X\n'
    rig, other = on_can(text, messages={"In": {"e2e": {"profile": profile, "crc": "crc"}}})
    assert np.isnan(heard(rig, other, b"123456789" + bytes([checksum ^ 1])))
    assert heard(rig, other, b"123456789" + bytes([checksum])) == ord("1")


def test_a_counter_must_advance_within_its_range(on_can):
    rig, other = protected(on_can, dbc(more=' SG_ count : 12|4@1+ (1,0) [1|14] "" X\n'), counter="count")
    assert [frame[1] >> 4 for frame in sent(rig, other, range(15))] == [*range(1, 15), 1, 2]
    course = [(13, ""), (1, ""), (1, "stands still at 1"), (4, "jumped from 1 to 4"), (5, ""), (15, "may be 1 to 14")]
    for value, (count, flaw) in enumerate(course):
        assert (heard(rig, other, bytes([0, count << 4, *[value] * 22])) == value) == (not flaw)
        assert flaw in rig.diagnose(["In.value"], 9)
    with pytest.raises(XilrlError, match="the driver sets multiplexers, counters and checksums itself"):
        rig.write({"Out.count": 1})


def test_profile_1_takes_its_counter_from_anywhere(on_can):
    text = dbc("184|8@1+", ' SG_ count : 44|4@1+ (1,0) [0|15] "" X\n')
    frames = sent(*protected(on_can, text, profile=1, data_id=7, crc="crc", counter="count"), range(15))
    assert [frame[5] >> 4 for frame in frames] == [*range(15), 0]
    assert all(e2e.p01.e2e_p01_check(frame[-1:] + frame[:-1], 7) for frame in frames)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"profile": 1, "data_id": 1}, "together with the crc signal"),
        ({"profile": 1, "crc": "crc"}, "needs a data_id of up to 16 bits"),
        ({"profile": 2, "crc": "crc", "data_id": 1}, "a list of 16 bytes"),
        ({"profile": 5, "crc": "crc", "data_id": 1}, "fills 2 whole bytes"),
        ({"profile": 5, "crc": "crc", "data_id": 1, "data_id_mode": "low"}, "has no data_id_mode"),
        ({"profile": "sum", "crc": "crc", "data_id": 1}, "only an AUTOSAR profile"),
        ({"profile": 1, "crc": "CRC", "data_id": 1}, "did you mean 'crc'"),
        ({"profile": 1, "crc": "crc", "counter": "value", "data_id": 1}, "the size or the place"),
    ],
)
def test_options_that_do_not_suit_the_message_are_named(on_can, options, complaint):
    with pytest.raises(XilrlError, match=rf"connection\.messages\.Out\.e2e.*{complaint}"):
        protected(on_can, dbc(), **options)


def test_protection_that_the_dbc_shows_is_not_passed_over(on_can, caplog):
    assert on_can(dbc())[0].describe("Out.value").writable
    assert "Out.crc looks like a checksum" in caplog.text
    marked = dbc() + 'BA_ "E2EProfile" SG_ 2 crc "P01";'
    with pytest.raises(XilrlError, match=r"E2EProfile says: describe connection\.messages\.In\.e2e"):
        on_can(marked)[0].describe("In.value")
    assert on_can(marked, messages={"In": {"e2e": False}})[0].describe("In.value")
