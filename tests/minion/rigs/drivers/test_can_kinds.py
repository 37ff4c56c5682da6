"""Each kind of CAN bus that the virtual rig can have: the contract, takeovers and training."""

import re
import time
from contextlib import closing

import cantools
import pytest

import xilrl
from tests.minion.rigs.bench import approve, rig_job
from tests.minion.rigs.drivers.xcp_rig import assert_trains, serving
from xilrl.minion.rigs.contract import RigContract
from xilrl.minion.rigs.rig_file import RigFile
from xilrl.minion.rigs.wired_bridge import WiredBridge

pytestmark = [pytest.mark.long, pytest.mark.usefixtures("shared_builds")]

KINDS = {
    "e2e": {"e2e": 1},
    "j1939": {"j1939": True, "multiplexed": True, "slow": ["boost"], "e2e": 5},
    "fd": {"fd": True, "e2e": 5},
}


class TestContract(RigContract):
    @pytest.fixture(scope="class", params=KINDS)
    @staticmethod
    def rig_file(request, tmp_path_factory):
        with serving(tmp_path_factory.mktemp("can"), {}, can=KINDS[request.param]) as rig:
            assert cantools.database.load_file(rig.folder / "rig.dbc").messages
            yield rig.folder / "rig-can.toml"


@pytest.mark.parametrize(
    ("kind", "fault", "cause"),
    [
        ("e2e", "bad_crc", "no new sample came.*its checksum is wrong"),
        ("j1939", "stuck_counter", "no new sample came.*its counter stands still"),
        ("fd", "bus_off", "the adapter is bus-off"),
    ],
)
def test_a_fault_is_named_and_the_rig_is_in_charge_again_within_three_samples(tmp_path, kind, fault, cause):
    # A busy machine may cut an episode before its fault, so there are several.
    faults = [{"kind": fault, "at_s": 1.6, "duration_s": 1.2, "reset": reset} for reset in range(1, 6)]
    with serving(tmp_path, {}, speed=2.0, can=KINDS[kind], faults=faults) as rig:
        with closing(WiredBridge(RigFile.read(approve(tmp_path / "rig-can.toml")), trained=True)) as bridge:
            for _ in faults:
                episode = bridge.run(rig_job())
                time.sleep(0.7)
                if re.search(cause, episode.cause):
                    break
            else:
                pytest.fail(episode.cause)
        struck_s = max(event["rig_s"] for event in rig.events if event["event"] == "fault")
        back = [event for event in rig.events if event["event"] in ("released", "timed_out")][-1]
    assert 0 <= back["rig_s"] - struck_s <= 0.6 + 1e-6
    assert (episode.ending, 4 <= episode.steps <= 7) == ("interrupted", True)


def test_the_check_names_a_slow_message_whose_cycle_time_is_missing(tmp_path):
    with serving(tmp_path, {}, speed=5.0, can={"slow": ["pedal"]}):
        (dbc := tmp_path / "rig.dbc").write_text(dbc.read_text().replace('BA_ "GenMsgCycleTime"', 'BA_ "Other"'))
        (signals,) = (found for found in xilrl.check_rig(tmp_path / "rig-can.toml") if found.subject == "signals")
    assert not signals.passed
    assert "connection.messages.Slow.cycle_s" in signals.text


def test_training_with_e2e(tmp_path):
    assert_trains(tmp_path, "rig-can.toml", can=KINDS["e2e"])
