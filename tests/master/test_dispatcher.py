"""Master and minions as state machines, on a clock and a network that the tests control."""

import random
import shutil
import uuid
from collections import Counter, deque

import pytest

from tests.samples import job, random_policy, slider_episode, slider_task
from tests.slider import SIGNATURE, SliderInInches
from xilrl import XilrlError
from xilrl.config.schema import FleetSettings
from xilrl.master.dispatcher import Dispatcher
from xilrl.master.roster import Pins
from xilrl.minion.conversation import Answer, Conversation, Ready, Rest, Unavailable
from xilrl.minion.spool import Spool
from xilrl.protocol.job import Task
from xilrl.protocol.messages import Failure, Obstacle, Result, decode, encode
from xilrl.protocol.timing import RigIdentity, RigTime, Timing
from xilrl.runs.episodes import EpisodeStore

POLICY = random_policy()
RIG, OTHER_RIG = RigIdentity(name="cell-1"), RigIdentity(name="cell-2")
OUTAGE, LOCK_OUT = Obstacle(reason="the link is down"), Obstacle(reason="trouble code 0x0401", lasting=True)


class Minion:
    def __init__(self, world, name, episode_s=1.0, stage=None, signature=SIGNATURE, broken=False):
        self.world, self.name, self.episode_s, self.signature, self.broken = world, name, episode_s, signature, broken
        self.stage, self.route = stage or world.stage, str(len(world.minions)).encode()
        self.finished, self.refusal, self.cut_until, self.stalled_until = [], None, 0, 0
        self.rig, self.fingerprint, self.obstacle = RIG if self.stage == "hil" else None, None, None
        self.rests, self.driven_s, self.meter = 0, 0.0, None
        world.minions.append(self)
        self.restart()

    def restart(self):
        self.up, self.down, self.orders, self.due = deque(), deque(), deque(), None
        self.result = self.meter = None
        self.spool = Spool(self.world.folder / self.route.decode())
        self.conversation = Conversation(self.stage, self.spool, self.up.append, self.orders.append, self.world.clock)

    def step(self):
        now = self.world.now
        if now < self.cut_until:
            self.up.clear()
            self.down.clear()
        if now >= self.stalled_until:
            if self.up:
                self.world.master.hear(self.name, self.route, decode(self.up.popleft()))
            if self.down:
                try:
                    self.conversation.hear(decode(self.down.popleft()))
                except XilrlError as error:
                    self.refusal, self.cut_until = str(error), float("inf")
        self.conversation.tick()
        if self.orders and isinstance(self.orders[0], Rest):
            self.orders.popleft()
            self.rests += 1
        elif self.orders and self.obstacle and self.due is None:
            order = self.orders.popleft()
            self.conversation.report(Unavailable(None if isinstance(order, Task) else order.job.id, self.obstacle))
        elif self.orders and isinstance(self.orders[0], Task):
            self.conversation.report(
                Ready(self.orders.popleft().run, self.signature, False, self.rig, self.fingerprint)
            )
        elif self.orders and self.due is None:
            self.due, self.result = now + self.episode_s, uuid.uuid4().hex
            if self.stage == "hil":
                self.metering = self.spool.metering(self.result, self.orders[0].job.id)
                self.meter = self.metering.__enter__()
        elif self.orders:
            if self.meter:
                self.driven_s += self.world.dt
                self.meter(self.meter.spent + RigTime(validation_s=self.world.dt))
            if now >= self.due:
                self.conversation.report(self.run(self.orders.popleft()))
                if self.meter:
                    self.metering.__exit__(None, None, None)
                self.due = self.meter = None

    def run(self, order):
        if self.broken:
            return Answer(order.job.id, encode(Failure(job=order.job.id, traceback="no licence")))
        spooled, name = self.episode_s >= order.spool_after_s, self.result
        episode = slider_episode().replace(timing=self.meter and Timing(spent=self.meter.spent, rig=self.rig))
        result = Result(id=name, job=order.job.id, policy_hash=POLICY.hash, spooled=spooled, episode=episode)
        if spooled:
            self.spool.put(name, order.job.id, encode(result))
        self.finished.append(name)
        return Answer(order.job.id, encode(result))


class World:
    def __init__(self, folder, stage="hil", jobs=1):
        self.folder, self.stage, self.now, self.minions = folder, stage, 0.0, []
        self.jobs = [job(POLICY, 3, f"run-{n}") for n in range(jobs)]
        self.restart_master()
        self.run(3)

    def clock(self):
        return self.now

    def restart_master(self, run="run", folder=None, pins=None):
        (folder := self.folder / (folder or run)).mkdir(exist_ok=True)
        self.store, task = EpisodeStore(folder / "episodes"), slider_task(self.stage, run)
        self.master = Dispatcher(task, FleetSettings(), self.store, self.send, self.clock, pins)
        self.master.submit([one for one in self.jobs if one.id.startswith(run)])
        for minion in self.minions:
            minion.up.clear()
            minion.down.clear()

    def send(self, route, message):
        self.minions[int(route)].down.append(encode(message))

    def run(self, seconds, dt=0.1):
        self.dt = dt
        for _ in range(round(seconds / dt)):
            self.now += dt
            for minion in self.minions:
                minion.step()
            self.master.tick()


@pytest.mark.parametrize("stage", ["hil", "mil"])
@pytest.mark.parametrize("seed", range(4))
def test_under_random_faults_every_job_is_answered_and_no_costly_episode_is_lost(tmp_path, stage, seed):
    rng, world = random.Random(seed), World(tmp_path, stage, jobs=60)
    minions = [Minion(world, f"rig{n}", episode_s) for n, episode_s in enumerate((0.5, 3, 7))]
    for _ in range(100):
        world.run(rng.uniform(0, 3))
        minion, until = rng.choice(minions), world.now + rng.choice([0.3, 2, 30])
        match rng.randrange(5):
            case 0:
                world.restart_master()
            case 1:
                minion.restart()
            case 2:
                minion.cut_until = until
            case 3:
                minion.stalled_until = until
            case 4:
                minion.obstacle = None if minion.obstacle else OUTAGE
    for minion in minions:
        minion.obstacle = None
    world.run(150)
    assert set(world.master.answers) == {one.id for one in world.jobs}
    costly = [name for minion in minions for name in minion.finished if stage == "hil" or minion.episode_s >= 2]
    store = EpisodeStore(tmp_path / "run" / "episodes")
    assert sorted(stored.id for stored in store if not stored.job.endswith("-lost")) == sorted(costly)
    assert all(answer.complete for answer in world.master.answers.values())
    assert store.usage.rig_time.total_s == pytest.approx(sum(minion.driven_s for minion in minions))
    assert world.master.books.usage().rig_time.total_s == pytest.approx(store.usage.rig_time.total_s)
    assert [(minion.spool.jobs(), minion.spool.lost(), minion.refusal) for minion in minions] == [({}, (), None)] * 3


def test_a_silent_two_hour_job_is_not_dropped(tmp_path):
    world = World(tmp_path)
    slow = Minion(world, "slow", 7200)
    world.run(5)
    spare = Minion(world, "spare")
    world.run(7300, dt=0.5)
    assert (len(slow.finished), spare.finished, len(world.master.answers)) == (1, [], 1)


def test_a_lost_minions_job_goes_to_another_and_its_late_episode_is_only_stored(tmp_path):
    world = World(tmp_path)
    lost = Minion(world, "lost", 5)
    world.run(2)
    lost.cut_until, other = 60, Minion(world, "other")
    world.run(40)
    assert (len(other.finished), list(world.master.answers)) == (1, ["run-0"])
    world.master.answers.clear()
    world.run(30)
    assert ([stored.minion for stored in world.store], world.master.answers) == (["other", "lost"], {})


def test_a_restarted_master_does_not_repeat_a_running_episode(tmp_path):
    world = World(tmp_path)
    rig = Minion(world, "rig", 30)
    world.run(5)
    world.restart_master()
    spare = Minion(world, "spare")
    world.run(60)
    assert (len(rig.finished), spare.finished) == (1, [])


def test_work_is_shared_by_speed(tmp_path):
    world = World(tmp_path, jobs=40)
    fast, slow = Minion(world, "fast", 3), Minion(world, "slow", 9)
    world.run(110)
    assert (len(fast.finished), len(slow.finished)) == pytest.approx((30, 10), abs=1)


def test_a_fast_simulation_does_not_wait_for_a_slow_one(tmp_path):
    world = World(tmp_path, "mil", jobs=6)
    Minion(world, "slow", 1000)
    Minion(world, "fast", 0.2)
    world.run(10)
    assert len(world.master.answers) == 6


@pytest.mark.parametrize(("stage", "other"), [("hil", "mil"), ("mil", "hil")])
def test_a_minion_of_the_other_stage_only_waits(tmp_path, stage, other):
    world = World(tmp_path, stage)
    minion = Minion(world, "pc", stage=other)
    minion.conversation.report(Ready("run", SIGNATURE, False))  # Even if it claims to be ready.
    world.run(30)
    assert (minion.finished, minion.refusal) == ([], None)
    assert world.master.roster.status()[0].state == f"waiting for a {other} stage"


def test_a_copied_ticket_is_refused_within_five_seconds_and_the_first_minion_works_on(tmp_path):
    world = World(tmp_path, jobs=99)
    first = Minion(world, "rig")
    world.run(3.3)
    copy = Minion(world, "rig")
    world.run(4)
    assert "already connected" in copy.refusal
    assert (first.refusal, copy.finished) == (None, [])


def test_a_mismatched_signature_is_refused_on_both_sides(tmp_path):
    world = World(tmp_path)
    minion = Minion(world, "rig", signature=SliderInInches.signature)
    world.run(1)
    assert "'position' has unit 'in', expected 'm'" in minion.refusal
    assert "'position' has unit 'in'" in world.master.roster.incidents[0].text


def test_a_broken_minion_is_benched_and_ends_the_run_only_when_it_is_the_last(tmp_path):
    world = World(tmp_path, jobs=30)
    Minion(world, "broken", 0.1, broken=True)
    good = Minion(world, "good")
    world.run(15)
    assert world.master.roster.status()[0].state == "failed too often; restart it"
    assert world.master.roster.fatal is None
    good.broken = True
    world.run(15)
    assert "no licence" in world.master.roster.fatal


def test_an_episode_of_another_run_waits_for_that_run(tmp_path):
    world = World(tmp_path)
    rig = Minion(world, "rig", 5)
    world.run(2)
    world.restart_master("other")
    world.run(20)
    assert (len(world.store), len(rig.spool.jobs())) == (0, 1)
    world.restart_master("run")
    world.run(20)
    assert (len(world.store), rig.spool.jobs(), len(rig.finished)) == (1, {}, 1)


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"policy_hash": "0ld"}, "ran policy 0ld"),
        ({"episode": slider_episode([1] * 4)}, "4 steps"),
        ({"episode": slider_episode().replace(terms=[[1], [1], [1]])}, "signature"),
        ({"episode": slider_episode().replace(distribution=[[1], [1], [1]])}, "policy"),
    ],
)
def test_a_result_that_does_not_answer_its_job_is_refused(tmp_path, changes, complaint):
    world = World(tmp_path)
    result = Result(id="a", job="run-0", policy_hash=POLICY.hash, spooled=True, episode=slider_episode())
    world.master.hear("rig", b"0", result.replace(**changes))
    assert complaint in world.master.roster.incidents[0].text
    assert (world.master.answers, len(world.store), world.master.roster.fatal) == ({}, 0, None)


def test_a_paused_master_lets_episodes_end_and_starts_none(tmp_path):
    world = World(tmp_path, jobs=5)
    Minion(world, "rig", 10)
    world.run(3)
    world.master.paused = True
    world.run(60)
    assert Counter(stored.job for stored in world.store) == {"run-0": 1}


def test_a_broken_minion_cannot_use_up_a_jobs_attempts(tmp_path):
    world = World(tmp_path, "mil", jobs=12)
    Minion(world, "good", 3)
    for name in ("broken", "worse"):
        Minion(world, name, 0.1, broken=True)
    world.run(60)
    assert [answer is not None for answer in world.master.answers.values()] == [True] * 12


def test_a_job_that_fails_twice_is_given_up_and_counts_once(tmp_path):
    world = World(tmp_path, jobs=4)
    Minion(world, "only", broken=True)
    world.run(20)
    assert (list(world.master.answers.values()), world.master.roster.fatal) == ([None] * 4, None)


def test_an_outage_uses_up_no_attempt_and_is_waited_out(tmp_path):
    world = World(tmp_path, jobs=2)
    rig = Minion(world, "rig", 5)
    world.run(3)
    rig.obstacle = OUTAGE
    world.run(600)
    assert (list(world.master.answers), world.master.roster.fatal) == (["run-0"], None)
    assert world.master.roster.awaited() == "waiting for rig: the link is down"
    assert [(member.assigned, member.failures) for member in world.master.roster.members.values()] == [(None, 0)]
    rig.obstacle = None
    world.run(10)
    assert world.master.answers["run-1"].complete


@pytest.mark.parametrize("alone", [True, False])
def test_a_lock_out_stops_a_run_that_has_no_other_rig_with_its_reason(tmp_path, alone):
    world = World(tmp_path, jobs=20)
    rigs = [Minion(world, name) for name in ("rig", "spare")[: 2 - alone]]
    world.run(3)
    rigs[0].obstacle = LOCK_OUT
    world.run(40)
    assert world.master.roster.fatal == ("minion rig cannot go on: trouble code 0x0401" if alone else None)
    assert (len(world.master.answers) == 20) is not alone


def test_a_minion_that_leaves_gives_back_its_job_and_its_reason_outlasts_it(tmp_path):
    world = World(tmp_path)
    rig = Minion(world, "rig", 30)
    world.run(5)
    rig.conversation.leave("the minion was stopped")
    assert rig.conversation.owes
    rig.conversation.greet()
    world.run(0.5)
    assert not rig.conversation.owes
    assert world.master.roster.members["rig"].assigned is None
    rig.cut_until = float("inf")
    world.run(60)
    assert world.master.roster.awaited() == "waiting for rig, which has gone: the minion was stopped"
    assert [incident.text for incident in world.master.roster.incidents] == ["the minion was stopped"]


def test_a_minion_rests_once_idle_without_a_master_and_tells_the_next_no_stale_obstacle(tmp_path):
    world = World(tmp_path, jobs=2)
    rig = Minion(world, "rig", 30)
    world.run(5)
    rig.cut_until, rig.obstacle = world.now + 40, LOCK_OUT
    world.run(20)
    assert rig.rests == 0
    world.run(10)
    assert rig.rests == 1
    world.run(20)
    assert "trouble code" in world.master.roster.fatal
    rig.conversation.lose_master()
    rig.cut_until, rig.obstacle = world.now + 2, None
    world.run(2)
    world.restart_master()
    world.run(40)
    assert (rig.rests, world.master.roster.fatal, len(world.master.answers)) == (2, None, 2)


def test_a_rig_rests_while_the_master_runs_a_simulated_stage(tmp_path):
    world = World(tmp_path)
    rig = Minion(world, "rig")
    world.run(60)
    assert rig.rests == 0
    world.stage = "mil"
    world.restart_master("other")
    world.run(3)
    assert rig.rests == 1


def test_a_running_episode_counts_even_if_its_minion_never_returns(tmp_path):
    world = World(tmp_path)
    rig = Minion(world, "rig", 1000)
    world.run(50)
    rig.cut_until = float("inf")
    world.run(100)
    assert (world.master.books.usage().plant_s, len(world.store)) == (pytest.approx(49, abs=1), 0)


@pytest.mark.parametrize("first", ["copy", "renamed"])
def test_a_copy_of_a_run_leaves_the_originals_episode_in_the_spool(tmp_path, first):
    world = World(tmp_path)
    rig = Minion(world, "rig", 5)
    world.run(2)
    shutil.copytree(tmp_path / "run", tmp_path / "copy")
    (tmp_path / "run").rename(tmp_path / "renamed")
    if first == "copy":
        world.restart_master(folder="copy")
        world.run(20)
        assert (len(world.master.answers), len(rig.spool.jobs())) == (1, 1)
    world.restart_master(folder="renamed")
    world.run(20)
    assert ([stored.id for stored in world.store], rig.spool.jobs()) == (rig.finished, {})
    assert len(rig.finished) == 1


def test_one_rig_validates_and_further_ones_only_train_once_it_has_been_there(tmp_path):
    world = World(tmp_path, jobs=6)
    world.jobs += [job(POLICY, 3, f"run-train-{n}", purpose="train") for n in range(6)]
    world.restart_master(pins=Pins(rig=RIG))
    other = Minion(world, "other", 0.5)
    other.rig = OTHER_RIG
    world.run(30)
    assert other.finished == []
    assert "waiting for the rig 'cell-1'" in world.master.roster.awaited()
    assert "--from" in world.master.roster.awaited()
    Minion(world, "own", 5)
    world.run(60)
    drivers = {(stored.minion, "train" in stored.job) for stored in world.store}
    assert (drivers, len(world.master.answers)) == ({("own", False), ("other", True)}, 12)


@pytest.mark.parametrize(("pins", "pinned"), [(Pins(), "first"), (Pins(minion="second"), "second")])
def test_a_rig_that_states_no_identity_is_known_by_its_minions_name(tmp_path, pins, pinned):
    world = World(tmp_path, jobs=5)
    world.restart_master(pins=pins)
    for name in ("first", "second"):
        Minion(world, name).rig = None
    world.run(20)
    assert (world.master.roster.pins.rig.name, {stored.minion for stored in world.store}) == (pinned, {pinned})


def test_a_validation_that_another_rig_drove_is_void(tmp_path):
    world = World(tmp_path)
    rig = Minion(world, "rig", 5)
    world.run(2)
    rig.rig = OTHER_RIG
    world.run(10)
    assert world.master.answers["run-0"].ending == world.store.answer("run-0").ending == "interrupted"


def test_of_two_minions_with_different_plants_the_second_is_refused(tmp_path):
    world = World(tmp_path, "mil", jobs=9)
    minions = [Minion(world, name) for name in ("first", "same", "edited", "foreign")]
    for minion, fingerprint in zip(minions, ("a", "a", "b", None), strict=True):
        minion.fingerprint = fingerprint
    world.run(10)
    assert [bool(minion.finished) for minion in minions] == [True, True, False, True]
    assert "--from" in minions[2].refusal


def test_a_minion_that_a_service_restarts_in_every_job_stops_the_run(tmp_path):
    world = World(tmp_path, "mil")
    minion = Minion(world, "pc", 1000)
    for _ in range(FleetSettings().max_failures):
        world.run(10)
        assert world.master.roster.fatal is None
        minion.restart()
    world.run(10)
    assert "ended in the middle of a job" in world.master.roster.fatal
