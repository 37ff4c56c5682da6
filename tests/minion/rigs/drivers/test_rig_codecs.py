from contextlib import closing

import can
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from xilrl import XilrlError
from xilrl.minion.rigs.drivers.a2l_reader import A2l
from xilrl.minion.rigs.drivers.can_bus import CanRig
from xilrl.virtual.can_server import CanServer
from xilrl.virtual.xcp_server import XcpServer

A2L = """
/begin PROJECT p "" /begin MODULE m "a /begin in a string"
  /begin MOD_COMMON "" BYTE_ORDER MSB_FIRST /end MOD_COMMON  // /end in a comment
  /begin COMPU_METHOD tenth "" RAT_FUNC "%6.1" "degC" COEFFS 0 10 400 0 0 1 /end COMPU_METHOD
  /begin COMPU_METHOD half "" LINEAR "%6.1" "%" COEFFS_LINEAR 0.5 0 /end COMPU_METHOD
  /begin COMPU_METHOD curve "" TAB_INTP "%6.1" "" COMPU_TAB_REF t /end COMPU_METHOD
  /begin RECORD_LAYOUT bytes FNC_VALUES 1 SBYTE ROW_DIR DIRECT /end RECORD_LAYOUT
  /begin MEASUREMENT coolant "say \\"hot\\"" UWORD tenth 0 0 -100 150/* why */ECU_ADDRESS 0x20
    /begin IF_DATA XCP ECU_ADDRESS 1 /end IF_DATA ECU_ADDRESS_EXTENSION 2 /end MEASUREMENT
  /begin CHARACTERISTIC trim "" VAL_BLK 0x40 bytes 0 half -100 50 MATRIX_DIM 2 3 1 /end CHARACTERISTIC
  /begin MEASUREMENT bent "" UBYTE curve 0 0 0 1 ECU_ADDRESS 0 /end MEASUREMENT
  /begin MEASUREMENT bit "" UBYTE NO_COMPU_METHOD 0 0 0 1 ECU_ADDRESS 0 BIT_MASK 0x5 /end MEASUREMENT
/end MODULE /end PROJECT
"""
DBC = """VERSION ""
BU_: Rig Us
BO_ 1 Command: 2 Us
 SG_ force : 0|12@1- (0.1,5) [0|0] "N" Rig
BO_ 2 State: 1 Rig
 SG_ level : 0|8@1+ (0.4,0) [0|100] "%" Us
"""


def test_a2l_entries(tmp_path):
    (path := tmp_path / "ecu.a2l").write_text(A2L)
    a2l = A2l([path])
    assert a2l.locate("coolant")[:4] == ((False, -40, 150, "degC", 1, 0.1, -40), 0x20, 2, np.dtype(">u2"))
    assert a2l.locate("trim")[:4] == ((True, -64, 50, "%", 6, 0.5, 0), 0x40, 0, np.dtype("i1"))
    for name, reason in (("bent", "not linear"), ("bit", "BIT_MASK")):
        with pytest.raises(XilrlError, match=reason):
            a2l.locate(name)
    path.write_text(A2L[:300])
    with pytest.raises(XilrlError, match="no A2L file"):
        A2l([path])


def test_can_values_saturate_and_error_codes_are_no_values(tmp_path):
    (tmp_path / "bus.dbc").write_text(DBC)
    bus = {"interface": "virtual", "channel": str(tmp_path)}
    with closing(CanRig({"dbc": "bus.dbc", "node": "Us", "bus": bus}, tmp_path)) as rig, can.Bus(**bus) as other:

        @given(st.floats(allow_nan=False, allow_infinity=False) | st.floats(-300, 300))
        def never_wraps(force):
            rig.write({"Command.force": force})
            raw = (int.from_bytes(other.recv(1).data, "little") + 2048) % 4096 - 2048
            assert raw * 0.1 + 5 == pytest.approx(np.clip(force, -199.8, 209.7), abs=0.0501)

        never_wraps()
        assert rig.describe("Command.force")[-2:] == (0.1, 5)
        assert rig.read(["State.level"]).age_s == np.inf
        for data, level in (([250], 100), ([255], np.nan), ([], np.nan)):
            other.send(can.Message(arbitration_id=2, is_extended_id=False, data=data))
            assert rig.read(["State.level"]).values == pytest.approx([level], nan_ok=True)


def test_the_servers_survive_any_bytes_in_any_pieces(bench):
    machine = bench().machine

    @settings(max_examples=200)
    @given(st.sampled_from(range(0xEC, 0x100)), st.binary(max_size=10), st.integers(1, 9))
    def survive(command, rest, piece):
        stream = b"\2\0\0\0\xff\0" + bytes([len(rest) + 1, 0, 1, 0, command]) + rest
        server = XcpServer(machine)
        answers = b"".join(server.hear(stream[at : at + piece]) for at in range(0, len(stream), piece))
        assert answers[4] == 0xFF
        assert answers[16] in (0xFF, 0xFE)
        assert len(answers) == 16 + answers[12]
        CanServer(machine).hear(b"< send " + rest + b" >")

    survive()
