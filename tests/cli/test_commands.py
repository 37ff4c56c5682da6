import json
import subprocess
import sys

import pytest

from tests.samples import SLIDER, XILRL, slider_config


def xilrl(folder, *arguments, status=0):
    done = subprocess.run([*XILRL, *map(str, arguments)], cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode == status, done.stderr
    return done


def test_from_the_skeleton_to_an_agent_that_beats_its_reference(tmp_path):
    xilrl(tmp_path, "init", "own-plant", "tank")
    with (tmp_path / "tank" / "own_plant.py").open("a") as file:
        file.write('\nprint("users print things")\n')
    assert "No problems" in xilrl(tmp_path, "check", "tank/own-plant.toml").stdout
    table = xilrl(tmp_path, "train", "tank/own-plant.toml", "--out", "run", "--set", "stop.cycles=20").stdout
    assert all(word in table for word in ("Agent", "Reference", "energy_kj"))
    result = json.loads(xilrl(tmp_path, "evaluate", "run", "--json").stdout)
    assert result["agent"]["return"] > result["reference"]["return"]
    assert "finished" in xilrl(tmp_path, "status", "run").stdout
    assert "already exists" in xilrl(tmp_path, "init", "own-plant", "tank", status=2).stderr


def test_simulate_prints_only_the_reference(tmp_path):
    result = json.loads(xilrl(tmp_path, "simulate", "egr", "--cycle", "hwfet", "--json").stdout)
    assert list(result) == ["reference"]
    assert {"return", "nox_g", "soot_g", "fuel_l", "distance_km", "duration_s"} < set(result["reference"])


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("train egrr --out run", "did you mean 'egr'"),
        ("train missing.toml --out run", "cannot read missing.toml"),
        ("master egr --out run --listen 5555", "HOST:PORT"),
        ("simulate pendulum", "no reference controller"),
        ("evaluate nowhere", "not a run folder"),
        ("minion missing.ticket", "cannot read"),
        ("revoke nobody", "no minion called 'nobody'"),
        ("invite a --address pc:1 --out no/such/folder", "No such file"),
    ],
)
def test_a_mistake_ends_with_status_two_and_no_traceback(tmp_path, arguments, complaint):
    error = xilrl(tmp_path, *arguments.split(), status=2).stderr
    assert complaint in error
    assert "Traceback" not in error
    assert list(tmp_path.iterdir()) == []


def test_a_plants_exception_reaches_the_display_as_text(tmp_path):
    config = slider_config(tmp_path, plant={"name": SLIDER, "parameters": {"fault": "raise"}})
    error = xilrl(tmp_path, "train", config, "--out", "run", status=1).stderr
    assert "ZeroDivisionError: the model is [bold]broken" in error
    assert "xilrl resume run" in error
    assert "[bold]broken" in xilrl(tmp_path, "status", "run").stdout


def test_a_config_error_loads_no_heavy_library(tmp_path):
    script = """
import sys, xilrl, xilrl.cli.app
try:
    xilrl.train("egr", "run", overrides={"reward.nix": 1})
except xilrl.XilrlError:
    print({"numba", "torch", "ray", "gymnasium"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True) == "set()\n"
