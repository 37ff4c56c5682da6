"""A process that outlives a plant, to end its worker and remove its folder however the plant's process ends.

The worker cannot do that itself: it may be stuck in the FMU, and Windows does not delete a loaded library.
It is run as a script, with the standard library alone. Each line of input is the worker's process id, or 0.
"""

import os
import shutil
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path


def main(folder: Path) -> None:
    # A service manager sends this to every process at once. The plant's end closes the input anyway.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    worker = 0
    for line in sys.stdin:
        worker = int(line)
    if worker:
        with suppress(OSError):
            os.kill(worker, getattr(signal, "SIGKILL", signal.SIGTERM))
    for _ in range(50):  # Windows holds a process's files for a moment after its end.
        shutil.rmtree(folder, ignore_errors=True)
        if not folder.exists():
            break
        time.sleep(0.1)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
