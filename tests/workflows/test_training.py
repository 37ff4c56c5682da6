import errno
import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest

import xilrl
from tests.samples import (
    ROOT,
    SLIDER,
    XILRL,
    assert_same_checkpoint,
    column,
    cycles_done,
    free_address,
    slider_config,
    wait_until,
)
from xilrl import RunStoppedError, XilrlError
from xilrl.runs.folder import Run
from xilrl.runs.history import find_checkpoint

SMALL_EGR = {"stop.cycles": 10, "algorithm.steps_per_cycle": 3200, "algorithm.kl_coeff": 0.2, "checkpoints.every": 5}


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def egr_run(tmp_path_factory):
    run = tmp_path_factory.mktemp("egr") / "run"
    xilrl.train("egr", run, overrides=SMALL_EGR, minions=1)
    return run


def test_a_run_holds_metrics_checkpoints_and_its_config(egr_run):
    assert column(egr_run, "cycle") == [str(cycle) for cycle in range(1, 11)]
    assert column(egr_run, "steps") == [str(3200 * cycle) for cycle in range(1, 11)]
    assert [bool(value) for value in column(egr_run, "validation_return")] == ([False] * 4 + [True]) * 2
    assert float(column(egr_run, "plant_s")[-1]) == 32000 * 0.2 + 3 * (1800 + 24 * 300)
    assert all(column(egr_run, name)[-1] for name in ("wall_s", "train_return", "entropy"))
    assert find_checkpoint(f"{egr_run}@5")[1].policy.hash == column(egr_run, "policy_hash")[4]
    assert "soot = 1.42" in (egr_run / "config.toml").read_text()
    assert xilrl.status(egr_run).state == "finished"


def test_evaluate_repeats_the_best_validation(egr_run):
    result = xilrl.evaluate(egr_run)
    assert result.agent.mean_return == max(float(value) for value in column(egr_run, "validation_return") if value)
    stored = xilrl.status(egr_run).progress.reference
    assert result.reference == xilrl.simulate("egr").reference == stored.replace(varied=None)
    assert xilrl.evaluate(f"{egr_run}@last", cycle="us06").agent.metrics["duration_s"] == 600


def test_one_seed_gives_one_result_with_any_number_of_minions(egr_run, tmp_path):
    xilrl.train("egr", tmp_path / "three", overrides=SMALL_EGR, minions=3)
    assert_same_checkpoint(tmp_path / "three", egr_run)
    xilrl.train("egr", tmp_path / "other", overrides=SMALL_EGR | {"seed": 1, "stop.cycles": 1}, minions=1)
    assert column(tmp_path / "other", "policy_hash")[0] != column(egr_run, "policy_hash")[0]


@pytest.mark.parametrize(("signal", "status"), [(9, -9), (2, 130)], ids=["kill", "ctrl-c"])
def test_a_killed_run_leaves_no_process_and_resumes_exactly(tmp_path, signal, status):
    run, overrides = tmp_path / "run", SMALL_EGR | {"stop.cycles": 1000, "algorithm.compile": "false"}
    command = [*XILRL, "train", "egr", "--out", run, *(f"--set={key}={value}" for key, value in overrides.items())]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as master:
        wait_until(lambda: cycles_done(run) >= 5)
        minions = psutil.Process(master.pid).children(recursive=True)
        master.send_signal(signal)
        assert master.wait() == status
        assert "Traceback" not in master.stderr.read()
    assert minions
    wait_until(lambda: all(not p.is_running() or p.status() == psutil.STATUS_ZOMBIE for p in minions), 20)
    assert xilrl.status(run).state == "stopped"
    five_more = {"stop.cycles": cycles_done(run) + 5}
    xilrl.resume(run, overrides=five_more)
    xilrl.train("egr", tmp_path / "in-one-go", overrides=SMALL_EGR | five_more)
    assert_same_checkpoint(run, tmp_path / "in-one-go")


def test_a_compiled_run_resumes_exactly_too(tmp_path):
    config, compiled = slider_config(tmp_path), {"algorithm.compile": True}
    xilrl.train(config, tmp_path / "whole", overrides=compiled, minions=1)
    xilrl.train(config, tmp_path / "halves", overrides=compiled | {"stop.cycles": 2}, minions=1)
    xilrl.resume(tmp_path / "halves", overrides={"stop.cycles": 4})
    assert_same_checkpoint(tmp_path / "halves", tmp_path / "whole")


def test_from_copies_the_networks_and_starts_afresh(egr_run, tmp_path):
    overrides = SMALL_EGR | {"stop.cycles": 1, "algorithm.lr": 0.0, "reward.nox": 0.38}
    xilrl.train("egr", tmp_path / "child", overrides=overrides, parent=f"{egr_run}@5", minions=1)
    parent, child = find_checkpoint(f"{egr_run}@5")[1], find_checkpoint(f"{tmp_path / 'child'}@last")[1]
    np.testing.assert_array_equal(child.learner["parameters"], parent.learner["parameters"])
    assert (child.progress.steps, child.progress.best_cycle) == (3200, 0)
    assert child.validation.metrics == parent.validation.metrics
    assert child.validation.mean_return < parent.validation.mean_return


@pytest.mark.parametrize(
    ("config", "options", "complaint"),
    [
        ("egr", {"overrides": {"reward.nix": 1}}, "did you mean 'nox'"),
        ("egr", {"overrides": {"episodes.drive_cycles": ["wltp"]}}, "wltc3b"),
        ("egr", {"overrides": {"plant.parameters.car.mas_kg": 1}}, "mass_kg"),
        ("egr", {"minions": 0}, "between 1 and"),
        ("egr", {"parent": "@7"}, r"no checkpoint .*@7. The nearest are \[0, 5, 9, 10\]"),
        ("egr", {"parent": "", "overrides": {"algorithm.hidden": [4]}}, "needs algorithm.hidden"),
        ("pendulum", {"parent": ""}, "observation 'engine_speed' is missing"),
        ("pendulum", {"overrides": {"episodes.drive_cycles": ["udds"]}}, "follows no drive cycle"),
    ],
)
def test_a_refused_run_leaves_nothing_behind(egr_run, tmp_path, config, options, complaint):
    parent = {"parent": f"{egr_run}{options['parent']}"} if "parent" in options else {}
    with pytest.raises(XilrlError, match=complaint):
        xilrl.train(config, tmp_path / "run", **options | parent)
    assert not (tmp_path / "run").exists()


def test_a_simulated_stage_refuses_hardware(tmp_path):
    with pytest.raises(XilrlError, match='is a hil plant: set stage = "hil", or name a mil plant'):
        xilrl.train(slider_config(tmp_path, plant={"name": f"{SLIDER}Rig"}), tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_nothing_is_overwritten(egr_run):
    before = snapshot(egr_run)
    with pytest.raises(XilrlError, match="already holds a run"):
        xilrl.train("egr", egr_run)
    with pytest.raises(XilrlError, match="not an empty folder"):
        xilrl.train("egr", egr_run / "checkpoints")
    with pytest.raises(XilrlError, match="cannot change within a run"):
        xilrl.resume(egr_run, overrides={"reward.nox": 1})
    assert snapshot(egr_run) == before


def test_resuming_a_finished_run_starts_nothing_unless_its_limit_was_raised(tmp_path):
    xilrl.train(slider_config(tmp_path), run := tmp_path / "run", minions=1)
    before = snapshot(run)
    script = "import sys, xilrl; print(xilrl.resume(sys.argv[1]).state, 'torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script, run], text=True).split() == ["finished", "False"]
    assert snapshot(run) == before
    Run(run).write_config(Run(run).config({"stop.cycles": 6}))
    assert xilrl.resume(run).progress.cycle == 6


def test_a_damaged_checkpoint_is_reported_and_the_one_before_takes_over(egr_run, tmp_path):
    run = shutil.copytree(egr_run, tmp_path / "run")
    last = run / "checkpoints" / "000010.safetensors"
    last.write_bytes(last.read_bytes()[:-1] + b"x")
    before = snapshot(run)
    with pytest.raises(XilrlError, match=r"000010.safetensors is damaged.*fall back to cycle 9"):
        xilrl.resume(run)
    assert snapshot(run) == before
    last.unlink()
    xilrl.resume(run)
    assert_same_checkpoint(run, egr_run)


def test_a_run_keeps_its_own_copy_of_a_cycle_file_and_can_be_moved(tmp_path):
    (cycle := tmp_path / "commute.csv").write_text("time_s;speed\n0;0\n20;12,5\n100;0\n")
    overrides = {"stop.cycles": 1, "algorithm.steps_per_cycle": 1000, "episodes.speed_unit": "m/s"}
    xilrl.train("egr", tmp_path / "a", overrides=overrides | {"episodes.drive_cycles": [cycle]}, minions=1)
    cycle.unlink()
    (tmp_path / "a").rename(tmp_path / "b")
    xilrl.resume(tmp_path / "b", overrides={"stop.cycles": 2})
    assert xilrl.evaluate(tmp_path / "b").reference.metrics["distance_km"] == pytest.approx(0.625, rel=0.02)


def test_a_run_that_is_ended_early_still_gets_its_validation(tmp_path):
    def interrupt(status):
        if status.progress.cycle:
            raise KeyboardInterrupt

    config, run = slider_config(tmp_path, validation={"every": 10**6}, stop={"cycles": 1000}), tmp_path / "run"
    with pytest.raises(KeyboardInterrupt):
        xilrl.train(config, run, minions=1, watch=interrupt)
    assert xilrl.resume(run, overrides={"stop.cycles": 1}).progress.best_cycle == cycles_done(run)
    assert find_checkpoint(run)[1].validation.problem is None


def test_resume_refuses_a_changed_plant_or_a_missing_compiler_before_it_writes(tmp_path, monkeypatch):
    plant = shutil.copy(ROOT / "tests" / "slider.py", tmp_path / "mine.py")
    xilrl.train(slider_config(tmp_path, plant={"name": "mine.py:Slider"}), tmp_path / "run", minions=1)
    before = snapshot(tmp_path / "run")
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.raises(XilrlError, match=r"install g\+\+"):
        xilrl.resume(tmp_path / "run", overrides={"algorithm.compile": True})
    plant.write_text(plant.read_text().replace('unit="m/s"', 'unit="km/h"'))
    with pytest.raises(XilrlError, match="'speed' has unit 'km/h'"):
        xilrl.resume(tmp_path / "run", overrides={"stop.cycles": 9})
    assert snapshot(tmp_path / "run") == before


def test_parameters_too_large_for_the_link_are_refused(tmp_path):
    config = slider_config(tmp_path, plant={"name": SLIDER, "parameters": {"fault": [0] * 12_000}})
    with pytest.raises(XilrlError, match="too large to send"):
        xilrl.train(config, tmp_path / "run")


def test_an_interrupted_validation_is_driven_again(tmp_path):
    config = slider_config(tmp_path, plant={"name": SLIDER, "parameters": {"fault": "hiccup"}}, stop={"cycles": 1})
    status = xilrl.train(config, tmp_path / "run", minions=1)
    assert "a hiccup" in status.incidents[0].text
    assert status.progress.reference == xilrl.simulate(slider_config(tmp_path)).reference


def test_a_policy_that_fails_never_becomes_the_best(tmp_path):
    config = slider_config(tmp_path, plant={"name": SLIDER, "parameters": {"cliff": 0.0}})
    assert xilrl.train(config, tmp_path / "run", overrides={"stop.cycles": 2}, minions=1).progress.best is None
    assert column(tmp_path / "run", "validation_failed") == ["", "1"]
    assert column(tmp_path / "run", "validation_return") == ["", ""]
    with pytest.raises(XilrlError, match="no validation has ended without failure"):
        xilrl.evaluate(tmp_path / "run")
    assert "it fell off" in xilrl.evaluate(f"{tmp_path / 'run'}@last").as_dict()["agent"]["problem"]


@pytest.mark.parametrize(
    ("fault", "complaint"),
    [("raise", r'(?s)slider.py", line \d+, in reset.*ZeroDivisionError'), ("nan", "is nan"), ("die", "status 7")],
)
def test_a_plant_that_keeps_failing_stops_the_run_with_the_cause(tmp_path, fault, complaint):
    config = slider_config(tmp_path, plant={"name": SLIDER, "parameters": {"fault": fault}})
    with pytest.raises(RunStoppedError, match=complaint):
        xilrl.train(config, tmp_path / "run", minions=1)
    assert xilrl.status(tmp_path / "run").state == "stopped"


def test_a_plant_that_fails_now_and_then_costs_only_those_episodes(tmp_path):
    plant = {"name": SLIDER, "parameters": {"fault": "raise sometimes"}}
    config = slider_config(tmp_path, plant=plant, validation={"episodes": 2}, fleet={"max_failures": 20})
    status = xilrl.train(config, tmp_path / "run", minions=2)
    assert (status.state, status.progress.steps) == ("finished", 800)
    assert "ZeroDivisionError" in status.incidents[0].text


@pytest.mark.parametrize("writes_that_succeed", range(40, 46))
def test_a_full_disk_stops_the_run_and_it_resumes_exactly(tmp_path, monkeypatch, writes_that_succeed):
    config, writes, sync = slider_config(tmp_path, fleet={"spool_after_s": 0.0}), iter(range(10**6)), os.fsync

    def failing_sync(descriptor):
        if next(writes) >= writes_that_succeed:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        sync(descriptor)

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", failing_sync)
        with pytest.raises(RunStoppedError, match="No space left"):
            xilrl.train(config, tmp_path / "run", minions=1)
    xilrl.resume(tmp_path / "run")
    xilrl.train(config, tmp_path / "undisturbed", minions=1)
    assert_same_checkpoint(tmp_path / "run", tmp_path / "undisturbed")


def test_ranges_that_a_plant_leaves_open_are_measured(tmp_path):
    source = (ROOT / "tests" / "slider.py").read_text().replace('unit="m", low=-2, high=2', 'unit="m"')
    (tmp_path / "open.py").write_text(source)
    xilrl.train(slider_config(tmp_path, plant={"name": "open.py:Slider"}), tmp_path / "run", minions=1)
    low, high = find_checkpoint(tmp_path / "run")[1].policy.signature.observations[0].range
    assert -4 < low < -1.5
    assert 1.5 < high < 4
    assert xilrl.evaluate(tmp_path / "run").agent.problem is None


def test_a_rig_campaign_from_a_mil_checkpoint_can_be_watched_paused_and_resumed(tmp_path):
    xilrl.train(slider_config(tmp_path), tmp_path / "mil", minions=1)
    run, address, stop = tmp_path / "hil", free_address(), threading.Event()
    # The master has no plant: the signature comes from the parent.
    plant, episodes = {"parameters": {"episode_s": 0.05}}, {"steps": 20}
    config = slider_config(tmp_path, stage="hil", plant=plant, episodes=episodes, stop={}, twin={"enabled": False})
    xilrl.invite("rig", address, tmp_path / "ticket")
    with ThreadPoolExecutor() as pool:
        try:
            pool.submit(xilrl.run_minion, tmp_path / "ticket", plant=SLIDER + "Rig", stop=stop)
            master = pool.submit(xilrl.run_master, config, run, address, parent=tmp_path / "mil")
            wait_until(lambda: master.done() or (cycles_done(run) >= 2 and xilrl.status(run).minions))
            assert [minion.name for minion in xilrl.status(run).minions] == ["rig"]
            with pytest.raises(XilrlError, match="another master"):
                xilrl.resume(run)
            assert xilrl.pause(run).state == master.result().state == "paused"
            cycles = cycles_done(run) + 2
            status = xilrl.resume(run, overrides={"stop.cycles": cycles})
        finally:
            stop.set()
    stored = [path.name.split("_")[1] for path in (run / "episodes").iterdir()]
    assert len(stored) == len(set(stored))
    spent = status.progress.rig_time
    assert spent.training_s + spent.validation_s == pytest.approx(len(stored) * 2.0)
    # Each episode has a reset and a step at the fallback. Measuring the noise takes a reset and 30 steps.
    assert spent.reset_s == pytest.approx(len(stored) * (0.05 + 0.1) + 0.05 + 3.0, rel=0.1)
    assert status.progress.plant_s == pytest.approx(len(stored) * 2.0 + spent.reset_s)
    assert status.progress.steps == 200 * cycles
    assert not any(b"secret" in content for content in snapshot(run).values())


def test_a_rig_stage_that_stopped_in_the_last_cycle_of_its_budget_still_learns_from_it(tmp_path):
    whole, cut, address, stop = tmp_path / "whole", tmp_path / "cut", free_address(), threading.Event()
    rig = {"stage": "hil", "plant": {"name": SLIDER + "Rig"}, "twin": {"enabled": False}}
    # A cycle takes 21 s and a validation 8.4 s. Measuring the noise takes 3 s, and only once.
    config = slider_config(tmp_path, **rig, stop={"plant_hours": 65 / 3600})
    xilrl.invite("rig", address, tmp_path / "ticket")
    with ThreadPoolExecutor() as pool:
        try:
            pool.submit(xilrl.run_minion, tmp_path / "ticket", plant=SLIDER + "Rig", stop=stop)
            assert xilrl.run_master(config, whole, address).progress.cycle == 2
            shutil.copytree(whole, cut)
            (cut / "checkpoints" / "000002.safetensors").unlink()
            spent = xilrl.resume(cut).progress.rig_time
        finally:
            stop.set()
    assert (spent.training_s, spent.validation_s) == pytest.approx((2 * 20, 8 + 8))
    assert spent.reset_s == pytest.approx(3 + 28 * 0.1, abs=0.09)
    assert_same_checkpoint(cut, whole)


def test_a_minion_written_from_the_protocol_page_trains(tmp_path):
    example, address = ROOT / "examples" / "foreign-minion", free_address()
    xilrl.invite("foreign", address, tmp_path / "ticket")
    with subprocess.Popen([sys.executable, example / "minion.py", tmp_path / "ticket"]) as minion:
        try:
            status = xilrl.run_master(example / "slider.toml", tmp_path / "run", address)
        finally:
            minion.kill()
    assert (status.incidents, "import xilrl" in (example / "minion.py").read_text()) == ((), False)
    assert status.progress.best.mean_return > -1.5  # Standing still costs about 10.
