"""The bridge to a rig that a rig file describes."""

from collections.abc import Mapping
from contextlib import ExitStack, closing
from threading import Event

from xilrl.errors import RigUnavailableError, XilrlError
from xilrl.minion.rigs import catalogue
from xilrl.minion.rigs.attempt import Attempt, Meter
from xilrl.minion.rigs.bridge import Bridge
from xilrl.minion.rigs.clock import WALL_CLOCK, Clock
from xilrl.minion.rigs.logbook import Logbook
from xilrl.minion.rigs.rig import LinkError
from xilrl.minion.rigs.rig_file import RigFile
from xilrl.minion.rigs.session import Connect, Session
from xilrl.minion.rigs.take import InterruptionError
from xilrl.minion.rigs.watch import Watch
from xilrl.protocol.episode import Episode
from xilrl.protocol.job import Job
from xilrl.protocol.signature import Signature
from xilrl.protocol.timing import RigIdentity

_RECONNECT_S = 15.0


class WiredBridge(Bridge):
    def __init__(
        self,
        file: RigFile,
        run: Signature | None = None,
        *,
        trained: bool,
        explore: Mapping[str, float] = {},
        stop: Event | None = None,
        clock: Clock = WALL_CLOCK,
        connect: Connect = catalogue.connect,
    ) -> None:
        self.signature, self.has_reference, self._open = file.signature, file.settings.has_reference, connect
        self._adopt(file)
        super().__init__(run, trained, explore, stop, clock)

    def make_ready(self) -> None:
        self._follow_file()
        super().make_ready()

    def run(self, job: Job, meter: Meter = lambda spent: None) -> Episode:
        self._follow_file()
        self._logbook.require_ready()
        if recorded := self._logbook.references.recall(job, self.identity, self.served):
            return recorded
        episode = super().run(job, meter)
        self._logbook.references.keep(job, self.identity, self.served, episode)
        return episode

    def _adopt(self, file: RigFile) -> None:
        self._file, self._logbook = file, Logbook(file)
        self._limits, self._speed = file.limits, file.settings.speed if file.settings.paced else 1.0

    def _follow_file(self) -> None:
        """An edit counts from the next job on, once it has been checked."""
        try:
            if (file := RigFile.read(self._file.path)).digest == self._file.digest:
                return
            if mismatches := self.signature.mismatches(file.signature):
                raise XilrlError(f"it serves another signature than this run: {'; '.join(mismatches[:10])}")
            file.serving(self.served)
        except XilrlError as error:
            self.rest()
            raise RigUnavailableError(f"the rig file has been edited, and {error}") from None
        self.rest()
        self._adopt(file)

    def _admit(self, job: Job) -> None:
        super()._admit(job)
        if job.policy and self._session.block:
            self._session.block.require_fit(job.policy)
        if job.scenario.drive:
            self._file.cycle_number(job.scenario.drive.name)

    def _connect(self, stack: ExitStack) -> None:
        self._new_session()
        stack.callback(lambda: self._session.close())

    def _new_session(self) -> None:
        file = self._file.serving(self.served)
        try:
            with ExitStack() as otherwise:
                session = otherwise.enter_context(closing(Session(file, self._open, self._clock, self._stop)))
                session.rebuild_block()
                if session.block and not session.block.fits(file.signature):
                    raise session.block.misfit(file.signature)
                gap = session.wiring.gap()
                otherwise.pop_all()
        except InterruptionError as error:
            raise LinkError(str(error)) from None
        self._session = session
        self.identity = RigIdentity(name=self._file.name, serial=gap or self._logbook.serial(), virtual=bool(gap))

    def _prepare(self) -> None:
        """Have a working link and no trouble code, unless that code stops the rig."""
        give_up_at = self._clock.now() + _RECONNECT_S
        while True:
            try:
                if self._session.broken:
                    self._session.close()
                    self._new_session()
                wiring = self._session.wiring
                # A bus hands over what it has buffered first.
                sample = wiring.next_sample() if self._session.block is None else wiring.sample()
                if sample.code and self._logbook.may_clear(sample.code):
                    wiring.clear_code(sample.code)
                return
            except (LinkError, InterruptionError) as error:
                self._session.broken = True
                if self._clock.now() > give_up_at or self._stop.is_set():
                    raise RigUnavailableError(str(error)) from None
                self._clock.sleep(0.2)

    def _watch(self) -> Watch:
        return self._session.wiring.file.watch(self._logbook.armed() or {})

    def _drive(self, attempt: Attempt) -> None:
        self._session.run(attempt)
