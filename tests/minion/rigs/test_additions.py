"""Memory and corrections: what a run adds to its plant's signature, on rigs that know only the plant's."""

from contextlib import closing

import numpy as np
import pytest

from tests.minion.rigs import bench as benches
from tests.minion.rigs.toy import HIDDEN, ToyRig
from tests.room import VALVE, Room, with_memory
from tests.samples import ROOT, job, random_policy
from xilrl import Bound, XilrlError
from xilrl.minion.rigs.clock import Clock
from xilrl.minion.rigs.plant_bridge import PlantBridge
from xilrl.minion.rigs.plant_rig import PlantRig
from xilrl.minion.rigs.probe import blank_policy
from xilrl.minion.rollout import run_job
from xilrl.plants.egr.signature import SIGNATURE as DIESEL
from xilrl.policies.inputs import network_inputs
from xilrl.policies.network import forward, stack_layers

pytestmark = pytest.mark.usefixtures("shared_builds")
ROOM = f"{ROOT / 'tests' / 'room.py'}:Room"
CORRECTION = with_memory(Room.signature).with_residual(0.25)


def assert_rebuilt(policy, episode, tolerance=0.0):
    """From the learner's inputs, the network gives the outputs that it gave on the rig."""
    network = stack_layers(policy.layers, policy.activation)
    assert episode.steps
    assert episode.fits(policy.signature)
    for row, outputs in zip(network_inputs(policy.signature, episode), episode.distribution, strict=False):
        network.neurons[: len(row)] = row
        np.testing.assert_allclose(forward(network), outputs, rtol=0, atol=tolerance)


def toy(folder, signature, policy_on, **options):
    rng = np.random.default_rng(0)
    rig = ToyRig(folder, signature, policy_on, [30.0], lambda _, at: [at[0] / 5 + rng.normal(0, 0.1), 8.0], **options)
    rig.reference = lambda measured: [40 + measured[1] - measured[0]]
    return rig


def run(rig, task, **options):
    with closing(rig.bridge(**options)) as bridge:
        return bridge.run(task)


class RoomBench(Room):
    stage = "hil"
    guards = {"actions": {"valve": {"fallback": 0}}}  # noqa: RUF012

    def __init__(self):
        self.commands, self.spoil = [], lambda values: values

    def step(self, action):
        self.commands.append(action[0])
        return super().step(action)

    def reference(self):
        return self.spoil(super().reference())


def class_bridge(plant, signature):
    rig, clock = PlantRig.of(type(plant), "bench.py"), Clock(sleep=lambda seconds: None)
    return closing(PlantBridge(lambda: plant, lambda: rig, signature, trained=True, clock=clock))


@pytest.mark.parametrize("rate_limit", [4.0, None])
def test_the_learner_rebuilds_what_the_controller_saw(tmp_path, policy_on, rate_limit):
    """Despite a coarse link, a hand-over, and a bound that the rig's rate limit overrules."""
    bound = Bound(action="valve", side="lower", offset=70)
    signature = with_memory(Room.signature.replace(actions=[VALVE.replace(rate_limit=rate_limit)], bounds=[bound]))
    keys = {"rate_limit": rate_limit} if rate_limit else {"readback": None}
    rig, policy = (
        toy(tmp_path, signature, policy_on, actions={"valve": keys}, resolution=1.7),
        random_policy(signature, HIDDEN),
    )
    rig.own_controller = lambda actuators: actuators + 0.37  # So it has moved since the minion read it back.
    episode = run(rig, job(policy, 30, purpose="train"))
    assert_rebuilt(policy, episode, 1e-5 if rig.block else 0.0)
    first = next(move for move in rig.moves if move[1] != move[0] and np.isclose(move[1], episode.applied[0]))
    if rate_limit or rig.block:
        assert episode.present == pytest.approx(first[0])


def test_a_ramp_that_is_slower_than_the_links_resolution_still_moves(tmp_path):
    signature = with_memory(Room.signature.replace(actions=[VALVE.replace(rate_limit=0.3)]))
    episode = run(toy(tmp_path, signature, "pc", resolution=1.0), job(blank_policy(signature, HIDDEN), 20))
    assert episode.applied[-1] - episode.present == pytest.approx(6, abs=0.5)


def test_an_untrained_correction_is_the_rigs_own_controller(tmp_path, policy_on):
    episode = run(toy(tmp_path, CORRECTION, policy_on), job(blank_policy(CORRECTION, HIDDEN), 10))
    temperature, set_point, reference = episode.observations.T
    assert reference == pytest.approx(40 + set_point - temperature, abs=1e-4)
    assert episode.applied[:, 0] == pytest.approx(reference[:-1], abs=1e-4)


@pytest.mark.parametrize("value", [255.0, -3.0, np.nan])
@pytest.mark.parametrize("after", [0, 5])
def test_an_implausible_reference_moves_nothing(tmp_path, policy_on, value, after):
    rig = toy(tmp_path, CORRECTION, policy_on, actions={"valve": {"readback": None}})
    rig.reference = lambda measured: [value if len(rig.moves) >= after else 40.0]
    episode = run(rig, job(blank_policy(CORRECTION, HIDDEN), 10))
    assert (episode.ending, "reference" in episode.cause, "implausible" in episode.cause) == ("interrupted", True, True)
    assert [to[0] for _, to in rig.moves] == [40] * after


@pytest.mark.parametrize("after", [0, 5])
def test_a_stale_reference_moves_nothing(tmp_path, after):
    rig = toy(tmp_path, CORRECTION, "pc", actions={"valve": {"readback": None}})
    rig.mishaps = {after: lambda rig: rig.age_s.update({"reference valve": 0.9})}
    assert "stale" in run(rig, job(blank_policy(CORRECTION, HIDDEN), 10)).cause
    assert len(rig.moves) == after


def test_the_check_arms_a_noisy_reference_which_may_still_jump_to_an_end_stop(tmp_path, policy_on):
    rig, task = toy(tmp_path, CORRECTION, policy_on), job(blank_policy(CORRECTION, HIDDEN), 40)
    findings = rig.check()
    assert all(finding.passed for finding in findings.values())
    assert "'reference of valve' after" in findings["frozen sensors"].text
    sound = rig.reference
    for value, cause in ((100.0, ""), (41.0, "the reference of 'valve' is frozen at 41")):
        later = len(rig.moves) + 5
        rig.reference = lambda measured, at=value, later=later: [at] if len(rig.moves) > later else sound(measured)
        assert run(rig, task, approved=False).cause.partition(".")[0] == cause


def test_the_check_of_a_correcting_block_does_not_take_the_rigs_controller_for_the_response(tmp_path):
    rng = np.random.default_rng(0)
    rig = ToyRig(tmp_path, CORRECTION, "target", [30.0], lambda *_: [rng.normal(), 0.0])
    rig.reference = lambda measured: [40 - 5 * measured[0]]
    assert "does not respond" in rig.check()["valve"].text


def test_only_a_correction_needs_the_variable(tmp_path):
    rig = toy(tmp_path, CORRECTION, "pc", actions={"valve": {"reference": None}})
    with pytest.raises(XilrlError, match=r"needs actions\.valve\.reference"):
        rig.bridge()
    rig.run = with_memory(Room.signature)
    assert run(rig, job(random_policy(rig.run, HIDDEN), 3)).ending == "truncated"


def test_hardware_names_what_its_block_was_not_built_for(tmp_path):
    rig = toy(tmp_path, with_memory(Room.signature), "target")
    assert all(finding.passed for finding in rig.check().values())
    rig.run = Room.signature
    with pytest.raises(XilrlError, match=r"adds nothing to the plant's signals, and the rig's RL block 'last valve'"):
        rig.bridge()


def test_a_virtual_rig_for_the_plant_alone_serves_any_run_on_one_check(bench):
    rig = bench("target", plant=ROOM)
    assert [finding for finding in rig.check().values() if not finding.passed] == []
    for signature in (with_memory(Room.signature), CORRECTION, Room.signature):
        task = job(random_policy(signature, benches.HIDDEN), 40, seed=3)
        ours, simulated = run(rig, task, run=signature, approved=False), run_job(Room(), task)
        for table in ("observations", "applied", "terms", "present"):
            np.testing.assert_allclose(getattr(ours, table), getattr(simulated, table), atol=1e-3)


def test_the_virtual_rig_keeps_its_block_if_it_is_asked_for_nonsense(bench):
    rig = bench("target", plant=ROOM)
    rig.connect(benches.RigFile.read(rig.path)).write_array("rig.rebuild", np.array([2.0, 7.0, 7.0]))
    assert rig.when("block_not_built")
    assert run(rig, job(random_policy(Room.signature, benches.HIDDEN), 3)).ending == "truncated"


def test_a_correction_of_the_diesels_series_ecu_is_the_same_paced_and_unpaced(bench):
    policy = random_policy(DIESEL.with_residual(0.1), benches.HIDDEN)
    paced, unpaced = (
        run(bench("target", paced=p), benches.rig_job(40, policy), run=policy.signature) for p in (True, False)
    )
    assert np.ptp(paced.observations[:, -1]) > 1
    for table in ("observations", "applied", "present"):
        np.testing.assert_array_equal(getattr(paced, table), getattr(unpaced, table))


def test_a_class_is_asked_for_its_reference_once_in_a_step():
    policy = random_policy(CORRECTION)
    with class_bridge(plant := RoomBench(), CORRECTION) as bridge:
        for task in (job(policy, 20, seed=3), job(None, 20, seed=3)):
            ours, simulated = bridge.run(task), run_job(Room(), task, signature=CORRECTION)
            assert plant.asked == 21
            for table in ("observations", "applied", "terms", "present"):
                np.testing.assert_array_equal(getattr(ours, table), getattr(simulated, table))
        assert_rebuilt(policy, bridge.run(job(policy, 20, purpose="train")))


@pytest.mark.parametrize("value", [255.0, np.nan])
def test_an_implausible_reference_of_a_class_moves_nothing(value):
    with class_bridge(plant := RoomBench(), CORRECTION) as bridge:
        bridge.run(task := job(blank_policy(CORRECTION, HIDDEN), 9))
        plant.commands, plant.spoil = [], lambda values: [value if plant.asked > 3 else 40.0]
        assert bridge.run(task).ending == "interrupted"
        assert plant.commands == [40, 40, 40, 0]


def test_a_class_without_a_reference_takes_no_correction():
    class Bare(RoomBench):
        has_reference = False

    with pytest.raises(XilrlError, match="needs a method `reference`"):
        class_bridge(Bare(), CORRECTION)
