"""200 random faults during a spooled run: `python -m benchmarks.faults`. tests/chaos.py has the method."""

import random
import tempfile
import time
from pathlib import Path

from tests.chaos import plan_faults, run_campaign

if __name__ == "__main__":
    started, rng = time.monotonic(), random.Random(1)
    with tempfile.TemporaryDirectory() as folder:
        for name, value in run_campaign(Path(folder), plan_faults(200, rng), rng).items():
            print(f"{name}: {value}")
    print(f"{time.monotonic() - started:.0f} s")
