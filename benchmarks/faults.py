"""200 random faults during a spooled run: `python -m benchmarks.faults`. tests/chaos.py has the method."""

import tempfile
import time
from pathlib import Path

from tests.chaos import run_campaign

if __name__ == "__main__":
    started = time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        for name, value in run_campaign(Path(folder), faults=200, seed=1).items():
            print(f"{name}: {value}")
    print(f"{time.monotonic() - started:.0f} s")
