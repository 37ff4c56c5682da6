"""`metrics.csv`: a row for each cycle."""

import csv
import io
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from statistics import fmean

import numpy as np

from xilrl.disk import write_atomically
from xilrl.errors import XilrlError
from xilrl.protocol.episode import Episode
from xilrl.protocol.record import Floats
from xilrl.protocol.signature import Signature
from xilrl.runs.score import Score, episode_return

Cells = Mapping[str, float | None]
"""Some of one row's numbers, by heading."""

Columns = dict[str, list[float | None]]
"""The numbers of `metrics.csv` by heading. None stands for an empty cell."""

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
    with path.open("a+", newline="", encoding="utf-8") as file:
        file.seek(0)
        headings = next(csv.reader(file), [])
        if row.keys() <= set(headings):
            file.seek(0, os.SEEK_END)
            csv.DictWriter(file, headings).writerow(row)
            file.flush()
            os.fsync(file.fileno())
            return
    headings += [key for key in row if key not in headings]
    rows: list[Mapping[str, object]] = [*read_rows(path), row]
    _replace(path, [headings, *([cells.get(key) for key in headings] for cells in rows)])


def read_rows(path: Path) -> list[dict[str, str]]:
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def read_columns(path: Path, last_cycle: int) -> Columns:
    """Up to `last_cycle`, which has a checkpoint. A row beyond it may be half written."""
    if not path.exists():
        return {}
    try:
        rows = []
        for row in read_rows(path) if last_cycle else []:
            rows.append(row)
            if int(row["cycle"]) >= last_cycle:
                break
        names = [name for name in (rows[0] if rows else ()) if name != "policy_hash"]
        return {name: [_number(row[name]) for row in rows] for name in names}
    except (csv.Error, KeyError, TypeError, ValueError) as error:
        raise XilrlError(f"{path} is damaged ({error}). Has a spreadsheet saved it in another format?") from None


def keep_rows(path: Path, cycles: int) -> None:
    """Drop what follows the first `cycles` rows: a crash can leave a row, or part of one, without a checkpoint."""
    if not path.exists():
        return
    with path.open(newline="", encoding="utf-8") as file:
        rows = list(csv.reader(file))[: cycles + 1 if cycles else 0]
    _replace(path, rows)


def _number(cell: str | None) -> float | None:
    return value if cell and math.isfinite(value := float(cell)) else None


def _replace(path: Path, rows: Iterable[Sequence[object]]) -> None:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    write_atomically(path, text.getvalue().encode())
