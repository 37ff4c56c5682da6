import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import xilrl
from tests.samples import SLIDER, column, slider_config
from xilrl import Action, Observation, Plant, RewardTerm, Scenario, Signature, Step, XilrlError
from xilrl.plants.catalogue import find_plant
from xilrl.plants.imperfect import with_gap


class Wire(Plant):
    """It shows what reaches it."""

    signature = Signature(
        sample_time_s=0.1,
        observations=(Observation(name="y", unit="V"),),
        actions=(Action(name="u", unit="V", low=-10, high=10),),
        rewards=(RewardTerm(name="cost", unit="V"),),
    )

    def reset(self, scenario):
        return [0.0]

    def readback(self):
        return [0.0]

    def step(self, action):
        return Step(action, action)


def test_an_actuator_stays_where_it_stood_until_its_dead_time_is_over():
    plant = with_gap(wire := Wire(), {"actions": {"u": {"gain": 0.5, "offset": 1.0, "dead_time_s": 0.2}}})
    wire.readback = lambda: [6.0]
    plant.reset(Scenario())
    assert [plant.step(np.array([6.0])).observations[0] for _ in range(3)] == [6, 6, 4]


@pytest.mark.parametrize(
    ("line", "message"),
    [("gain = nan", r"gap.toml: gap.actions.speed.gain: .*finite"), ("delay_s = 1.0", "is called dead_time_s")],
)
def test_a_mistake_in_a_gap_file_is_named(tmp_path, line, message):
    (gap := tmp_path / "gap.toml").write_text(f"[actions.speed]\n{line}")
    with pytest.raises(XilrlError, match=message):
        xilrl.simulate(slider_config(tmp_path), overrides={"plant.gap": gap})


def response(commands, seed=0, **tables):
    plant = with_gap(Wire(), tables)
    plant.reset(Scenario(seed=seed))
    steps = [plant.step(np.array([command], float)) for command in commands]
    return [step.observations[0] for step in steps], [step.rewards[0] for step in steps]


@pytest.mark.parametrize(
    ("gap", "expected"),
    [
        ({}, [0, 4, 4, 5, 3, 3]),
        ({"dead_time_s": 0.2}, [0, 0, 0, 4, 4, 5]),
        ({"dead_time_s": 0.025}, [0, 3, 4, 4.75, 3.5, 3]),
        ({"lag_s": 0.15}, [0, 2, 3, 4, 3.5, 3.25]),
        ({"gain": 2.0, "offset": 1.0}, [1, 9, 9, 10, 7, 7]),
        ({"backlash": 2.0}, [0, 3, 3, 4, 4, 4]),
        ({"stiction": 1.5}, [0, 4, 4, 4, 4, 4]),
    ],
)
def test_an_action(gap, expected):
    assert response([0, 4, 4, 5, 3, 3], actions={"u": gap})[0] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("gap", "expected"),
    [({"delay_s": 0.1}, [0, 0, 4, 4.4]), ({"lag_s": 0.15}, [0, 2, 3.2, 1.6]), ({"resolution": 3.0}, [0, 3, 3, 0])],
)
def test_a_signal_or_a_reward_term(gap, expected):
    commands = [0, 4, 4.4, 0]
    assert response(commands, sensors={"y": gap}) == (pytest.approx(expected), commands)
    assert response(commands, rewards={"cost": gap}) == (commands, pytest.approx(expected))


def test_noise_follows_the_seed_and_not_the_time_spent_standing():
    tables = {"sensors": {"y": {"noise": 0.5}}}
    readings = response([0] * 2000, **tables)[0]
    assert np.std(readings) == pytest.approx(0.5, rel=0.05)
    assert response([0], 1, **tables)[0] != readings[:1]
    plant = with_gap(Wire(), tables)
    plant.reset(Scenario())
    assert plant.idle() != plant.idle()
    assert plant.step(np.zeros(1)).observations[0] == readings[0]


@given(
    st.lists(st.floats(-10, 10), min_size=1, max_size=20),
    st.fixed_dictionaries(
        dict.fromkeys(["dead_time_s", "lag_s", "gain", "offset", "backlash", "stiction"], st.floats(0, 30))
    ),
)
def test_the_plant_gets_nothing_beyond_its_range(commands, gap):
    assert np.abs(response(commands, actions={"u": gap})[0]).max() <= 10


@pytest.mark.parametrize(
    ("plant", "gap", "complaint"),
    [
        (SLIDER, {"actions": {"sped": {}}}, "did you mean 'speed'"),
        (SLIDER, {"sensors": {"position": {"delay_s": 1e9}}}, "at most 1000 s"),
        (SLIDER, {"valve": {}}, "unknown key 'valve'"),
        (SLIDER, {"plant": {"clif": 1}}, "clif"),
        ("egr", {"faults": [{"kind": "nan", "signal": "bost"}]}, "did you mean 'boost'"),
        ("egr", {"vale": {}}, "did you mean 'valve'"),
    ],
)
def test_a_mistake_is_named(plant, gap, complaint):
    with pytest.raises(XilrlError, match=complaint):
        find_plant(plant)({}, gap)


def test_the_diesel_takes_the_common_tables_beside_its_own():
    def first_steps(gap):
        car = find_plant("egr")({}, gap)
        car.reset(Scenario())
        return np.array([car.step(np.array([20.0])).observations[-1] for _ in range(5)])

    assert first_steps({"sensors": {"valve_position": {"delay_s": 0.4}}})[2:] == pytest.approx(first_steps({})[:3])


def test_training_and_evaluating_take_a_gap_file_and_the_run_keeps_it(tmp_path):
    (gap := tmp_path / "gap.toml").write_text("[actions.speed]\ngain = 0.0\n[plant]\ncliff = 50.0")
    config = slider_config(tmp_path, plant={"name": SLIDER, "gap": "gap.toml"}, stop={"cycles": 1})
    standing = xilrl.train(config, tmp_path / "run", minions=1).progress.reference.mean_return
    assert float(column(tmp_path / "run", "validation_return")[-1]) == pytest.approx(standing)
    gap.write_text("[actions.speed]\ngain = 2.0")
    assert xilrl.evaluate(tmp_path / "run").reference.mean_return == pytest.approx(standing)
    assert xilrl.evaluate(tmp_path / "run", overrides={"plant.gap": gap}).reference.mean_return > standing / 3
