"""The report and the TensorBoard log of a run that is training."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from threading import Event, Thread

from xilrl.errors import XilrlError
from xilrl.reports.writer import page_writer
from xilrl.runs.folder import Run
from xilrl.runs.history import History
from xilrl.runs.metrics import read_columns

log = logging.getLogger(__name__)

_LOOK_EVERY_S = 2.0
_REWRITE_EVERY_S = 30.0
_REST_PER_WORK = 100
"""However long the run has become, each of the two outputs takes at most a hundredth of the master's time."""


@contextmanager
def reported(run: Run) -> Iterator[None]:
    """Keep the run's report and its TensorBoard log up to date from a thread, which the training never waits for.

    Both are made from the run's folder alone, and no fault in them reaches the training.
    """
    outputs, done, stack = [], Event(), ExitStack()
    with _tolerated("report"):
        outputs.append(_Output("report", page_writer([run], run.report_file), _REWRITE_EVERY_S, _newest_cycle(run)))
    with _tolerated("TensorBoard log"):
        outputs.append(_Output("TensorBoard log", _log_writer(run, stack), 0.0, _newest_cycle(run)))

    def follow() -> None:
        while not done.wait(_LOOK_EVERY_S):
            for output in outputs:
                output.update_if_due(_newest_cycle(run))

    thread = Thread(target=follow, name="report", daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
        for output in outputs:
            output.update()
        with _tolerated("TensorBoard log"):
            stack.close()


class _Output:
    def __init__(self, name: str, write: Callable[[], None], every_s: float, cycle: int) -> None:
        self._name, self._write, self._every_s = name, write, every_s
        self._cycle, self._due = cycle, 0.0

    def update_if_due(self, cycle: int) -> None:
        if cycle != self._cycle and (started := time.monotonic()) >= self._due:
            self.update(quietly=True)  # The master may remove a checkpoint just as it is read.
            self._cycle = cycle
            self._due = started + max(self._every_s, _REST_PER_WORK * (time.monotonic() - started))

    def update(self, *, quietly: bool = False) -> None:
        with _tolerated(self._name, logging.DEBUG if quietly else logging.WARNING):
            self._write()


@contextmanager
def _tolerated(name: str, level: int = logging.WARNING) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        log.log(level, "The %s was not written: %s", name, error if isinstance(error, XilrlError) else repr(error))


def _newest_cycle(run: Run) -> int:
    return max(History(run).cycles, default=-1)


def _log_writer(run: Run, stack: ExitStack) -> Callable[[], None]:
    from xilrl.reports.tensorboard import EventLog

    events = stack.enter_context(closing(EventLog(run.tensorboard_folder)))
    return lambda: events.catch_up(read_columns(run.metrics_file, max(_newest_cycle(run), 0)))
