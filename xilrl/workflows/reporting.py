"""Reports on runs, on request and while a run trains."""

import logging
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from importlib.util import find_spec
from pathlib import Path
from threading import Event, Thread

from xilrl.errors import XilrlError
from xilrl.runs.folder import Run
from xilrl.runs.history import History
from xilrl.runs.metrics import read_columns

log = logging.getLogger(__name__)

_LOOK_EVERY_S = 2.0
_REWRITE_EVERY_S = 30.0
_REST_PER_WORK = 100
"""However long the run has become, each of the two outputs takes at most a hundredth of the master's time."""


def report(runs: str | Path | Sequence[str | Path], *, out: str | Path | None = None) -> Path:
    """Write one HTML page about these runs, and return its path.

    By default it is the `report.html` of a single run, and `comparison.html` in the first of several.
    Runs that differ only in their seed are shown as median and range, and others side by side.
    """
    folders = [runs] if isinstance(runs, str | Path) else runs
    opened = list({Path(folder).resolve(): Run.open(folder) for folder in folders}.values())
    if not opened:
        raise XilrlError("a report needs at least one run")
    path = Path(out) if out else opened[0].comparison_file if len(opened) > 1 else opened[0].report_file
    if path.suffix.lower() not in (".html", ".htm"):
        raise XilrlError(f"--out {path}: name an HTML file, such as {path / 'report.html'}")
    _page_writer(opened, path)()
    return path


@contextmanager
def reported(run: Run) -> Iterator[None]:
    """Keep the run's report and its TensorBoard log up to date from a thread, which the training never waits for.

    Both are made from the run's folder alone, and no fault in them reaches the training.
    """
    outputs, done, stack = [], Event(), ExitStack()
    with _tolerated("report"):
        outputs.append(_Output("report", _page_writer([run], run.report_file), _REWRITE_EVERY_S, _newest_cycle(run)))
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


def _page_writer(runs: Sequence[Run], path: Path) -> Callable[[], None]:
    """The imports are done here, so that no thread has to do them beside the master's own."""
    if not (find_spec("plotly") and find_spec("jinja2")):
        raise XilrlError("a report needs Plotly and Jinja: install xilrl with its extra, as `xilrl[report]`")
    from xilrl.reports.groups import study_of
    from xilrl.reports.page import write_page
    from xilrl.reports.subject import Subject
    from xilrl.workflows.plant_views import view_of

    def write() -> None:
        _require_one_task(runs)
        study = study_of([Subject(run, name) for run, name in zip(runs, _names(runs), strict=True)])
        write_page(study, view_of(study.runs[0].config, study.runs[0].signature), path)

    return write


def _require_one_task(runs: Sequence[Run]) -> None:
    first, *others = ([(term.name, term.unit) for term in run.info().signature.rewards] for run in runs)
    for run, terms in zip(runs[1:], others, strict=True):
        if terms != first:
            raise XilrlError(
                f"{runs[0].folder} and {run.folder} have different reward terms, so they do not compare: "
                "make a report for each"
            )


def _names(runs: Sequence[Run]) -> list[str]:
    """As much of each path as tells the runs apart."""
    folders = [run.folder.resolve() for run in runs]
    if len({folder.name for folder in folders}) == len(folders):
        return [folder.name for folder in folders]
    shared = len(os.path.commonprefix([folder.parent.parts for folder in folders]))  # noqa: RUF071  # Of parts.
    return [Path(*folder.parts[shared:]).as_posix() for folder in folders]
