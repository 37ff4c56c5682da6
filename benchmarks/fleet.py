"""A large fleet over a long run, and the cost of one batch on the link: `python -m benchmarks.fleet`."""

import tempfile
import threading
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil

import xilrl
from benchmarks.study import print_table, spread
from xilrl.master.keys import Guests
from xilrl.minion.rollout import run_job
from xilrl.plants.cycles.library import load_cycle
from xilrl.plants.egr.plant import EgrPlant
from xilrl.protocol.job import Job, Scenario
from xilrl.protocol.messages import Result, decode, encode
from xilrl.protocol.policy import Policy
from xilrl.protocol.ticket import KeyPair
from xilrl.protocol.transport import Dialler, LinkState, Listener
from xilrl.runs.history import find_checkpoint
from xilrl.runs.status import Status

MINIONS, CYCLES, SETTLED = 64, 2000, 200


def long_run(run: Path) -> None:
    """64 minion processes, each with an episode in every cycle."""
    master, samples = psutil.Process(), {}

    def watch(status: Status) -> None:
        mark = next((mark for mark in (SETTLED, CYCLES - 20) if mark not in samples), None)
        if mark and status.progress.cycle >= mark and len(status.minions) == MINIONS:
            minions = master.children()
            memory = np.mean([minion.memory_info().rss for minion in minions]) / 1e6
            handles = max(minion.num_fds() for minion in minions)
            samples[mark] = (status.progress.cycle, master.memory_info().rss / 1e6, master.num_fds(), memory, handles)

    overrides = {
        "stop.cycles": CYCLES,
        "episodes.steps": 32,
        "validation.every": 20,
        "algorithm": {"steps_per_cycle": 32 * MINIONS, "epochs": 1, "lr": 0.001, "compile": False},
    }
    status = xilrl.train("egr", run, overrides=overrides, minions=MINIONS, watch=watch)
    header = ["Cycle", "Master, MB", "Master's handles", "Mean minion, MB", "Most handles of a minion"]
    print_table(header, [[f"{value:.5g}" for value in sample] for sample in samples.values()])
    print(f"{status.progress.wall_s:.0f} s, {len(status.incidents)} incidents\n")


def batch_on_the_link(policy: Policy) -> None:
    """From the minion's episodes to the master's: encoded, encrypted, sent, decrypted, decoded and checked."""
    road = Scenario(purpose="train", drive=load_cycle("wltc3b"))
    episodes = [run_job(EgrPlant(), Job(id="a", policy=policy, scenario=road, max_steps=n)) for n in [1500] * 6 + [200]]
    results = [Result(id="a", job="a", policy_hash=policy.hash, spooled=False, episode=one) for one in episodes]
    guests, arrived = Guests(master=KeyPair.generate()), threading.Semaphore(0)
    listener = Listener("127.0.0.1:0", guests.master, lambda *_: True)

    def receive() -> None:
        while True:
            for delivery in listener.receive(1):
                decode(delivery.content)
                arrived.release()

    threading.Thread(target=receive, daemon=True).start()
    with closing(Dialler(guests.invite("minion", listener.address)[1])) as link:
        while LinkState.CONNECTED not in list(link.receive(1)):
            pass
        times_ms = []
        for _ in range(100):
            started = time.perf_counter()
            for result in results:
                link.send(encode(result))
            for _ in results:
                arrived.acquire()
            times_ms.append((time.perf_counter() - started) * 1000)
    print(f"A batch of {sum(one.steps for one in episodes)} steps crosses loopback in {spread(times_ms, '.1f')} ms.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        long_run(Path(folder) / "run")
        batch_on_the_link(find_checkpoint(f"{folder}/run@last")[1].policy)
