"""What ECUs ask of an XCP master: DAQ, seed and key, pages, extensions, a lossy link and a single session."""

import itertools
import shutil
import subprocess
import time

import can
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.minion.rigs.drivers.xcp_rig import KINDS, serving
from tests.samples import wait_until
from xilrl import LinkError, XilrlError, check_rig
from xilrl.minion.rigs.drivers.xcp import XcpRig
from xilrl.minion.rigs.drivers.xcp_daq import Layout, Piece, pack
from xilrl.minion.rigs.drivers.xcp_samples import Samples
from xilrl.virtual.xcp_packets import Command, Error
from xilrl.virtual.xcp_server import XcpServer

pytestmark = pytest.mark.usefixtures("shared_builds")

SAMPLE = ["rig.counter", "rig.boost", "xilrl.ticks", "rig.engine_speed"]


@pytest.fixture
def server(monkeypatch):
    """Logs the commands that the server gets. `instead` has for a command what answers it in the server's place."""

    class Tap:
        def __init__(self):
            self.commands, self.instead = [], {}

    def answer(self, packet):
        tap.commands.append(packet[0])
        return tap.instead.get(packet[0], lambda usual: usual())(lambda: plain(self, packet))

    tap, plain = Tap(), XcpServer.answer
    monkeypatch.setattr(XcpServer, "answer", answer)
    return tap


@pytest.mark.parametrize("kind", ["ecu", "can", "can_fd"])
def test_a_sample_comes_unasked_and_whole(tmp_path, server, kind):
    with serving(tmp_path, KINDS[kind]) as rig, rig.connect() as xcp:
        xcp.subscribe(SAMPLE[:2], 5.0)
        xcp.subscribe(SAMPLE[2:], 5.0)
        wait_until(lambda: xcp.read(SAMPLE).age_s)
        server.commands.clear()
        seen = {}
        wait_until(lambda: seen.update({(values := xcp.read(SAMPLE).values)[0]: values}) or len(seen) > 3)
        assert not server.commands
        assert len({counter - ticks for counter, _, ticks, _ in seen.values()}) == 1
        assert all(50 < boost < 300 for _, boost, *_ in seen.values())


def test_a_lost_sample_is_polled_and_a_silent_event_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(XcpServer, "sample", lambda self: [])
    with serving(tmp_path, {"daq": "dynamic"}) as rig, rig.connect() as xcp:
        xcp.subscribe(SAMPLE, 0.05)
        assert 50 < xcp.read(SAMPLE).values[1] < 300
        time.sleep(0.5)
        with pytest.raises(LinkError, match="event must occur in every sample time"):
            xcp.read(SAMPLE)


def test_an_event_that_is_slower_than_the_sample_time_is_not_hidden_by_polling(tmp_path):
    with serving(tmp_path, {"daq": "dynamic"}, speed=4.0) as rig, rig.connect() as xcp:
        xcp.subscribe(SAMPLE, 0.025)
        with pytest.raises(LinkError, match=r"no sample for 0\.\d+ s: connection.event must occur"):
            wait_until(lambda: not xcp.read(SAMPLE))


def test_samples_that_piled_up_while_we_stood_still_are_no_silent_event(tmp_path, monkeypatch):
    def behind_a_sample(self, packet):
        return [*(sample(self) if packet[0] == Command.SHORT_UPLOAD else []), *answer(self, packet)]

    sample, answer = XcpServer.sample, XcpServer.answer
    monkeypatch.setattr(XcpServer, "sample", lambda self: [])
    with serving(tmp_path, {"daq": "dynamic"}) as rig, rig.connect() as xcp:
        xcp.subscribe(SAMPLE, 0.005)
        monkeypatch.setattr(XcpServer, "answer", behind_a_sample)
        time.sleep(0.1)
        assert 50 < xcp.read(SAMPLE).values[1] < 300


def test_a_big_endian_server_needs_an_a2l_that_states_its_byte_order(tmp_path, server):
    server.instead[Command.CONNECT] = lambda usual: [packet[:2] + b"\x01" + packet[3:] for packet in usual()]
    entries = {"bare": "UWORD", "stated": "UWORD", "byte": "UBYTE"}
    text = "".join(
        f'/begin MEASUREMENT {name} "" {datatype} NO_COMPU_METHOD 0 0 0 0 ECU_ADDRESS 0x1000 '
        f"{'BYTE_ORDER MSB_LAST' * (name == 'stated')} /end MEASUREMENT "
        for name, datatype in entries.items()
    )
    (tmp_path / "ecu.a2l").write_text(f'/begin MODULE m "" {text} /end MODULE')
    with serving(tmp_path, {}) as rig, rig.connect(a2l=["ecu.a2l"]) as xcp:
        assert [xcp.describe(name).high for name in ("stated", "byte")] == [65535, 255]
        with pytest.raises(XilrlError, match=r"'bare' no BYTE_ORDER.*big-endian"):
            xcp.describe("bare")


@given(
    st.lists(
        st.builds(Piece, st.integers(0, 1), st.integers(0, 60), st.sampled_from([1, 2, 4, 8])), min_size=1, max_size=20
    ),
    st.sampled_from([(7, 4, 1), (7, 2, 2), (6, 0, 2), (12, 4, 4), (62, 4, 1)]),
    st.integers(4, 255),
    st.integers(1, 7),
)
def test_a_list_has_every_byte_and_keeps_the_servers_limits(values, packet, longest, most_entries):
    room, stamp_bytes, grain = packet
    odts = pack(values, room, stamp_bytes, grain, longest, most_entries)
    offsets = Layout(odts, 0, 0xFF, 1, stamp_bytes, 0, False).offsets()
    assert all((extension, address + n) in offsets for extension, address, size in values for n in range(size))
    for number, odt in enumerate(odts):
        assert 1 <= len(odt) <= most_entries
        assert sum(piece.size for piece in odt) <= room - stamp_bytes * (number == 0)
        assert all(piece.size <= longest and piece.size % grain == piece.address % grain == 0 for piece in odt)


class Wire:
    """A list of two ODTs from PID 5 on, with a big-endian timestamp in milliseconds that wraps after 256."""

    def __init__(self):
        self.now = 100.0
        self.samples = Samples(
            Layout([[Piece(0, 0, 1)], [Piece(0, 9, 1)]], 5, 0x7F, 1, 1, 1e-3, True), lambda: self.now
        )

    def carry(self, number, delay_s=0.0, odts=(0, 1), on_can=False):
        self.now = 100 + number * 0.1 + delay_s
        for odt in odts:
            packet = bytes([5, number * 100 % 256, number]) if odt == 0 else bytes([0x86, number, 0x55])
            self.samples.hear(packet, next(self.counter) if on_can else 2 * number + odt, self.now * on_can)
        return self.samples.newest

    counter = itertools.count()


@pytest.mark.parametrize("on_can", [False, True])
def test_no_sample_is_made_of_two(on_can):
    wire = Wire()
    for number, odts, whole in (
        (0, (0, 1), 0),
        (1, (0, 1), 1),
        (2, (0,), 1),
        (3, (1,), 1),
        (4, (1,), 1),
        (5, (0, 1), 5),
    ):
        assert wire.carry(number, odts=odts, on_can=on_can).content == bytes([whole, whole])


def test_the_targets_timestamps_show_how_late_a_sample_is():
    wire = Wire()
    ages = [
        (sample := wire.carry(n, delay_s)).arrived - sample.taken for n, delay_s in enumerate([0.02, 0, 0.07, 0.09, 0])
    ]
    assert ages == pytest.approx([0, 0, 0.07, 0.09, 0], abs=1e-3)
    sample = wire.carry(12, 0.05)
    assert sample.arrived - sample.taken == pytest.approx(0.05, abs=1e-3)


def test_what_is_wrong_with_the_event_is_named(tmp_path):
    with serving(tmp_path, {"daq": "dynamic"}) as rig:
        with pytest.raises(XilrlError, match="no event 'sampel': did you mean 'sample'"):
            rig.connect(event="sampel")
        with rig.connect(event=7) as xcp, pytest.raises(XilrlError, match=r"SET_DAQ_LIST_MODE .*connection.event"):
            xcp.subscribe(SAMPLE, 1)
        tied = (
            "/begin IF_DATA XCP /begin DAQ_EVENT FIXED_EVENT_LIST EVENT 2 /end DAQ_EVENT /end IF_DATA /end MEASUREMENT"
        )
        (path := tmp_path / "rig.a2l").write_text(path.read_text().replace("/end MEASUREMENT", tied))
        with rig.connect() as xcp, pytest.raises(XilrlError, match=r"ties 'rig.counter' to the event 2"):
            xcp.subscribe(SAMPLE, 1)


KEYS = {
    "def compute_key(resource, seed): return seed": r"ERR_ACCESS_LOCKED: check that .*key.py gives this ECU's key",
    "def compute_key(resource, seed): return 5": "returns 1 to 255 bytes",
    "def compute_key(resource, seed): return 1 / 0": "ZeroDivisionError",
}


def test_a_wrong_or_missing_key_is_named_and_tried_once(tmp_path, server):
    with serving(tmp_path, {"seed_and_key": True, "daq": "dynamic"}) as rig:
        for name, complaint in ((None, "has locked calibration and DAQ"), ("key.dll", "there is no file")):
            with pytest.raises(XilrlError, match=complaint):
                rig.connect(seed_and_key=name)
        for source, complaint in KEYS.items():
            (tmp_path / "key.py").write_text(source)
            with pytest.raises(XilrlError, match=complaint) as refusal:
                rig.connect(seed_and_key="key.py", timeout_s=0.5)
            assert not isinstance(refusal.value, LinkError)
    assert server.commands.count(Command.UNLOCK) == 1


LIBRARY = """
#include <stdint.h>
uint32_t XCP_ComputeKeyFromSeed(uint8_t resource, uint8_t length, uint8_t *seed, uint8_t *room, uint8_t *key) {
    for (int n = 0; n < length; n++) key[n] = seed[length - 1 - n] ^ resource;
    *room = length;
    return 0;
}
"""


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a compiler")
def test_a_library_gives_the_key_for_a_seed_of_three_packets(tmp_path):
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "key.so"], input=LIBRARY.encode(), check=True
    )
    with serving(tmp_path, {"seed_and_key": True, "packet_bytes": 8}) as rig, rig.connect(seed_and_key="key.so") as xcp:
        xcp.write({"rig.seed": 7})
        assert rig.machine.variables["seed"] == 7


def test_the_page_is_switched_only_on_request_and_only_for_a_write(tmp_path, server):
    with serving(tmp_path, {"pages": True}) as rig:
        for page, complaint in ((None, "ERR_WRITE_PROTECTED .*set connection.page"), (2, "page, which is 2")):
            with rig.connect(page=page) as xcp, pytest.raises(XilrlError, match=complaint):
                xcp.write({"rig.seed": 7})
        server.commands.clear()
        with rig.connect() as xcp:
            xcp.read(SAMPLE)
            assert Command.SET_CAL_PAGE not in server.commands
            xcp.write({"rig.seed": 7})
        assert rig.machine.variables["seed"] == 7


def test_an_a2l_without_the_servers_extension_is_refused(tmp_path):
    with serving(tmp_path, {"extension": 1}) as rig:
        with rig.connect() as xcp:
            assert xcp.read(["xilrl.capacity"]).values == [2000]
        (path := tmp_path / "rig.a2l").write_text(path.read_text().replace("ECU_ADDRESS_EXTENSION 1", ""))
        with rig.connect() as xcp, pytest.raises(XilrlError, match="ERR_ACCESS_DENIED"):
            xcp.read(["xilrl.capacity"])


def exchange(rig, xcp, count=40):
    words = np.random.default_rng(0).integers(1, 2**32, count).astype(float)
    stored = rig.machine.block.variables["calibration"]
    expected = [*words, *stored[count:]]
    xcp.write_array("xilrl.calibration", words)
    assert stored.tolist() == expected
    assert xcp.read_array("xilrl.calibration", 0, count).tolist() == words.tolist()


def test_lost_datagrams_put_no_byte_in_the_wrong_place(tmp_path):
    lossy = KINDS["udp"] | {"loss": 0.08, "packet_bytes": 12}
    with serving(tmp_path, lossy) as rig, rig.connect(repeat_s=0.003) as xcp:
        xcp.subscribe(SAMPLE, 1.0)
        exchange(rig, xcp)


def test_a_late_answer_is_not_taken_for_the_next(tmp_path, server):
    def slowly(usual):
        time.sleep(next(delays))
        return usual()

    delays = itertools.cycle([0, 0, 0.01, 0, 0.005, 0, 0, 0, 0, 0, 0])
    server.instead = dict.fromkeys(Command, slowly)
    with serving(tmp_path, {"protocol": "udp", "packet_bytes": 20}) as rig, rig.connect(repeat_s=0.002) as xcp:
        exchange(rig, xcp)
    assert Command.SYNCH in server.commands


def test_optional_commands_may_be_missing_and_a_busy_server_is_asked_again(tmp_path, server):
    busy = itertools.cycle([True, False, False])
    server.instead = dict.fromkeys((Command.SHORT_UPLOAD, Command.SHORT_DOWNLOAD), lambda _: [Error.CMD_UNKNOWN])
    server.instead[Command.SET_MTA] = lambda usual: [b"\xfe\x10"] if next(busy) else usual()
    with serving(tmp_path, {}) as rig, rig.connect() as xcp:
        exchange(rig, xcp)


def test_a_request_after_ctrl_c_gets_its_own_answer(tmp_path):
    def interrupt():
        transport.get = get
        raise KeyboardInterrupt

    with serving(tmp_path, {}) as rig, rig.connect() as xcp:
        transport = xcp._link._master.transport
        get, transport.get = transport.get, interrupt
        with pytest.raises(KeyboardInterrupt):
            xcp.read(["xilrl.layout"])
        assert xcp.read(["xilrl.capacity"]).values == [2000]


def test_a_server_that_says_it_is_at_work_is_given_more_time(tmp_path, monkeypatch):
    def at_work(self, data):
        if data[4] != Command.SHORT_DOWNLOAD:
            return hear(self, data)
        late.append((time.monotonic() + 0.8, hear(self, data)))
        return b""

    def publish(self):
        return b"" if not late else late.pop()[1] if time.monotonic() > late[0][0] else self.framed(b"\xfd\x05")

    hear, late = XcpServer.hear, []
    monkeypatch.setattr(XcpServer, "hear", at_work)
    monkeypatch.setattr(XcpServer, "publish", publish)
    with serving(tmp_path, {}) as rig, rig.connect(timeout_s=0.5) as xcp:
        xcp.write({"rig.seed": 7})


def test_daq_packets_do_not_keep_a_lost_answer_waiting(tmp_path, server):
    with serving(tmp_path, {"daq": "dynamic"}) as rig, rig.connect(timeout_s=0.5) as xcp:
        xcp.subscribe(SAMPLE, 0.02)
        server.instead[Command.SHORT_DOWNLOAD] = lambda _: []
        with pytest.raises(LinkError, match="does not answer"):
            xcp.write({"rig.seed": 7})


def test_a_check_leaves_the_only_client_of_a_server_alone(tmp_path, server, monkeypatch):
    monkeypatch.setattr("xilrl.locks._PATIENCE_S", 0.0)
    with serving(tmp_path, {"one_client": True}) as rig, rig.connect(timeout_s=0.5) as first:
        with pytest.raises(XilrlError, match="another xilrl process is connected"):
            check_rig(tmp_path / "rig.toml")
        assert server.commands.count(Command.CONNECT) == 1
        first.read(SAMPLE)
        with rig.connect(shared=True), pytest.raises(LinkError, match="does not answer"):
            first.read(SAMPLE)


def test_the_a2l_gives_the_frames_on_can_fd(tmp_path):
    identifiers = "CAN_ID_MASTER 0x80000012 CAN_ID_SLAVE 0x13"
    data = f"/begin IF_DATA XCP /begin XCP_ON_CAN 0x100 {identifiers} /end XCP_ON_CAN /end IF_DATA"
    (path := tmp_path / "ecu.a2l").write_text(f'/begin MODULE m "" {data} /end MODULE')
    bus = {"interface": "virtual", "channel": str(tmp_path), "fd": True}
    options = {"protocol": "can", "bus": bus, "a2l": ["ecu.a2l"], "timeout_s": 0.01}
    with can.Bus(**bus) as ecu:
        with pytest.raises(LinkError, match="no XCP server answers at virtual"):
            XcpRig(options, tmp_path)
        frame = ecu.recv(1)
    assert (frame.arbitration_id, frame.is_extended_id, frame.bitrate_switch, frame.dlc) == (0x12, True, True, 8)
    path.write_text('/begin MODULE m "" /end MODULE')
    for more, complaint in (({}, "needs connection.master_id"), ({"port": 1}, "takes no port")):
        with pytest.raises(XilrlError, match=complaint):
            XcpRig(options | more, tmp_path)
