"""The master's half of the protocol, as a state machine without sockets or threads."""

from collections import Counter
from collections.abc import Callable, Iterable

from xilrl.master.roster import TAKEOVER_S, Member, RefusedError, Roster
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
from xilrl.runs.config import FleetSettings
from xilrl.runs.episodes import EpisodeStore, StoredEpisode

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
    ) -> None:
        self._task, self._store, self._send, self._clock = task, store, send, clock
        self._spool_after_s = 0.0 if task.stage == "hil" else settings.spool_after_s
        self.roster = Roster(task, settings, clock)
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
                self.answers[job.id] = episode
            else:
                self.open_jobs[job.id] = job

    def hear(self, name: str, route: bytes, message: Message) -> None:
        match message:
            case Hello():
                self._hear_hello(name, route, message)
            case Result() if message.job.startswith(self._task.run):
                self._hear_result(name, route, message)
            case Result():
                pass  # It is another run's. Without a receipt the minion keeps it for that run.
            case Failure():
                self._fail(name, message.job, message.traceback, fatal=True)
            case _:
                self.roster.blame(name, f"sent a {type(message).__name__}, which only a master sends", fatal=False)

    def tick(self) -> None:
        """Hand out work: the fastest idle minion first, so that each does as much as its speed allows."""
        self.roster.expire()
        if self.paused or not self.open_jobs or self._clock() < self._first_job_at:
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
            others = (m for m in healthy if m.name not in suspects and (job.policy or m.has_reference))
            if any(not other.failures and not other.obstacle for other in others):
                return False
        return bool(job.policy or member.has_reference)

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
        self._send(member.route, Assignment(job=job, policy_hash=_hash(job), spool_after_s=self._spool_after_s))

    def _hear_hello(self, name: str, route: bytes, hello: Hello) -> None:
        try:
            member = self.roster.greet(name, route, hello)
        except RefusedError as error:
            self.roster.note(name, f"refused: {error}")
            self._send(route, Refusal(reason=str(error)))
            return
        if member is None:
            return
        ours = [result for result, job in hello.spooled.items() if job.startswith(self._task.run)]
        for result in ours:
            if result in self._store:
                self._send(route, Receipt(result=result))
        missing = () if self.roster.is_faulty(member) else tuple(r for r in ours if r not in self._store)
        task = None if hello.run == self._task.run or self.roster.is_faulty(member) else self._task
        self._send(route, Welcome(task=task, resend=missing))
        # Messages keep their order, so if the job is neither held nor answered, it or its answer was lost.
        if member.assigned and member.assigned not in member.holding and self._clock() - member.sent_at > _RESEND_S:
            if member.assigned in self.open_jobs and not self.paused:
                self._assign(member, self.open_jobs[member.assigned])
            else:
                member.assigned = None

    def _hear_result(self, name: str, route: bytes, result: Result) -> None:
        job, episode = self.open_jobs.get(result.job), result.episode
        if problem := self._problem(result, job):
            self._fail(name, result.job, f"its result was refused: {problem}", fatal=False)
            return
        repeated = result.id in self._store
        if result.spooled or self._task.stage == "hil":
            self._store.add(
                StoredEpisode(
                    id=result.id, job=result.job, minion=name, policy_hash=result.policy_hash, episode=episode
                )
            )
            self._send(route, Receipt(result=result.id))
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
        del self.open_jobs[job]
        self._failed_on.pop(job, None)
        self.answers[job] = episode


def _hash(job: Job) -> str | None:
    return job.policy.hash if job.policy else None
