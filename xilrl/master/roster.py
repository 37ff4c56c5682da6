"""Which minions are there, and which of them can be given work."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime

from xilrl.errors import XilrlError
from xilrl.protocol.job import Task
from xilrl.protocol.messages import HEARTBEAT_S, Hello
from xilrl.runs.config import FleetSettings
from xilrl.runs.status import Incident, MinionStatus

SETTING_UP = "setting up its plant"
TAKEOVER_S = 3 * HEARTBEAT_S
"""A minion that has been silent this long is taken to have restarted when its name turns up again."""


class RefusedError(XilrlError):
    pass


@dataclass
class Member:
    name: str
    instance: str
    route: bytes = b""
    heard_at: float = 0.0
    obstacle: str | None = SETTING_UP
    """Why it cannot be given a job."""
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
    def __init__(self, task: Task, settings: FleetSettings, clock: Callable[[], float]) -> None:
        self._task, self._settings, self._clock = task, settings, clock
        self.members: dict[str, Member] = {}
        self.incidents: deque[Incident] = deque(maxlen=20)
        self.fatal: str | None = None
        """Set once every minion keeps failing."""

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
        if ready and hello.signature and (mismatches := self._task.signature.mismatches(hello.signature)):
            self.members.pop(name, None)
            raise RefusedError(f"its plant does not match the run's signature: {'; '.join(mismatches[:10])}")
        if member is None or member.instance != hello.instance:
            member = self.members[name] = Member(name, hello.instance)
        member.route, member.heard_at, member.has_reference = route, now, hello.has_reference
        member.holding, member.busy = {*hello.working, *hello.spooled.values()}, bool(hello.working)
        member.obstacle = None if ready else SETTING_UP
        if hello.stage != self._task.stage:
            member.obstacle = f"waiting for a {hello.stage} stage"
        return member

    def expire(self) -> None:
        for member in list(self.members.values()):
            if self._clock() - member.heard_at > self._settings.timeout_s:
                del self.members[member.name]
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
            )
            for _, member in sorted(self.members.items())
        )

    def _describe(self, member: Member) -> str:
        if (silence := self._clock() - member.heard_at) > TAKEOVER_S:
            return f"silent for {silence:.0f} s"
        if self.is_faulty(member):
            return "failed too often; restart it"
        return member.obstacle or ("working" if member.assigned or member.busy else "idle")
