"""Putting the sections into one HTML file that needs nothing else."""

from datetime import datetime
from functools import cache
from importlib.metadata import version
from pathlib import Path

import jinja2
from plotly.offline import get_plotlyjs

from xilrl.disk import write_atomically
from xilrl.errors import XilrlError
from xilrl.protocol.view import PlantView
from xilrl.reports.diagnosis.diagnose import diagnosis_of
from xilrl.reports.drive import drive_sections
from xilrl.reports.groups import Study
from xilrl.reports.learning import learning_section
from xilrl.reports.operation import safety_section, time_section
from xilrl.reports.provenance import provenance_section
from xilrl.reports.scatter import settings_section, trade_off_section
from xilrl.reports.summary import headline_names, summarise

_MARK = '<meta name="generator" content="xilrl report'


def write_page(study: Study, view: PlantView, path: Path) -> None:
    """It replaces an earlier report, and nothing else."""
    try:
        if path.exists() and not _is_report(path):
            raise XilrlError(f"{path} exists and is not a report of xilrl: move it away, or choose another --out")
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, render(study, view).encode(errors="replace"), durable=False)
    except OSError as error:
        raise XilrlError(f"cannot write {path}: {error.strerror}. Choose another place with --out") from None


def render(study: Study, view: PlantView) -> str:
    headline, first = headline_names(study, view), study.runs[0]
    sections = [
        settings_section(study, view, headline),
        learning_section(study, view, headline),
        *drive_sections(study, view),
        trade_off_section(study, view),
        safety_section(study),
        time_section(study),
        provenance_section(study),
    ]
    return _template().render(
        title=first.name if len(study.runs) == 1 else f"{len(study.runs)} runs",
        plant=Path(first.config.plant.name or "on the minions").name,
        written=f"{datetime.now().astimezone():%Y-%m-%d %H:%M %Z}",
        version=version("xilrl"),
        summary=summarise(study, view),
        diagnosis=diagnosis_of(leader := study.groups[0].typical),
        diagnosed=leader.name if len(study.runs) > 1 else "",
        sections=[section for section in sections if section],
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
