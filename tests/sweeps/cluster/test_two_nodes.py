"""A real Ray cluster. Its second node cannot see the user's folder, and is killed in the middle of the work."""

import shutil
import subprocess

import pytest

import xilrl
from tests.island import CLUSTER_EXAMPLE, HEAD, RAY, SECOND, kill
from tests.samples import XILRL, assert_same_checkpoint, cycles_done, wait_until

BRIEF = {"algorithm.steps_per_cycle": 200, "algorithm.epochs": 2, "validation.every": 2}


@pytest.fixture
def project(tmp_path):
    return shutil.copytree(CLUSTER_EXAMPLE, tmp_path / "project", ignore=shutil.ignore_patterns("runs"))


def options(overrides):
    return [f"--set={key}={value}" for key, value in (BRIEF | overrides).items()]


def train_here(project, overrides):
    overrides = BRIEF | overrides | {"plant.parameters.step_takes_s": 0}
    xilrl.train(project / "cruise.toml", project.parent / "here", overrides=overrides, minions=1)
    return project.parent / "here"


@pytest.mark.long
def test_a_run_outlives_a_node_and_gives_the_weights_of_a_local_run(island, project):
    island.start_node(HEAD, cpus=1, hidden=project)
    second = island.start_node(SECOND, cpus=1, hidden=project)
    run, train = project / "run", [*XILRL, "train", "cruise.toml", "--out", "run", "--ray", RAY]

    refusal = island.run(*train, cwd=project, status=2, environment={"RAY_AUTH_TOKEN": "a-wrong-one"})
    assert "token" in refusal
    assert not run.exists()

    endless = options({"plant.parameters.step_takes_s": 0.002, "stop.cycles": 10_000})
    master = island.start(*train, *endless, cwd=project, stderr=subprocess.PIPE)
    wait_until(lambda: cycles_done(run) > 0 and sum(bool(one.episodes) for one in xilrl.status(run).minions) == 2)
    assert [minion.name for minion in xilrl.status(run).minions] == ["ray-1", "ray-2"]
    kill(second)
    at_kill = cycles_done(run)
    wait_until(lambda: cycles_done(run) >= at_kill + 2 and list(run.glob("minions/ray-?.log")))

    # The lost minion comes back on a node that joins later.
    lost = next(run.glob("minions/ray-?.log")).stem
    before = {minion.name: minion.episodes for minion in xilrl.status(run).minions}.get(lost, 0)
    island.start_node(SECOND, cpus=1, hidden=project)
    wait_until(lambda: any(one.name == lost and one.episodes not in (0, before) for one in xilrl.status(run).minions))
    kill(master)
    master.stderr.close()

    length = {"stop.cycles": cycles_done(run) + 2}
    island.run(*XILRL, "resume", "run", f"--set=stop.cycles={length['stop.cycles']}", cwd=project)
    assert xilrl.status(run).address.startswith(HEAD)
    assert_same_checkpoint(run, train_here(project, length))


@pytest.mark.long
def test_a_sweep_needs_no_shared_disk_and_outlives_a_node(island, project):
    island.start_node(HEAD, cpus=0)
    second = island.start_node(SECOND, cpus=1, hidden=project)
    length, run = {"stop.cycles": 12}, project / "sweep" / "trials" / "001-seed0"
    command = [*XILRL, "sweep", "cruise.toml", "--out", "sweep", "--ray", RAY, "--vary", "algorithm.lr=0.01,0"]
    sweep = island.start(*command, *options(length | {"plant.parameters.step_takes_s": 0.001}), cwd=project)

    wait_until(lambda: cycles_done(run) > 0)
    kill(second)
    first_rows = (run / "metrics.csv").read_text().splitlines()[: cycles_done(run) + 1]
    assert cycles_done(run) < 12
    island.start_node(SECOND, cpus=1, hidden=project)
    assert sweep.wait() == 0

    assert [trial.state for trial in xilrl.sweep_status(project / "sweep").trials] == ["finished"] * 2
    # Each row has its wall time, so a trial that had started again would have other rows.
    wall_s = [row.split(",")[2] for row in (run / "metrics.csv").read_text().splitlines()]
    assert wall_s[: len(first_rows)] == [row.split(",")[2] for row in first_rows]
    assert_same_checkpoint(run, train_here(project, length))
    assert xilrl.status(run).state == "finished"
    assert xilrl.evaluate(run, overrides={"plant.parameters.step_takes_s": 0}).agent.problem is None
