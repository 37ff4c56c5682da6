import json
import subprocess

import pytest

import xilrl
from tests.minion.rigs.bench import approve, edited
from tests.samples import ROOT, XILRL, column, slider_config
from xilrl.runs.folder import Run

SMALL = {"algorithm.steps_per_cycle": 200, "episodes.steps": 100, "episodes.drive_cycles": ["us06"], "stop.cycles": 1}
SMALL |= {"twin.fit_updates": 20, "twin.rounds": 2}


def test_from_the_automatic_virtual_rig_to_a_named_one(tmp_path, caplog):
    first, second, ticket = tmp_path / "first", tmp_path / "second", tmp_path / "ticket"
    status = xilrl.train("egr-hil", first, overrides=SMALL)
    assert "unpaced virtual rig" in caplog.text
    assert float(column(first, "rig_training_s")[0]) == pytest.approx(status.progress.rig_time.training_s, abs=1e-3)
    assert status.progress.plant_s > 600

    with xilrl.virtual_rig(tmp_path / "rig", paced=False) as path:
        rig = edited(path, {"safety.allow_untrained": False})
        with pytest.raises(xilrl.XilrlError, match="--actuate"):
            xilrl.train("egr-hil", second, rig=rig, parent=f"{first}@last")
        approve(rig)
        for config, complaint in (("egr-hil", "untrained"), ("egr", 'stage = "hil"')):
            with pytest.raises(xilrl.XilrlError, match=complaint):
                xilrl.train(config, second, rig=rig)
        assert not second.exists()
        xilrl.train("egr-hil", second, rig=rig, parent=f"{first}@last", overrides=SMALL)
        assert xilrl.resume(second, overrides={"stop.cycles": 2}).progress.cycle == 2
        assert Run(second).info().launch.rig == str(rig)
        assert not (second / "virtual-rig").exists()
        command = [*XILRL, "evaluate", f"{second}@last", "--rig", rig, "--json"]
        result = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
        assert "record" in subprocess.run(command[:-1], capture_output=True, check=True, text=True).stdout
        assert result.keys() == {"agent", "reference"}
        if not status.progress.reference.problem:  # A busy machine may have interrupted it.
            assert result["reference"] == status.progress.reference.as_dict() or "problem" in result["reference"]

    xilrl.invite("rig-1", "127.0.0.1:1", ticket)
    assert f'"--rig" "{rig}"' in xilrl.write_service(ticket, tmp_path, rig=rig, kind="systemd").read_text()


@pytest.mark.parametrize(
    ("plant", "settings"), [("Room", {"algorithm.residual": 0.25}), ("SteppedRoom", {})], ids=["correction", "discrete"]
)
def test_a_stage_with_the_twin_on_a_rig_that_was_made_for_the_plant_alone(tmp_path, plant, settings):
    name, run = f"{ROOT / 'tests' / 'room.py'}:{plant}", tmp_path / "run"
    config = slider_config(tmp_path, plant={"name": name}, stage="hil", validation={"episodes": 1}, stop={"cycles": 1})
    settings = settings | {"algorithm.steps_per_cycle": 80, "twin.fit_updates": 20, "twin.rounds": 2}
    with xilrl.virtual_rig(tmp_path / "rig", plant=name, paced=False, hidden=[8]) as rig:
        status = xilrl.train(config, run, rig=approve(rig), overrides=settings)
        ours = xilrl.evaluate(run, rig=rig, overrides={"reward.travel": 0.1})
    simulated = xilrl.evaluate(run, overrides={"reward.travel": 0.1, "stage": "mil"})
    assert (status.state, int(column(run, "twin_steps")[0]) >= 80) == ("finished", True)
    assert ours.reference.recorded
    for who, score in ours.scores.items():
        assert score.parts == pytest.approx(simulated.scores[who].parts, rel=1e-3, abs=1e-3)
