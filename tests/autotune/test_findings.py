"""What probing finds on loops whose answers are known."""

import random

import numpy as np
import pytest

from tests.autotune.loops import Bare, Lag, Relay, Selector
from xilrl import Derivation, Observation, XilrlError
from xilrl.autotune.errors import ControlError, Steps, find_errors
from xilrl.autotune.experiments import Experimenter
from xilrl.autotune.probing import probe
from xilrl.config.schema import Config, Ppo
from xilrl.launch.autotuning import announce_findings, autotuned, inherited
from xilrl.launch.evaluator import drive
from xilrl.launch.spec import RunSpec
from xilrl.learning.shaping import travel_price
from xilrl.plants.gym import GymPlant


def tuned(plant, **tables):
    return autotuned(RunSpec.of_plant(Config(**tables), plant), plant).spec


def rules(spec, operation):
    return {s.name: s.derived for s in spec.signature.observations if s.derived and s.derived.operation == operation}


@pytest.mark.parametrize("kind", [Lag, Bare])
@pytest.mark.parametrize("power", [1, 2])
@pytest.mark.parametrize(("fixed", "target"), [(None, "wanted"), (42.5, 42.5)])
def test_the_error_is_found_among_an_echo_of_the_action_and_an_idle_signal(kind, power, fixed, target):
    spec = tuned(kind(fixed=fixed, power=power))
    assert [rule.of for rule in rules(spec, "difference").values()] == [(target, "level")]
    (integral,) = rules(spec, "integral").values()
    assert integral.of == (("level_error", "pump") if kind is Lag else ("level_error",))
    assert list(spec.config.algorithm.offset_prices) == ["level_error"] * (kind is Lag and power == 2)
    assert not spec.signature.mismatches(kind(fixed=fixed).signature)


def test_the_user_is_told_which_error_was_found_or_that_none_was(caplog):
    announce_findings(tuned(Lag(fixed=42.5)))
    assert "integrates the error `42.5 - level`." in caplog.text
    announce_findings(tuned(GymPlant("CartPole-v1")))
    assert "No control error was found" in caplog.text


def test_a_reverse_acting_loop_has_its_error_turned_round_so_that_anti_windup_holds_the_right_way():
    assert rules(tuned(Lag(gain=-1.0)), "difference")["level_error"].of == ("level", "wanted")


@pytest.mark.parametrize("seed", range(8))
def test_several_errors_in_one_cost_are_found_and_a_limit_is_none(seed):
    rng = np.random.default_rng(seed)
    signature = Lag().signature.replace(observations=[Observation(name=f"x{n}", unit="") for n in range(7)])
    observed = rng.normal(5, 1, (800, 7))
    first, second, limited = rng.permutation(4)[:3].tolist()
    errors = observed[:, 5] - observed[:, first], 5.5 - observed[:, second]
    tracking = sum(rng.uniform(0.5, 2) * np.abs(error) ** (1 + seed % 2) for error in errors)
    costs = np.column_stack([tracking + rng.normal(0, 0.02, 800), (observed[:, limited] - 5.3).clip(0)])
    found = find_errors(signature, Steps(observed, observed, rng.normal(size=(800, 1)), costs), range(4), range(4, 7))
    assert set(found) == {ControlError(first, 5, bool(seed % 2)), ControlError(second, 5.5, bool(seed % 2))}


def test_what_a_plant_declares_is_not_added_again():
    plant = Lag()
    error = Observation(name="e", unit="m", derived=Derivation(operation="difference", of=("wanted", "level")))
    total = Observation(name="i", unit="", derived=Derivation(operation="integral", of=("e",), limit=9))
    plant.signature = plant.signature.replace(observations=[*plant.signature.observations, error, total])
    spec = tuned(plant)
    assert ([*rules(spec, "difference")], [*rules(spec, "integral")]) == (["e"], ["i"])
    assert rules(spec, "change")["e_change"].of == ("e",)


def noise_borne(plant):
    schedule = RunSpec.of_plant(Config(), plant).schedule
    experimenter = Experimenter(plant, lambda number: schedule.training_job(None, 0, number, 120), 12, drive)
    return probe(experimenter, plant.signature, plant.signature.reward_factors({})).reference.noise


def test_training_gets_the_dead_time_that_the_reference_survives():
    def longest_s(plant):
        (ranges,) = tuned(plant).config.algorithm.perturb.values()
        return ranges["dead_time_s"][-1]

    class Lively(Lag):
        def reference(self):
            return [50 + 3 * (self.wanted - self.measured)]

    assert 0 < longest_s(Lively()) < longest_s(Lag()) / 2
    assert tuned(Selector()).config.algorithm.perturb == {}


def test_horizon_and_noise_follow_the_plant():
    quick, slow = (tuned(plant).config.algorithm for plant in (Lag(lag_steps=1.5), Lag(dead_steps=10, lag_steps=12)))
    assert 1 / (1 - quick.gamma) < 15 < 1 / (1 - slow.gamma)
    assert quick.noise_smoothing == 0
    assert slow.noise_smoothing > 0.5
    sluggish = tuned(Lag()).config.algorithm
    assert 50 * sluggish.initial_std == pytest.approx(4 * sluggish.travel_target / sluggish.travel_room, rel=0.01)
    assert noise_borne(Lag(gain=8.0)) < noise_borne(Lag()) / 3
    assert tuned(Relay()).config.algorithm.initial_std == 0.5


def test_only_a_task_that_needs_momentum_gets_slow_noise():
    car, pole = (tuned(GymPlant(name)) for name in ("MountainCarContinuous-v0", "CartPole-v1"))
    assert (car.config.algorithm.noise_smoothing, pole.config.algorithm.noise_smoothing) == (0.95, 0)
    assert pole.config.algorithm.gamma == 0.99
    assert not any(signal.added for signal in (*car.signature.observations, *pole.signature.observations))


def test_given_keys_are_kept_and_the_seed_changes_nothing():
    given = {"algorithm": Ppo(hidden=[8], gamma=0.5, lr=0.01)}
    one, other = (tuned(Lag(), seed=seed, **given) for seed in (0, 7))
    algorithm = one.config.algorithm
    assert (algorithm.hidden, algorithm.gamma, algorithm.adaptive_lr, algorithm.paired) == ([8], 0.5, False, True)
    assert (one.signature, algorithm) == (other.signature, other.config.algorithm)
    priced = tuned(Lag(), reward={"travel": 0.1})
    assert travel_price(one.config, one.signature) > travel_price(priced.config, priced.signature) == 0


def test_a_plant_that_ignores_its_seed_is_named_and_still_gets_its_integral(caplog):
    class Careless(Lag):
        seeds = iter(range(1000))

        def reset(self, scenario):
            return super().reset(scenario.replace(seed=next(self.seeds)))

    spec = tuned(Careless())
    assert "scenario.seed" in caplog.text
    assert [rule.of for rule in rules(spec, "difference").values()] in ([("wanted", "level")], [("level", "wanted")])
    assert noise_borne(Careless()) == 0.05


def test_a_plant_that_draws_from_the_global_generators_repeats_and_leaves_them_as_they_were(caplog):
    class Global(Lag):
        def reset(self, scenario):
            return super().reset(scenario.replace(seed=np.random.randint(1000) + random.randrange(1000)))

    np.random.seed(1)
    assert rules(tuned(Global()), "integral")
    assert not caplog.text
    assert np.random.random() == np.random.RandomState(1).random()


@pytest.mark.parametrize("algorithm", [Ppo(lr=0.01, gamma=0.5, steps_per_cycle=9), Ppo(autotune=False)])
def test_a_config_that_is_tuned_by_hand_runs_as_written(algorithm):
    spec = tuned(Lag(), algorithm=algorithm)
    assert (spec.config.algorithm, spec.signature) == (algorithm, Lag().signature)


def test_a_later_stage_has_the_found_settings_but_not_the_many_validation_starts_on_a_rig():
    parent = tuned(Lag()).config
    child = inherited(Config(stage="hil", algorithm=Ppo(gamma=0.5)), parent)
    assert child.algorithm == parent.algorithm.replace(gamma=0.5, autotune=None, critic_first_cycles=None)
    assert (child.validation.episodes, inherited(Config(), parent).validation.episodes) == (1, 20)
    assert inherited(Config(), Config(algorithm=Ppo(hidden=[8]))) == Config()


def test_a_plant_that_raises_with_some_seeds_is_probed_and_one_that_always_does_is_named():
    assert rules(tuned(Lag(sick_seeds=3)), "integral")
    with pytest.raises(XilrlError, match="the solver did not start"):
        tuned(Lag(sick_seeds=1))
