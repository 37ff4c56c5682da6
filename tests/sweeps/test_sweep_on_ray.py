"""Whole sweeps, on the Ray that they start."""

import csv
import json
import signal
import subprocess

import pytest

import xilrl
from tests.island import inner, kill
from tests.samples import SLIDER, XILRL, assert_same_checkpoint, column, cycles_done, slider_config, wait_until

LOOPBACK = {"0100007F", "0000000000000000FFFF00000100007F", "00000000000000000000000001000000"}


@pytest.mark.long
def test_a_killed_sweep_resumes_stops_a_poor_setting_and_names_a_config_that_trains(island, tmp_path):
    config = slider_config(tmp_path, stop={"cycles": 12}, plant={"name": SLIDER, "parameters": {"episode_s": 0.005}})
    folder, command = tmp_path / "sweep", [*XILRL, "sweep", config, "--out", "sweep", "--parallel", 1]
    careless = {"RAY_AUTH_MODE": "disabled", "RAY_USAGE_STATS_ENABLED": "1"}
    sweep = island.start(*command, "--vary", "algorithm.lr=0.005,0.01,0.02,0", cwd=tmp_path, environment=careless)

    wait_until(lambda: cycles_done(folder / "trials/002-seed0") > 1)
    server = next(process for process in island.inhabitants() if process.name() == "gcs_server").environ()
    assert (server["RAY_AUTH_MODE"], server["RAY_USAGE_STATS_ENABLED"]) == ("token", "0")
    assert island.listeners() <= LOOPBACK
    kill(sweep)
    wait_until(lambda: not island.inhabitants())
    done = (folder / "trials/001-seed0/metrics.csv").read_bytes()

    shown = island.run(*XILRL, "resume", folder, cwd="/")
    wait_until(lambda: not island.inhabitants())
    assert "4 trials: 3 finished, 1 stopped." in shown
    assert (folder / "trials/001-seed0/metrics.csv").read_bytes() == done
    assert column(folder / "trials/002-seed0", "cycle") == [str(cycle) for cycle in range(1, 13)]
    assert cycles_done(folder / "trials/004-seed0") < 12
    assert not (island.home / ".ray" / "auth_token").exists()
    token = server["RAY_AUTH_TOKEN"].encode()
    assert not any(token in path.read_bytes() for path in folder.rglob("*") if path.is_file())

    best, *_, worst = csv.DictReader((folder / "ranking.csv").read_text(encoding="utf-8").splitlines())
    assert (worst["algorithm.lr"], worst["remark"]) == ("0", "stopped early")
    assert "lr=0.005" in (folder / "report.html").read_text()
    again = xilrl.train(folder / "best.toml", tmp_path / "again", minions=1)
    assert again.progress.best.mean_return == pytest.approx(float(best["return"]))
    assert_same_checkpoint(tmp_path / "again", folder / "trials" / f"00{best['setting']}-seed0")
    status = json.loads(island.run(*XILRL, "status", folder, "--json", cwd="/"))
    assert status["best"] == {"algorithm.lr": float(best["algorithm.lr"])}


@pytest.mark.long
def test_a_broken_trial_costs_only_itself_and_ctrl_c_leaves_no_process(island, tmp_path):
    config = slider_config(tmp_path, stop={"cycles": 10_000})
    command = [
        *XILRL,
        "sweep",
        config,
        "--out",
        "sweep",
        "--parallel",
        1,
        "--vary",
        "plant.parameters.fault=raise,none",
    ]
    sweep = island.start(*command, cwd=tmp_path, stderr=subprocess.PIPE)
    wait_until(lambda: cycles_done(tmp_path / "sweep/trials/002-seed0") > 0)
    inner(sweep).send_signal(signal.SIGINT)
    assert "Go on with: xilrl resume sweep" in sweep.communicate()[1]
    assert sweep.returncode == 130
    wait_until(lambda: not island.inhabitants())
    shown = island.run(*XILRL, "status", "sweep", cwd=tmp_path)
    assert "001-seed0 failed" in shown
    assert "the model is [bold]broken" in shown
