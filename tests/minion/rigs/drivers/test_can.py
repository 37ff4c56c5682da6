import time
from collections import deque

import can
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from xilrl import LinkError, XilrlError
from xilrl.minion.rigs.drivers.can_inbox import Inbox
from xilrl.virtual.can_server import CanServer

DBC = """VERSION ""
BU_: Rig Us
BO_ 1 Command: 3 Us
 SG_ force : 0|16@1- (0.3,0) [-50|50] "N" Rig
 SG_ mode : 16|8@1+ (2,-10) [-10|100] "" Rig
BO_ 2 State: 2 Rig
 SG_ heat : 0|16@1+ (0.01,0) [0|250] "°C" Us
BO_ 3 Lamps: 1 Rig
 SG_ all : 0|8@1+ (1,0) [0|0] "" Us
 SG_ left : 0|1@1+ (1,0) [0|0] "" Us
BA_DEF_ SG_ "GenSigStartValue" FLOAT -1000 100000;
"""


@pytest.fixture
def connect(on_can):
    return lambda dbc=DBC, **more: on_can(dbc, **more)


def state(raw, identifier=2, stamp=0.0):
    data = raw.to_bytes(2, "little")
    return can.Message(stamp, identifier, is_extended_id=False, data=data)


def test_a_frame_ages_from_its_arrival_and_not_from_the_last_read(connect):
    rig, other = connect()
    other.send(state(1))
    time.sleep(0.5)
    assert rig.read(["State.heat"]).age_s >= 0.5
    time.sleep(0.5)
    other.send(state(2))
    assert rig.read(["State.heat"]).age_s < 0.4


def test_frames_that_a_filter_drops_do_not_hide_newer_ones(connect):
    rig, other = connect(bus={"can_filters": [{"can_id": 2, "can_mask": 0x7FF}]})
    for frame in (state(100), *[state(0, identifier=9)] * 2000, state(200)):
        other.send(frame)
    assert rig.read(["State.heat"]).values == [2]


def test_a_bus_that_fails_between_reads_is_a_link_error(connect, monkeypatch):
    rig, _ = connect()
    failures = [can.CanOperationError("bus off")]

    def fail_once(*_):
        if failures:
            raise failures.pop()

    monkeypatch.setattr(can.BusABC, "recv", fail_once)
    while failures:
        time.sleep(0.001)
    with pytest.raises(LinkError, match="bus off"):
        rig.read(["State.heat"])


class Adapter:
    """A buffer, on a clock that the test moves."""

    def __init__(self, stamp):
        self.time_s, self.buffer, self._stamp, self.heard = 0.0, deque(), stamp, []
        self.inbox = Inbox(self, lambda _, since: self.heard.append(since), lambda: self.time_s)
        self.inbox.drain()

    def recv(self, _):
        return state(0, stamp=self._stamp(self.buffer.popleft(), self.time_s)) if self.buffer else None

    def age_after(self, quiet_s, *, on_the_way_s=0.0, in_the_buffer_s=0.0, unwatched=False):
        sent = self.time_s + quiet_s
        self.time_s = sent + on_the_way_s
        if not unwatched:
            self.inbox.drain()
        self.buffer.append(sent)
        self.time_s += in_the_buffer_s
        self.inbox.drain()
        return self.time_s - self.heard[-1]


TRUE_CLOCKS = {
    "epoch": lambda sent, _: 1.8e9 + sent,
    "uptime": lambda sent, _: 12 + sent,
    "slow": lambda sent, _: sent * (1 - 5e-4),
    "fast": lambda sent, _: sent * (1 + 5e-4),
}
CLOCKS = TRUE_CLOCKS | {
    "zero": lambda *_: 0.0,
    "none": lambda *_: None,
    "stands": lambda *_: 7.0,
    "when fetched": lambda _, fetched: 1.8e9 + fetched,
    "sped up": lambda sent, _: 20 * sent,
    "wraps": lambda sent, _: sent % 65.536,
}


@pytest.mark.parametrize("clock", CLOCKS)
@given(st.lists(st.tuples(st.floats(0.001, 30), st.floats(0, 2)), min_size=1, max_size=30))
def test_ages_are_true_on_any_clock(clock, frames):
    adapter = Adapter(CLOCKS[clock])
    for quiet_s, waited_s in frames:
        assert adapter.age_after(quiet_s, in_the_buffer_s=waited_s) == pytest.approx(waited_s, abs=1e-5)


def settled(clock):
    adapter = Adapter(CLOCKS[clock])
    for step in range(200):
        adapter.age_after(0.01, in_the_buffer_s=step % 10 * 1e-4)
    return adapter


@pytest.mark.parametrize("clock", CLOCKS)
@given(st.lists(st.tuples(st.floats(0.001, 2), st.floats(0, 2) | st.just(0.001), st.booleans()), max_size=20))
def test_no_frame_looks_young_after_our_process_stood_still(clock, frames):
    adapter = settled(clock)
    for quiet_s, waited_s, unwatched in frames:
        assert adapter.age_after(quiet_s, in_the_buffer_s=waited_s, unwatched=unwatched) > waited_s - 1e-6


@pytest.mark.parametrize("clock", TRUE_CLOCKS)
def test_timestamps_show_a_fresh_frame_after_our_process_stood_still(clock):
    assert settled(clock).age_after(0.5, unwatched=True) < 0.002


@pytest.mark.parametrize("clock", TRUE_CLOCKS)
def test_timestamps_show_a_delay_on_the_way_even_after_hours(clock):
    adapter = Adapter(CLOCKS[clock])
    assert max(adapter.age_after(2) for _ in range(5000)) < 1e-5
    assert adapter.age_after(0.2, on_the_way_s=1.5) == pytest.approx(1.5, abs=0.02)
    assert adapter.age_after(0.2) < 1e-5


def test_frames_from_before_the_connection_have_no_known_age():
    adapter = Adapter(CLOCKS["uptime"])
    adapter.buffer.append(-5.0)
    Inbox(adapter, lambda _, since: adapter.heard.append(since), lambda: 0.0).drain()
    assert adapter.heard == [-np.inf]


def test_the_virtual_rig_stamps_by_the_wall_clock(bench):
    rig = bench()
    server = CanServer(rig.machine)
    server.hear(b"< rawmode >")
    rig.pass_time(1)
    assert float(server.publish().split()[3]) == pytest.approx(time.time(), abs=5)


@pytest.mark.parametrize(
    ("more", "raw"),
    [
        ("", 5),
        ('BA_DEF_DEF_ "GenSigStartValue" 0;', 5),
        ('BA_DEF_DEF_ "GenSigStartValue" 9;', 9),
        ('BA_ "GenSigStartValue" SG_ 1 mode 0;', 0),
        ('BA_ "GenSigStartValue" SG_ 1 mode 3;\nVAL_ 1 mode 3 "idle" ;', 3),
        ('BA_ "GenSigStartValue" SG_ 1 mode 255;', 255),
    ],
)
def test_start_values_go_out_as_raw_numbers(connect, more, raw):
    rig, other = connect(DBC + more)
    rig.write({"Command.force": 50})
    assert list(other.recv(1).data) == [166, 0, raw]


def test_a_signed_start_value_may_be_given_as_its_bits(connect):
    rig, other = connect(DBC + 'BA_ "GenSigStartValue" SG_ 1 force 65535;')
    rig.write({"Command.mode": 0})
    assert list(other.recv(1).data) == [255, 255, 5]


@pytest.mark.parametrize("start", [-10, 2.5, 256])
def test_a_start_value_that_is_no_raw_number_is_refused_before_any_write(connect, start):
    rig, _ = connect(DBC + f'BA_ "GenSigStartValue" SG_ 1 mode {start};')
    with pytest.raises(XilrlError, match=r"'Command\.mode' cannot hold its start value"):
        rig.describe("Command.force")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-8-sig"])
def test_a_unit_survives_the_encoding(connect, encoding):
    assert connect(encoding=encoding)[0].describe("State.heat").unit == "°C"


def test_a_wrong_range_is_named_and_an_error_code_is_not(connect):
    rig, other = connect(DBC.replace("[0|250]", "[0|1]") + 'VAL_ 2 heat 4000 "defect" ;')

    def read(raw):
        other.send(state(raw))
        return rig.read(["State.heat"]).values[0]

    assert all(np.isnan(read(code)) for code in (4000, 0xFE00, 0xFFFF))
    with pytest.raises(XilrlError, match=r"'State\.heat' is 50, beyond its range of 0 to 1") as refusal:
        read(5000)
    assert not isinstance(refusal.value, LinkError)
    assert read(100) == 1
    with pytest.raises(LinkError, match="is 50"):
        read(5000)


def test_only_the_messages_in_use_are_judged(connect):
    rig, _ = connect(DBC.replace("[0|250]", "[0.0|0.0]"))
    assert rig.describe("State.heat")[1:3] == (0, 655.35)
    with pytest.raises(XilrlError, match="overlapping"):
        rig.describe("Lamps.left")
    with pytest.raises(XilrlError, match="cannot be written"):
        rig.write({"State.heat": 1})
