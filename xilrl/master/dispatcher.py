"""The master's half of the protocol, as a state machine without sockets or threads."""

from collections import Counter
from collections.abc import Callable, Iterable

from xilrl.config.schema import FleetSettings
from xilrl.master.books import Books, unmarked
from xilrl.master.roster import TAKEOVER_S, Member, Pins, RefusedError, Roster
from xilrl.protocol.episode import Episode
from xilrl.protocol.job import Job, Task
from xilrl.protocol.messages import (
    HEARTBEAT_S,
    Assignment,
    Failure,
    Hello,
    Message,
    Receipt,
    Refusal,
    Result,
    Welcome,
)
from xilrl.runs.episodes import EpisodeStore

ATTEMPTS = 2
"""A job that fails this often is given up: its seed, not a minion, may be what breaks the plant."""

_RESEND_S = HEARTBEAT_S
_OVERDUE_FACTOR, _OVERDUE_SLACK_S = 3.0, 0.05


class Dispatcher:
    def __init__(
        self,
        task: Task,
        settings: FleetSettings,
        store: EpisodeStore,
        send: Callable[[bytes, Message], None],
        clock: Callable[[], float],
        pins: Pins | None = None,
    ) -> None:
        self._task, self._store, self._send, self._clock = task, store, send, clock
        self._spool_after_s = 0.0 if task.stage == "hil" else settings.spool_after_s
        self.roster = Roster(task, settings, clock, pins or Pins())
        self.books = Books(task, store)
        self.paused = False
        # After a restart, a rig that is in the middle of an episode gets the time to say so.
        self._first_job_at = clock() + (TAKEOVER_S if task.stage == "hil" else 0)
        self.open_jobs: dict[str, Job] = {}
        self.answers: dict[str, Episode | None] = {}
        """By job. None for one that was given up."""
        self._failed_on: dict[str, list[str]] = {}
        """The minion of each failed attempt, by open job."""

    def submit(self, jobs: Iterable[Job]) -> None:
        """An episode that was stored before the master restarted answers its job at once."""
        for job in jobs:
            if episode := self._store.answer(job.id):
                self._answer(job, episode)
            else:
                self.open_jobs[job.id] = job

    def hear(self, name: str, route: bytes, message: Message) -> None:
        match message:
            case Hello():
                self._hear_hello(name, route, message)
            case Result() if self._takes(message.job):
                self._hear_result(name, route, message)
            case Result():
                pass  # It is another run's. Without a receipt the minion keeps it for that run.
            case Failure():
                self._fail(name, message.job and unmarked(message.job), message.traceback, fatal=True)
            case _:
                self.roster.blame(name, f"sent a {type(message).__name__}, which only a master sends", fatal=False)

    def tick(self) -> None:
        """Hand out work: the fastest idle minion first, so that each does as much as its speed allows."""
        self.roster.expire()
        if self.paused or self._clock() < self._first_job_at:
            return
        self.roster.stop_if_stranded()
        if not self.open_jobs:
            return
        healthy = self.roster.healthy(setting_up=True)
        taken = {job for member in healthy for job in (*member.holding, member.assigned)}
        idle = [m for m in healthy if not (m.obstacle or m.assigned or m.busy)]
        for member in sorted(idle, key=lambda m: (m.failures, m.seconds_per_step or 0)):
            suitable = (job for job in self.open_jobs.values() if self._suits(job, member, healthy))
            job = next((job for job in suitable if job.id not in taken), None) or self._overdue(member, healthy)
            if job:
                taken.add(job.id)
                member.assigned, member.assigned_at = job.id, self._clock()
                self._assign(member, job)

    def _suits(self, job: Job, member: Member, healthy: list[Member]) -> bool:
        """A job that has failed waits for a minion that has not, so that a broken one cannot use up its attempts."""
        suspects = self._failed_on.get(job.id)
        if suspects and (member.name in suspects or member.failures):
            others = (m for m in healthy if m.name not in suspects and self.roster.may_run(m, job))
            if any(not other.failures and not other.obstacle for other in others):
                return False
        return self.roster.may_run(member, job)

    def _overdue(self, idle: Member, members: list[Member]) -> Job | None:
        """A simulated job that a much slower minion is sitting on. Both would give the same episode."""
        if self._task.stage == "hil" or idle.seconds_per_step is None:
            return None
        holders = Counter(member.assigned for member in members)
        for member in members:
            job = self.open_jobs.get(member.assigned or "")
            if job and holders[job.id] == 1 and self._suits(job, idle, members):
                patience = _OVERDUE_FACTOR * idle.seconds_per_step * job.max_steps + _OVERDUE_SLACK_S
                if self._clock() - member.assigned_at > patience:
                    return job
        return None

    def _assign(self, member: Member, job: Job) -> None:
        member.sent_at = self._clock()
        marked = job.model_copy(update={"id": self.books.marked(job.id)})
        self._send(member.route, Assignment(job=marked, policy_hash=_hash(job), spool_after_s=self._spool_after_s))

    def _hear_hello(self, name: str, route: bytes, hello: Hello) -> None:
        try:
            member = self.roster.greet(name, route, hello)
        except RefusedError as error:
            self.roster.note(name, f"refused: {error}")
            self._send(route, Refusal(reason=str(error)))
            return
        if member is None:
            return
        member.holding = set(map(unmarked, (*hello.working, *hello.spooled.values())))
        if hello.running and self.books.asked_for(hello.running.job):
            self.books.note(hello.running)
        for tally in hello.lost:
            if self._takes(tally.job):
                self.books.write_off(name, tally, member.rig)
        for result, job in (*hello.spooled.items(), *((tally.id, tally.job) for tally in hello.lost)):
            self._acknowledge(route, result, job)
        ours = [result for result, job in hello.spooled.items() if self._takes(job)]
        missing = () if self.roster.is_faulty(member) else tuple(r for r in ours if r not in self._store)
        task = None if hello.run == self._task.run or self.roster.is_faulty(member) else self._task
        self._send(route, Welcome(task=task, resend=missing))
        # Messages keep their order, so if the job is neither held nor answered, it or its answer was lost,
        # or the minion has given it back.
        overdue = member.outage or self._clock() - member.sent_at > _RESEND_S
        if member.assigned and member.assigned not in member.holding and overdue:
            if member.assigned in self.open_jobs and not (self.paused or member.obstacle):
                self._assign(member, self.open_jobs[member.assigned])
            else:
                member.assigned = None

    def _takes(self, job: str) -> bool:
        """What a copy of the run has asked for is of use only where it answers a job of this one."""
        return self.books.asked_for(job) or unmarked(job) in self.open_jobs

    def _acknowledge(self, route: bytes, result: str, job: str) -> None:
        """Only the folder that has asked for a result lets the minion delete it."""
        if result in self._store and self.books.asked_for(job):
            self._send(route, Receipt(result=result))

    def _hear_result(self, name: str, route: bytes, delivered: Result) -> None:
        result = delivered.model_copy(update={"job": unmarked(delivered.job)})
        job, episode = self.open_jobs.get(result.job), result.episode
        if problem := self._problem(result, job):
            self._fail(name, result.job, f"its result was refused: {problem}", fatal=False)
            return
        rig = episode.timing.rig if episode.timing else None
        if job and job.scenario.purpose == "validate" and rig and self.roster.pins.rig not in (None, rig):
            episode = episode.replace(ending="interrupted", cause=f"the minion has changed over to {rig}")
        repeated = result.id in self._store
        if result.spooled or self._task.stage == "hil":
            self.books.enter(name, result.model_copy(update={"episode": episode}))
            self._acknowledge(route, result.id, delivered.job)
        if job:
            self._close(job.id, episode)
        if (member := self.roster.members.get(name)) and not repeated:
            if member.assigned == result.job and episode.complete:
                member.seconds_per_step = max(self._clock() - member.assigned_at, 1e-6) / episode.steps
            member.episodes += 1
            self._release(member, result.job)
            if episode.ending == "interrupted":
                self.roster.blame(name, f"an episode was interrupted: {episode.cause}", fatal=True)
            else:
                member.failures = 0

    def _problem(self, result: Result, job: Job | None) -> str | None:
        episode = result.episode
        if not episode.fits(self._task.signature):
            return "the episode's columns do not match the signature"
        if job is None:
            return None
        if result.policy_hash != _hash(job):
            return f"it ran policy {result.policy_hash}, not {_hash(job)}"
        if episode.steps > job.max_steps:
            return f"it has {episode.steps} steps, and {job.max_steps} were allowed"
        widths = episode.distribution.shape[1], episode.sampled.shape[1]
        if job.policy and widths != (len(job.policy.layers[-1].bias), episode.applied.shape[1]):
            return "its distribution or sampled columns do not match the policy"
        return None

    def _fail(self, name: str, job: str | None, text: str, *, fatal: bool) -> None:
        if name not in self._failed_on.get(job or "", ()):  # One bad seed is one failure, however often it is tried.
            self.roster.blame(name, text, fatal=fatal)
        if job and (member := self.roster.members.get(name)):
            self._release(member, job)
        if job in self.open_jobs:
            self._failed_on.setdefault(job, []).append(name)
            if len(self._failed_on[job]) == ATTEMPTS:
                self._close(job, None)

    def _release(self, member: Member, job: str) -> None:
        if job in member.holding or job == member.assigned:
            member.holding.discard(job)
            member.busy = False
        if job == member.assigned:
            member.assigned = None

    def _close(self, job: str, episode: Episode | None) -> None:
        self._failed_on.pop(job, None)
        self._answer(self.open_jobs.pop(job), episode)

    def _answer(self, job: Job, episode: Episode | None) -> None:
        self.answers[job.id] = episode
        if episode:
            self.books.count(job, episode)


def _hash(job: Job) -> str | None:
    return job.policy.hash if job.policy else None
