"""Lateness of the loop on the rig PC at 0.2 s and at 10 ms.

Each loop has its own virtual rig, minion and master, all on this machine and all at once. Since a master learns
only while its own rig waits, a simulated run trains beside them throughout. Each master is frozen for 5 s in every 20.
"""

import argparse
import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import xilrl
from benchmarks.rig_faults import events
from xilrl.launch.rigs import require_passed
from xilrl.minion.rigs.clock import punctual
from xilrl.runs.episodes import EpisodeStore
from xilrl.runs.folder import Run

EPISODE_S = 30


def start(stack: ExitStack, *arguments: object) -> subprocess.Popen:
    command = [sys.executable, "-m", "xilrl", *map(str, arguments)]
    process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL))
    stack.callback(process.terminate)
    stack.callback(process.send_signal, signal.SIGCONT)
    return process


class Loop:
    """A run on a paced virtual rig. Its first cycle, with the half hour of the reference, is driven unpaced."""

    def __init__(self, stack: ExitStack, folder: Path, name: str, speed: float) -> None:
        self.period_s, self.run, self._folder = 0.2 / speed, folder / "run", folder
        steps = round(EPISODE_S / self.period_s)
        changes = {"episodes.steps": steps, "algorithm.steps_per_cycle": steps, "algorithm.minibatch": 128}
        changes |= {"validation.every": 10**6, "fleet.max_failures": 1000, "algorithm.lr": 1e-4}
        changes |= {"twin.enabled": False, "stop.plant_hours": 1e4}
        xilrl.train("egr-hil", self.run, overrides=changes | {"stop.cycles": 1})
        self._earlier = len(EpisodeStore(self.run / "episodes"))
        self.rig = stack.enter_context(xilrl.virtual_rig(folder / "rig", speed=speed)).with_name(name)
        require_passed(self.rig)
        self._checked = len(events(self.rig))

    def begin(self, stack: ExitStack) -> None:
        keys, ticket = self._folder / "keys", self._folder / "ticket"
        longer = "--set", "stop.cycles=1000000", "--set", "stop.plant_hours=1e6"
        self.master = start(stack, "resume", self.run, "--listen", "127.0.0.1:0", "--keys", keys, *longer)
        while (status := xilrl.status(self.run)).state != "running" or "waiting for" not in status.activity:
            assert self.master.poll() is None, "the master ended"
            time.sleep(0.5)
        xilrl.invite("rig", status.address, ticket, keys=keys)
        start(stack, "minion", ticket, "--rig", self.rig, "--spool", self._folder / "spool")

    def driving(self) -> list[float]:
        """When each episode began."""
        return [event["unix_s"] for event in events(self.rig)[self._checked :] if event["event"] == "engaged"]

    def episodes(self) -> list:
        return [stored.episode for stored in EpisodeStore(self.run / "episodes")][self._earlier :]

    def rig_time(self) -> str:
        spent = [episode.timing.spent for episode in self.episodes()]
        total = sum(spent[1:], spent[0])
        shares = ", ".join(f"{purpose[:-2]} {seconds / total.total_s:.1%}" for purpose, seconds in total)
        return (
            f"{self.rig.name} at {self.period_s} s, {len(spent)} episodes, {total.total_s:.0f} s of rig time: {shares}"
        )


def pause(loops: list[Loop]) -> None:
    """All at once, each after its running episode."""
    for loop in loops:
        Run(loop.run).pause_file.touch()
    for loop in loops:
        loop.master.wait()


def report(loop: Loop, freezes: list[tuple[float, float]]) -> None:
    timings = [episode.timing for episode in loop.episodes() if len(episode.timing.lateness_s)]
    lateness = np.concatenate([timing.lateness_s for timing in timings])
    assert sum(timing.overruns for timing in timings) == (lateness > loop.period_s / 10).sum()
    starts = np.array(loop.driving())
    if len(starts) != len(timings):  # An episode was cut before its first step.
        ends = [event for event in events(loop.rig) if event["event"] in ("released", "timed_out", "vetoed")]
        lasted = np.array([event["drive_s"] for event in ends[-len(starts) :]])
        starts = starts[np.sort(np.argsort(-lasted)[: len(timings)])]
    moments = np.concatenate(
        [at + loop.period_s * np.arange(1, len(t.lateness_s) + 1) for at, t in zip(starts, timings, strict=True)]
    )
    frozen = np.any([(first <= moments) & (moments <= last) for first, last in freezes], axis=0)
    for master, late in (("all", lateness), ("running", lateness[~frozen]), ("frozen", lateness[frozen])):
        figures = " | ".join(f"{value * 1000:.3f}" for value in np.percentile(late, [50, 99, 100])) if len(late) else ""
        print(f"| {loop.period_s} s | {master} | {len(late)} | {figures} | {(late > loop.period_s / 10).sum()} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--rig", choices=["rig-can.toml", "rig-xcp-pc.toml"], default="rig-can.toml")
    parser.add_argument("--no-load", action="store_true", help="without the simulated run")
    options = parser.parse_args()
    with punctual():
        print(f"Real-time priority: {'granted' if os.sched_getscheduler(0) == os.SCHED_FIFO else 'not granted'}")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        loops = [Loop(stack, folder / str(speed), options.rig, speed) for speed in (1.0, 20.0)]
        if not options.no_load:
            endless = "--set", "stop.cycles=1000000", "--set", "algorithm.compile=false"
            start(stack, "train", "egr", "--out", folder / "load", "--minions", 1, *endless)
        for loop in loops:
            loop.begin(stack)
        freezes, end = [], time.time() + options.seconds
        while time.time() < end:
            time.sleep(15)
            for loop in loops:
                loop.master.send_signal(signal.SIGSTOP)
            time.sleep(5)
            freezes.append((time.time() - 5, time.time()))
            for loop in loops:
                loop.master.send_signal(signal.SIGCONT)
        pause(loops)
        print(
            "| Period | Master | Steps | Median, ms | p99, ms | Worst, ms | Overruns |\n|---|---|---|---|---|---|---|"
        )
        for loop in loops:
            report(loop, freezes)
        for loop in loops:
            causes = [episode.cause for episode in loop.episodes() if episode.ending == "interrupted"]
            print(f"At {loop.period_s} s, {len(causes)} of {len(loop.episodes())} episodes were cut. {causes[:5]}")


if __name__ == "__main__":
    main()
