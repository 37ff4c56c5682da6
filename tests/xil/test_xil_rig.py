"""The RL block behind an XIL server that takes 10 ms for each call, with a sample every 100 ms."""

import subprocess
import sys
import time
from contextlib import closing

import numpy as np
import pytest

import xilrl
from tests.minion.rigs.bench import approve, edited
from tests.room import Room, with_memory
from tests.samples import ROOT, column, job, random_policy, slider_config, wait_until
from tests.xil.simulink_rig import SimulinkRig
from xilrl.minion.rigs.contract import RigContract
from xilrl.minion.rigs.rig_file import RigFile
from xilrl.minion.rigs.take import Take
from xilrl.minion.rigs.wired_bridge import WiredBridge
from xilrl.minion.rollout import run_job
from xilrl.runs.history import find_checkpoint

ROOM = f"{ROOT / 'tests' / 'room.py'}:Room"
POLICY = random_policy(with_memory(Room.signature))


@pytest.fixture
def serve(xil, tmp_path):
    def serve(**options):
        model = SimulinkRig(tmp_path / "rig", ROOM, 0.1, {"reset_s": 1}, **options)
        return model, approve(model.rig_file(xil.serve(model)))

    return serve


def drive(path, steps=10):
    with closing(WiredBridge(RigFile.read(path), POLICY.signature, trained=True)) as bridge:
        return bridge.run(job(POLICY, steps, purpose="validate"))


def silence_s(model):
    """On the rig's clock, which takes a sample every second: from the last sign of life to the takeover."""
    (takeover,) = wait_until(lambda: model.when("timed_out"))
    return takeover - max(fed for fed in model.when("fed") if fed < takeover)


class TestContract(RigContract):
    @pytest.fixture
    def rig_file(self, serve):
        return serve()[1]


def test_the_check_only_reads_until_it_is_told_to_actuate_and_then_passes(serve, xil):
    _, path = serve()
    assert all(finding.passed for finding in xilrl.check_rig(path))
    assert not {"write", "download"} & set(xil.target.calls)
    findings = xilrl.check_rig(edited(path, {"check.steps": 30}), actuate=True)
    assert "takeover" in [finding.subject for finding in findings]
    assert [finding for finding in findings if not finding.passed] == []


def test_every_mistake_in_the_paths_of_the_block_is_named_at_once(serve):
    _, path = serve(without=("row", "experience"))
    paths = {"seed": "Platform()://Model Root/RL/phase/Out1", "calibration": "Platform()://Model Root/RL/low/Value"}
    with pytest.raises(xilrl.XilrlError) as refusal:
        xilrl.check_rig(edited(path, {"block.paths": paths | {"smoothin": "x"}}))
    for text in ("did you mean 'smoothing'", "seed: Platform()://Model Root/RL/phase/Out1 cannot be written"):
        assert text in str(refusal.value)
    assert "has 1 elements, not" in str(refusal.value)
    assert "row: the model has no variable" in str(refusal.value)


@pytest.mark.parametrize("without", ["experience", "row"])
def test_the_rows_are_those_of_a_simulation_whether_captured_or_read_from_the_ring(serve, without):
    episode = drive(serve(without=[without])[1])
    simulated = run_job(Room(), job(POLICY, 10, purpose="validate"))
    assert (episode.ending, episode.cause) == ("truncated", "")
    np.testing.assert_allclose(episode.observations, simulated.observations, rtol=1e-4)
    np.testing.assert_allclose(episode.applied, simulated.applied, rtol=1e-3)


def test_a_row_that_the_capture_has_missed_cuts_the_episode(serve):
    model, path = serve()
    step = model.step

    def skip_a_sample():
        step()
        while model.machine.block.variables["rows"] == 4:
            step()

    model.step = skip_a_sample
    episode = drive(path)
    assert (episode.ending, episode.steps <= 2) == ("interrupted", True)
    assert "missed row 3" in episode.cause


@pytest.mark.parametrize("stuck", ["slow transfer", "hung transfer", "loop"])
def test_the_watchdog_is_fed_through_a_slow_transfer_and_through_nothing_else(serve, xil, monkeypatch, stuck):
    model, path = serve()
    add = Take.add

    def add_and_get_stuck(take, samples):
        add(take, samples)
        xil.target.delays_s.clear()
        if take.rows > 2 and not model.when("stuck"):
            model.events.append({"event": "stuck", "rig_s": model.machine.ticks * model.machine.tick_s})
            time.sleep(0.6 * (stuck == "loop"))
            xil.target.delays_s["fetch"] = {"slow transfer": 0.4, "hung transfer": 1.2, "loop": 0}[stuck]

    monkeypatch.setattr(Take, "add", add_and_get_stuck)
    episode = drive(path, 35)
    if stuck == "slow transfer":
        assert (episode.steps, episode.cause) == (35, "")
    else:
        assert "its watchdog timed out" in episode.cause
        assert silence_s(model) < 2.7
        assert model.when("timed_out")[0] - model.when("stuck")[0] < (3 if stuck == "loop" else 18)


def test_the_rig_takes_over_from_a_killed_minion(serve):
    model, path = serve()
    code = "import sys; from tests.xil.test_xil_rig import drive; drive(sys.argv[1], 1000)"
    with subprocess.Popen([sys.executable, "-c", code, path], cwd=ROOT) as minion:
        wait_until(lambda: model.when("drive_started") or minion.poll() is not None)
        time.sleep(0.5)
        killed_s = model.machine.ticks * model.machine.tick_s
        minion.kill()
    assert silence_s(model) < 2.7
    assert killed_s < model.when("timed_out")[0] < killed_s + 3


def test_a_correction_with_memory_is_trained(serve, tmp_path):
    tables = {"plant": {"name": ROOM}, "stop": {"cycles": 1}, "validation": {"episodes": 1}, "episodes": {"steps": 40}}
    tables["algorithm"] = {"hidden": [8], "steps_per_cycle": 40, "epochs": 1, "residual": 0.25, "autotune": True}
    xilrl.train(slider_config(tmp_path, **tables), tmp_path / "model", minions=1)
    tables |= {"stage": "hil", "twin": {"enabled": False}, "stop": {"cycles": 2}, "episodes": {"steps": 15}}
    tables["algorithm"] = {"hidden": [8], "steps_per_cycle": 15, "minibatch": 15, "critic_first_cycles": 0}
    tables["fleet"] = {"max_failures": 20}  # A busy machine may interrupt episodes, which the run then makes up for.
    (model, path), run = serve(), tmp_path / "run"
    status = xilrl.train(slider_config(tmp_path, **tables), run, rig=path, parent=tmp_path / "model")
    signature = find_checkpoint(run)[1].policy.signature
    assert signature.is_residual
    assert any(signal.added and signal.derived for signal in signature.observations)
    assert (status.state, len(set(column(run, "policy_hash")))) == ("finished", 2)
    simulated = xilrl.evaluate(run, overrides={"stage": "mil"})
    assert status.progress.best.mean_return == pytest.approx(simulated.agent.mean_return, rel=1e-3)
    assert status.progress.reference.mean_return == pytest.approx(simulated.reference.mean_return, rel=1e-3)
    assert model.when("released")
