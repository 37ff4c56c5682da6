"""Time and memory for importing one hour of 500 channels at 100 Hz from MDF4, in a fresh process.

python -m benchmarks.import_mdf [--compressed]
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

DURATION_S, RATE_HZ, CHANNELS = 3600, 100, 500
PIECE_S = 300


def write(path: Path, compressed: bool) -> None:
    """All channels share one group, which is the worst case: every byte of the file has to be read."""
    import numpy as np
    from asammdf import MDF, Signal

    from xilrl.plants.egr.signature import SIGNATURE

    used = {signal.name: signal.unit for signal in (*SIGNATURE.measured, *SIGNATURE.actions)}
    units = used | {f"other_{number}": "V" for number in range(CHANNELS - len(used))}
    rng = np.random.default_rng(0)
    with MDF(version="4.10") as mdf:
        for start_s in range(0, DURATION_S, PIECE_S):
            time_s = start_s + np.arange(PIECE_S * RATE_HZ) / RATE_HZ
            columns = rng.integers(4096, size=(CHANNELS, len(time_s))).astype(np.float32) / 128
            if start_s:
                mdf.extend(0, [(values, None) for values in (time_s, *columns)])
            else:
                named = zip(columns, units.items(), strict=True)
                mdf.append([Signal(values, time_s, name=name, unit=unit) for values, (name, unit) in named])
        mdf.save(path, compression=2 if compressed else 0)


def read(path: Path) -> None:
    from xilrl.config.pretraining import Pretraining
    from xilrl.plants.egr.signature import SIGNATURE
    from xilrl.workflows.recorded_data import read_recordings

    (recording,), _ = read_recordings(path, SIGNATURE, Pretraining())
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    print(f"{recording.steps:,} steps from a file of {path.stat().st_size / 1e6:.0f} MB, peak memory {peak_mb:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--compressed", action="store_true", help="transposed and deflated data blocks")
    parser.add_argument("--write", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--read", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.write:
        write(arguments.write, arguments.compressed)
    elif arguments.read:
        read(arguments.read)
    else:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "hour.mf4"
            # A child inherits its parent's peak memory, so the writing has a process of its own too.
            subprocess.run([sys.executable, __file__, *sys.argv[1:], "--write", path], check=True)
            started = time.perf_counter()
            subprocess.run([sys.executable, __file__, "--read", path], check=True)
            print(f"{time.perf_counter() - started:.1f} s, with the start of Python and all imports")


if __name__ == "__main__":
    main()
