"""A first screen and some sections as one HTML file that needs nothing else."""

from collections.abc import Sequence
from datetime import datetime
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import jinja2
from plotly.offline import get_plotlyjs

from xilrl.disk import write_atomically
from xilrl.errors import XilrlError
from xilrl.reports.blocks import Section, Summary
from xilrl.reports.diagnosis.findings import Diagnosis

_MARK = '<meta name="generator" content="xilrl report'


class Document(NamedTuple):
    title: str
    plant: str
    summary: Summary
    sections: Sequence[Section | None]
    diagnosis: Diagnosis | None = None
    diagnosed: str = ""
    """The run that the diagnosis is of, where there are several."""

    def write(self, path: Path, remedy: str = "") -> None:
        """It replaces an earlier report, and nothing else. `remedy` is another way out than to move that away."""
        try:
            if path.exists() and not _is_report(path):
                raise XilrlError(f"{path} exists and is not a report of xilrl: move it away{remedy}")
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path, self._rendered().encode(errors="replace"), durable=False)
        except OSError as error:
            raise XilrlError(f"cannot write {path}: {error.strerror}. Make it writable{remedy}") from None

    def _rendered(self) -> str:
        return _template().render(
            self._asdict(),
            plant=Path(self.plant).name,
            sections=[section for section in self.sections if section],
            written=f"{datetime.now().astimezone():%Y-%m-%d %H:%M %Z}",
            version=version("xilrl"),
            plotly=get_plotlyjs(),
        )


def _is_report(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return _MARK.encode() in file.read(200)


@cache
def _template() -> jinja2.Template:
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    return environment.get_template("page.html")
