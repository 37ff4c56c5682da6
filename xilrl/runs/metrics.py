"""`metrics.csv`: a row for each cycle."""

import csv
import io
import logging
import math
import os
import re
from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path
from statistics import fmean

import numpy as np

from xilrl.disk import write_atomically
from xilrl.errors import XilrlError
from xilrl.measurements.tables.formulas import from_spreadsheet_text, spreadsheet_text
from xilrl.measurements.text import decode
from xilrl.protocol.episode import Episode
from xilrl.protocol.record import Floats
from xilrl.protocol.signature import Signature
from xilrl.runs.saved_metrics import HASH, saved_rows
from xilrl.runs.score import Score, episode_return

log = logging.getLogger(__name__)

Cells = Mapping[str, float | None]
"""Some of one row's numbers, by heading."""

Columns = dict[str, list[float | None]]
"""The numbers of `metrics.csv` by heading. None stands for an empty cell."""

REACHED = "reached: "
"""With a requirement's text, the heading of the figure that it limits."""

_ROUNDING = 1e-9
"""A controller that runs along a limit is corrected in the last digit."""


def validation_cells(score: Score | None, signature: Signature, factors: Floats) -> dict[str, float | None]:
    """A validation that failed gives no figures: it would look better than one that drove to the end."""
    if score is None or score.problem:
        return {"validation_return": None, "validation_failed": 1 if score else None}
    terms = zip(signature.rewards, score.terms, factors, strict=False)
    return {
        **{f"validation_{name}": value for name, value in score.metrics.items()},
        **{f"validation_return_{term.name}": float(total * factor) + 0.0 for term, total, factor in terms},
        **({"validation_varied_return": score.varied.mean_return} if score.varied else {}),
        **{f"{REACHED}{one.requirement}": one.reached for one in score.tightest},
        "validation_return": score.mean_return,
        "validation_failed": 0,
    }


def training_cells(
    episodes: Sequence[Episode], whole: Sequence[Episode], signature: Signature, factors: Floats
) -> dict[str, float]:
    """Returns are those of the `whole` episodes, if there are any: one that was cut short has collected less."""
    counted = whole or episodes
    parts = np.mean([episode.terms.sum(axis=0) for episode in counted], axis=0) * factors + 0.0
    return {
        "train_return": fmean(episode_return(episode, factors) for episode in counted),
        "episodes": len(episodes),
        **_safety_cells(episodes, signature),
        **{f"return_{term.name}": float(part) for term, part in zip(signature.rewards, parts, strict=True)},
    }


def _safety_cells(episodes: Sequence[Episode], signature: Signature) -> dict[str, float]:
    """How often something had to step in during these training episodes."""
    cells: dict[str, float] = {
        "failures": sum(episode.ending == "failed" for episode in episodes),
        "interruptions": sum(episode.ending == "interrupted" for episode in episodes),
    }
    if (column := signature.correction_column) is not None:
        corrected = sum(int((episode.terms[:, column] > _ROUNDING).sum()) for episode in episodes)
        cells["corrected_share"] = corrected / sum(episode.steps for episode in episodes)
    return cells


def append_row(path: Path, row: Mapping[str, object]) -> None:
    """A missing key, or None, leaves a cell empty. A new key adds a column."""
    with path.open("a+b") as file:
        file.seek(0)
        headings = _headings(next(csv.reader(map(decode, file)), []))
        if row.keys() <= set(headings):
            file.seek(0, os.SEEK_END)
            csv.DictWriter(line := io.StringIO(), headings).writerow(row)
            file.write(line.getvalue().encode())
            file.flush()
            os.fsync(file.fileno())
            return
    keep_rows(path, _cycle(row) - 1)
    write_atomically(path, _content([*read_rows(path), row]))


def read_rows(path: Path) -> list[dict[str, str]]:
    """In the order of their cycles, and with plain numbers, however a spreadsheet has saved them."""
    rows = _own_rows(path.read_bytes())
    return sorted(saved_rows(path) if rows is None else rows, key=_cycle)


def read_columns(path: Path, last_cycle: int) -> Columns:
    """Up to `last_cycle`, which has a checkpoint. A row beyond it may be half written."""
    rows = [row for row in read_rows(path) if _cycle(row) <= last_cycle] if last_cycle and path.exists() else []
    if missing := [name for name in ("steps", "wall_s") if rows and name not in rows[0]]:
        raise XilrlError(f"{path} is damaged: it has no column '{missing[0]}'. Restore it, or move it away")
    return {name: [_number(row[name]) for row in rows] for name in (rows[0] if rows else ()) if name != HASH}


def keep_rows(path: Path, cycles: int) -> None:
    """Leave the rows up to this cycle, in the form that can be appended to.

    A crash can leave one more row, or part of one, without a checkpoint. If anything else would be lost or changed,
    the file is the user's work, and is set aside first.
    """
    if not path.exists():
        return
    found, outcome = path.read_bytes(), "The run goes on with its rows."
    try:
        rows = [row for row in read_rows(path) if _cycle(row) <= cycles]
    except XilrlError as error:
        rows, outcome = [], f"The run goes on without its rows, which cannot be read: {error}"
    if found == (content := _content(rows)):
        return
    ours = content or b"".join(re.findall(rb"\Acycle\b.*\n", found))
    if not (found.startswith(ours) and re.fullmatch(rb"\d*|%d,[\w.,+-]*\r?\n?" % (cycles + 1), found[len(ours) :])):
        aside = next(name for n in count(1) if not (name := path.with_stem(f"{path.stem}-saved-{n}")).exists())
        write_atomically(aside, found)
        log.warning("%s is not as the run left it, so it is kept as %s. %s", path, aside.name, outcome)
    write_atomically(path, content)


def _own_rows(content: bytes) -> list[dict[str, str]] | None:
    """None unless `content` is plain CSV, with nothing but numbers under its headings."""
    try:
        first, *lines = list(csv.reader(io.StringIO(content.decode(), newline=""))) or [["cycle"]]
        if lines and not content.endswith(b"\n") and len(lines[-1]) < len(first):
            lines.pop()
        headings = _headings(first)
        rows = [dict(zip(headings, cells, strict=True)) for cells in lines]
        for row in rows:
            for name, cell in row.items():
                if name != HASH:
                    (int if name == "cycle" else _number)(cell)
    except (csv.Error, ValueError):
        return None
    return rows if headings[:1] == ["cycle"] and len(set(headings) - {""}) == len(headings) else None


def _cycle(row: Mapping[str, object]) -> int:
    return int(str(row["cycle"]))


def _number(cell: str) -> float | None:
    return value if cell and math.isfinite(value := float(cell)) else None


def _headings(cells: list[str]) -> list[str]:
    return [from_spreadsheet_text(cell) for cell in cells]


def _content(rows: Sequence[Mapping[str, object]]) -> bytes:
    headings, text = dict.fromkeys(key for row in rows for key in row), io.StringIO()
    if rows:
        csv.writer(text).writerows([map(spreadsheet_text, headings), *(map(row.get, headings) for row in rows)])
    return text.getvalue().encode()
