"""Runs the study's parts and prints their tables. Started again, it goes on with the runs that are missing."""

import argparse
from pathlib import Path

from benchmarks.transfer import parts
from benchmarks.transfer.arms import Study

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=Path("runs/transfer"))
    parser.add_argument("--only", choices=parts.PARTS, action="append")
    parser.add_argument("--workers", type=int, default=2)
    arguments = parser.parse_args()
    study = Study(arguments.folder, arguments.workers)
    for name in arguments.only or parts.PARTS:
        parts.PARTS[name](study)
