"""A running minion: the plant on the calling thread, and the link on another, so that neither waits."""

import logging
import time
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Event, Thread

from xilrl.errors import XilrlError
from xilrl.minion.conversation import Answer, Conversation, Order, Ready
from xilrl.minion.rigs.bridges import bridge_maker
from xilrl.minion.spool import Spool
from xilrl.minion.worker import Worker
from xilrl.plants.catalogue import find_plant
from xilrl.protocol.job import Stage
from xilrl.protocol.messages import MalformedMessageError, VersionError, decode
from xilrl.protocol.ticket import Ticket
from xilrl.protocol.transport import Dialler, LinkState

log = logging.getLogger(__name__)

_HANG_UPS_TO_GIVE_UP = 3
_EXPLANATIONS = {
    LinkState.NO_MASTER: "No master at {} yet. Waiting.",
    LinkState.CONNECTED: "Connected to the master at {}.",
    LinkState.NO_ANSWER: "Something listens at {} but does not answer: it is frozen, or no master. Waiting.",
    LinkState.NOT_INVITED: (
        "the master at {} does not know this ticket: it was revoked or replaced. Make a new one with `xilrl invite`"
    ),
    LinkState.HUNG_UP: (
        "the listener at {} broke off the handshake: it is no xilrl master, or its keys are not the ones that made "
        "this ticket. Check the address and the master's --keys"
    ),
}


def serve(ticket: Ticket, plant: str | None, spool_folder: Path, stop: Event, rig: str | Path | None = None) -> None:
    """Work for the ticket's master until `stop` is set. `plant` or `rig` replaces the plant that a run names."""
    maker = find_plant(plant) if plant else None
    spool = Spool(spool_folder)
    worker = Worker(maker, spool, bridge_maker(rig, stop) if rig else None)
    link = _Link(ticket, "hil" if rig else maker.stage if maker else "mil", spool)
    link.start()
    try:
        while not stop.is_set():
            try:
                order = link.orders.get(timeout=0.2)  # Windows delivers Ctrl-C only between waits.
            except Empty:
                continue
            if isinstance(order, Exception):
                raise order
            link.report(worker.carry_out(order))
    finally:
        link.close()
        worker.close()


class _Link(Thread):
    def __init__(self, ticket: Ticket, stage: Stage, spool: Spool) -> None:
        super().__init__(name="link", daemon=True)
        self.orders: SimpleQueue[Order | Exception] = SimpleQueue()
        self._outcomes: SimpleQueue[Ready | Answer] = SimpleQueue()
        self._closing = Event()
        self._address = ticket.address
        self._dialler = Dialler(ticket)
        self._conversation = Conversation(stage, spool, self._dialler.send, self.orders.put, time.monotonic)
        self._state: LinkState | None = None
        self._hang_ups: int | None = 0  # None once the ticket has proved right.

    def report(self, outcome: Ready | Answer) -> None:
        self._outcomes.put(outcome)
        self._dialler.wake()

    def close(self) -> None:
        self._closing.set()
        self._dialler.wake()
        self.join()
        self._dialler.close()

    def run(self) -> None:
        try:
            while not self._closing.is_set():
                for event in self._dialler.receive(self._conversation.tick()):
                    if isinstance(event, LinkState):
                        self._note(event)
                    else:
                        self._hear(event)
                while not self._outcomes.empty():
                    self._conversation.report(self._outcomes.get())
        except Exception as error:
            log.info("Leaving the master as soon as the plant is idle: %s", error)
            self.orders.put(error)

    def _hear(self, content: memoryview) -> None:
        try:
            self._conversation.hear(decode(content))
        except VersionError:
            raise
        except MalformedMessageError as error:
            log.warning("Ignored a message from the master: %s", error)

    def _note(self, state: LinkState) -> None:
        explanation = _EXPLANATIONS[state].format(self._address)
        if state is LinkState.CONNECTED:
            self._hang_ups = None
            self._conversation.greet()
        # A master that dies in a handshake hangs up too, so that alone never ends a minion that has worked.
        elif state is LinkState.HUNG_UP and self._hang_ups is not None:
            self._hang_ups += 1
        if state is LinkState.NOT_INVITED or self._hang_ups == _HANG_UPS_TO_GIVE_UP:
            raise XilrlError(explanation)
        if state is not self._state and (state is not LinkState.HUNG_UP or self._hang_ups is None):
            log.info("%s", explanation)
        self._state = state
