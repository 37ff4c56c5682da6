"""Each kind of XCP server that the virtual rig can be: the contract, takeovers and training."""

import re
import time
from contextlib import closing

import pytest

from tests.minion.rigs.bench import approve, rig_job
from tests.minion.rigs.drivers.xcp_rig import ECU, KINDS, assert_trains, serving
from xilrl.deploy.watchdog import Control
from xilrl.minion.rigs.contract import RigContract
from xilrl.minion.rigs.rig_file import RigFile
from xilrl.minion.rigs.wired_bridge import WiredBridge
from xilrl.virtual.xcp_server import XcpServer

pytestmark = pytest.mark.usefixtures("shared_builds")

TARGET, PC = "rig.toml", "rig-xcp-pc.toml"
WAYS = [("ecu", PC), ("small", TARGET), ("udp", PC), ("udp", TARGET), ("can", PC), ("can_fd", PC)]


@pytest.mark.long
class TestContract(RigContract):
    @pytest.fixture(params=WAYS, ids="-".join)
    def rig_file(self, request, tmp_path):
        kind, name = request.param
        with serving(tmp_path, KINDS[kind]):
            yield tmp_path / name


@pytest.mark.long
@pytest.mark.parametrize(("kind", "name"), WAYS)
def test_the_rig_is_in_charge_again_within_three_samples_of_a_fault(tmp_path, kind, name):
    # A busy machine may cut an episode before its fault, so there are several.
    faults = [{"kind": "nan", "at_s": 0.8, "duration_s": 0.8, "reset": reset} for reset in range(1, 6)]
    with serving(tmp_path, KINDS[kind], speed=2.0, faults=faults) as rig:
        with closing(WiredBridge(RigFile.read(approve(tmp_path / name)), trained=True)) as bridge:
            for _ in faults:
                if re.search("read nan|not finite", (episode := bridge.run(rig_job())).cause):
                    break
                time.sleep(0.5)
        struck_s = max(event["rig_s"] for event in rig.events if event["event"] == "fault")
        back = [event for event in rig.events if event["event"] in ("released", "timed_out")][-1]
    assert 0 <= back["rig_s"] - struck_s <= 0.6 + 1e-6
    assert 1 <= episode.steps <= 3


@pytest.mark.long
def test_a_slow_ecu_on_can_is_fed_during_transfers(tmp_path, monkeypatch):
    def slowly(self, packet):
        time.sleep(0.02 * (self._machine.variables["control"] == Control.ENGAGED))
        return answer(self, packet)

    answer = XcpServer.answer
    monkeypatch.setattr(XcpServer, "answer", slowly)
    with (
        serving(tmp_path, KINDS["can"], speed=1.0),
        closing(WiredBridge(RigFile.read(approve(tmp_path / TARGET)), trained=True)) as bridge,
    ):
        assert any(bridge.run(rig_job(2)).ending == "truncated" for _ in range(2))


@pytest.mark.long
@pytest.mark.parametrize(("xcp", "name"), [(ECU, PC), (KINDS["can"], TARGET)], ids=["daq with seed and key", "on can"])
def test_training(tmp_path, xcp, name):
    assert_trains(tmp_path, name, xcp=xcp)
