"""Master and minions as state machines, on a clock and a network that the tests control."""

import random
from collections import Counter, deque

import pytest

from tests.samples import job, random_policy, slider_episode, slider_task
from tests.slider import SIGNATURE, SliderInInches
from xilrl import XilrlError
from xilrl.master.dispatcher import Dispatcher
from xilrl.minion.conversation import Answer, Conversation, Ready
from xilrl.minion.spool import Spool
from xilrl.protocol.job import Task
from xilrl.protocol.messages import Failure, Result, decode, encode
from xilrl.runs.config import FleetSettings
from xilrl.runs.episodes import EpisodeStore

POLICY = random_policy()


class Minion:
    def __init__(self, world, name, episode_s=1.0, stage=None, signature=SIGNATURE, broken=False):
        self.world, self.name, self.episode_s, self.signature, self.broken = world, name, episode_s, signature, broken
        self.stage, self.route = stage or world.stage, str(len(world.minions)).encode()
        self.finished, self.refusal, self.cut_until, self.stalled_until = [], None, 0, 0
        world.minions.append(self)
        self.restart()

    def restart(self):
        self.up, self.down, self.orders, self.due = deque(), deque(), deque(), None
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
        if self.orders and isinstance(self.orders[0], Task):
            self.conversation.report(Ready(self.orders.popleft().run, self.signature, False))
        elif self.orders and self.due is None:
            self.due = now + self.episode_s
        elif self.orders and now >= self.due:
            self.due = None
            self.conversation.report(self.run(self.orders.popleft()))

    def run(self, order):
        if self.broken:
            return Answer(order.job.id, encode(Failure(job=order.job.id, traceback="no licence")))
        spooled, name = self.episode_s >= order.spool_after_s, f"m{self.route.decode()}-{len(self.finished)}"
        result = Result(id=name, job=order.job.id, policy_hash=POLICY.hash, spooled=spooled, episode=slider_episode())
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

    def restart_master(self, run="run"):
        self.store = EpisodeStore(self.folder / run)
        self.master = Dispatcher(slider_task(self.stage, run), FleetSettings(), self.store, self.send, self.clock)
        self.master.submit([one for one in self.jobs if one.id.startswith(run)])
        for minion in self.minions:
            minion.up.clear()
            minion.down.clear()

    def send(self, route, message):
        self.minions[int(route)].down.append(encode(message))

    def run(self, seconds, dt=0.1):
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
        match rng.randrange(4):
            case 0:
                world.restart_master()
            case 1:
                minion.restart()
            case 2:
                minion.cut_until = until
            case 3:
                minion.stalled_until = until
    world.run(150)
    assert set(world.master.answers) == {one.id for one in world.jobs}
    costly = [name for minion in minions for name in minion.finished if stage == "hil" or minion.episode_s >= 2]
    assert sorted(stored.id for stored in EpisodeStore(tmp_path / "run")) == sorted(costly)
    assert [(minion.spool.jobs(), minion.refusal) for minion in minions] == [({}, None)] * 3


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
