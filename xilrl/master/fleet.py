"""The minions, as the trainer sees them: jobs in, episodes out.

A thread of its own serves the link, so that minions are answered while the trainer learns.
"""

import time
from collections.abc import Callable, Sequence
from threading import Condition, Thread
from typing import Self

from xilrl.config.schema import FleetSettings
from xilrl.errors import RunStoppedError
from xilrl.master.books import Effort
from xilrl.master.dispatcher import Dispatcher
from xilrl.master.keys import Guests
from xilrl.master.roster import Pins
from xilrl.protocol.episode import Episode
from xilrl.protocol.job import Job, Task
from xilrl.protocol.messages import MalformedMessageError, Message, Refusal, VersionError, decode, encode
from xilrl.protocol.transport import Delivery, Listener
from xilrl.runs.episodes import EpisodeStore, Usage
from xilrl.runs.status import Incident, MinionStatus

_TICK_S = 0.05
_ATTEND_S = 0.2


class Fleet:
    def __init__(
        self,
        address: str,
        guests: Callable[[], Guests],
        task: Task,
        settings: FleetSettings,
        store: EpisodeStore,
        pins: Pins | None = None,
        keep: Callable[[Pins], None] = lambda pins: None,
    ) -> None:
        """`keep` is given the pins when a minion has added to them, before that minion gets a job."""
        self._guests, self._keep = guests, keep
        self._dispatcher = Dispatcher(task, settings, store, self._send, time.monotonic, pins)
        self._roster, self._books = self._dispatcher.roster, self._dispatcher.books
        self.pins = self._roster.pins
        self._listener = Listener(address, guests().master, self._admit)
        self.address = self._listener.address
        self._changed = Condition()
        self._thread = Thread(target=self._serve, name="fleet", daemon=True)
        self._closing = False
        self._error: Exception | None = None

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing = True
        self._listener.wake()
        self._thread.join()

    def close(self) -> None:
        self._listener.close()

    def submit(self, jobs: Sequence[Job]) -> None:
        with self._changed:
            self._dispatcher.submit(jobs)
        self._listener.wake()

    def gather(self, jobs: Sequence[Job], attend: Callable[[], None]) -> list[Episode | None]:
        """Wait for submitted jobs, calling `attend` now and then. None stands for a job that kept failing."""
        answers = self._dispatcher.answers
        for job in jobs:
            self._wait(lambda job=job: job.id in answers, attend)  # type: ignore[misc]
        with self._changed:
            return [answers.pop(job.id) for job in jobs]

    def has_reference(self, attend: Callable[[], None]) -> bool:
        """Whether the plant has a reference controller, which the first minion that can validate tells."""
        self._wait(lambda: bool(self._roster.validators()), attend)
        with self._changed:
            return any(member.has_reference for member in self._roster.validators())

    def hold(self, paused: bool) -> bool:
        """While `paused`, no job is handed out. Returns whether it is paused and all minions have finished theirs."""
        with self._changed:
            self._dispatcher.paused = paused
            return paused and not any(member.assigned or member.busy for member in self._roster.healthy())

    def note(self, text: str) -> None:
        """Add something that the master did to the incidents."""
        with self._changed:
            self._roster.note("master", text)

    def usage(self) -> Usage:
        with self._changed:
            return self._books.usage()

    def effort(self) -> Effort:
        return self._books.effort

    def has_begun_validating(self, cycle: int) -> bool:
        with self._changed:
            return self._books.has_begun_validating(cycle)

    def awaited(self) -> str | None:
        with self._changed:
            return self._roster.awaited()

    def status(self) -> tuple[tuple[MinionStatus, ...], tuple[Incident, ...]]:
        with self._changed:
            return self._roster.status(), tuple(self._roster.incidents)

    def _wait(self, done: Callable[[], bool], attend: Callable[[], None]) -> None:
        while True:
            with self._changed:
                finished = self._changed.wait_for(lambda: self._error is not None or done(), _ATTEND_S)
            if self._error:
                raise self._error
            attend()
            if finished:
                return

    def _serve(self) -> None:
        try:
            while not self._closing:
                deliveries = self._listener.receive(_TICK_S)
                with self._changed:
                    for delivery in deliveries:
                        self._take(delivery)
                    if self._roster.pins != self.pins:
                        self.pins = self._roster.pins
                        self._keep(self.pins)
                    if self._roster.fatal:
                        raise RunStoppedError(self._roster.fatal)
                    self._dispatcher.tick()
                    self._changed.notify_all()
        except Exception as error:
            with self._changed:
                self._error = error
                self._changed.notify_all()

    def _name(self, key: str) -> str | None:
        return next((name for name, invited in self._guests().invited.items() if invited == key), None)

    def _admit(self, key: str, host: str) -> bool:
        if self._name(key) is None:
            with self._changed:
                self._roster.note(host, "tried to connect with a ticket that is unknown or revoked")
            return False
        return True

    def _take(self, delivery: Delivery) -> None:
        # A live link outlasts its handshake, so every message is checked against the guest list.
        if (name := self._name(delivery.key)) is None:
            self._send(delivery.route, Refusal(reason="its ticket was revoked. Make a new one with `xilrl invite`"))
            return
        try:
            message = decode(delivery.content)
        except VersionError as error:
            self._roster.note(name, f"refused: {error}")
            self._send(delivery.route, Refusal(reason=str(error)))
        except MalformedMessageError as error:
            self._roster.blame(name, f"its message was refused: {error}", fatal=False)
        else:
            self._dispatcher.hear(name, delivery.route, message)

    def _send(self, route: bytes, message: Message) -> None:
        self._listener.send(route, encode(message))
