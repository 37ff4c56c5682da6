import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import xilrl
from tests.samples import column, job, random_policy, slider_config, slider_episode
from tests.slider import SIGNATURE, Slider
from xilrl import Derivation, Observation, RunStoppedError, XilrlError
from xilrl.config.loading import load_config
from xilrl.config.schema import TwinSettings
from xilrl.learning.algorithms import build_learner
from xilrl.learning.batch import Batch
from xilrl.learning.ranges import with_measured_ranges
from xilrl.learning.rewards import weighted_rewards
from xilrl.learning.screening import screen
from xilrl.learning.twin.twin import Twin
from xilrl.minion.rollout import run_job
from xilrl.runs.replay import ReplayChunk

FACTORS = np.array([-1.0, -1.0])
SETTINGS = {
    "ppo": {"hidden": [8], "minibatch": 100, "lr": 0.01, "gamma": 0.8},
    "td3": {"hidden": [16], "critic_hidden": [32], "minibatch": 32, "gamma": 0.8, "lr": 0.005, "warm_up_steps": 100}
    | {"updates_per_step": 0.3},
}
UNRANGED = SIGNATURE.replace(observations=[Observation(name="position", unit="m")])


class Glitching(Slider):
    """In one step, its observation or its cost is `value`."""

    def __init__(self, signal, value):
        super().__init__()
        self.signal, self.value, self.steps = signal, value, 0

    def step(self, action):
        step, self.steps = super().step(action), self.steps + 1
        return step._replace(**{self.signal: [self.value]}) if self.steps == 7 else step


def learner_for(name, reward=None, **settings):
    config = load_config("pendulum", {"algorithm.name": name, "algorithm": SETTINGS[name] | settings})
    return build_learner(config.replace(reward=reward or {}), SIGNATURE)


def teach(learner, cycle, plant=None, change=lambda episode: episode):
    plant = plant or Slider()
    jobs = [job(learner.policy(), purpose="train", seed=100 * cycle + n) for n in range(20)]
    episodes = [change(run_job(plant, one)) for one in jobs]
    batch, outliers = learner.screened(Batch(episodes, [None] * 20), cycle)
    learner.learn(batch, cycle)
    return outliers


def distance_of(policy):
    """Standing still costs 10."""
    return np.mean([run_job(Slider(), job(policy, seed=seed)).terms[:, 0].sum() for seed in range(20)])


def with_value(episode, table, row, value):
    values = getattr(episode, table).copy()
    values[row, 0] = value
    return episode.replace(**{table: values})


def quiet(count=5, steps=200, cost=0.01):
    return [slider_episode(np.full(steps, cost)) for _ in range(count)]


@pytest.mark.parametrize("name", SETTINGS)
@pytest.mark.parametrize(
    ("signal", "value", "said"),
    [
        ("rewards", 1e7, "Cycle 2: the reward term 'distance' was 1e+07 in one step"),
        ("rewards", -1e20, "Cycle 2: the reward term 'distance' was -1e+20 in one step"),
        ("observations", 1e7, "Cycle 2: the observation 'position' was 1e+07 in one step"),
    ],
)
def test_one_absurd_step_is_told_and_does_not_spoil_learning(caplog, name, signal, value, said):
    learner = learner_for(name)
    counts = [teach(learner, cycle, Glitching(signal, value) if cycle == 2 else None) for cycle in range(1, 13)]
    assert distance_of(learner.policy()) < 2
    assert counts[:3] == [0, 1, 0]
    assert said in caplog.text


@pytest.mark.parametrize(("name", "outliers"), [("ppo", 0), ("td3", 1)])
def test_a_replay_buffer_takes_less_of_a_spike_than_ppo(name, outliers):
    learner = learner_for(name)
    assert teach(learner, 1, Glitching("rewards", 600)) == outliers
    if name == "td3":
        assert -25 < learner.buffer.split(learner.buffer.sample(10_000, torch.Generator())).rewards.min() < -10


@pytest.mark.parametrize("value", [1e7, 1e38, 1e200])
def test_an_outlier_stays_the_worst_step_but_does_not_price_failures(value):
    episodes = [with_value(quiet()[0], "terms", 7, value), *quiet(), slider_episode([0.01], "failed")]
    held = screen(episodes, SIGNATURE, FACTORS).episodes
    rewards = weighted_rewards(held, np.array([-1.0, 0.0]), 0.9)
    assert (rewards[0][7], rewards[-1][0]) == pytest.approx((-1, -0.1))
    assert episodes[0].terms[7, 0] == value


@pytest.mark.parametrize(
    ("episodes", "factors"),
    [
        pytest.param([*quiet(), slider_episode([0.01] * 50 + [-100], "terminated")], FACTORS, id="goal"),
        pytest.param([slider_episode([0.01] * 99 + [-100] + [0.01] * 99)], FACTORS, id="bonus on the way"),
        pytest.param([*quiet(), slider_episode([0.01, 100], "failed")], FACTORS, id="the plant's own penalty"),
        pytest.param([*quiet(), slider_episode([0.01], "failed")], np.array([-1, -1e6]), id="failure"),
        pytest.param([*quiet(cost=0), slider_episode([0, 1e6, 0])], FACTORS, id="sparse"),
        pytest.param([slider_episode([1e-6] * 199 + [n]) for n in (5, 20, 90)], FACTORS, id="final cost"),
        pytest.param([slider_episode([0.01] * 99 + [n] + [0.01] * 99) for n in (20, 50, 90)], FACTORS, id="habit"),
        pytest.param([slider_episode(np.random.default_rng(0).lognormal(0, 4, 5000))], FACTORS, id="heavy tail"),
        pytest.param([slider_episode(np.linspace(1e20, 2e20, 200))], FACTORS, id="large throughout"),
    ],
)
def test_large_rewards_that_belong_to_the_task_pass_untouched(episodes, factors):
    screened = screen(episodes, SIGNATURE, factors)
    assert screened.findings == []
    assert all(ours is theirs for ours, theirs in zip(screened.episodes, episodes, strict=True))


@given(st.sets(st.integers(0, 30), max_size=3), st.sampled_from(["truncated", "failed"]))
def test_exactly_the_steps_that_touch_a_far_observation_are_left_out(rows, ending):
    episode = with_value(slider_episode(np.arange(1.0, 31), ending), "observations", sorted(rows), 1e200)
    pieces = screen([episode], SIGNATURE, FACTORS).episodes
    rows -= {30} if ending == "failed" else set()
    kept = [step + 1 for step in range(30) if not {step, step + 1} & rows]
    assert np.concatenate([piece.terms[:, 0] for piece in pieces]).tolist() == kept
    assert [piece.ending for piece in pieces if piece.ending != "interrupted"] == [ending] * (30 in kept)
    for piece in pieces:
        assert piece.observations[:-1, 0] * 30 == pytest.approx(piece.terms[:, 0] - 1)
        assert piece.observations.max() <= 1


def test_the_step_whose_derived_observation_is_far_goes_too():
    change = Observation(
        name="change", unit="m", low=-1, high=1, derived=Derivation(operation="change", of=["position"])
    )
    signature = SIGNATURE.replace(observations=[*SIGNATURE.observations, change])
    screened = screen([with_value(quiet()[0], "observations", 7, 1e7)], signature, FACTORS)
    assert [piece.steps for piece in screened.episodes] == [6, 191]


@pytest.mark.parametrize("name", SETTINGS)
@pytest.mark.parametrize(
    ("table", "scale", "offset", "weights", "complaint"),
    [
        *(("terms", scale, 0, {}, "'distance' reached .* too large") for scale in (1e38, 1e200, 1e307)),
        *(("terms", 1, 0, {"distance": weight}, "'distance' .* too large") for weight in (1e38, 1e200, 1e308)),
        ("terms", 1, 1e20, {}, r"'distance' reached 1e\+20 .* drowns"),
        *(("observations", scale, 0, {}, "'position' reached .* outside its range") for scale in (1e20, 1e38, 1e307)),
    ],
)
def test_values_that_are_always_huge_are_named(name, table, scale, offset, weights, complaint):
    def blown_up(episode):
        return episode.replace(**{table: getattr(episode, table) * scale + offset})

    with pytest.raises(RunStoppedError, match=complaint):
        teach(learner_for(name, weights), 1, change=blown_up)


def test_a_penalty_that_drowns_all_else_is_named():
    with pytest.raises(RunStoppedError, match=r"'failure' reached 1 with the weight 1e\+20"):
        teach(learner_for("ppo", {"failure": 1e20}), 1, Slider(cliff=1.0))


@pytest.mark.parametrize("name", SETTINGS)
def test_a_huge_weight_that_single_precision_holds_is_learned_from(name):
    learner = learner_for(name, {"distance": 1e20})
    for cycle in range(1, 13):
        teach(learner, cycle)
    assert distance_of(learner.policy()) < 2


@pytest.mark.parametrize(
    ("name", "settings"), [("ppo", {"value_coeff": 1e30}), ("ppo", {"lr": 1e20}), ("td3", {"lr": 1e20})]
)
def test_an_update_that_is_not_finite_stops_the_run(name, settings):
    with pytest.raises(RunStoppedError, match="the update is not finite"):
        teach(learner_for(name, **settings), 1)


@pytest.mark.parametrize(
    ("signal", "kind"), [("observations", "observation 'position'"), ("rewards", "reward 'distance'")]
)
def test_a_minion_names_a_value_that_no_network_could_take(signal, kind):
    with pytest.raises(XilrlError, match=rf"the {kind} is -1e\+38, which is too large"):
        run_job(Glitching(signal, -1e38), job(random_policy()))


@pytest.mark.parametrize("value", [1e7, 1e200])
def test_a_range_is_measured_without_an_outlier(caplog, value):
    clean = with_measured_ranges(UNRANGED, quiet()).observations[0]
    measured = with_measured_ranges(UNRANGED, [with_value(quiet()[0], "observations", 7, value), *quiet(4)])
    assert measured.observations[0].range == pytest.approx(clean.range, abs=0.01)
    assert "the observation 'position' was" in caplog.text


def test_a_range_takes_in_the_pulses_of_a_signal_at_rest_but_nothing_huge():
    resting = quiet()[0].replace(observations=np.zeros((201, 1)))
    assert with_measured_ranges(UNRANGED, [with_value(resting, "observations", 7, 5000)]).observations[0].high > 1000
    with pytest.raises(RunStoppedError, match=r"'position' reached over 1e\+30"):
        with_measured_ranges(UNRANGED, [with_value(resting, "observations", slice(None), 1e200)])


@pytest.mark.parametrize(("table", "value"), [("terms", 1e7), ("terms", 1e200), ("observations", 1e7)])
def test_the_twin_foretells_another_policy_in_spite_of_an_outlier(table, value):
    torch.set_num_threads(1)
    recorded = [run_job(Slider(), job(random_policy(), purpose="train", seed=seed)) for seed in range(50)]
    recorded[3], other = with_value(recorded[3], table, 7, value), random_policy(seed=1)
    settings = TwinSettings(fit_updates=300, horizon=20, caution=0.0)
    foretold = Twin(SIGNATURE, settings, recorded, [], torch.Generator().manual_seed(0)).rehearsal(other, 1000)
    truth = [run_job(Slider(), job(other, seed=seed)) for seed in range(50)]
    ours, theirs = (np.concatenate([episode.terms[:, 0] for episode in some]) for some in (foretold, truth))
    assert np.median(ours) == pytest.approx(np.median(theirs), rel=0.25)
    assert ours.max() < 1000


def test_a_run_counts_an_outlier_and_keeps_it_out_of_its_replay_files(tmp_path):
    (tmp_path / "glitch.py").write_text(
        "from tests.slider import Slider\n"
        "class Glitch(Slider):\n"
        "    steps = 0\n"
        "    def step(self, action):\n"
        "        step, self.steps = super().step(action), self.steps + 1\n"
        "        return step._replace(rewards=[1e9]) if self.steps == 87 else step\n"  # The reference drives 80.
    )
    algorithm = {"name": "td3", "steps_per_cycle": 200}
    config = slider_config(tmp_path, plant={"name": "glitch.py:Glitch"}, algorithm=algorithm, stop={"cycles": 1})
    xilrl.train(config, tmp_path / "run", minions=1)
    assert column(tmp_path / "run", "outliers") == ["1"]
    kept = ReplayChunk.read(tmp_path / "run/replay/000001.safetensors").episodes
    assert kept[0].terms[6, 0] == max(episode.terms.max() for episode in kept) < 100
