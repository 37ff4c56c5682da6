"""Where a paced rig's time goes while it trains, with the policy on the target and on the rig PC.

The master learns after every episode of 30 s. The preset's episodes and cycles are 10 and 60 times as long.
"""

import argparse
import time
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.rig_timing import Loop, pause

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=100)
    seconds = parser.parse_args().seconds
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        loops = [Loop(stack, folder / name, name, 1.0) for name in ("rig.toml", "rig-can.toml")]
        for loop in loops:
            loop.begin(stack)
        time.sleep(seconds)
        pause(loops)
        for loop in loops:
            print(loop.rig_time())
