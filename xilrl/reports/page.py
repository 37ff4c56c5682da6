"""The sections of the report on one run or several."""

from pathlib import Path

from xilrl.protocol.view import PlantView
from xilrl.reports.diagnosis.diagnose import diagnosis_of
from xilrl.reports.document import Document
from xilrl.reports.drive import drive_sections
from xilrl.reports.groups import Study
from xilrl.reports.learning import learning_section
from xilrl.reports.operation import safety_section, time_section
from xilrl.reports.outcome import headline_names
from xilrl.reports.provenance import provenance_section
from xilrl.reports.requirements import requirements_section
from xilrl.reports.scatter import settings_section, trade_off_section
from xilrl.reports.summary import summarise, validation_section
from xilrl.reports.terms import terms_section


def write_page(study: Study, view: PlantView, path: Path) -> None:
    headline, first = headline_names(study, view), study.runs[0]
    sections = [
        terms_section(study),
        validation_section(study, view),
        settings_section(study, view, headline),
        requirements_section(study),
        learning_section(study, view, headline),
        *drive_sections(study, view),
        trade_off_section(study, view),
        safety_section(study),
        time_section(study),
        provenance_section(study),
    ]
    Document(
        title=first.name if len(study.runs) == 1 else f"{len(study.runs)} runs",
        plant=first.config.plant.name or "on the minions",
        summary=summarise(study, view),
        sections=sections,
        diagnosis=diagnosis_of(leader := study.groups[0].typical),
        diagnosed=leader.name if len(study.runs) > 1 else "",
    ).write(path, ", or choose another --out")
