"""Reports on runs."""

from collections.abc import Sequence
from pathlib import Path

from xilrl.errors import XilrlError
from xilrl.reports.diagnosis.diagnose import diagnosis_of
from xilrl.reports.diagnosis.findings import Diagnosis
from xilrl.reports.subject import Subject
from xilrl.reports.writer import page_writer
from xilrl.runs.folder import Run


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
    page_writer(opened, path)()
    return path


def diagnose(run: str | Path) -> Diagnosis | None:
    """Why a run has ended behind its reference, or without a valid agent, and what to try. None for any other run."""
    return diagnosis_of(Subject(Run.open(run), Path(run).name))
