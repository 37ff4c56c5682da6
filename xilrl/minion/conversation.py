"""The minion's half of the protocol, as a state machine without sockets, threads or plants."""

import logging
import math
import uuid
from collections.abc import Callable
from typing import NamedTuple

from xilrl.errors import XilrlError
from xilrl.minion.spool import Spool
from xilrl.protocol.job import Stage, Task
from xilrl.protocol.messages import (
    HEARTBEAT_S,
    MAX_TEXT,
    Assignment,
    Hello,
    Message,
    Obstacle,
    Receipt,
    Refusal,
    Welcome,
    encode,
)
from xilrl.protocol.signature import Signature
from xilrl.protocol.timing import RigIdentity

log = logging.getLogger(__name__)

_ABSENCE_S = 10 * HEARTBEAT_S
"""A master that has not answered for this long is taken to be gone."""


class RefusalError(XilrlError):
    pass


class Rest:
    """No master needs the plant, so a rig is left to other programs."""


Order = Task | Assignment | Rest
"""What the worker is asked to do: make a run's plant ready, run a job, or rest."""


class Ready(NamedTuple):
    """The worker has set up the plant for a run."""

    run: str
    signature: Signature
    has_reference: bool
    rig: RigIdentity | None = None
    fingerprint: str | None = None


class Answer(NamedTuple):
    """The worker has finished a job, or failed to set up the plant."""

    job: str | None
    message: bytes


class Unavailable(NamedTuple):
    """The worker cannot use its plant just now, and gives back the job if it had one."""

    job: str | None
    obstacle: Obstacle


Outcome = Ready | Answer | Unavailable


class Conversation:
    def __init__(
        self,
        stage: Stage,
        spool: Spool,
        send: Callable[[bytes], None],
        order: Callable[[Order], None],
        clock: Callable[[], float],
    ) -> None:
        self._spool, self._send, self._order, self._clock = spool, send, order, clock
        self._state = Hello(instance=uuid.uuid4().hex, stage=stage)
        self._working: list[str | None] = []
        """The job of each order that has no outcome yet. None stands for a set-up."""
        self._offered_run: str | None = None
        self._next_hello = clock()
        self._needed_until = -math.inf
        self._resting = True
        self._awaits_answer = False

    @property
    def owes(self) -> bool:
        """Whether a master that is there may still take something from the spool, or has not heard why we leave."""
        spooled = self._clock() < self._needed_until and bool(self._spool.jobs() or self._spool.lost())
        return spooled or self._awaits_answer

    def leave(self, reason: str) -> None:
        """Give back all jobs, and say why in every further hello."""
        self._working.clear()
        self._withdraw(Obstacle(reason=reason[:MAX_TEXT]))
        self._awaits_answer = True

    def greet(self) -> None:
        spool, working = self._spool, tuple(filter(None, self._working))
        news = {"working": working, "spooled": spool.jobs(), "running": spool.running(), "lost": spool.lost()}
        self._send(encode(self._state.model_copy(update=news)))
        self._next_hello = self._clock() + HEARTBEAT_S

    def tick(self) -> float:
        """Send the heartbeat if it is due. Returns the time until the next."""
        if not (self._resting or self._working or self._clock() < self._needed_until):
            self._resting = True
            self._order(Rest())
            self._withdraw(None)  # The next master must not be told of a lock-out that has been lifted since.
        if self._clock() >= self._next_hello:
            self.greet()
        return self._next_hello - self._clock()

    def lose_master(self) -> None:
        self._needed_until, self._awaits_answer = -math.inf, False

    def hear(self, message: Message) -> None:
        match message:
            case Welcome():
                self._needed_until = self._clock() + _ABSENCE_S
                self._awaits_answer &= message.task is None  # One without a task answers an earlier hello.
                if message.task:
                    self._consider(message.task)
                for result in message.resend:
                    if content := self._spool.get(result):
                        self._send(content)
            case Assignment(job=job) if job.id not in (*self._working, *self._spool.jobs().values()):
                self._begin(job.id, message)
            case Receipt():
                self._spool.remove(message.result)
            case Refusal():
                raise RefusalError(f"the master refuses this minion: {message.reason}")

    def report(self, outcome: Outcome) -> None:
        job = None if isinstance(outcome, Ready) else outcome.job
        if job in self._working:
            self._working.remove(job)
        match outcome:
            case Ready():
                self._state = self._state.replace(**outcome._asdict(), obstacle=None)
                self.greet()
            case Answer():
                self._send(outcome.message)  # At once, so that no hello without the job can overtake its answer.
                if job is None:
                    self._withdraw(None)
            case Unavailable():
                self._withdraw(outcome.obstacle)

    def _withdraw(self, obstacle: Obstacle | None) -> None:
        """Be ready for no run. Every welcome then has a task, so the minion tries again with each heartbeat."""
        self._state = self._state.replace(run=None, signature=None, obstacle=obstacle)
        self._offered_run = None

    def _begin(self, job: str | None, order: Order) -> None:
        self._resting = False
        self._working.append(job)
        self._order(order)

    def _consider(self, task: Task) -> None:
        if task.stage != self._state.stage:
            self.lose_master()
        if task.run == self._offered_run:
            return
        self._withdraw(self._state.obstacle)
        self._offered_run = task.run
        if task.stage == self._state.stage:
            self._begin(None, task)
        else:
            log.info("The master runs a %s stage and this is a %s minion. Waiting.", task.stage, self._state.stage)
