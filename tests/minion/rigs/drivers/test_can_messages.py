"""Multiplexing, J1939, FD and slow messages, and what the driver says when they go wrong."""

import time

import can
import numpy as np
import pytest

from xilrl import LinkError, XilrlError


def signal(name, place, limits="0|0"):
    return f' SG_ {name} : {place}@1+ (1,0) [{limits}] "" X\n'


def send(other, identifier, *data, **more):
    other.send(can.Message(arbitration_id=identifier, is_extended_id=identifier > 0x7FF, data=data, **more))


def received(other):
    return [list(frame.data) for frame in iter(lambda: other.recv(0), None)]


PAGES = signal("page M", "0|8") + signal("alive", "24|8") + signal("a m0", "8|8") + signal("b m1", "8|16")
PAGED = f"BU_: Rig Us\nBO_ 1 Out: 4 Us\n{PAGES}BO_ 2 In: 4 Rig\n{PAGES}"
J1939 = (
    f"BU_: Rig Us\nBO_ {0x98FEF1FE} Speed: 8 Rig\n{signal('v', '0|8', '0|250')}"
    f"BO_ {0x8C000027} Torque: 8 Us\n{signal('mode', '0|2')}{signal('limit', '8|8', '0|250')}"
    f"BO_ {0x98EF2700} Direct: 8 Rig\n{signal('x', '0|8')}BO_ {0x98FEE300} Long: 10 Rig\n{signal('last', '72|8')}"
    'BA_ "ProtocolType" "J1939";'
)


def test_each_page_keeps_its_newest_frame(on_can):
    rig, other = on_can(PAGED)
    send(other, 2, 0, 5, 0, 1)
    assert rig.read(["In.a", "In.b"]).age_s == np.inf
    assert rig.diagnose(["In.a", "In.b"], 9) == "In comes, but never with the page of b"
    send(other, 2, 1, 6, 1, 2)
    send(other, 2, 9, 7, 7, 3)
    assert rig.read(["In.a", "In.b", "In.alive"]).values.tolist() == [5, 262, 3]


def test_pages_go_out_in_order_and_the_last_signal_only_with_the_last(on_can):
    rig, other = on_can(PAGED)
    rig.write({"Out.b": 262, "Out.a": 5, "Out.alive": 1})
    rig.write({"Out.alive": 2})
    assert received(other) == [[1, 6, 1, 0], [0, 5, 0, 1], [0, 5, 0, 2]]


def test_multiplexers_may_be_nested_and_have_ranges(on_can):
    nested = signal("top M", "0|8") + signal("sub m2M", "8|8") + signal("deep m4", "16|8") + signal("flat m0", "8|16")
    pages = "SG_MUL_VAL_ {0} sub top 2-3;\nSG_MUL_VAL_ {0} deep sub 4-4, 8-9;\nSG_MUL_VAL_ {0} flat top 0-0;\n"
    rig, other = on_can(f"BO_ 1 Out: 3 Us\n{nested}BO_ 2 In: 3 Rig\n{nested}{pages.format(1)}{pages.format(2)}")
    rig.write({"Out.deep": 7})
    assert received(other) == [[2, 4, 7]]
    for data in ((3, 9, 11), (0, 4, 1), (2, 5, 12)):
        send(other, 2, *data)
    assert rig.read(["In.deep", "In.flat"]).values.tolist() == [11, 260]


def test_j1939_takes_any_priority_and_one_source(on_can):
    rig, other = on_can(J1939)
    send(other, 0x0CFEF100, *[50] * 8)
    assert rig.read(["Speed.v"]).values == [50]
    send(other, 0x18FEF117, *[60] * 8)
    assert np.isnan(rig.read(["Speed.v"]).values)
    assert "from 0x00 to 0xff and from 0x17 to 0xff: choose one" in rig.diagnose(["Speed.v"], 9)
    rig, other = on_can(J1939, messages={"Speed": {"id": 0x18FEF117}})
    send(other, 0x18FEF100, *[50] * 8)
    assert "its parameter group is sent from 0x00" in rig.diagnose(["Speed.v"], 9)
    send(other, 0x18FEF117, *[0xFE] * 8)
    assert "'Speed.v' has the raw value 254, which is beyond its range of 0 to 250" in rig.diagnose(["Speed.v"], 9)


def test_j1939_heeds_the_destination(on_can):
    rig, other = on_can(J1939)
    send(other, 0x18EF2700, *[1] * 8)
    send(other, 0x18EF2800, *[2] * 8)
    assert rig.read(["Direct.x"]).values == [1]
    send(other, 0x18EFFF00, *[3] * 8)
    assert rig.read(["Direct.x"]).values == [3]


def test_j1939_sends_what_is_not_written_as_not_available(on_can):
    rig, other = on_can(J1939)
    rig.write({"Torque.mode": 2})
    assert received(other) == [[0xFE, *[0xFF] * 7]]


def test_j1939_broadcasts_are_put_together_unless_a_packet_is_lost(on_can):
    rig, other = on_can(J1939)
    for packets, last in (((1, 2), 42), ((2, 2), 43)):
        send(other, 0x1CECFF00, 32, 10, 0, 2, 0xFF, 0xE3, 0xFE, 0)
        for number in packets:
            send(other, 0x1CEBFF00, number, 0, 0, last, 9, 9, 9, 9)
        assert rig.read(["Long.last"]).values == [42]


FORMATS = 'BA_DEF_ BO_ "VFrameFormat" ENUM "StandardCAN","StandardCAN_FD";\nBA_ "VFrameFormat" BO_ 1 1;\n'
SWITCHED = 'BA_DEF_ BO_ "CANFD_BRS" ENUM "0","1";\nBA_DEF_DEF_ "CANFD_BRS" "1";\n'


@pytest.mark.parametrize(
    ("length", "attributes", "options", "expected"),
    [
        (8, SWITCHED, {}, (False, False, 8)),
        (8, FORMATS + SWITCHED, {}, (True, True, 8)),
        (8, FORMATS + SWITCHED + 'BA_ "CANFD_BRS" BO_ 1 0;', {}, (True, False, 8)),
        (10, "", {"bitrate_switch": True}, (True, True, 12)),
    ],
)
def test_fd_and_its_bit_rate_switch(on_can, length, attributes, options, expected):
    rig, other = on_can(f"BO_ 1 Out: {length} Us\n{signal('x', '0|8')}{attributes}", messages={"Out": options})
    rig.write({"Out.x": 1})
    assert ((frame := other.recv(0)).is_fd, frame.bitrate_switch, frame.dlc) == expected


def test_a_slow_message_holds_for_its_cycle_and_one_of_the_first_s_rhythm_does_not(on_can):
    cycles = {"Status": 100, "Same": 100, "Slow": 1000, "Untold": 0}
    text = "".join(
        f'BO_ {n} {name}: 1 Rig\n{signal("x", "0|8")}BA_ "GenMsgCycleTime" BO_ {n} {ms};\n'
        for n, (name, ms) in enumerate(cycles.items())
    )
    rig, other = on_can(f"BU_: Us\n{text}")
    for identifier in (1, 2, 3):
        send(other, identifier, 0)
    time.sleep(0.3)
    send(other, 0, 0)
    ages = {name: rig.read(["Status.x", f"{name}.x"]).age_s for name in cycles}
    assert ages["Slow"] < 0.3 <= min(ages["Same"], ages["Untold"])
    assert rig.longest_hold_s([f"{name}.x" for name in cycles]) == 1.5
    assert "set connection.messages.Untold.cycle_s" in rig.diagnose(["Status.x", "Slow.x", "Untold.x"], 0.2)
    assert rig.diagnose(["Same.x", "Untold.x"], 0.1).startswith("Same last came")


def test_silence_error_frames_and_short_frames_are_told_apart(on_can):
    rig, other = on_can(PAGED)
    assert "no frame at all" in rig.diagnose(["In.a"], 9)
    send(other, 0, is_error_frame=True)
    assert "only error frames (1 in a row): check the bit rate" in rig.diagnose(["In.a"], 9)
    send(other, 9, 0)
    assert rig.diagnose(["In.a"], 9) == "no frame of In (0x2) has come"
    send(other, 2, 0, 0)
    assert "it has 2 bytes, and 4 in the DBC" in rig.diagnose(["In.a"], 9)


def test_an_adapter_that_reports_only_its_state_is_found_bus_off(on_can, monkeypatch):
    rig, _ = on_can(PAGED)
    monkeypatch.setattr(can.BusABC, "state", can.BusState.ERROR)
    with pytest.raises(LinkError, match="bus-off"):
        rig.diagnose(["In.a"], 9)


def test_wrong_names_are_named(on_can):
    with pytest.raises(XilrlError, match=r"connection\.node 'Uss' is no node of the DBC: .*Us"):
        on_can(PAGED, node="Uss")
    with pytest.raises(XilrlError, match=r"connection\.messages\.Inn is no message"):
        on_can(PAGED, messages={"Inn": {"cycle_s": 1}})
    with pytest.raises(XilrlError, match=r"the DBC has Us send Out, and connection\.node is Rig"):
        on_can(PAGED, node="Rig")[0].write({"Out.a": 1})
