import cantools
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from xilrl import XilrlError
from xilrl.minion.rigs.drivers.dbc import Dbc

HEAD = 'VERSION ""\n\nNS_ :\n\tCM_\n\tBA_DEF_\n\tSG_MUL_VAL_\n\nBS_:\n\nBU_: Rig Us\n\n'
DRIVE = 'BO_ 256 Drive: 8 Rig\n SG_ Speed : 0|32@1- (0.01,-5) [0|250] "km/h" Us\n\n'
FLOAT = "SIG_VALTYPE_ 256 Speed : 1;\n"
SPEED = {"unit": "km/h", "factor": 0.01, "offset": -5, "writable": True}
LAMP = ' SG_ On : 0|1@1+ (1,0) [0|1] "" Us\n'
LAMPS = "BO_ 512 Lamps: 1 Rig\n" + LAMP


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("dbc") / "bus.dbc"

    def read(text):
        path.write_bytes(text.encode())
        return Dbc(path)

    return read


FLAWS = [
    (LAMPS + ' SG_ All : 0|8@1+ (1,0) [0|0] "" Us\n', "On and All are overlapping"),
    (LAMPS.replace("512", "4660"), "an extended one is written 2147488308"),
    (LAMPS.replace("512", "3221225473"), "more than 29 bits"),
    (LAMPS + LAMPS.replace("Lamps", "Horn"), "Lamps and Horn have one identifier"),
    (LAMPS + LAMP, "more than one signal"),
    (LAMPS.replace(": 1", ": 65"), "no frame holds"),
    (LAMPS.replace("BO_", "BO"), "line 15 is not understood, `BO 512"),
    (LAMPS.replace("SG_", "SG"), "line 16 is not understood"),
    (LAMPS.replace("(1,0)", "(0,5,0)"), "line 16 is not understood"),
    (LAMPS.replace('""', '"'), "line 16 is not understood"),
    (LAMPS.replace("0|1@", "8|1@"), "does not fit"),
    (LAMPS.replace("0|1@1", "0|2@0"), "does not fit"),
    (LAMPS.replace("(1,0)", "(0,0)"), "the factor 0"),
    (LAMPS.replace("[0|1]", "[5|9]"), "no value within its limits"),
    (LAMPS.replace("On :", "On m1 :"), "does not say by which signal"),
    (LAMPS + "SG_MUL_VAL_ 512 On On 0-1;\n", "select each other"),
    (LAMPS + "SIG_VALTYPE_ 512 On : 1;\n", "a float of 32 bits in 1"),
    (LAMPS + "SIG_VALTYPE_ 512 Om : 1;\n", "line 17 is not understood"),
    (LAMPS + "SIG_TYPE_REF_ 512 On : Switch;\n", "SIG_TYPE_REF_"),
    (LAMPS + 'VAL_ 512 On 0 "off 1 "on" ;\n', "line 17 is not understood"),
    (LAMPS + 'BA_ "GenSigStartValue" SG_ 512 On "off";\n', "GenSigStartValue is 'off'"),
    (LAMPS + 'BA_ "GenMsgCycleTime" BO_ 512;\n', "line 17 is not understood"),
    (LAMPS + 'BA_ "VFrameFormat" BO_ 512 7;\n', "VFrameFormat is '7'"),
]


@pytest.mark.parametrize(("flawed", "problem"), FLAWS)
def test_a_flaw_is_refused_by_name_and_stays_with_its_message(read, flawed, problem):
    dbc = read(HEAD + DRIVE + flawed + FLOAT)
    assert (dbc.variables()["Drive.Speed"], dbc.signal("Drive.Speed")[1].kind) == (SPEED, "f")
    assert problem in dbc.variables()["Lamps.On"]["problem"]
    with pytest.raises(XilrlError, match=r"'Lamps\.On' cannot be used"):
        dbc.signal("Lamps.On")


@pytest.mark.parametrize(
    "oddity",
    [
        'CM_ "no semicolon"\n',
        'CM_ SG_ 256 Speed "a 5" display";\n',
        'CM_ SG_ 256 Speed "C:\\";\n',
        'CM_ BO_ 256 "was:\nBO_ 256 Drive: 2 Rig\n SG_ Speed : 0|8@1+ (1,0) [0|0] \\"\\" Us\n";\n',
        'CM_ "never closed\n',
        'VAL_ 256 Gone 0 "x" ;\nVAL_ 999 Gone 0 "x" ;\nVAL_ Environment 0 "x" ;\n',
        'VAL_ 256 Speed\n 0 "stands; still"\n -1 "" ; ',
        'BA_ "Undefined" BO_ 256 1;\nBA_ "Colour" SG_ 256 Speed;\n',
        'BO_ 7 2017_5: 1 Vector__XXX\n SG_ 0_N : 0|8@1+ (.5,1E+001) [0|0] "" A,\n B\n// a remark\n',
        'BO_ 3221225472 VECTOR__INDEPENDENT_SIG_MSG: 0 Vector__XXX\n SG_ Spare : 0|8@1+ (1,0) [0|0] "" Us\n',
    ],
)
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_oddities_do_no_harm(read, oddity, end):
    dbc = read((HEAD + DRIVE + oddity + FLOAT + LAMPS).replace("\n", end))
    assert (dbc.variables()["Drive.Speed"], dbc.signal("Drive.Speed")[1].kind) == (SPEED, "f")
    assert dbc.variables()["Lamps.On"]["writable"]


def test_long_names_and_further_senders(read):
    dbc = read(
        f"{HEAD}{DRIVE}{LAMPS}BO_TX_BU_ 256 : Rig,Us;\n"
        'BA_ "SystemSignalLongSymbol" SG_ 256 Speed "Speed_of_the_car";\nBA_ "SystemNodeLongSymbol" BU_ Us "The_PC";\n'
        'BA_ "SystemMessageLongSymbol" BO_ 256 "Driveline";'
    )
    writable = {name: entry["writable"] for name, entry in dbc.variables("The_PC").items()}
    assert writable == {"Driveline.Speed_of_the_car": True, "Lamps.On": False}


def test_another_kind_of_file_is_named(read):
    with pytest.raises(XilrlError, match="it has no message"):
        read("<AUTOSAR></AUTOSAR>")


@settings(max_examples=150)
@given(st.integers(0, 127), st.integers(1, 64), st.sampled_from(["0+", "0-", "1+", "1-"]), st.binary(min_size=16))
def test_bits_lie_where_cantools_has_them(read, start, length, form, noise):
    text = f'{HEAD}BO_ 1 M: 16 Rig\n SG_ S : {start}|{length}@{form} (1,0) [0|0] "" Us\n'
    try:
        theirs = cantools.database.load_string(text, "dbc").messages[0]
    except cantools.Error:
        assert "does not fit" in read(text).variables()["M.S"]["problem"]
        return
    signal, raw = read(text).signal("M.S")[1], theirs.decode(noise[:16])["S"]
    assert (signal.decode(noise[:16]), signal.encode(bytes(16), raw)) == (raw, theirs.encode({"S": raw}))


@settings(max_examples=150)
@given(st.data())
def test_no_damage_to_a_file_crashes_the_reader(read, data):
    text = HEAD + DRIVE + data.draw(st.sampled_from(FLAWS))[0] + FLOAT
    for _ in range(3):
        at = data.draw(st.integers(len(HEAD + DRIVE), len(text)))
        text = text[:at] + data.draw(st.text('"\n;: 09-Mm@', max_size=2)) + text[at + data.draw(st.integers(0, 9)) :]
    assert "Drive.Speed" in read(text).variables()
