"""Which minions are there, and which of them can be given work."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from xilrl.config.schema import FleetSettings
from xilrl.errors import XilrlError
from xilrl.protocol.job import Job, Task
from xilrl.protocol.messages import HEARTBEAT_S, Hello, Obstacle
from xilrl.protocol.timing import RigIdentity
from xilrl.runs.status import Incident, MinionStatus

SETTING_UP = "setting up its plant"
TAKEOVER_S = 3 * HEARTBEAT_S
"""A minion that has been silent this long is taken to have restarted when its name turns up again."""


class RefusedError(XilrlError):
    pass


class Pins(NamedTuple):
    """What must stay the same for a run's scores to compare. The first minion that is ready sets what is unknown."""

    fingerprint: str | None = None
    rig: RigIdentity | None = None
    minion: str | None = None
    """The one that is to set the rig, where it has validated before."""


@dataclass
class Member:
    name: str
    instance: str
    route: bytes = b""
    heard_at: float = 0.0
    obstacle: str | None = SETTING_UP
    """Why it cannot be given a job."""
    outage: Obstacle | None = None
    """The obstacle, if the minion itself has stated it."""
    rig: RigIdentity | None = None
    has_reference: bool = False
    holding: set[str] = field(default_factory=set)
    """The jobs that it says it is running or has spooled."""
    busy: bool = False
    assigned: str | None = None
    """The job that it was given last, until that is answered."""
    assigned_at: float = 0.0
    sent_at: float = 0.0
    rival_since: float | None = None
    failures: int = 0
    episodes: int = 0
    seconds_per_step: float | None = None


class Roster:
    def __init__(self, task: Task, settings: FleetSettings, clock: Callable[[], float], pins: Pins) -> None:
        self._task, self._settings, self._clock, self.pins = task, settings, clock, pins
        self.members: dict[str, Member] = {}
        self._departed: dict[str, Member] = {}
        self._has_met_validator = False
        self.incidents: deque[Incident] = deque(maxlen=20)
        self.fatal: str | None = None
        """Set once no minion will work again without a person's help."""

    def note(self, minion: str, text: str) -> None:
        """Record an incident, unless it only repeats a recent one."""
        if not any((incident.minion, incident.text) == (minion, text) for incident in self.incidents):
            number = self.incidents[-1].number + 1 if self.incidents else 1
            time = f"{datetime.now():%Y-%m-%d %H:%M:%S}"
            self.incidents.append(Incident(number=number, time=time, minion=minion, text=text))

    def greet(self, name: str, route: bytes, hello: Hello) -> Member | None:
        """The member that `hello` is from, brought up to date. None while it is unclear whether it may join."""
        now, member = self._clock(), self.members.get(name)
        if member and member.instance != hello.instance and now - member.heard_at < TAKEOVER_S:
            # A restart and a copied ticket look alike until the first one speaks again, or does not.
            if member.rival_since is None or now - member.rival_since > 2 * TAKEOVER_S:
                member.rival_since = now
            if member.heard_at > member.rival_since + HEARTBEAT_S / 2:
                member.rival_since = None
                raise RefusedError(f"a minion called '{name}' is already connected. Each minion needs its own ticket")
            return None
        ready = hello.run == self._task.run and hello.signature is not None
        rig = hello.rig or (RigIdentity(name=name) if ready and hello.stage == "hil" else None)
        if ready and (objection := self._objection(hello, rig)):
            self.members.pop(name, None)
            raise RefusedError(objection)
        if member is None or member.instance != hello.instance:
            member = self._enrol(name, hello.instance)
        member.route, member.heard_at, member.has_reference = route, now, hello.has_reference
        member.busy = bool(hello.working)
        member.rig, member.outage, member.obstacle = rig, None, None if ready else SETTING_UP
        if hello.stage != self._task.stage:
            member.obstacle = f"waiting for a {hello.stage} stage"
        elif hello.obstacle:
            member.outage, member.obstacle = hello.obstacle, hello.obstacle.reason.partition("\n")[0] or "unavailable"
            self.note(name, hello.obstacle.reason)
        elif ready:
            self._pin(member, hello.fingerprint)
        return member

    def validates(self, member: Member) -> bool:
        """One policy scores differently on two rigs, so only one of them may judge."""
        return self._task.stage != "hil" or (member.rig is not None and member.rig == self.pins.rig)

    def may_run(self, member: Member, job: Job) -> bool:
        """Further rigs only train, and not before the run's own has shown that it is still there."""
        allowed = self.validates(member) or (job.scenario.purpose == "train" and self._has_met_validator)
        return allowed and bool(job.policy or member.has_reference)

    def validators(self) -> list[Member]:
        return [member for member in self.healthy() if self.validates(member)]

    def expire(self) -> None:
        for member in list(self.members.values()):
            if self._clock() - member.heard_at > self._settings.timeout_s:
                self._departed[member.name] = self.members.pop(member.name)
                if member.assigned:
                    self.note(member.name, f"fell silent during job {member.assigned}, which goes to another minion")

    def blame(self, name: str, text: str, *, fatal: bool) -> None:
        """Count a failure. A minion that fails too often in a row is given no more work until it restarts.

        A failing plant is `fatal` to the run once no minion is left. Bad messages never are.
        """
        self.note(name, text)
        if member := self.members.get(name):
            member.failures += 1
            if fatal and self.is_faulty(member) and not self.healthy(setting_up=True):
                self.fatal = (
                    f"minion {name} failed {member.failures} times in a row (fleet.max_failures), "
                    f"and no other can work:\n{text}"
                )

    def stop_if_stranded(self) -> None:
        """An outage is waited out. A lock-out ends the run, unless another minion can still work."""
        lasting = {m.name: m.outage.reason for m in self.members.values() if m.outage and m.outage.lasting}
        recovering = any(m.outage and not m.outage.lasting and not self.is_faulty(m) for m in self.members.values())
        if lasting and not recovering and not self.healthy(setting_up=True):
            self.fatal = "\n".join(f"minion {name} cannot go on: {reason}" for name, reason in lasting.items())

    def awaited(self) -> str | None:
        """What keeps the run from going on, if anything does."""
        ready = self.healthy()
        if self.validators() or any(member.assigned or member.busy for member in ready):
            return None
        gone = (member for name, member in self._departed.items() if name not in self.members)
        for member in (*self.members.values(), *gone):
            if member.outage and (member.rig is None or self.pins.rig is None or self.validates(member)):
                absence = "" if member.name in self.members else ", which has gone"
                return f"waiting for {member.name}{absence}: {member.obstacle}"
        if awaited := self.pins.rig or (self.pins.minion and f"minion {self.pins.minion}"):
            remedy = " To go on with another rig, start a new stage with --from." if ready else ""
            return f"waiting for {awaited}, which drives this stage's validations.{remedy}".removesuffix(".")
        return None if self.members else "waiting for a minion"

    def is_faulty(self, member: Member) -> bool:
        return member.failures >= self._settings.max_failures

    def healthy(self, *, setting_up: bool = False) -> list[Member]:
        allowed = (None, SETTING_UP) if setting_up else (None,)
        return [m for m in self.members.values() if m.obstacle in allowed and not self.is_faulty(m)]

    def status(self) -> tuple[MinionStatus, ...]:
        return tuple(
            MinionStatus(
                name=member.name,
                state=self._describe(member),
                episodes=member.episodes,
                steps_per_s=1 / member.seconds_per_step if member.seconds_per_step else None,
                rig=member.rig,
            )
            for _, member in sorted(self.members.items())
        )

    def _objection(self, hello: Hello, rig: RigIdentity | None) -> str | None:
        if hello.signature and (mismatches := self._task.signature.mismatches(hello.signature)):
            return f"its plant does not match the run's signature: {'; '.join(mismatches[:10])}"
        judges = hello.stage == self._task.stage and rig == self.pins.rig
        if judges and hello.fingerprint and self.pins.fingerprint not in (None, hello.fingerprint):
            return (
                "its plant is not the one that this run began with: a file has been edited, or it is another plant. "
                "Start the minion with the run's plant, or start a new run on this one with --from"
            )
        return None

    def _enrol(self, name: str, instance: str) -> Member:
        """A restart clears a minion's failures, unless it is one more of them."""
        before = self.members.get(name) or self._departed.get(name)
        member = self.members[name] = Member(name, instance)
        if before and before.assigned and before.instance != instance:
            member.failures = before.failures
            self.blame(name, "ended in the middle of a job, and was restarted. Its own log says why", fatal=True)
        return member

    def _pin(self, member: Member, fingerprint: str | None) -> None:
        if self.pins.rig is None and self.pins.minion in (None, member.name):
            self.pins = self.pins._replace(rig=member.rig)
        if self.validates(member):
            self.pins = self.pins._replace(fingerprint=self.pins.fingerprint or fingerprint)
            self._has_met_validator = True

    def _describe(self, member: Member) -> str:
        if (silence := self._clock() - member.heard_at) > TAKEOVER_S:
            return f"silent for {silence:.0f} s"
        if self.is_faulty(member):
            return "failed too often; restart it"
        return member.obstacle or ("working" if member.assigned or member.busy else "idle")
