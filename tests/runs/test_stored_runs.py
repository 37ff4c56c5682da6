"""Runs that earlier versions wrote. Never regenerate them: they stand for what users have on their disks."""

import shutil
from pathlib import Path

import pytest

import xilrl
from tests.samples import column
from xilrl.runs.episodes import EpisodeStore
from xilrl.runs.history import find_checkpoint

STORED = Path(__file__).parent / "stored"


@pytest.mark.parametrize("stored", sorted(STORED.iterdir()), ids=lambda path: path.name)
def test_a_stored_run_opens_whole_and_goes_on(tmp_path, stored):
    run = shutil.copytree(stored, tmp_path / "run")
    last = find_checkpoint(f"{run}@last")[1]
    assert last.policy.hash == column(run, "policy_hash")[-1]
    assert xilrl.evaluate(run).agent.mean_return == pytest.approx(float(column(run, "validation_return")[-1]), rel=1e-5)
    assert [one.episode.steps for one in EpisodeStore(run / "episodes")] == [10] * (4 if last.progress.reference else 3)
    xilrl.resume(run, overrides={"stop.cycles": 3}, minions=1)
    assert column(run, "steps") == ["10", "20", "30"]


@pytest.mark.parametrize("finished", [True, False])
def test_the_scores_of_a_stored_run_get_the_names_of_their_terms(tmp_path, finished):
    """Its config names the preset's plant by the place that it had in that version."""
    run = shutil.copytree(STORED / "v1-own-plant", tmp_path / "run")
    assert "/xilrl/runs/presets/own_plant.py" in (run / "config.toml").read_text()
    if not finished:
        (run / "status.json").unlink()
    progress, driven = xilrl.resume(run).progress, xilrl.evaluate(run)
    assert list(progress.best.parts) == ["error", "energy"]
    assert progress.best.parts == pytest.approx(driven.agent.parts, rel=1e-5)
    assert progress.reference.parts == pytest.approx(driven.reference.parts, rel=1e-5)
