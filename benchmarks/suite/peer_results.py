"""The table of the peers' finished runs."""

import csv
from pathlib import Path
from typing import NamedTuple

PEER_RESULTS = Path(__file__).parent / "peers.csv"
PEER_STEPS = 100_000
ALGORITHMS = ("PPO", "SAC")


class PeerResult(NamedTuple):
    plant: str
    algorithm: str
    seed: int
    steps: int
    mean_return: float
    failures: int
    travel: float
    offset: float


def read_results(file: Path, steps: int) -> list[PeerResult]:
    """Of the runs that had this many steps."""
    if not file.exists():
        return []
    with file.open(newline="") as lines:
        kinds = PeerResult.__annotations__.items()
        results = [PeerResult(*(kind(row[name]) for name, kind in kinds)) for row in csv.DictReader(lines)]
    return [result for result in results if result.steps == steps]


def append_result(file: Path, result: PeerResult) -> None:
    with file.open("a", newline="") as lines:
        writer = csv.writer(lines, lineterminator="\n")
        if lines.tell() == 0:
            writer.writerow(PeerResult._fields)
        writer.writerow(f"{cell:.6g}" if isinstance(cell, float) else cell for cell in result)
