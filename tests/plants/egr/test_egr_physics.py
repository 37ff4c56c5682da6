import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.samples import constant_policy
from xilrl.minion.rollout import run_job
from xilrl.plants.cycles.library import BUILT_IN_CYCLES, load_cycle
from xilrl.plants.egr.parameters import Reference
from xilrl.plants.egr.plant import EgrPlant
from xilrl.plants.egr.signature import SIGNATURE
from xilrl.protocol.drive import Drive
from xilrl.protocol.job import Job, Scenario

WARM = {"engine": {"start_warm": True}}


def drive(cycle="wltc3b", policy=None, **parameters):
    road = load_cycle(cycle)
    job = Job(id="test", policy=policy, scenario=Scenario(drive=road), max_steps=road.steps(0.2), traces=True)
    return run_job(EgrPlant(**parameters), job)


def towards(plant, valve_percent):
    return [np.clip((valve_percent - plant.state["command"]["egr"] * 100) / 0.2, -50, 50)]


def steady(speed_kmh, valve_percent, grade=0.0, **parameters):
    """All signals after a minute at one speed with the valve held."""
    plant = EgrPlant(**WARM | parameters)
    road = Drive(name="flat", time_s=[0, 99], speed_kmh=[speed_kmh] * 2, grade_percent=[grade] * 2)
    plant.reset(Scenario(drive=road))
    for _ in range(300):
        step = plant.step(towards(plant, valve_percent))
    names = [signal.name for signal in SIGNATURE.measured] + ["nox", "soot", "deficit", "reference"]
    assert step.ending is None
    return dict(zip([*names, *plant.trace_names], plant._running.reading, strict=True))


def test_the_task_has_the_papers_thirteen_observations():
    assert len(SIGNATURE.observations) == 13
    assert (SIGNATURE.sample_time_s, SIGNATURE.actions[0].low, SIGNATURE.actions[0].high) == (0.2, -50, 50)


def test_mass_is_conserved():
    plant = EgrPlant()
    plant.reset(Scenario(drive=load_cycle("us06")))
    state = plant.state
    stored = state["intake"]["mass"] + state["exhaust"]["mass"]
    for _ in range(480):
        plant.step(plant.reference())
    gained = state["intake"]["mass"] + state["exhaust"]["mass"] - stored
    assert gained > 1e-4
    assert state["total"]["air"] + state["total"]["fuel"] - state["total"]["turbine"] == pytest.approx(gained, abs=1e-9)


def test_steady_oxygen_and_pressure_follow_from_the_flows():
    plant = EgrPlant(**WARM)
    plant.reset(Scenario(drive=Drive(name="flat", time_s=[0, 99], speed_kmh=[100, 100], grade_percent=[0, 0])))
    for _ in range(300):
        plant.step(plant.reference())
    flow, intake, exhaust = (plant.state[name] for name in ("flow", "intake", "exhaust"))
    left_over = 0.2314 * (flow["air"] - 14.5 * flow["fuel"])
    assert flow["turbine"] * exhaust["oxygen"] == pytest.approx(left_over, rel=0.02)
    assert intake["pressure"] == pytest.approx(intake["mass"] * 287 * intake["temperature"] / 0.006, rel=1e-3)


@pytest.mark.parametrize("speed_kmh", [50, 100])
def test_opening_the_valve_trades_nox_for_soot(speed_kmh):
    points = [steady(speed_kmh, valve) for valve in (0, 20, 40)]
    for name, sign in {
        "egr_rate_percent": 1,
        "intake_oxygen_percent": -1,
        "air_ratio": -1,
        "nox": -1,
        "soot": 1,
    }.items():
        assert (sign * np.diff([point[name] for point in points]) > 0).all(), name


def test_load_raises_fuel_boost_and_turbo_speed():
    flat, hill = steady(100, 10), steady(100, 10, grade=4)
    for name in ("fuel_g_s", "boost", "turbo_speed_krpm", "nox", "pedal"):
        assert hill[name] > flat[name] * 1.1, name
    assert hill["boost"] == pytest.approx(hill["boost_target"], abs=2)


def test_thin_air_makes_more_soot_and_a_faster_turbo():
    low, high = steady(100, 20), steady(100, 20, ambient={"pressure_kpa": 75.0})
    assert high["soot"] > low["soot"]
    assert high["turbo_speed_krpm"] > low["turbo_speed_krpm"]


def test_idle_and_full_load_are_those_of_a_two_litre_diesel():
    idle, climb = steady(0, 35), steady(130, 0, grade=12)
    assert idle["engine_speed"] == pytest.approx(800, abs=20)
    assert 0.11 < idle["fuel_g_s"] < 0.2
    assert 40 < idle["egr_rate_percent"] < 55
    assert 95 < idle["boost"] < 105
    assert 230 < climb["boost"] < 270
    assert 150 < climb["turbo_speed_krpm"] < 240
    assert 90 < climb["torque_nm"] * climb["engine_speed"] / 9549 < 112


@pytest.mark.parametrize("parameters", [{}, WARM])
def test_wltc_totals_are_in_range(parameters):
    metrics = drive(**parameters).metrics
    km = metrics["distance_km"]
    assert km == pytest.approx(23.266, rel=0.005)
    assert 5.0 < metrics["fuel_l"] / km * 100 < 6.5
    assert 0.2 < metrics["nox_g"] / km < 0.8
    assert 10 < metrics["soot_g"] / km * 1000 < 50


def test_a_cold_engine_warms_up_and_burns_more():
    cold = drive()
    coolant = cold.observations[:, 4]
    assert coolant[0] == pytest.approx(23, abs=0.5)
    assert 1500 < np.argmax(coolant > 85) < 6000
    assert coolant.max() < 98
    assert cold.metrics["fuel_l"] > drive(**WARM).metrics["fuel_l"]


@pytest.mark.parametrize("cycle", BUILT_IN_CYCLES)
def test_the_reference_drives_every_cycle_within_the_limits(cycle):
    episode = drive(cycle)
    assert episode.ending == "truncated"
    assert episode.metrics["speed_error_kmh"] < 1
    assert episode.metrics["duration_s"] == load_cycle(cycle).duration_s
    assert episode.terms[:, 3].max() < 1e-9


def test_reward_terms_add_up_to_the_totals():
    episode = drive()
    assert episode.terms[:, :2].sum(axis=0) * 0.2 == pytest.approx(
        [episode.metrics["nox_g"], episode.metrics["soot_g"]]
    )


def test_halving_the_integration_step_changes_totals_by_under_one_percent():
    coarse, fine = drive().metrics, drive(substeps=2 * EgrPlant().parameters.substeps).metrics
    for name in ("nox_g", "soot_g", "fuel_l", "distance_km"):
        assert coarse[name] == pytest.approx(fine[name], rel=0.01), name


def test_the_default_set_point_has_the_best_return_on_the_trade_off_curve():
    factors = (0.5, 0.8, 1.0, 1.25, 2.0)
    episodes = [drive(reference={"nox_set_point_g_per_kg": Reference().nox_set_point_g_per_kg * f}) for f in factors]
    assert (np.diff([episode.metrics["nox_g"] for episode in episodes]) > 0).all()
    assert (np.diff([episode.metrics["soot_g"] for episode in episodes]) < 0).all()
    assert np.argmax([episode.terms.sum(axis=0) @ SIGNATURE.reward_factors({}) for episode in episodes]) == 2


def test_too_much_egr_idles_but_stalls_the_launch():
    plant = EgrPlant()
    plant.reset(Scenario(drive=load_cycle("udds")))
    while not (step := plant.step(towards(plant, 70))).ending:
        pass
    assert (step.ending, step.cause) == ("failed", "the engine stalled")
    assert 20 < plant.metrics()["duration_s"] < 23  # The UDDS pulls away after 20 s.


def test_an_open_valve_stalls_unless_the_limit_acts():
    unlimited = drive(policy=constant_policy(SIGNATURE.replace(bounds=()), 9.0))
    assert unlimited.terms[:, 4].tolist() == [0] * (unlimited.steps - 1) + [1]
    for cycle in BUILT_IN_CYCLES:
        limited = drive(cycle, constant_policy(SIGNATURE, 9.0))
        assert limited.ending == "truncated"
        assert limited.terms[:, 3].sum() > 0


@settings(max_examples=40)
@given(
    st.lists(st.tuples(st.floats(-50, 50), st.integers(1, 40)), min_size=1, max_size=30),
    st.sampled_from(BUILT_IN_CYCLES),
    st.floats(0, 500),
    st.tuples(st.floats(60, 110), st.floats(-30, 55)),
)
def test_states_stay_finite_under_any_actions(actions, cycle, start_s, ambient):
    plant = EgrPlant(ambient=dict(zip(("pressure_kpa", "temperature_c"), ambient, strict=True)))
    plant.reset(Scenario(drive=load_cycle(cycle).segment(start_s, 300)))
    for velocity, steps in actions:
        for _ in range(steps):
            plant.step([velocity])  # Even past a stall.
        assert np.isfinite(plant._running.memory.view(np.float64)).all()
        assert min(plant.state[side]["mass"] for side in ("intake", "exhaust")) > 0
