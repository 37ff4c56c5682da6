"""`metrics.csv`: a row for each cycle."""

import csv
import io
import os
from collections.abc import Mapping
from pathlib import Path

from xilrl.disk import write_atomically


def append_row(path: Path, row: Mapping[str, object]) -> None:
    """Every row has the same keys. None leaves a cell empty."""
    with path.open("a", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(row))
        if file.tell() == 0:
            writer.writeheader()
        writer.writerow(row)
        file.flush()
        os.fsync(file.fileno())


def read_rows(path: Path) -> list[dict[str, str]]:
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def keep_rows(path: Path, cycles: int) -> None:
    """Drop what follows the first `cycles` rows: a crash can leave a row, or part of one, without a checkpoint."""
    if not path.exists():
        return
    with path.open(newline="", encoding="utf-8") as file:
        rows = list(csv.reader(file))[: cycles + 1 if cycles else 0]
    kept = io.StringIO()
    csv.writer(kept).writerows(rows)
    write_atomically(path, kept.getvalue().encode())
