"""xilrl beside plain RLlib, Stable-Baselines3 and SBX, in one run. `make bench` sets it up and calls

    python -m benchmarks.speed PEERS_PYTHON

Each contender is a fresh process with the same config. Nothing else should be running.
"""

import json
import math
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from statistics import median

import numpy as np
import psutil
import tomli_w

import xilrl
from benchmarks.study import SEEDS, print_table, spread
from tests.island import ON_NEW_ISLAND
from xilrl.config.loading import load_config
from xilrl.runs.metrics import read_rows

PEERS = {"sbx": "SBX", "sb3": "Stable-Baselines3", "rllib": "Plain RLlib"}
FOLDER = Path(tempfile.mkdtemp())
WARM_CACHES = {"JAX_COMPILATION_CACHE_DIR": str(FOLDER / "jax"), "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
PATIENCE = 4.0
"""A peer that has taken this many times our median is stopped, and counts as slower than that."""


def config_file(preset: str, **overrides: object) -> Path:
    path = Path(tempfile.mkdtemp(dir=FOLDER)) / "config.toml"
    path.write_text(tomli_w.dumps(load_config(preset, overrides).model_dump(exclude_none=True)))
    return path


def cold_caches() -> dict[str, str]:
    names = ("NUMBA_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "JAX_COMPILATION_CACHE_DIR")
    return {name: tempfile.mkdtemp(dir=FOLDER) for name in names}


def cycles(who: str, config: Path, environments: int, target: float | None, caches: dict[str, str]) -> Iterator[dict]:
    """Each cycle's `seconds` and validation `return`, as soon as the process has them."""
    run = Path(tempfile.mkdtemp(dir=FOLDER))
    command = [sys.executable, "-m", "xilrl", "train", config, "--out", run]
    if who != "xilrl":
        command = ON_NEW_ISLAND.copy() if who == "rllib" else []  # Plain RLlib starts Ray.
        command += [sys.argv[1], "-m", "benchmarks.peer", who, config, environments]
        command += [f"--target={target}"] if target else []
    pipes = {"stdout": subprocess.PIPE, "stderr": (run.parent / f"{who}.log").open("w")}
    with psutil.Popen(list(map(str, command)), env=os.environ | WARM_CACHES | caches, text=True, **pipes) as process:
        try:
            lines = (json.loads(line) for line in process.stdout if line.startswith("{"))
            yield from _our_cycles(process, run) if who == "xilrl" else lines
            if process.wait():
                sys.exit(f"{who} failed:\n{Path(pipes['stderr'].name).read_text()[-2000:]}")
        finally:
            for member in [*process.children(recursive=True), process] if process.poll() is None else []:
                member.kill()


def _our_cycles(process: psutil.Popen, run: Path) -> Iterator[dict]:
    seen, wall_s, running = 0, 0.0, True
    while running:
        time.sleep(0.05)
        running = process.poll() is None
        for row in read_rows(run / "metrics.csv")[seen:] if (run / "metrics.csv").exists() else []:
            yield {"seconds": float(row["wall_s"]) - wall_s, "return": float(row["validation_return"] or "-inf")}
            seen, wall_s = seen + 1, float(row["wall_s"])


def cycle_seconds(who: str, config: Path, environments: int, count: int) -> float:
    """The median of `count` cycles after the first, which compiles."""
    with closing(cycles(who, config, environments, None, {})) as stream:
        return median([next(stream)["seconds"] for _ in range(count + 1)][1:])


def seconds_to(target: float, limit_s: float, who: str, config: Path, environments: int, caches: dict) -> float:
    started = time.monotonic()
    with closing(cycles(who, config, environments, target, caches)) as stream:
        for cycle in stream:
            if time.monotonic() - started > limit_s:
                break
            if cycle["return"] is not None and cycle["return"] > target:
                return time.monotonic() - started
    return math.inf


def one_ppo_cycle() -> None:
    config = config_file("egr-paper-ppo", **{"validation.every": 1000})
    ours, rows = cycle_seconds("xilrl", config, 0, 20), []
    for peer, name in PEERS.items():
        seconds, environments = min((cycle_seconds(peer, config, n, 2), n) for n in (46, 184))
        rows.append([f"{name}, {environments} environments", f"{seconds:.2f}", f"{seconds / ours:.1f}"])
    print_table(["One PPO cycle", "Seconds", "Times ours"], [["xilrl", f"{ours:.3f}", ""], *rows])


def td3_updates() -> None:
    rows = []
    for hidden, minibatch, updates in (([64, 64], 128, 1000), ([400, 300], 256, 200)):
        settings = {"name": "td3", "hidden": hidden, "critic_hidden": hidden, "minibatch": minibatch, "compile": True}
        settings |= {"warm_up_steps": 200, "updates_per_step": updates / 200}
        config = config_file("pendulum", algorithm=settings, **{"validation.every": 1000})
        rates = [updates / cycle_seconds(who, config, 1, 3) for who in ("xilrl", "sbx", "sb3")]
        rows.append([f"{hidden}, minibatch {minibatch}", *(f"{rate:,.0f}" for rate in rates)])
    print_table(["TD3 updates per second", "xilrl", "SBX", "Stable-Baselines3"], rows)


def time_to_return(title: str, preset: str, target: float, environments: int, peers: list[str], **overrides) -> None:
    configs = [config_file(preset, seed=seed, **overrides) for seed in SEEDS]
    rows, limit_s = [], math.inf
    for who in ("xilrl", *peers):
        cold = seconds_to(target, limit_s + 10, who, configs[0], environments, cold_caches())
        cycle_seconds(who, configs[0], environments, 1)  # This fills the caches.
        warm = [seconds_to(target, limit_s, who, config, environments, {}) for config in configs]
        if who == "xilrl":
            limit_s = PATIENCE * float(np.median(warm))
        rows.append([PEERS.get(who, who), spread(warm, ".1f"), f"{cold:.1f}".replace("inf", "never")])
    print_table([f"{title}: seconds to {target:.4g} (never: not in {limit_s:.0f})", "Warm", "Cold, seed 0"], rows)


if __name__ == "__main__":
    one_ppo_cycle()
    td3_updates()
    time_to_return("PPO, pendulum", "pendulum", -200, 5, list(PEERS))
    time_to_return(
        "TD3, pendulum", "pendulum", -200, 1, ["sbx", "sb3"], **{"algorithm.name": "td3", "validation.every": 1}
    )
    time_to_return("PPO, EGR", "egr", xilrl.simulate("egr").reference.mean_return, 48, list(PEERS))
    shutil.rmtree(FOLDER)
