"""From run folders to their page."""

import os
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from pathlib import Path

from xilrl.errors import XilrlError
from xilrl.runs.folder import Run


def page_writer(runs: Sequence[Run], path: Path) -> Callable[[], None]:
    """The imports are done here, so that no thread has to do them beside the master's own."""
    require_report_extra()
    from xilrl.reports.groups import study_of
    from xilrl.reports.page import write_page
    from xilrl.reports.subject import Subject
    from xilrl.reports.view import view_of

    def write() -> None:
        _require_one_task(runs)
        study = study_of([Subject(run, name) for run, name in zip(runs, _names(runs), strict=True)])
        write_page(study, view_of(study.runs[0].run), path)

    return write


def require_report_extra() -> None:
    if not (find_spec("plotly") and find_spec("jinja2")):
        raise XilrlError("a report needs Plotly and Jinja: install xilrl with its extra, as `xilrl[report]`")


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
