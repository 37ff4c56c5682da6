import numpy as np
import pytest
import torch

from tests.room import Room, with_memory
from tests.samples import constant_policy, job
from xilrl import Action, Observation, Plant, RewardTerm, Signature, Step
from xilrl.config.schema import TwinSettings
from xilrl.learning.twin.twin import Twin
from xilrl.minion.rollout import run_job
from xilrl.policies.conversion import with_exploration
from xilrl.protocol.policy import Layer, Policy

STEPS = 100
SETTINGS = TwinSettings(disturbances=["wind"], fit_updates=500, horizon=STEPS, caution=0.0)


class Boat(Plant):
    """Its rudder acts a step late, and a random wind pushes it."""

    signature = Signature(
        sample_time_s=0.1,
        observations=tuple(Observation(name=name, unit="m", low=-1, high=1) for name in ("offset", "wind")),
        actions=(Action(name="rudder", unit="m", low=-1, high=1),),
        rewards=(
            RewardTerm(name="offset", unit="m"),
            RewardTerm(name="speed", unit="m/s", kind="gain"),
            RewardTerm(name="failure", unit="", source="failure"),
        ),
    )

    def __init__(self, bank=99.0, gain=0.2):
        self.bank, self.gain = bank, gain

    def reset(self, scenario):
        self.rng, self.offset, self.wind, self.late = np.random.default_rng(scenario.seed), 0.0, 0.0, 0.0
        return [0.0, 0.0]

    def step(self, action):
        self.wind = 0.8 * self.wind + self.rng.normal(0, 0.3)
        self.offset = 0.9 * self.offset + self.gain * self.late + 0.1 * self.wind
        self.late = action[0]
        terms = [abs(self.offset), 2 - self.late**2]
        return Step([self.offset, self.wind], terms, "failed" if self.offset > self.bank else None)


def steering(gain):
    layer = Layer(weight=np.array([[-gain, 0], [0, 0]]), bias=np.zeros(2))
    return Policy(signature=Boat.signature, layers=[layer], activation="tanh")


def drives(policy, purpose="validate", plant=None, seeds=range(20)):
    return [run_job(plant or Boat(), job(policy, STEPS, seed=seed, purpose=purpose)) for seed in seeds]


def twin_of(own, inherited=(), **settings):
    torch.set_num_threads(1)  # As a learner does
    return Twin(Boat.signature, SETTINGS.replace(**settings), own, inherited, torch.Generator().manual_seed(0))


def totals(episodes):
    return np.mean([episode.terms.sum(axis=0) for episode in episodes], axis=0)


@pytest.fixture(scope="module")
def explored():
    return drives(steering(0), "train")


def test_the_recorded_policy_gives_the_recorded_episodes_however_poor_the_fit():
    recorded = drives(steering(1))
    again = twin_of(recorded, fit_updates=1, caution=5.0).rehearsal(steering(1), 20 * STEPS)
    for ours, theirs in zip(again, recorded, strict=True):
        assert ours.observations == pytest.approx(theirs.observations, abs=1e-4)
        assert ours.terms == pytest.approx(theirs.terms, abs=1e-3)


def test_another_policy_is_foretold_through_the_delay_in_the_same_wind(explored):
    truth, foretold = drives(steering(2)), twin_of(explored).rehearsal(steering(2), 20 * STEPS)
    assert totals(explored)[0] > 2 * totals(truth)[0]
    assert totals(foretold) == pytest.approx(totals(truth), rel=0.1)
    for ours, theirs in zip(foretold, truth, strict=True):
        np.testing.assert_array_equal(ours.observations[:, 1], theirs.observations[:, 1])


def test_caution_raises_costs_and_lowers_gains_where_nothing_was_recorded():
    recorded, bold = drives(with_exploration(steering(1), 0.1), "train"), constant_policy(Boat.signature, 1.0)
    trusting, wary = (totals(twin_of(recorded, caution=c).rehearsal(bold, 20 * STEPS)) for c in (0.0, 2.0))
    assert wary[0] > trusting[0]
    assert wary[1] < trusting[1]


def test_failures_come_where_they_were_recorded():
    recorded = drives(steering(0), "train", Boat(bank=0.5), range(60))
    assert sum(episode.ending == "failed" for episode in recorded) > 20
    twin, rng = twin_of(recorded), np.random.default_rng(0)

    def failures_per_step(mean):
        episodes = twin.batch(constant_policy(Boat.signature, mean, -2), 4000, rng).episodes
        return sum(episode.ending == "failed" for episode in episodes) / sum(episode.steps for episode in episodes)

    assert failures_per_step(0.5) > 5 * failures_per_step(-0.5)


def test_inherited_episodes_of_another_plant_do_not_mislead(explored):
    others = drives(steering(0), "train", Boat(gain=-0.2), range(20, 40))
    twin = twin_of(explored, others, fit_updates=1000)
    assert twin.steps == 40 * STEPS
    assert totals(twin.rehearsal(steering(2), 20 * STEPS)) == pytest.approx(totals(drives(steering(2))), rel=0.2)


def room_twin(signature, episodes, **settings):
    torch.set_num_threads(1)
    settings = TwinSettings(disturbances=["set_point"], fit_updates=400, horizon=40, caution=0.0).replace(**settings)
    return Twin(signature, settings, episodes, [], torch.Generator().manual_seed(0))


def test_a_correction_is_foretold_with_the_references_answer_to_it_and_doubted_beyond_the_data():
    signature = with_memory(Room.signature).with_residual(0.25)

    def in_the_room(mean, purpose):
        policy = constant_policy(signature, mean, -1.0)
        return [run_job(Room(), job(policy, 40, seed=seed, purpose=purpose)) for seed in range(20)]

    recorded, truth, policy = in_the_room(0, "train"), in_the_room(0.3, "validate"), constant_policy(signature, 0.3)
    foretold, wary = (room_twin(signature, recorded, caution=c).rehearsal(policy, 800) for c in (0.0, 2.0))
    before, after, ours = (np.mean([e.observations[-1, 2] for e in some]) for some in (recorded, truth, foretold))
    assert before - after > 5
    assert ours == pytest.approx(after, abs=0.3 * (before - after))
    assert totals(wary) > totals(foretold)


def test_a_twin_needs_no_term_to_fit():
    plant = Room()
    plant.signature = Room.signature.replace(rewards=[RewardTerm(name="use", unit="%", source="magnitude", of="valve")])
    recorded = [run_job(plant, job(constant_policy(plant.signature, 0), 40, purpose="train"))]
    (episode,) = room_twin(plant.signature, recorded, fit_updates=1).rehearsal(constant_policy(plant.signature, 0), 40)
    assert episode.terms.tolist() == [[50]] * 40
