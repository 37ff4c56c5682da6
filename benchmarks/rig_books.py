"""The rig time that a run books, beside the paced virtual rig's own log, over XCP and under faults.

The bus falls silent in every third drive, and the minion and the master are killed in turn, at random moments.
The episodes have the preset's length. The minion is also killed once in the reference's validation.
"""

import argparse
import random
import time
from collections import Counter
from contextlib import ExitStack
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory

import tomli_w

import xilrl
from benchmarks.rig_faults import RESETS_OF_THE_CHECK, events
from benchmarks.rig_timing import start
from tests.minion.rigs.bench import used_s
from tests.samples import cycles_done, free_address, wait_until
from xilrl.launch.rigs import require_passed
from xilrl.runs.episodes import EpisodeStore

CHANGES = {"validation.drive_cycles": '["us06"]', "validation.every": 10**6, "algorithm.steps_per_cycle": 1500}
CHANGES |= {"twin.enabled": "false", "stop.plant_hours": 10**4, "fleet.max_failures": 1000}


def write_gap(path: Path, rng: random.Random) -> Path:
    faults = [
        {"kind": "silent_bus", "reset": reset, "at_s": rng.uniform(0, 100), "duration_s": rng.choice([5, 30, 200])}
        for reset in range(RESETS_OF_THE_CHECK + 3, 300, 3)
    ]
    path.write_text(tomli_w.dumps({"faults": faults}))
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--speed", type=float, default=5)
    options, rng, kills = parser.parse_args(), random.Random(1), Counter()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        run, keys, ticket, address = folder / "run", folder / "keys", folder / "ticket", free_address()
        gap = write_gap(folder / "gap.toml", rng)
        require_passed(rig := stack.enter_context(xilrl.virtual_rig(folder / "rig", gap=gap, speed=options.speed)))
        checked = len(events(rig))
        xilrl.invite("rig", address, ticket, keys=keys)
        commands = {"minion": ("minion", ticket, "--rig", rig, "--spool", folder / "spool"), "master": ("resume", run)}
        first = "master", "egr-hil", "--out", run, "--listen", address, "--keys", keys
        processes = {
            "master": start(stack, *first, *(f"--set={key}={value}" for key, value in CHANGES.items())),
            "minion": start(stack, *commands["minion"]),
        }

        def kill(name: str) -> None:
            assert processes[name].poll() is None, f"the {name} has ended by itself"
            processes[name].kill()
            processes[name].wait()
            processes[name] = start(stack, *commands[name])
            kills[name] += 1

        wait_until(lambda: any(event["event"] == "drive_started" for event in events(rig)[checked:]))
        time.sleep(100 / options.speed)
        kill("minion")
        wait_until(lambda: cycles_done(run) >= 0, 600)
        end, victims = time.monotonic() + options.seconds, cycle(("minion", "master", "minion"))
        while time.monotonic() < end:
            time.sleep(rng.uniform(10, 30))
            kill(next(victims))
        learned = cycles_done(run)
        wait_until(lambda: cycles_done(run) > learned + 1, 600)
        booked, log = xilrl.pause(run).progress.plant_s, events(rig)[checked:]
        stored = list(EpisodeStore(run / "episodes"))
    print(f"Kills: {dict(kills)}. Outages: {sum(event['event'] == 'fault' for event in log)}.")
    print(f"Episodes: {dict(Counter('lost' if s.job.endswith('-lost') else s.episode.ending for s in stored))}")
    print(f"Booked {booked:.1f} s, and the rig's log has {used_s(log):.1f} s: {booked / used_s(log) - 1:+.2%}")


if __name__ == "__main__":
    main()
