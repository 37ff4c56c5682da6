"""Runs whose config names only a plant and a budget."""

from pathlib import Path

import numpy as np
import pytest

import xilrl
from tests.autotune.loops import Lag
from tests.samples import column, constant_policy, job, random_policy
from xilrl.config.schema import Config, Ppo
from xilrl.launch.spec import RunSpec
from xilrl.learning.batch import Batch
from xilrl.learning.shaping import next_share, travel_costs
from xilrl.minion.rollout import run_job
from xilrl.runs.history import find_checkpoint
from xilrl.runs.score import Score

LOOPS = Path(__file__).with_name("loops.py")


def config(folder, plant, steps):
    path = folder / "bare.toml"
    path.write_text(f"[plant]\nname = '{LOOPS}:{plant}'\n[stop]\nsteps = {steps}\n[validation]\nepisodes = 4\n")
    return path


def test_the_agent_starts_as_the_pi_beats_it_and_resumes_exactly(tmp_path):
    bare, whole, parts = config(tmp_path, "Lag", 12_000), tmp_path / "whole", tmp_path / "parts"
    progress = xilrl.train(bare, whole, minions=1).progress
    start = find_checkpoint(f"{whole}@0")[1]
    assert start.validation.mean_return == pytest.approx(progress.reference.mean_return, rel=0.1)
    assert start.progress.steps > 1000
    assert list(start.coverage.met) == [signal.name for signal in start.policy.signature.measured]
    assert progress.best.mean_return > 0.9 * progress.reference.mean_return
    heavy = Lag(load=25.0)  # Three times the most in training.
    errors = run_job(heavy, job(start.policy, 1500)).terms[:, 0].reshape(-1, 20)
    assert errors[-1].mean() < 0.3

    def pause(status):
        if status.progress.cycle:
            (parts / "pause").touch()

    assert xilrl.train(bare, parts, minions=2, watch=pause).progress.cycle <= progress.cycle
    xilrl.resume(parts)
    assert column(parts, "policy_hash") == column(whole, "policy_hash")


def test_a_correction_starts_as_exactly_the_reference_and_then_gains(tmp_path):
    run = tmp_path / "run"
    progress = xilrl.train(
        config(tmp_path, "Lag", 8000), run, overrides={"algorithm.residual": 0.25}, minions=1
    ).progress
    assert find_checkpoint(f"{run}@0")[1].validation.mean_return == progress.reference.mean_return
    assert progress.best.mean_return > progress.reference.mean_return
    assert xilrl.diagnose(run) is None
    # This PI is sluggish, so a gain takes far more travel. Half of it then counts.
    assert progress.best.travel > 1.25 * progress.reference.travel
    assert progress.best.merit == pytest.approx((progress.best.mean_return + progress.reference.mean_return) / 2)
    assert xilrl.evaluate(run).agent.mean_return == progress.best.mean_return
    with pytest.raises(xilrl.XilrlError, match=r"needs algorithm.residual = 0.25"):
        xilrl.train(tmp_path / "bare.toml", tmp_path / "next", parent=run, overrides={"algorithm.residual": 0.5})


def test_a_correction_that_has_found_nothing_says_so(tmp_path):
    overrides = {"algorithm.residual": 0.25, "algorithm.lr": 0.0}
    xilrl.train(config(tmp_path, "Lag", 1500), tmp_path / "run", overrides=overrides, minions=1)
    assert "the best agent is the reference itself" in xilrl.diagnose(tmp_path / "run").loss


def test_mixed_actions_are_cloned_and_improved(tmp_path):
    progress = xilrl.train(config(tmp_path, "Selector", 20_000), tmp_path / "run", minions=1).progress
    assert find_checkpoint(f"{tmp_path / 'run'}@0")[1].validation.terms[0] == progress.reference.terms[0] > 20
    assert progress.best.terms[0] == 0
    assert progress.best.terms[1] < progress.reference.terms[1]


@pytest.mark.parametrize(
    ("plant", "overrides", "message"),
    [
        ("Selector", {"algorithm.name": "td3"}, "'mode' is discrete"),
        ("Selector", {"algorithm.residual": 0.1}, "'mode' is discrete, so it cannot be corrected"),
        ("Bare", {"algorithm.residual": 0.1}, "has none"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_written(tmp_path, plant, overrides, message):
    with pytest.raises(xilrl.XilrlError, match=message):
        xilrl.train(config(tmp_path, plant, 1000), tmp_path / "run", overrides=overrides)
    assert not (tmp_path / "run").exists()


def test_a_calm_checkpoint_beats_one_that_gains_a_little_more_by_travelling():
    calm, busy = Score(mean_return=-8, metrics={}), Score(mean_return=-7, metrics={}, handicap=1.5)
    assert calm.beats(busy)
    assert not busy.beats(calm)


def pair(policy):
    schedule = RunSpec.of_plant(Config(algorithm=Ppo(paired=True, noise_smoothing=0.5)), Lag()).schedule
    jobs = [schedule.training_job(policy, 1, index, 120) for index in range(3)]
    assert schedule.repeated(jobs[0]) == schedule.repeated(jobs[1]) != schedule.repeated(jobs[2])
    return Batch([run_job(Lag(), job) for job in jobs[:2]], ["same", "same"])


def test_a_pair_meets_the_same_disturbances_with_opposite_noise():
    one, other = pair(constant_policy(Lag().signature, 0.0, -2.0)).episodes
    np.testing.assert_array_equal(one.observations[:, 2:], other.observations[:, 2:])
    np.testing.assert_array_equal(one.sampled, -other.sampled)
    assert 0.3 < np.corrcoef(one.sampled[1:, 0], one.sampled[:-1, 0])[0, 1] < 0.7


def test_a_pair_shows_the_travel_without_noise_and_what_the_noise_adds_to_it():
    ranged = [signal.replace(low=-300, high=300) for signal in Lag().signature.observations]
    signature = Lag().signature.replace(observations=ranged)
    policy = random_policy(signature, hidden=())
    (layer,) = policy.layers
    weight = np.array([[0, 0, 5, 0], [0, 0, 0, 0]])  # It follows the idle signal, so the noise does not feed back.
    batch = pair(policy.replace(layers=[layer.replace(weight=weight, bias=np.array([-0.6, -12]))]))
    costs, travel = travel_costs(batch, signature)
    calm = 50 + 50 * np.tanh(batch.episodes[0].distribution[:, 0])
    assert travel == pytest.approx(np.abs(np.diff(calm)).mean())
    for episode, cost in zip(batch.episodes, costs, strict=True):
        added = np.abs(np.diff(episode.applied[:, 0])).sum() - np.abs(np.diff(calm)).sum()
        assert cost.sum() == pytest.approx(added, rel=1e-4)
    assert next_share(0.1, 1.2, 1.0) > 0.1 > next_share(0.1, 0.8, 1.0)
