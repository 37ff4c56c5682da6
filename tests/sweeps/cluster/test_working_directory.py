import socket
from pathlib import Path

import pytest

import xilrl
from tests.samples import ROOT
from xilrl import XilrlError
from xilrl.sweeps.cluster import working_directory
from xilrl.sweeps.cluster.working_directory import WorkingDirectory, name_on_node

pytestmark = pytest.mark.usefixtures("no_ray")


def fill(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name)


def test_a_plant_travels_with_its_neighbours_but_without_secrets_or_runs(tmp_path):
    home, wanted = tmp_path / "home", {"plant.py", "maps/torque.csv"}
    fill(home, *wanted, ".env", ".git/config", "__pycache__/x.pyc", "runs/a/run.json", "runs/a/metrics.csv")
    fill(home, "env/pyvenv.cfg", "env/lib/numpy.py", "old/sweep.json")
    xilrl.invite("rig", "127.0.0.1:5555", home / "renamed.txt", keys=home / "keys")

    packed = WorkingDirectory.of(f"{home}/plant.py:Plant").pack(tmp_path / "node")
    assert {path.relative_to(packed).as_posix() for path in packed.rglob("*") if path.is_file()} == wanted
    assert name_on_node(f"{home}/plant.py:Plant") == "plant.py:Plant"


@pytest.mark.parametrize("plant", ["egr", "gym:some.package:Env-v0", "an-entry-point"])
def test_an_installed_plant_is_not_sent(plant):
    assert (WorkingDirectory.of(plant), name_on_node(plant)) == (None, plant)


@pytest.mark.parametrize(("limit", "value"), [("MAX_FILES", 2), ("MAX_BYTES", 10)])
def test_a_folder_that_is_too_large_is_refused(tmp_path, monkeypatch, limit, value):
    fill(tmp_path, "plant.py", "a.csv", "b.csv")
    monkeypatch.setattr(working_directory, limit, value)
    with pytest.raises(XilrlError, match="a folder of their own"):
        WorkingDirectory.of(str(tmp_path / "plant.py"))


def test_what_would_be_left_behind_is_refused(tmp_path):
    description = (ROOT / "examples/fmu/mass_damper.toml").read_text()
    fill(tmp_path, "Mass_Damper.fmu", "near/plant.py")
    for name, fmu in (("fits.toml", "Mass_Damper.fmu"), ("near/far.toml", "../Mass_Damper.fmu")):
        (tmp_path / name).write_text(description.replace('"Mass_Damper.fmu"', f'"{fmu}"'))
    assert Path("Mass_Damper.fmu") in WorkingDirectory.of(str(tmp_path / "fits.toml")).files
    with pytest.raises(XilrlError, match=r"move \.\./Mass_Damper\.fmu into it"):
        WorkingDirectory.of(str(tmp_path / "near/far.toml"))
    with pytest.raises(XilrlError, match="one folder"):
        WorkingDirectory.of(str(tmp_path / "fits.toml"), str(tmp_path / "near/plant.py"))


@pytest.mark.parametrize(
    ("config", "address", "complaint"),
    [
        ("egr", "{}", "no Ray cluster answers"),
        ("egr", "ray://{}", "one of the cluster's nodes"),
        ("egr", "local", "not an address"),
        ("egr-hil", "{}", '--ray is for stage = "mil"'),
    ],
)
def test_a_cluster_that_cannot_be_used_is_refused_before_the_run_exists(tmp_path, config, address, complaint):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(XilrlError, match=complaint):
            xilrl.train(config, tmp_path / "run", ray=address.format(f"127.0.0.1:{deaf.getsockname()[1]}"))
    assert not (tmp_path / "run").exists()
