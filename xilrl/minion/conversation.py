"""The minion's half of the protocol, as a state machine without sockets, threads or plants."""

import logging
import uuid
from collections.abc import Callable
from typing import NamedTuple

from xilrl.errors import XilrlError
from xilrl.minion.spool import Spool
from xilrl.protocol.job import Stage, Task
from xilrl.protocol.messages import HEARTBEAT_S, Assignment, Hello, Message, Receipt, Refusal, Welcome, encode
from xilrl.protocol.signature import Signature

log = logging.getLogger(__name__)

Order = Task | Assignment
"""What the worker is asked to do: set up a run's plant, or run a job."""


class Ready(NamedTuple):
    """The worker has set up the plant for a run."""

    run: str
    signature: Signature
    has_reference: bool


class Answer(NamedTuple):
    """The worker has finished a job, or failed to set up the plant."""

    job: str | None
    message: bytes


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
        self._working: list[str] = []
        self._offered_run: str | None = None
        self._next_hello = clock()

    def greet(self) -> None:
        state = self._state.model_copy(update={"working": tuple(self._working), "spooled": self._spool.jobs()})
        self._send(encode(state))
        self._next_hello = self._clock() + HEARTBEAT_S

    def tick(self) -> float:
        """Send the heartbeat if it is due. Returns the time until the next."""
        if self._clock() >= self._next_hello:
            self.greet()
        return self._next_hello - self._clock()

    def hear(self, message: Message) -> None:
        match message:
            case Welcome():
                if message.task:
                    self._consider(message.task)
                for result in message.resend:
                    if content := self._spool.get(result):
                        self._send(content)
            case Assignment(job=job) if job.id not in (*self._working, *self._spool.jobs().values()):
                self._working.append(job.id)
                self._order(message)
            case Receipt():
                self._spool.remove(message.result)
            case Refusal():
                raise XilrlError(f"the master refuses this minion: {message.reason}")

    def report(self, outcome: Ready | Answer) -> None:
        if isinstance(outcome, Ready):
            self._state = self._state.replace(**outcome._asdict())
            self.greet()
            return
        # A job leaves `working` only once its answer is sent, so no hello can overtake the answer.
        self._send(outcome.message)
        if outcome.job:
            self._working.remove(outcome.job)
        else:
            self._offered_run = None  # The next welcome makes it try again.

    def _consider(self, task: Task) -> None:
        if task.run == self._offered_run:
            return
        self._offered_run = task.run
        self._state = self._state.replace(run=None, signature=None)
        if task.stage == self._state.stage:
            self._order(task)
        else:
            log.info("The master runs a %s stage and this is a %s minion. Waiting.", task.stage, self._state.stage)
