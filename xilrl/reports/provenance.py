"""Which runs and which agents a page is about, so that a signed copy can be traced."""

from collections.abc import Iterable
from itertools import groupby

from xilrl.reports.blocks import Cell, Section, Table
from xilrl.reports.groups import Settings, Study, origin_of, setting_text
from xilrl.reports.subject import Subject


def provenance_section(study: Study) -> Section:
    headings = ["Run", "Id", "Seed", "Started from", "State", "Best cycle", "Policy hash"]
    rows = [_identity(run) for run in study.runs]
    first = study.groups[0].settings
    shared = [key for key in first if all(group.settings.get(key) == first[key] for group in study.groups)]
    own = [key for key in dict.fromkeys(key for group in study.groups for key in group.settings) if key not in shared]
    by_table = groupby(shared, lambda key: key.partition(".")[0])
    settings = [[Cell(table), _settings(first, keys, table)] for table, keys in by_table]
    for group in study.groups if study.compares else ():
        settings.append([Cell(group.label), _settings(group.settings, (key for key in own if key in group.settings))])
    tables = [Table(headings, rows), Table(["", "Settings"], settings)]
    return Section("Runs and settings", "The policy hash names the best agent's weights.", tables=tables)


def _settings(settings: Settings, keys: Iterable[str], table: str = "") -> Cell:
    pairs = (f"{key.removeprefix(f'{table}.')}={setting_text(settings[key], exact=True)}" for key in keys)
    return Cell(", ".join(pair.removeprefix(f"{table}=") for pair in pairs))


def _identity(run: Subject) -> list[Cell]:
    best = run.progress.best_cycle
    return [
        Cell(run.name),
        Cell(run.info.id),
        Cell(str(run.config.seed), value=run.config.seed),
        Cell(origin_of(run)),
        Cell(run.status.state),
        Cell("" if best is None else str(best), value=best),
        Cell(run.best.policy.hash if run.best else ""),
    ]
