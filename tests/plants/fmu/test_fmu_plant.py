import os
import shutil
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest
import tomli_w

from tests.samples import constant_policy, job
from xilrl.errors import XilrlError
from xilrl.measurements.units import product, same_unit
from xilrl.minion.rollout import run_job
from xilrl.plants.fmu.plant import FmuPlant
from xilrl.protocol.drive import Drive
from xilrl.protocol.job import Job, Scenario

CRASH, HANG, ERROR, NOT_FINITE, STOP, CRASH_AT_START, WHOLE_DAYS = range(1, 8)
FORCE = {"name": "force", "low": -10, "high": 10}
GEAR = {"name": "gear", "low": 1, "high": 3}
REVERSE = {"name": "reverse", "low": 0, "high": 1}
CART = {
    "fmu": "cart.fmu",
    "sample_time_s": 0.1,
    "observations": [{"name": "speed", "variable": "cart.speed", "unit": "m/s"}],
    "actions": [FORCE],
    "rewards": [{"name": "error", "variable": "cart.speed", "minus": 1, "form": "square"}],
}


@pytest.fixture
def make(cart_fmus, tmp_path):
    plants = []

    def make(version=2, parameters=None, **changes):
        shutil.copy(cart_fmus / f"cart{version}.fmu", tmp_path / "cart.fmu")
        (tmp_path / "cart.toml").write_text(tomli_w.dumps(CART | changes))
        plants.append(FmuPlant(tmp_path / "cart.toml", **parameters or {}))
        return plants[-1]

    yield make
    for plant in plants:
        plant.close()


def push(plant, force, steps=5, seed=0):
    plant.reset(Scenario(seed=seed))
    for _ in range(steps):
        if (step := plant.step(np.array([force]))).ending:
            break
    return step


@pytest.mark.parametrize("version", [2, 3])
def test_an_fmu_that_needs_a_stop_time_in_whole_days_gets_one_beyond_any_episode(make, version):
    plant = make(version, {"fault": WHOLE_DAYS}, sample_time_s=43_200, episode_steps=2)
    assert push(plant, 0.0, steps=9).ending is None


def test_the_stop_time_can_be_set_or_withheld(make):
    plant = make(parameters={"fault": WHOLE_DAYS}, sample_time_s=43_200, stop_time_s=86_400)
    assert push(plant, 0.0, steps=2).ending is None
    assert "set a later stop_time_s" in push(plant, 0.0, steps=3).cause
    assert push(make(parameters={"fault": WHOLE_DAYS}, stop_time_s=False), 0.0).ending == "failed"


@pytest.mark.parametrize("version", [2, 3])
def test_steps_follow_newton(make, version):
    metrics = [{"name": total, "variable": "cart.speed", "total": total} for total in ("integral", "max")]
    plant = make(version, {"cart": {"mass": 4}}, metrics=metrics, substeps=2)
    step = push(plant, 4.0)
    assert [*step.observations, *step.rewards] == pytest.approx([0.5, 0.25])
    assert plant.metrics() == pytest.approx({"duration_s": 0.5, "integral": 0.15, "max": 0.5})
    assert plant.signature.actions[0].unit == "N"
    assert not plant.has_reference


@pytest.mark.parametrize("version", [2, 3])
def test_discrete_actions_reach_real_integer_and_boolean_inputs(make, version):
    plant = make(version, actions=[FORCE | {"discrete": True}, GEAR, REVERSE])
    assert [action.levels for action in plant.signature.actions] == [21, 3, 2]
    plant.reset(Scenario())
    speeds = [plant.step(np.array(action, float)).observations[0] for action in ([2, 3, 0], [4, 2, 1])]
    assert speeds == pytest.approx([0.3, -0.1])


def test_an_integer_with_many_values_is_rounded(make):
    plant = make(actions=[FORCE, GEAR | {"high": 500, "discrete": False}])
    plant.reset(Scenario())
    assert plant.step(np.array([2, 299.7])).observations == pytest.approx([30])


def test_memory_and_derived_terms_have_their_units_and_a_correction_adds_to_the_reference(make):
    derived = {
        "lack": {"operation": "difference", "of": [1, "speed"]},
        "lag": {"operation": "integral", "of": ["lack", "force"], "limit": 5},
        "last": {"operation": "previous", "of": ["force"]},
        "smooth": {"operation": "low_pass", "of": ["last"], "time_constant_s": 1},
        "impulse": {"operation": "integral", "of": ["last"], "limit": 5},
    }
    terms = [("square", {"of": "lack"}), ("magnitude", {"of": "force"}), ("travel", {})]
    plant = make(
        observations=CART["observations"] + [{"name": name, "derived": rule} for name, rule in derived.items()],
        actions=[FORCE | {"reference": 2}],
        rewards=[{"name": source, "source": source, **keys} for source, keys in terms],
    )
    signature = plant.signature
    assert [signal.unit for signal in signature.observations] == ["m/s", "m/s", "m", "N", "N", "N·s"]
    assert [term.unit for term in signature.rewards] == ["m^2/s^2", "N", "%"]
    episode = run_job(plant, job(constant_policy(signature.with_residual(0.1), 20), 2))
    np.testing.assert_allclose(episode.terms, [[0.64, 4, 0], [0.36, 4, 0]])


def test_a_seed_gives_one_episode(make):
    plant = make(scenario=[{"variable": "cart.speed", "normal": [0, 1]}, {"variable": "cart.mass", "uniform": [1, 3]}])
    assert push(plant, 1.0, seed=1) != push(plant, 1.0, seed=2) == push(plant, 1.0, seed=2)


def test_the_policy_sees_the_drive_that_the_fmu_gets_next(make):
    plant = make(
        observations=[{"name": "target"}, {"name": "seen_target"}, {"name": "slope"}],
        actions=[FORCE | {"reference": 1.0}],
        scenario=[{"variable": "target", "drive": "speed"}, {"name": "slope", "drive": "grade", "unit": "deg"}],
    )
    drive = Drive(name="ramp", time_s=[0, 1], speed_kmh=[0, 36], grade_percent=[100, 100])
    episode = run_job(plant, Job(id="a", policy=None, scenario=Scenario(drive=drive), max_steps=10))
    assert episode.ending == "truncated"
    assert episode.observations[[1, 10]] == pytest.approx(np.array([[1, 0, 45], [10, 9, 45]]))


@pytest.mark.parametrize(
    ("version", "fault", "ending", "cause"),
    [
        (2, CRASH, "interrupted", "crashed"),
        (3, HANG, "interrupted", "hung"),
        (2, ERROR, "failed", "the axle broke"),
        (3, ERROR, "failed", "fmi3DoStep"),
        (2, NOT_FINITE, "failed", "'cart.speed' became nan"),
        (2, STOP, "failed", "asked to stop"),
        (3, STOP, "failed", "asked to stop"),
    ],
)
def test_a_fault_costs_one_episode(make, version, fault, ending, cause):
    plant = make(version, {"fault": fault}, timeout_s=1.0 if fault == HANG else 60.0)
    step = push(plant, 6.0)
    assert step.ending == ending
    assert cause in step.cause
    assert np.isfinite(step.observations).all()
    assert push(plant, 4.0).observations == pytest.approx([1.0])


def test_a_crash_at_the_start_interrupts_the_first_step(make):
    step = push(make(parameters={"fault": CRASH_AT_START}), 0.0)
    assert (step.ending, step.cause) == ("interrupted", "while it started, the FMU crashed (exit status 9)")


def test_a_failure_condition(make):
    step = push(make(failures=[{"signal": "cart.speed", "above": 0.3}]), 4.0)
    assert (step.ending, step.cause) == ("failed", "'cart.speed' reached 0.4, which is above 0.3")


def test_all_problems_are_listed_at_once(make):
    with pytest.raises(XilrlError) as error:
        make(
            parameters={"cart.mass": 0, "fault": 1.5},
            observations=[{"name": "Speed"}, {"name": "target", "unit": "km/h"}],
            actions=[FORCE | {"variable": "seen_target"}],
            bounds=[{"action": "forse", "side": "upper", "offset": 1}],
        )
    for part in ("'cart.speed'", "m/s, not km/h", "use an input", "from 0.1", "whole number", "'force'?"):
        assert part in str(error.value)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"fmu": "other.fmu"}, "there is no FMU"),
        ({"fmu": "cart.toml"}, "not a readable FMU"),
        ({"sample_time": 1}, "did you mean 'sample_time_s'"),
        ({"failures": [{"signal": "force", "above": 1, "below": -1}]}, "two failures"),
        ({"scenario": [{"variable": "force", "value": 1}]}, "already set"),
        ({"scenario": [{"name": "slope", "drive": "grade"}]}, "needs a unit"),
        ({"scenario": [{"variable": "gear", "drive": "speed"}]}, "use a real-valued input"),
        ({"actions": [GEAR | {"high": 2.5}]}, "'gear' takes a whole number from 1 to 500, not 2.5"),
        ({"actions": [GEAR | {"readback": 0}]}, "from 1 to 500, not 0"),
        ({"actions": [GEAR | {"high": 500}]}, "may have 256; with discrete = false"),
        ({"actions": [REVERSE | {"high": 2}]}, "'reverse' takes a whole number from 0 to 1, not 2"),
        ({"actions": [FORCE | {"low": "-1"}]}, "valid number"),
        ({"actions": [FORCE | {"base": "speed"}]}, "'base' is xilrl's own: .*algorithm.residual"),
        ({"observations": [{"name": "target", "added": True}]}, "'added' is xilrl's own"),
        ({"rewards": [{"name": "a", "source": "travel", "added": False}]}, "'added' is xilrl's own"),
        ({"rewards": [{"name": "a", "source": "square", "of": "sped"}]}, "did you mean 'speed'"),
    ],
)
def test_mistakes_are_named(make, changes, message):
    with pytest.raises(XilrlError, match=message):
        make(**changes)


def test_without_fmpy(make, monkeypatch):
    monkeypatch.setitem(sys.modules, "fmpy", None)
    with pytest.raises(XilrlError, match=r"xilrl\[fmu\]"):
        make()


def test_spellings_of_units():
    assert all(same_unit(*pair) for pair in [("m/s^2", "m.s-2"), ("Nm", "N.m"), ("rpm", "rev/min")])
    assert not any(same_unit(*pair) for pair in [("km/h", "m/s"), ("ms", "m.s"), ("K", "degC"), ("%", "1")])


def test_products_of_units():
    units = ["m.s-2", "km/h", "1/s", "-", "rpm", "deg C", ""]
    assert [product(unit, "s") for unit in units] == ["m/s", "km·s/h", "1", "s", "rpm·s", "degC·s", ""]
    assert same_unit(product("kg/(m.s)", "kg/(m.s)"), "kg2.m-2.s-2")


def test_close_leaves_nothing(make, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    before, plant = set(psutil.Process().children()), make()
    push(plant, 1.0)
    assert list(tmp_path.glob("xilrl-fmu-*"))
    plant.close()
    assert set(psutil.Process().children()) <= before
    assert not list(tmp_path.glob("xilrl-fmu-*"))


def test_a_parent_killed_during_a_hang_leaves_nothing(make, tmp_path):
    make()
    script = (
        "import sys; from xilrl.plants.fmu.plant import FmuPlant, Scenario\n"
        f"plant = FmuPlant(sys.argv[1], fault={HANG}); plant.reset(Scenario())\n"
        "while True: plant.step([6.0])"
    )
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen([sys.executable, "-c", script, tmp_path / "cart.toml"], env=environment) as parent:
        try:
            wait_for(lambda: any(log.read_bytes() for log in tmp_path.glob("xilrl-fmu-*/log")))
            children = psutil.Process(parent.pid).children()
        finally:
            parent.kill()
    assert len(children) == 2
    wait_for(lambda: all(map(is_gone, children)))
    assert not list(tmp_path.glob("xilrl-fmu-*"))


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def wait_for(condition):
    for _ in range(1200):
        if condition():
            return
        time.sleep(0.05)
    pytest.fail("it never happened")
