from contextlib import closing
from threading import Event

import numpy as np
import pytest

from tests.minion.rigs.bench import POLICY, Killed, approve, edited, rig_job, used_s
from tests.samples import random_policy, slider_task
from xilrl import XilrlError, release_rig
from xilrl.deploy.watchdog import Control
from xilrl.minion.spool import Spool
from xilrl.minion.worker import Worker
from xilrl.plants.egr.signature import SIGNATURE
from xilrl.policies.controller import replay
from xilrl.protocol.messages import Assignment, decode

HAND_BACKS = "released", "timed_out", "vetoed", "block_ended"


def run(rig, job=None, **keywords):
    with closing(rig.bridge(**keywords)) as bridge:
        return bridge.run(job or rig_job())


def assert_handed_back(rig):
    fault, back = rig.when("fault"), rig.when(*HAND_BACKS)
    assert back["rig_s"] - fault["rig_s"] <= 0.6 + 1e-6
    low, high = rig.when(*HAND_BACKS[:3])["commands"]
    assert -50 <= low <= high <= 50
    assert rig.machine.variables["control"] != Control.ENGAGED


def assert_clean_start_of(episode, clean):
    assert episode.ending == "interrupted"
    assert not episode.terms[:, -1].any()
    for table in ("observations", "applied", "terms"):
        kept = getattr(episode, table)
        assert np.array_equal(kept, getattr(clean, table)[: len(kept)])


def test_an_episode_is_the_policys_own_and_ends_with_the_rig_in_charge(bench, policy_on):
    rig = bench(policy_on)
    episode = run(rig, rig_job(purpose="validate"))
    assert (episode.ending, episode.steps) == ("truncated", 30)
    assert episode.applied == pytest.approx(replay(POLICY, episode.observations[:-1]).applied, abs=1e-3)
    assert episode.terms[:, 0].sum() * 0.2 == pytest.approx(episode.metrics["nox_g"], rel=0.1)
    assert rig.machine.variables["control"] == Control.RELEASED


def test_the_reference_is_the_rigs_own_controller(bench, policy_on):
    rig = bench(policy_on)
    episode = run(rig, rig_job(policy=None, purpose="validate"))
    assert (episode.ending, episode.steps, episode.distribution.shape[1]) == ("truncated", 30, 0)
    assert np.ptp(episode.observations[:, -1]) > 2
    assert rig.when("engaged") is None
    assert not episode.has_actions


@pytest.mark.parametrize("kind", ["silent_bus", "frozen_sensor", "nan"])
def test_a_fault_on_the_rig_hands_back_and_leaves_no_damaged_sample(bench, policy_on, kind):
    rig = bench(policy_on, {"faults": [{"kind": kind, "at_s": 3.0}]})
    with closing(rig.bridge()) as bridge:
        episode = bridge.run(rig_job())
        assert_handed_back(rig)
        assert_clean_start_of(episode, run(bench(policy_on)))
        assert 12 <= episode.steps <= 14
        rig.pass_time(2)
        assert bridge.run(rig_job()).ending == "truncated"


def test_a_sensor_that_freezes_in_the_last_step_is_found_out(bench, policy_on):
    rig = bench(policy_on, {"faults": [{"kind": "frozen_sensor", "at_s": 6.0}]})
    assert_clean_start_of(run(rig), run(bench(policy_on)))


def test_a_stalled_minion_loses_control_and_does_not_take_it_back(bench, policy_on):
    rig = bench(policy_on)
    rig.mishaps = [(3.0, lambda: rig.pass_time(1.0))]
    episode = run(rig)
    assert_handed_back(rig)
    assert_clean_start_of(episode, run(bench(policy_on)))
    assert [event["event"] for event in rig.events].count("engaged") == 1
    assert episode.timing.overruns == (policy_on == "pc")


def test_a_killed_minion_loses_control_and_its_successor_works(bench, policy_on):
    rig = bench(policy_on)
    rig.mishaps = [(3.0, rig.kill)]
    with pytest.raises(Killed):
        run(rig)
    rig.pass_time(1.0)
    assert_handed_back(rig)
    rig.dead = False
    assert run(rig).ending == "truncated"


@pytest.mark.parametrize("error", [KeyboardInterrupt, ZeroDivisionError])
def test_an_exception_hands_back_at_once(bench, policy_on, error):
    def fail():
        raise error

    rig = bench(policy_on)
    rig.mishaps = [(1.0, fail)]
    with pytest.raises(error):
        run(rig)
    assert rig.when("released")["rig_s"] == pytest.approx(rig.when("fault")["rig_s"])


def test_stopping_the_minion_cuts_the_episode(bench, policy_on):
    rig, stop = bench(policy_on), Event()
    rig.mishaps = [(1.0, stop.set)]
    assert run(rig, stop=stop).cause == "the minion was stopped"
    assert_handed_back(rig)


def test_corrupt_weights_never_run(bench):
    rig = bench("target", {"faults": [{"kind": "corrupt_weights"}]})
    with closing(rig.bridge()) as bridge:
        episode = bridge.run(rig_job())
        assert (episode.ending, episode.steps, rig.when("engaged")) == ("interrupted", 0, None)
        rig.pass_time(3)
        assert bridge.run(rig_job()).ending == "truncated"


def test_an_action_that_is_not_finite_is_not_applied(bench, policy_on):
    layers = [layer.replace(weight=layer.weight * 1e30) for layer in POLICY.layers]
    rig = bench(policy_on)
    episode = run(rig, rig_job(policy=POLICY.replace(layers=layers, activation="relu")))
    assert (episode.ending, episode.steps) == ("interrupted", 0)
    assert not any("commands" in event for event in rig.events)


def test_a_small_delay_is_counted_and_the_episode_goes_on(bench):
    rig = bench("pc")
    rig.mishaps = [(at_s, lambda: rig.pass_time(0.05)) for at_s in (1.0, 2.0, 3.0)]
    episode = run(rig)
    assert (episode.ending, episode.timing.overruns) == ("truncated", 3)
    assert np.sort(episode.timing.lateness_s)[-4] < 1e-3
    assert 0 < np.median(episode.timing.sample_age_s) < 0.01


@pytest.mark.parametrize("rate", [1 - 5e-4, 1 + 5e-4])
def test_the_loop_follows_a_rig_whose_clock_drifts(bench, rate):
    episode = run(bench("pc", rate=rate), rig_job(1100))
    assert (episode.ending, episode.timing.overruns) == ("truncated", 0)


def test_leaving_the_envelope_is_a_failure(bench, policy_on):
    episode = run(bench(policy_on, changes=_speed_limit(bench)))
    assert (episode.ending, episode.terms[-1, -1]) == ("failed", 1)
    assert "'engine_speed' left its envelope" in episode.cause


def _speed_limit(bench):
    speeds = run(bench()).observations[:, 0]
    key = "trip_above" if speeds[-1] > speeds[0] else "trip_below"
    return {f"observations.engine_speed.{key}": float(speeds[0] + speeds[-1]) / 2}


def test_a_harmless_trouble_code_is_a_failure_and_is_cleared(bench, policy_on):
    rig = bench(policy_on, {"faults": [{"kind": "trouble_code", "at_s": 2.0, "code": 0x0402}]})
    episode = run(rig)
    assert (episode.ending, episode.metrics["trouble_code"]) == ("failed", 0x0402)
    assert episode.steps in (9, 10)
    assert run(rig).ending == "truncated"


def test_another_code_stops_the_rig_until_it_is_released(bench, policy_on):
    rig = bench(policy_on, {"faults": [{"kind": "trouble_code", "at_s": 2.0}]})
    assert run(rig).ending == "failed"
    writes, rig.path = rig.writes, edited(rig.path, {"safety.most_trips": 99}, "copy.toml")
    for attempt in (rig.bridge, rig.check):
        with pytest.raises(XilrlError, match=r"stopped: .*0x0606.*xilrl rig release"):
            attempt()
    assert rig.writes == writes
    assert "0x0606" in release_rig(rig.path)
    assert run(rig).ending == "truncated"


def test_repeated_trips_stop_the_rig_and_a_crash_counts(bench):
    faults = [{"kind": "nan", "at_s": 1.0, "reset": reset, "duration_s": 0.2} for reset in (1, 3)]
    rig = bench("pc", {"faults": faults}, {"safety.most_trips": 2})
    assert [run(rig).ending for _ in range(3)] == ["interrupted", "truncated", "interrupted"]
    rig.mishaps = [(3.0, rig.kill)]
    with pytest.raises(Killed):
        run(rig)
    with pytest.raises(XilrlError, match="2 episodes in a row"):
        rig.bridge()


def test_a_damaged_logbook_stops_the_rig(bench):
    rig = bench()
    run(rig)
    (rig.path.parent / "logbook" / "virtual.json").write_text("{")
    with pytest.raises(XilrlError, match="damaged"):
        rig.bridge()


def test_nothing_is_written_without_permission(bench):
    rig = bench("target", changes={"safety.allow_untrained": False})
    with pytest.raises(XilrlError, match="--actuate"):
        rig.bridge(approved=False)
    with pytest.raises(XilrlError, match="untrained"):
        rig.bridge(trained=False)
    wider = SIGNATURE.replace(actions=(SIGNATURE.actions[0].replace(high=80.0),))
    with closing(rig.bridge()) as bridge:
        with pytest.raises(XilrlError, match="another xilrl process"):
            rig.bridge()
        with pytest.raises(XilrlError, match="valve_velocity"):
            bridge.run(rig_job(policy=random_policy(wider)))
        with pytest.raises(XilrlError, match="hidden layers"):
            bridge.run(rig_job(policy=random_policy(SIGNATURE, [5])))
        with pytest.raises(XilrlError, match="trained for other action ranges"):
            bridge.run(rig_job(policy=POLICY.replace(signature=wider.carried_to(SIGNATURE))))
    approve(edited(rig.path, {"handshake.virtual": None}))
    with (rig.path.parent / "rig.a2l").open("a") as a2l:
        a2l.write("/* another build */")
    with pytest.raises(XilrlError, match="--actuate"):
        rig.bridge(approved=False)
    assert rig.writes == 0


def test_rig_time_is_accounted_for_by_purpose(bench, policy_on):
    rig = bench(policy_on, {"reset_s": 4.0})
    with closing(rig.bridge()) as bridge:
        started = rig.time_s
        spent = bridge.run(rig_job()).timing.spent
        rig.pass_time(7)
        spent += bridge.run(rig_job(10, purpose="validate")).timing.spent
    hand_overs_s = 0.4 * (policy_on == "pc")
    assert (spent.training_s, spent.validation_s, spent.reset_s) == pytest.approx((6.4, 2, 8 + hand_overs_s), abs=0.01)
    assert 7 <= spent.waiting_s < 8.7
    assert (spent.transfer_s > 0) == (policy_on == "target")
    assert spent.total_s == pytest.approx(rig.time_s - started)


@pytest.mark.parametrize("policy", [POLICY, None], ids=["agent", "reference"])
def test_what_the_block_drives_after_its_link_has_gone_is_booked_once(bench, policy):
    rig = bench("target", {"faults": [{"kind": "silent_bus", "at_s": 3.0, "duration_s": 6.0}]})
    with closing(rig.bridge()) as bridge:
        episodes = [bridge.run(rig_job(100, policy, "validate", seed=seed)) for seed in range(3)]
    assert [episode.ending for episode in episodes] == ["interrupted", "truncated", "truncated"]
    assert episodes[2].plant_s == pytest.approx(20 + 0.4)
    assert sum(episode.plant_s for episode in episodes) == pytest.approx(used_s(rig.events), abs=0.3)


@pytest.mark.parametrize("policy", [POLICY, None], ids=["agent", "reference"])
def test_what_the_block_drives_after_its_minion_was_killed_is_booked_by_the_next(bench, policy):
    def kill_after_3_s(spent):
        readings.append(spent)
        if spent.validation_s > 3:
            rig.kill()

    rig, readings, job = bench("target", {"reset_s": 4.0}), [], rig_job(100, policy, "validate")
    with pytest.raises(Killed), closing(rig.bridge()) as bridge:
        bridge.run(job, kill_after_3_s)
    rig.pass_time(5.0)
    rig.dead, lost = False, readings[-1]
    assert lost.reset_s + lost.validation_s + run(rig, job).plant_s == pytest.approx(used_s(rig.events), abs=0.5)


def test_unpaced_gives_the_same_episodes_and_rig_time_beyond_the_ring_buffer(bench):
    for job in (rig_job(2100), rig_job(50, policy=None, purpose="validate")):
        paced, unpaced = (run(bench("target", paced=paced), job) for paced in (True, False))
        assert (paced.ending, paced.steps) == ("truncated", job.max_steps)
        for field in ("observations", "sampled", "applied", "terms", "metrics", "plant_s"):
            assert np.array_equal(getattr(paced, field), getattr(unpaced, field)), field
        assert unpaced.wall_s < 0.01 * paced.wall_s


def test_a_stopped_rig_gives_its_job_back_with_the_reason(bench, tmp_path):
    rig = bench("target", {"faults": [{"kind": "trouble_code", "at_s": 1.0}]})
    with closing(Worker(None, Spool(tmp_path), lambda task: rig.bridge())) as worker:
        worker.carry_out(slider_task("hil"))
        assignment = Assignment(job=rig_job(), policy_hash=POLICY.hash, spool_after_s=0)
        assert decode(worker.carry_out(assignment).message).episode.ending == "failed"
        job, obstacle = worker.carry_out(assignment)
        assert (job, obstacle.lasting, "xilrl rig release" in obstacle.reason) == ("job", True, True)
