"""Each driver against the virtual rig's own process, over loopback."""

import pytest

import xilrl
from tests.minion.rigs.bench import HIDDEN, approve, edited
from tests.samples import column, free_address
from xilrl.minion.rigs.contract import RigContract
from xilrl.runs.episodes import EpisodeStore


class TestContract(RigContract):
    @pytest.fixture(params=["rig.toml", "rig-can.toml"])
    def rig_file(self, request, live_rig):
        return live_rig / request.param


@pytest.mark.parametrize("name", ["rig.toml", "rig-xcp-pc.toml", "rig-can.toml"])
def test_training_through_the_driver(live_rig, tmp_path, name):
    (cycle := tmp_path / "short.csv").write_text("time [s],speed [km/h]\n0,0\n0.6,0\n")
    rig = approve(edited(live_rig / name, {"scenario.cycles.short": 0}, f"short-{name}"))
    algorithm = {"hidden": HIDDEN, "steps_per_cycle": 3, "minibatch": 2, "epochs": 1}
    changes = {"algorithm": algorithm, "episodes.drive_cycles": [str(cycle)], "episodes.steps": 3, "stop.cycles": 1}
    changes |= {"twin.fit_updates": 1, "twin.rounds": 1}
    # A busy machine may interrupt episodes, which the run then makes up for.
    status = xilrl.train("egr-hil", tmp_path / "run", rig=rig, overrides=changes | {"fleet.max_failures": 20})
    assert status.state == "finished"
    assert int(column(tmp_path / "run", "steps")[0]) >= 3
    stored = [kept for kept in EpisodeStore(tmp_path / "run" / "episodes") if "-train-" in kept.job]
    assert all(kept.policy_hash for kept in stored)
    assert any(kept.episode.applied.any() for kept in stored)


def test_an_action_range_that_does_not_fit_its_can_signal_is_refused(live_rig):
    (live_rig / "narrow.dbc").write_text((live_rig / "rig.dbc").read_text().replace("(0.002,0)", "(0.001,0)"))
    rig = edited(live_rig / "rig-can.toml", {"connection.dbc": "narrow.dbc"}, "narrow.toml")
    with pytest.raises(xilrl.XilrlError, match=r"carries -32.768 to 32.767, and -50 to 50 does not fit"):
        xilrl.check_rig(rig)


def test_a_rig_that_does_not_run_is_explained(live_rig):
    rig = edited(live_rig / "rig.toml", {"connection.port": int(free_address().split(":")[1])}, "absent.toml")
    with pytest.raises(xilrl.LinkError, match="no XCP server answers"):
        xilrl.check_rig(rig)
