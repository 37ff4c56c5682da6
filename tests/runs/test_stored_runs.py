"""Runs that earlier versions wrote. Never regenerate them: they stand for what users have on their disks."""

import shutil
from pathlib import Path

import pytest

import xilrl
from tests.samples import column
from xilrl.runs.episodes import EpisodeStore
from xilrl.runs.history import find_checkpoint


@pytest.mark.parametrize("stored", sorted((Path(__file__).parent / "stored").iterdir()), ids=lambda path: path.name)
def test_a_stored_run_opens_whole_and_goes_on(tmp_path, stored):
    run = shutil.copytree(stored, tmp_path / "run")
    assert find_checkpoint(f"{run}@last")[1].policy.hash == column(run, "policy_hash")[-1]
    assert xilrl.evaluate(run).agent.mean_return == pytest.approx(float(column(run, "validation_return")[-1]), rel=1e-5)
    assert [one.episode.steps for one in EpisodeStore(run / "episodes")] == [10, 10, 10]
    xilrl.resume(run, overrides={"stop.cycles": 3}, minions=1)
    assert column(run, "steps") == ["10", "20", "30"]
