"""Whatever reaches a discrete actuator is a whole number within its limits."""

from contextlib import closing

import numpy as np
import pytest

from tests.minion.rigs import bench as benches
from tests.minion.rigs.test_additions import assert_rebuilt, class_bridge, run
from tests.minion.rigs.toy import HIDDEN, ToyRig
from tests.room import SteppedRoom
from tests.samples import ROOT, job, random_policy
from xilrl import Step, XilrlError
from xilrl.plants.catalogue import find_plant
from xilrl.policies.conversion import exploring_widely
from xilrl.policies.exploration import describe_exploration

pytestmark = pytest.mark.usefixtures("shared_builds")
STEPPED = f"{ROOT / 'tests' / 'room.py'}:SteppedRoom"
SIGNATURE = SteppedRoom.signature
KEYS = {"low": -0.5, "high": 3.5, "rate_limit": 1.5, "explore": 2.0, "fallback": 3}


def toy(folder, policy_on, resolution=0.0, **keys):
    def sense(_, actuators):
        return [actuators.sum(), 20.0]

    return ToyRig(folder, SIGNATURE, policy_on, [50.0, 1.3], sense, {"stage": KEYS | keys}, resolution)


def assert_whole_steps(values):
    assert set(values) <= {0, 1, 2, 3}
    assert np.abs(np.diff(values)).max() == 1


def test_over_a_rig_file_from_the_check_to_the_last_step(tmp_path, policy_on):
    rig, policy = toy(tmp_path, policy_on), exploring_widely(random_policy(SIGNATURE, HIDDEN))
    findings = rig.check()
    assert all(finding.passed for finding in findings.values())
    assert "the right way" in findings["stage"].text
    assert {to[1] for _, to in rig.moves} - {3} == {0, 1, 2}
    rig.moves = []
    episode = run(rig, job(policy, 60, purpose="train"))
    assert_whole_steps([1, *(to[1] for _, to in rig.moves)])
    assert_rebuilt(policy, episode, 1e-5)


def test_over_a_class_also_on_the_way_to_the_fallback_after_a_failed_step():
    commands = []

    class Bench(SteppedRoom):
        stage, guards = "hil", {"actions": {"valve": {"fallback": 0}, "stage": KEYS}}

        def readback(self):
            return [50.0, commands[-1] - 0.3 if commands else 0.4]

        def step(self, action):
            commands.append(action[1])
            return Step([], [], "interrupted") if len(commands) in (50, 51) else super().step(action)

    with class_bridge(Bench(), SIGNATURE) as bridge:
        assert bridge.run(job(None, 60)).ending == "interrupted"
    assert_whole_steps([0, *commands])
    assert commands[-1] == 3


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"fallback": 0.5}, "fallback must be a whole number"),
        ({"probe": 0.15}, "probe must be at least 1"),
        ({"resolution": 0.4}, "miss its whole numbers"),
    ],
)
def test_a_rig_file_that_cannot_keep_it_whole_is_refused(tmp_path, options, complaint):
    with pytest.raises(XilrlError, match=complaint):
        toy(tmp_path, "pc", **options).bridge()


@pytest.mark.parametrize("explore", [None, 0.5])
def test_exploration_is_as_announced_and_by_default_none(tmp_path, explore):
    rig, policy = toy(tmp_path, "target", explore=explore), exploring_widely(random_policy(SIGNATURE, HIDDEN))
    with closing(rig.bridge()) as bridge:
        episode, told = (
            bridge.run(job(policy, 600, purpose="train")),
            describe_exploration(SIGNATURE, bridge.limits.explore),
        )
    tried = np.mean(episode.applied[3:, 1] != episode.distribution[3:, 2:].argmax(axis=1))
    assert ("'stage' tries another value in at most 4.6 %" if explore else "'stage' is NOT explored") in told
    assert 0 < tried < 0.07 if explore else tried == 0


def test_on_the_virtual_rig_with_a_dead_time_between_two_samples(bench, policy_on):
    """The plant raises at any other value."""
    rig = bench(policy_on, {"actions": {"stage": {"dead_time_s": 1.4}}}, plant=STEPPED)
    findings = rig.check()
    assert all(finding.passed for finding in findings.values())
    assert "the right way; delay 1" in findings["stage"].text
    for policy in (None, random_policy(SIGNATURE, benches.HIDDEN)):
        assert run(rig, job(policy, 30, purpose="train")).ending == "truncated"
    assert rig.machine.layout.scaling["stage"] == (1, 0)


def test_a_gap_that_would_give_values_in_between_is_refused():
    with pytest.raises(XilrlError, match="stage is discrete, so it can have a dead_time_s and no gain"):
        find_plant(STEPPED)({}, {"actions": {"stage": {"gain": 0.8}}})
