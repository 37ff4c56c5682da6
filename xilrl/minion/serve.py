"""A running minion: the plant on the calling thread, and the link on another, so that neither waits."""

import logging
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Event, Thread

from xilrl.errors import RigUnavailableError, XilrlError
from xilrl.minion.conversation import Conversation, Order, Outcome
from xilrl.minion.rigs.bridge import Bridge
from xilrl.minion.rigs.bridges import describe_rig, open_bridge, require_ready
from xilrl.minion.rigs.plant_rig import PlantRig
from xilrl.minion.spool import Spool
from xilrl.minion.worker import Worker
from xilrl.plants.catalogue import PlantMaker, find_plant
from xilrl.protocol.job import Stage, Task
from xilrl.protocol.messages import MalformedMessageError, VersionError, decode
from xilrl.protocol.ticket import Ticket
from xilrl.protocol.transport import Dialler, LinkState

log = logging.getLogger(__name__)

_HANG_UPS_TO_GIVE_UP = 3
_FAREWELL_S = 1.0
_EXPLANATIONS = {
    LinkState.NO_MASTER: "No master at {}. Waiting.",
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
    if plant and maker and maker.stage == "hil":
        rig = plant
    spool, reason = Spool(spool_folder), None
    link = _Link(ticket, "hil" if rig else "mil", spool)
    try:
        maker, bridges = (_class_of(rig), _bridges(rig, stop)) if rig else (maker, None)
        link.start()
        with closing(Worker(maker, spool, bridges, stuck=link.report)) as worker:
            _work(worker, link, stop)
    except KeyboardInterrupt:
        reason = None if stop.is_set() else "the minion was stopped on its own PC"
        raise
    except Exception as error:
        reason = f"the minion has ended: {error if isinstance(error, XilrlError) else repr(error)}"
        raise
    finally:
        link.close(reason)


def _work(worker: Worker, link: "_Link", stop: Event) -> None:
    while not stop.is_set():
        try:
            order = link.orders.get(timeout=0.2)  # Windows delivers Ctrl-C only between waits.
        except Empty:
            continue
        if isinstance(order, Exception):
            raise order
        if outcome := worker.carry_out(order):
            link.report(outcome)


def _class_of(rig: str | Path) -> PlantMaker | None:
    """Each bridge reads the class's file anew, and so does its fingerprint."""
    if not isinstance(describe_rig(rig), PlantRig):
        return None
    return find_plant(str(rig))._replace(fingerprint=lambda: find_plant(str(rig)).fingerprint())


def _bridges(rig: str | Path, stop: Event) -> Callable[[Task], Bridge]:
    """A mistake in the rig file is refused now. That the rig is unavailable is for the master to hear."""
    with suppress(RigUnavailableError):
        require_ready(rig)
    return lambda task: open_bridge(rig, task, stop)


class _Link(Thread):
    def __init__(self, ticket: Ticket, stage: Stage, spool: Spool) -> None:
        super().__init__(name="link", daemon=True)
        self.orders: SimpleQueue[Order | Exception] = SimpleQueue()
        self._outcomes: SimpleQueue[Outcome] = SimpleQueue()
        self._closing = Event()
        self._reason: str | None = None
        self._address = ticket.address
        self._dialler = Dialler(ticket)
        self._conversation = Conversation(stage, spool, self._dialler.send, self.orders.put, time.monotonic)
        self._state: LinkState | None = None
        self._hang_ups: int | None = 0  # None once the ticket has proved right.

    def report(self, outcome: Outcome) -> None:
        self._outcomes.put(outcome)
        self._dialler.wake()

    def close(self, reason: str | None) -> None:
        """The master is told the `reason`, since nobody may be looking at this PC."""
        self._reason = reason
        self._closing.set()
        self._dialler.wake()
        if self.ident is None:
            self.start()
        self.join()
        self._dialler.close()

    def run(self) -> None:
        try:
            while not self._closing.is_set():
                self._exchange(self._conversation.tick())
            self._take_leave()
        except Exception as error:
            log.info("Leaving the master as soon as the plant is idle: %s", error)
            self.orders.put(error)

    def _exchange(self, timeout_s: float) -> None:
        for event in self._dialler.receive(timeout_s):
            if isinstance(event, LinkState):
                self._note(event)
            else:
                self._hear(event)
        self._pass_on_outcomes()

    def _pass_on_outcomes(self) -> None:
        while not self._outcomes.empty():
            self._conversation.report(self._outcomes.get())

    def _take_leave(self) -> None:
        """Deliver what the last job has left, since this minion may not be started again."""
        self._pass_on_outcomes()
        if self._reason:
            self._conversation.leave(self._reason)
        self._exchange(0.0)
        if self._conversation.owes:
            self._conversation.greet()
        deadline = time.monotonic() + _FAREWELL_S
        while self._conversation.owes and time.monotonic() < deadline:
            self._exchange(deadline - time.monotonic())

    def _hear(self, content: memoryview) -> None:
        try:
            self._conversation.hear(decode(content))
        except VersionError:
            raise
        except MalformedMessageError as error:
            log.warning("Ignored a message from the master: %s", error)

    def _note(self, state: LinkState) -> None:
        explanation = _EXPLANATIONS[state].format(self._address)
        if state is not LinkState.CONNECTED:
            self._conversation.lose_master()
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
