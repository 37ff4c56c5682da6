"""Every command at its usual size and at ten times that: `python -m benchmarks.commands`.

Each is timed as a process with warm caches, and as a call in a Python process that has imported everything.
"""

import contextlib
import io
import itertools
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import xilrl
from benchmarks.study import print_table
from tests.samples import free_address, wait_until
from xilrl.cli.app import app
from xilrl.plants.cycles.library import load_cycle

XILRL = [sys.executable, "-m", "xilrl"]
TRAIN = "train egr --out {new} --set stop.cycles=5"
WIDE = "--set algorithm.hidden=[320,320]"
AMBIENT = "plant.parameters.ambient.temperature_c"
TRACES = "evaluate usual --traces {new} --format"
COPIES = [f"copy-{number}" for number in range(30)]
TRANSFER = "train egr-hil --from usual --out {new} --set stop.cycles=1 --set stop.plant_hours=9"
TEN_TIMES_THE_EPISODES = "--set algorithm.steps_per_cycle=60000 --set twin.steps_per_round=12000"


def values(count: int) -> str:
    return ",".join(map(str, range(count)))


CASES = [  # What is timed, what grows, and the arguments at the usual size and at ten times that.
    ("--help", "", "--help", None),
    ("a config error", "", "train egr --out {new} --set algorithm.lrr=1", None),
    ("init", "", "init egr {new}", None),
    ("invite", "", "invite {new} --address pc:1 --out {new}", None),
    ("check", "signals", "check signals-13.toml", "check signals-130.toml"),
    ("status", "checkpoints", "status usual", "status long"),
    ("simulate", "cycle length", "simulate egr", "simulate egr --cycle long.csv"),
    ("evaluate", "cycle length", "evaluate usual", "evaluate usual --cycle long.csv"),
    ("evaluate", "network width", "evaluate usual", "evaluate wide"),
    ("evaluate", "checkpoints", "evaluate usual", "evaluate long"),
    ("evaluate --vary", "cases", *(f"evaluate usual --vary {AMBIENT}={values(n)}" for n in (3, 30))),
    *(
        (f"evaluate --traces, {f}", "cycle length", *(f"{TRACES} {f}{cycle}" for cycle in ("", " --cycle long.csv")))
        for f in ("csv", "mdf4")
    ),
    ("report", "cycles", "report usual --out {new}.html", "report long --out {new}.html"),
    ("report", "runs", *(f"report {' '.join(COPIES[:n])} --out {{new}}.html" for n in (3, 30))),
    *(
        (f"export {f}", "network width", *(f"export {run} --format {f} --out {{new}}" for run in ("usual", "wide")))
        for f in ("c", "fmu", "onnx", "tflite")
    ),
    ("train, 5 cycles", "steps", TRAIN, f"{TRAIN} --set algorithm.steps_per_cycle=240000"),
    ("train, 5 cycles", "network width", TRAIN, f"{TRAIN} {WIDE}"),
    ("train, 5 cycles", "minions", TRAIN, f"{TRAIN} --minions 20"),
    ("train, 5 cycles", "signals", "train signals-13.toml --out {new}", "train signals-130.toml --out {new}"),
    ("train --from, 1 cycle", "episodes in the twin", TRANSFER, f"{TRANSFER} {TEN_TIMES_THE_EPISODES}"),
    ("resume, nothing to do", "checkpoints", "resume usual", "resume long"),
    ("pretrain", "steps", "pretrain hev --out {new}", "pretrain hev --out {new} --set pretrain.steps=72000"),
]
MANY_SIGNALS = """
import numpy as np
from xilrl import *

class Many(Plant):
    def __init__(self, count):
        self.signature = Signature(
            sample_time_s=1,
            observations=[Observation(name=f"x{n}", unit="", low=-9, high=9) for n in range(count)],
            actions=[Action(name="u", unit="", low=-1, high=1)],
            rewards=[RewardTerm(name="r", unit="")],
        )

    def reset(self, scenario):
        self.x = np.random.default_rng(scenario.seed).normal(size=len(self.signature.observations))
        return self.x

    def step(self, action):
        self.x = 0.9 * self.x + action
        return Step(self.x, [abs(self.x[0])])
"""
names = (f"new{number}" for number in itertools.count())


def prepare() -> None:
    speeds = np.tile(load_cycle("wltc3b").speed_kmh, 10)
    Path("long.csv").write_text("time_s,speed_kmh\n" + "".join(f"{t},{v}\n" for t, v in enumerate(speeds)))
    Path("many.py").write_text(MANY_SIGNALS)
    for count in (13, 130):
        Path(f"signals-{count}.toml").write_text(f'plant = {{name="many.py", parameters.count={count}}}\nstop.cycles=5')
    small = {"algorithm.steps_per_cycle": 1500, "algorithm.epochs": 1, "checkpoints.every": 1}
    xilrl.train("egr", "usual", overrides=small | {"stop.cycles": 20})
    xilrl.train("egr", "long", overrides=small | {"stop.cycles": 200})
    for copy in COPIES:
        shutil.copytree("usual", copy)
    xilrl.train("egr", "wide", overrides=small | {"stop.cycles": 20, "algorithm.hidden": [320, 320]})


def as_process(arguments: list[str]) -> None:
    status = subprocess.run([*XILRL, *arguments], capture_output=True, check=False).returncode
    assert status == (2 if "algorithm.lrr=1" in arguments else 0), arguments


def as_call(arguments: list[str]) -> None:
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):  # noqa: SIM117
        with contextlib.suppress(xilrl.XilrlError):
            app(arguments, standalone_mode=False)


def seconds(way, line: str | None) -> str:
    """The best of three, or a single run where that takes over two seconds."""
    times: list[float] = []
    while line and len(times) < 3 and max(times, default=0) < 2:
        started = time.perf_counter()
        way(line.format(new=next(names)).split())
        times.append(time.perf_counter() - started)
    return f"{min(times):.3f}" if times else ""


def minion_ready_s() -> float:
    """From starting a minion to its plant being ready, with the master waiting."""
    address = free_address()
    xilrl.invite("ready", address, "ready.ticket")
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([*XILRL, "master", "egr", "--out", "waiting", "--listen", address], **quiet) as master:
        wait_until(Path("waiting/status.json").exists)
        time.sleep(6)  # Until the master has imported RLlib and is idle.
        started = time.perf_counter()
        with subprocess.Popen([*XILRL, "minion", "ready.ticket"], stderr=subprocess.PIPE, text=True) as minion:
            next(line for line in minion.stderr if "Ready" in line)
            elapsed = time.perf_counter() - started
            minion.terminate()
        master.terminate()
    return elapsed


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        os.environ |= {"XDG_CONFIG_HOME": folder, "XDG_DATA_HOME": folder}
        prepare()
        times: dict[str | None, list[str]] = {}
        for line in (line for case in CASES for line in case[2:]):
            times[line] = times.get(line) or [seconds(way, line) for way in (as_process, as_call)]
        rows = [[what, grows, *times[usual], *times[large]] for what, grows, usual, large in CASES]
        print_table(["Seconds", "Ten times the", "Command", "Call", "Command, 10x", "Call, 10x"], rows)
        print(f"A minion is ready in {minion_ready_s():.2f} s.")
