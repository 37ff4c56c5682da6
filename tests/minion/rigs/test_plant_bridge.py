"""A plant class that is hardware: a cooling valve, which is safe when it is open."""

from contextlib import closing, suppress
from threading import Event

import numpy as np
import pytest

from tests.samples import constant_policy, job, slider_task, wait_until
from xilrl import Action, Observation, Plant, RewardTerm, Signature, Step, XilrlError
from xilrl.errors import RigStoppedError, RigUnavailableError
from xilrl.minion.rigs.bridges import open_bridge
from xilrl.minion.rigs.clock import Clock
from xilrl.minion.rigs.logbook import Logbook
from xilrl.minion.rigs.plant_bridge import PlantBridge
from xilrl.minion.rigs.plant_rig import PlantRig

VALVE = Action(name="valve", unit="%", low=0, high=100, rate_limit=10)
SIGNATURE = Signature(
    sample_time_s=1,
    observations=(Observation(name="temperature", unit="degC", low=20, high=120),),
    actions=(VALVE,),
    rewards=(RewardTerm(name="error", unit="K"),),
)
TASK = job(constant_policy(SIGNATURE, 0.0), 6)


class Cooler(Plant):
    stage, signature = "hil", SIGNATURE
    guards = {"actions": {"valve": {"fallback": 100}}, "observations": {"temperature": {"trip_above": 130}}}  # noqa: RUF012

    def __init__(self):
        self.commands, self.mishaps, self.closed = [], {}, None
        self.rng = np.random.default_rng(0)

    def reset(self, scenario):
        self.commands = [75.0]
        return [80.0]

    def readback(self):
        return self.commands[-1:]

    def reference(self):
        return [60.0]

    def step(self, action):
        if (mishap := self.mishaps.pop(len(self.commands), None)) and (step := mishap()):
            return step
        self.commands.append(action[0])
        return Step([self.temperature()], [1.0])

    def temperature(self):
        return 80 + self.rng.normal()

    def close(self):
        self.closed = True


def bridge_to(plant, trained=True, **options):
    def build():
        plant.closed = False
        return plant

    clock = Clock(sleep=lambda seconds: None)
    return closing(
        PlantBridge(build, lambda: PlantRig.of(type(plant), "cooler.py"), trained=trained, clock=clock, **options)
    )


@pytest.fixture
def cooler():
    """Its noise has been measured."""
    with bridge_to(plant := Cooler()) as bridge:
        bridge.run(TASK)
    return plant


def raising(error):
    def mishap():
        raise error

    return mishap


def test_an_episode_runs_from_the_present_value_to_the_fallback(cooler):
    with bridge_to(cooler) as bridge:
        episode = bridge.run(TASK)
        assert cooler.commands == [75, 65, 55, 50, 50, 50, 50, 60, 70, 80, 90, 100]
        reference = bridge.run(TASK.replace(policy=None))
    assert (episode.ending, episode.timing.spent.validation_s) == ("truncated", 6)
    assert episode.timing.spent.reset_s == pytest.approx(5, abs=0.5)
    assert (episode.timing.rig.name, episode.timing.rig.virtual) == ("cooler", False)
    assert reference.has_actions
    assert reference.applied[:, 0].tolist() == [65, 60, 60, 60, 60, 60]
    assert cooler.closed


@pytest.mark.parametrize(
    ("mishap", "ending"),
    [
        (lambda: Step([140.0], [1.0]), "failed"),
        (lambda: Step([80.0], [1.0], "failed", "it boiled"), "failed"),
        (lambda: Step([80.0], [1.0], "terminated"), "terminated"),
        (lambda: Step([np.nan], [1.0]), "interrupted"),
        (lambda: Step([], [], "interrupted", "no answer"), "interrupted"),
        (raising(TimeoutError()), "interrupted"),
        (raising(ZeroDivisionError()), ZeroDivisionError),
        (raising(KeyboardInterrupt()), KeyboardInterrupt),
    ],
)
def test_every_end_leaves_the_fallback(cooler, mishap, ending):
    cooler.mishaps = {4: mishap}
    with bridge_to(cooler) as bridge:
        if isinstance(ending, str):
            assert bridge.run(TASK).ending == ending
        else:
            with pytest.raises(ending):
                bridge.run(TASK)
        assert cooler.commands[-1] == 100
        assert np.abs(np.diff(cooler.commands)).max() <= 10


def test_stopping_the_minion_leaves_the_fallback(cooler):
    stop = Event()
    cooler.mishaps = {3: stop.set}
    with bridge_to(cooler, stop=stop) as bridge:
        assert bridge.run(TASK).cause == "the minion was stopped"
        assert cooler.commands[-1] == 100


def test_an_outage_is_waited_out_and_ends_at_the_fallback(cooler):
    def cut():
        cooler.step = cooler.reset = lambda _: raising(ConnectionError("unplugged"))()
        raise ConnectionError

    cooler.mishaps = {4: cut}
    with bridge_to(cooler) as bridge:
        assert bridge.run(TASK).ending == "interrupted"
        for _ in range(5):
            with pytest.raises(RigUnavailableError, match="unplugged"):
                bridge.run(TASK)
        del cooler.step, cooler.reset
        bridge.make_ready()
        assert cooler.commands == [75, 85, 95, 100]
        first, second = bridge.run(TASK), bridge.run(TASK)
    assert (first.ending, second.ending) == ("truncated", "truncated")
    assert (first.plant_s, second.plant_s) == pytest.approx((3 + 6 + 5, 6 + 5), abs=0.5)  # The way back counts once.


def test_a_reset_is_on_the_meter_before_it_has_ended(cooler):
    def slow_reset(scenario):
        wait_until(lambda: readings and readings[-1].reset_s >= 0.05, 5)
        return Cooler.reset(cooler, scenario)

    readings, cooler.reset, cooler.signature = [], slow_reset, SIGNATURE.replace(sample_time_s=0.01)
    with bridge_to(cooler) as bridge:
        assert bridge.run(job(None, 6), readings.append).ending == "truncated"


def test_a_class_that_breaks_on_its_way_to_the_fallback_is_locked(cooler):
    cooler.mishaps = {8: lambda: setattr(cooler, "step", lambda _: {}["valve"])}
    with bridge_to(cooler) as bridge:
        bridge.run(TASK)
        with pytest.raises(RigStoppedError, match=r"fallback: KeyError.*xilrl rig release cooler.py"):
            bridge.run(TASK)


def test_repeated_failures_lock_it_until_it_is_released(cooler):
    with bridge_to(cooler) as bridge:
        for _ in range(3):
            cooler.mishaps = {2: lambda: Step([140.0], [1.0])}
            bridge.run(TASK)
    with pytest.raises(RigStoppedError, match="left its envelope"):
        bridge_to(Cooler())
    Logbook(PlantRig.of(Cooler, "cooler.py")).release()
    with bridge_to(Cooler()) as bridge:
        assert bridge.run(TASK).ending == "truncated"


def test_a_frozen_sensor_is_noticed_from_the_first_episode_on():
    plant = Cooler()
    reset = plant.reset

    def freeze_in_the_second_drive(scenario):
        if plant.commands:
            plant.temperature = lambda: 81.5
        return reset(scenario)

    plant.reset = freeze_in_the_second_drive
    with bridge_to(plant) as bridge:
        assert "'temperature' is frozen at 81.5" in bridge.run(TASK.replace(max_steps=30)).cause


def test_exploration_is_held_to_a_twentieth_of_the_range(cooler):
    with bridge_to(cooler) as bridge:
        episode = bridge.run(job(constant_policy(SIGNATURE, 0.0, np.log(1.5)), 1000, purpose="train"))
    assert episode.applied[10:].std() == pytest.approx(5, rel=0.15)


@pytest.mark.parametrize(
    ("members", "complaint"),
    [
        ({"guards": {}}, "valve.fallback is missing"),
        ({"readback": Plant.readback}, "no method `readback`"),
        ({"guards": {"actions": {"valv": {}}}}, "did you mean 'valve'"),
        ({"guards": {"safety": {"most_trip": 3}}}, "did you mean 'most_trips'"),
    ],
)
def test_what_is_missing_is_named_before_anything_moves(members, complaint):
    plant = type("Other", (Cooler,), members)()
    with pytest.raises(XilrlError, match=complaint):
        bridge_to(plant)
    assert not plant.commands


def test_it_takes_no_untrained_policy_and_one_process_at_a_time():
    with pytest.raises(XilrlError, match="untrained"):
        bridge_to(plant := Cooler(), trained=False)
    with bridge_to(first := Cooler()) as bridge:
        with pytest.raises(RigUnavailableError, match="another xilrl process"):
            bridge_to(plant)
        assert plant.closed is None  # It was never built.
        bridge.rest()
        assert first.closed


@pytest.mark.parametrize("error", [TimeoutError, ValueError])
def test_a_class_whose_sensor_fails_is_still_brought_to_its_fallback(cooler, error):
    cooler.mishaps = {4: lambda: setattr(cooler, "temperature", raising(error()))}
    with bridge_to(cooler) as bridge, suppress(ValueError):
        bridge.run(TASK)
    assert cooler.commands[:10] == [75, 65, 55, 50, 50, 60, 70, 80, 90, 100]


def test_a_failure_while_the_noise_is_measured_counts_and_arms_nothing():
    plant = Cooler()
    plant.mishaps = {5: lambda: Step([80.0], [1.0], "failed", "a leak")}
    with bridge_to(plant) as bridge:
        assert "its noise was to be measured, a leak" in bridge.run(TASK).cause
        assert bridge.run(TASK).timing.unwatched == ("temperature",)
    with bridge_to(plant) as bridge:
        assert bridge.run(TASK).timing.unwatched == ()


def test_edited_guards_count_from_the_next_job(tmp_path):
    code = "from tests.slider import SliderRig\nclass Cell(SliderRig):\n"
    code += "    guards = {'actions': {'speed': {'fallback': %s}}}"
    (file := tmp_path / "cell.py").write_text(code % 1)
    with closing(open_bridge(file, slider_task("hil").replace(trained=True))) as bridge:
        assert bridge.run(job(None)).timing.limits[0].fallback == 1
        file.write_text(code % 0.5)
        assert bridge.run(job(None)).timing.limits[0].fallback == 0.5
        file.write_text(code % "")
        with pytest.raises(RigUnavailableError, match="has been edited"):
            bridge.run(job(None))
