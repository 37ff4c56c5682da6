"""The guards of a rig that is not the diesel: a compressor whose speed is commanded."""

import time
from contextlib import closing

import numpy as np
import pytest

from tests.minion.rigs.bench import edited
from tests.minion.rigs.toy import HIDDEN, ToyRig
from tests.samples import job
from xilrl import Action, Bound, Condition, Observation, RewardTerm, Signature, XilrlError, release_rig
from xilrl.deploy.watchdog import Control
from xilrl.errors import RigStoppedError, RigUnavailableError
from xilrl.minion.rigs.probe import blank_policy
from xilrl.minion.rigs.rig_file import RigFile

pytestmark = pytest.mark.usefixtures("shared_builds")

SPEED = Action(name="speed", unit="krpm", low=50, high=150, rate_limit=40, fallback=50)
COMPRESSOR = Signature(
    sample_time_s=0.1,
    observations=(
        Observation(name="pressure", unit="kPa", low=100, high=300),
        Observation(name="set_point", unit="kPa", low=100, high=300),
    ),
    actions=(SPEED,),
    rewards=(RewardTerm(name="error", unit="kPa"), RewardTerm(name="failure", unit="", source="failure")),
)
FREE = COMPRESSOR.replace(actions=(SPEED.replace(rate_limit=None),))


def holding(signature, speed, std=1.0, noise_std=None):
    blank = blank_policy(signature, HIDDEN)
    bias = np.array([np.arctanh((speed - 100) / 50), np.log(std)])[: 2 if noise_std is None else 1]
    last = blank.layers[-1].replace(weight=np.zeros((len(bias), HIDDEN[-1])), bias=bias)
    return blank.replace(layers=(blank.layers[0], last), noise_std=noise_std)


@pytest.fixture
def compressor(tmp_path_factory, policy_on):
    rng = np.random.default_rng(0)

    def sense(sample, actuators):
        return [2 * actuators[0] + rng.normal(0, 0.3), 200.0]

    def build(signature=COMPRESSOR, start=103.0, observations=None, **keys):
        folder = tmp_path_factory.mktemp("toy")
        return ToyRig(folder, signature, policy_on, [start], sense, {"speed": keys}, observations=observations or {})

    return build


def run(rig, task, **options):
    with closing(rig.bridge(**options)) as bridge:
        return bridge.run(task)


def commands(rig):
    return np.array([after[0] for _, after in rig.moves])


def test_the_hand_over_starts_from_where_the_actuator_stands(compressor):
    rig = compressor()
    episode = run(rig, job(holding(COMPRESSOR, 112), 5))
    assert episode.applied[:, 0] == pytest.approx([107, 111, 112, 112, 112], abs=1e-3)
    assert commands(rig).min() >= 103


def test_an_actuator_without_a_readback_does_not_visit_its_fallback(compressor):
    rig = compressor(FREE)
    edited(rig.path, {"actions.speed.readback": None})
    run(rig, job(holding(FREE, 112), 5))
    assert commands(rig) == pytest.approx(112, abs=1e-3)


@pytest.mark.parametrize("start", [160, np.nan])
def test_an_actuator_beyond_the_limits_is_not_taken_over(compressor, start):
    rig = compressor(rate_limit=40.0)
    rig.start, rig.sense = np.array([start]), lambda *_: [200.0, 200.0]
    episode = run(rig, job(holding(COMPRESSOR, 112), 5))
    assert (episode.ending, episode.steps, rig.moves) == ("interrupted", 0, [])
    assert "too far beyond its limits" in episode.cause


def test_a_rig_outside_its_envelope_is_not_taken_over(compressor):
    rig = compressor(observations={"pressure": {"trip_above": 150}})
    assert "left its envelope" in run(rig, job(holding(COMPRESSOR, 112), 5)).cause
    assert not rig.moves


def test_the_rig_files_rate_comes_after_the_bounds(compressor):
    cut = Bound(action="speed", side="upper", offset=60, when=(Condition(signal="set_point", above=0),))
    signature = COMPRESSOR.replace(bounds=(cut,))
    guarded, unguarded = compressor(signature, rate_limit=100.0), compressor(signature)
    assert run(guarded, job(holding(signature, 112), 6)).applied[:, 0] == pytest.approx([93, 83, 73, 63, 60, 60])
    assert run(unguarded, job(holding(signature, 112), 6)).applied[:, 0] == pytest.approx([60] * 6)


@pytest.mark.parametrize("noise", [{"std": 1.5}, {"std": 1e6}, {"noise_std": 5.0}], ids=str)
@pytest.mark.parametrize(
    ("allowed", "asked", "size"), [({}, {}, 5), ({"explore": 2.0}, {"speed": 9}, 2), ({}, {"speed": 0.5}, 0.5)]
)
def test_exploration_is_small_and_smooth_whatever_the_master_sends(compressor, noise, allowed, asked, size):
    rig = compressor(FREE, **allowed)
    added = run(rig, job(holding(FREE, 112, **noise), 600, purpose="train"), explore=asked).applied[:, 0] - 112
    assert added.std() == pytest.approx(size, rel=0.2)
    assert np.abs(added).max() <= 3 * size + 1e-3
    assert np.corrcoef(added[1:], added[:-1])[0, 1] == pytest.approx(0.8, abs=0.07)


def test_a_rig_that_allows_no_exploration_gets_none(compressor):
    episode = run(compressor(FREE, explore=0.0), job(holding(FREE, 112), 20, purpose="train"))
    assert episode.applied[:, 0] == pytest.approx(112, abs=1e-3)


def test_hardware_needs_a_fallback_and_a_readback(compressor):
    unstated = COMPRESSOR.replace(actions=(SPEED.replace(fallback=None),))
    path = edited(compressor(unstated).path, {"actions.speed.fallback": None, "actions.speed.readback": None})
    with pytest.raises(XilrlError, match=r"(?s)speed.fallback is missing.*speed.readback is missing"):
        RigFile.read(path)


def test_a_logbook_cannot_move_with_the_rig_file(compressor):
    with pytest.raises(XilrlError, match=r"state_folder.*lift a lock-out"):
        RigFile.read(edited(compressor().path, {"safety.state_folder": "logbook"}))


def test_a_virtual_rigs_file_does_not_work_on_hardware(compressor):
    rig = compressor()
    edited(rig.path, {"handshake.virtual": "rig.gap"})
    with pytest.raises(XilrlError, match="xilrl rig init"):
        rig.check()
    assert not RigFile.read(edited(rig.path, {"handshake.virtual": None})).safety.allow_untrained


@pytest.mark.parametrize(("value", "ending"), [(999.0, "failed"), (np.nan, "truncated")])
def test_a_trip_in_the_extra_steps_counts(compressor, value, ending):
    rig = compressor(FREE, observations={"pressure": {"trip_above": 400, "frozen_after": 3}})
    sense = rig.sense
    with closing(rig.bridge()) as bridge:
        for _ in range(3):
            last = len(rig.moves) + 11 + (rig.block is None)  # On the PC, the hand-over is a command too.
            rig.sense = lambda *now, last=last: [value, 200.0] if len(rig.moves) == last else sense(*now)
            episode = bridge.run(job(holding(FREE, 112), 10, purpose="train"))
            assert (episode.ending, episode.steps, episode.terms[-1, -1]) == (ending, 10, ending == "failed")
            rig.sense = sense
        with pytest.raises(RigStoppedError, match="3 episodes in a row"):
            bridge.make_ready()
        release_rig(rig.path)
        bridge.make_ready()


def test_an_edited_rig_file_counts_from_the_next_job(compressor):
    rig, task = compressor(FREE), job(holding(FREE, 112), 50, purpose="train")
    with closing(rig.bridge()) as bridge:
        assert bridge.run(task).applied.std() > 1
        moves = len(rig.moves)
        edited(rig.path, {"actions.speed.explore": 0.1})
        with pytest.raises(RigUnavailableError, match="--actuate"):
            bridge.run(task)
        assert len(rig.moves) == moves
        assert all(finding.passed for finding in rig.check().values())
        assert bridge.run(task).applied.std() < 0.15
        rig.path.write_text("name = ")
        with pytest.raises(RigUnavailableError, match=r"edited.*not valid TOML"):
            bridge.run(task)


def test_a_resting_bridge_leaves_the_rig_to_others(compressor):
    rig = compressor()
    with closing(rig.bridge()) as bridge:
        bridge.rest()
        with closing(rig.bridge()), pytest.raises(RigUnavailableError, match="another xilrl process"):
            bridge.make_ready()
        assert bridge.run(job(holding(COMPRESSOR, 112))).ending == "truncated"


def test_the_check_probes_around_the_present_value_and_arms_the_noisy_sensors(compressor):
    rig = compressor()
    findings = rig.check()
    assert all(finding.passed for finding in findings.values())
    assert 97 < commands(rig).min() < commands(rig).max() < 109
    assert findings["frozen sensors"].text.startswith("noticed for 'pressure' after 9 repeats (noise 0.")
    assert "NOT noticed for 'set_point'" in findings["frozen sensors"].text
    task, sense = job(holding(COMPRESSOR, 112), 40), rig.sense
    assert run(rig, task, approved=False).ending == "truncated"
    for value, ending in ((222.0, "interrupted"), (0.0, "interrupted"), (100.0, "interrupted")):
        rig.mishaps = {len(rig.moves) + 10: lambda rig, value=value: setattr(rig, "sense", lambda *_: [value, 200.0])}
        episode = run(rig, task, approved=False)
        rig.sense = sense
        assert (episode.ending, "'pressure' is frozen" in episode.cause, episode.steps <= 11) == (ending, True, True)
    release_rig(rig.path)
    rig.sense = lambda *now: [min(1.2 * sense(*now)[0], 300), 200.0]
    saturated = run(rig, job(holding(COMPRESSOR, 140), 60), approved=False)
    assert (saturated.ending, saturated.observations[-30:, 0].std()) == ("truncated", 0)


def test_the_meter_has_the_time_of_an_episode_that_is_lost(compressor):
    rig, readings = compressor(), []
    rig.mishaps = {30: lambda _: 1 / 0}
    with closing(rig.bridge()) as bridge:
        started = rig.time_s
        with pytest.raises(ZeroDivisionError):
            bridge.run(job(holding(COMPRESSOR, 112), 50), readings.append)
    assert readings[-1].validation_s == pytest.approx(2.9, abs=0.11)
    assert readings[-1].total_s == pytest.approx(rig.time_s - started)
    assert len(readings) > 25


@pytest.mark.parametrize("policy_on", ["pc"])
@pytest.mark.parametrize(("slow", "key"), [("control", "handshake.control"), ("present speed", "speed.readback")])
def test_what_the_hand_over_depends_on_must_come_in_every_sample_time(compressor, slow, key):
    rig = compressor()
    rig.longest_hold_s = lambda names: 0.3 * (slow in names)
    with pytest.raises(XilrlError, match=f"{key}: {slow} may be 0.3 s old"):
        rig.check()
    rig.longest_hold_s = lambda names: 0.15 * (slow in names)
    assert rig.check()["takeover"].passed


@pytest.mark.parametrize("policy_on", ["target"])
def test_a_transfer_that_hangs_buys_a_stalled_block_no_more_time(compressor):
    def stall(rig):
        rig.block.step, stalled["at"] = lambda *inputs: (None, 1), rig.time_s

    def read_and_hang(names):
        if rig.time_s > stalled["at"] + 1.0 and "control" not in stalled:
            for _ in range(8):
                rig.sleep(0.1)
                time.sleep(0.05)  # For the second thread.
            stalled["control"] = rig.values["control"]
        return read(names)

    rig, stalled = compressor(), {"at": np.inf}
    read, rig.read, rig.takes_two_threads, rig.mishaps[2] = rig.read, read_and_hang, True, stall
    with closing(rig.bridge()) as bridge:
        assert bridge.run(job(holding(COMPRESSOR, 100), 50)).ending == "interrupted"
    assert stalled["control"] == Control.TIMED_OUT
