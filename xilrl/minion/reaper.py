"""A process that kills a local minion which has outstayed its master.

The minion cannot do that itself while its plant is stuck in C with the interpreter's lock. This is run as a script,
with the standard library alone, and shares the minion's standard input, which closes however the master ends.
Windows does not tell a child that its parent has ended, so there the plant's watchdog has to do.
"""

import os
import sys
import time

_SIGKILL = 9


def main(minion: int, grace_s: float) -> None:
    sys.stdin.buffer.read()
    deadline = time.monotonic() + grace_s
    while os.getppid() == minion:
        if time.monotonic() > deadline:
            os.kill(minion, _SIGKILL)
            return
        time.sleep(0.05)


if __name__ == "__main__":
    main(int(sys.argv[1]), float(sys.argv[2]))
