"""A spooled run under random faults, with real processes and sockets. `benchmarks/faults.py` runs it at length.

Master and minions run unchanged code, with a hook around each step of the protocol. When the armed step is
reached, its process stands still while a fault strikes: a `kill -9`, a link that is cut or stalls, or a rig that
stops answering. Whatever dies is started again, as a service would do. Nothing else helps.
"""

import contextlib
import logging
import multiprocessing
import random
import socket
import threading
import time
from collections import Counter

import xilrl
from tests.cell import Bay, Cell
from tests.samples import column, cycles_done, free_address, slider_config, wait_until
from xilrl.master import dispatcher
from xilrl.master.schedule import place_of
from xilrl.minion import conversation, spool
from xilrl.minion.rigs.bridge import Bridge
from xilrl.runs import episodes, history, journal
from xilrl.runs.folder import Run

STEPS = {
    "job sent": (dispatcher.Dispatcher, "_assign", "after"),
    "job received": (Bridge, "run", "before"),
    "in a reset": (Cell, "warm_up", "before"),
    "in training": (Cell, "step", "before"),
    "in a validation": (Cell, "step", "before"),
    "episode spooled": (spool.Spool, "put", "after"),
    "result sent": (conversation.Conversation, "report", "after"),
    "result received": (episodes.EpisodeStore, "add", "before"),
    "result stored": (episodes.EpisodeStore, "add", "after"),
    "receipt received": (spool.Spool, "remove", "before"),
    "metrics written": (journal, "append_row", "after"),
    "checkpoint written": (history.History, "add", "after"),
}
FAULTS = ("kill master", "kill minion", "cut link", "stall link", "outage")
MINIONS = ("rig-a", "rig-b")
STEPS_PER_CYCLE = 80
_CONDITIONS = {
    "in a reset": lambda cell: random.random() < 0.3,
    "in training": lambda cell: cell.purpose == "train" and random.random() < 0.1,
    "in a validation": lambda cell: cell.purpose == "validate" and random.random() < 0.1,
}
"""These come many times in a row, and a fault should not always meet the first."""


def _hook(owner, name, when, action):
    original = getattr(owner, name)

    def hooked(*arguments, **keywords):
        if when == "before":
            action(*arguments)
        result = original(*arguments, **keywords)
        if when == "after":
            action(*arguments)
        return result

    setattr(owner, name, hooked)


def _hooked_process(folder, who, function, *arguments, **keywords):
    def stand_still_if_armed(step, owner):
        if step in _CONDITIONS and not _CONDITIONS[step](owner):
            return
        with contextlib.suppress(FileNotFoundError):
            (folder / f"armed {step}").rename(reached := folder / f"reached {who}")
            wait_until(lambda: not reached.exists())

    def record(_spool, result, *_):
        with (folder / "finished").open("a") as ledger:
            ledger.write(f"{result}\n")

    logging.disable()
    _hook(spool.Spool, "put", "after", record)
    for step, place in STEPS.items():
        _hook(*place, lambda owner, *_, step=step: stand_still_if_armed(step, owner))
    getattr(xilrl, function)(*arguments, **keywords)


class Relay:
    """A TCP link that can be cut, which loses what is in flight, or stalled, which delays it."""

    def __init__(self, target):
        self._target = ("127.0.0.1", int(target.split(":")[1]))
        self.server = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self.server.getsockname()[1]}"
        self.cut_until = self.stalled_until = 0
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with contextlib.suppress(OSError):
            while near := self.server.accept()[0]:
                threading.Thread(target=self._join, args=(near,), daemon=True).start()

    def _join(self, near):
        with near:
            for _ in range(100):  # While the master is down, the connection hangs as on a dead network.
                with contextlib.suppress(OSError):
                    if time.monotonic() > self.cut_until:
                        with socket.create_connection(self._target) as far:
                            threading.Thread(target=self._pump, args=(far, near), daemon=True).start()
                            return self._pump(near, far)
                time.sleep(0.1)
        return None

    def _pump(self, source, sink):
        with contextlib.suppress(OSError):
            while (data := source.recv(65536)) and time.monotonic() > self.cut_until:
                time.sleep(max(self.stalled_until - time.monotonic(), 0))
                sink.sendall(data)
        for end in (source, sink):
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


class Campaign:
    def __init__(self, folder):
        self.folder, self.run, self._address = folder, folder / "run", free_address()
        self.bays = {name: Bay(folder / name).install(name) for name in MINIONS}
        self._outages_until = {}
        self._config = slider_config(
            folder,
            stage="hil",
            plant={"name": str(self.bays[MINIONS[0]].file), "parameters": {"reset_s": 0.05}},
            algorithm={"hidden": [8], "steps_per_cycle": STEPS_PER_CYCLE, "minibatch": 40, "epochs": 2},
            validation={"every": 2, "fall_back": True},
            twin={"enabled": False},
            fleet={"timeout_s": 3.0},
            stop={},
        )
        self._context = multiprocessing.get_context("forkserver")
        self._context.set_forkserver_preload(["xilrl.learning.ppo", "xilrl.minion.serve"])
        self._relays = {name: Relay(self._address) for name in MINIONS}
        for name, relay in self._relays.items():
            xilrl.invite(name, relay.address, folder / f"{name}.ticket", keys=folder / "keys")
        self._processes = {}
        self.ended_by_itself = Counter()

    def __enter__(self):
        self._start("master", "run_master", self._config, self.run, self._address, keys=self.folder / "keys")
        for name in MINIONS:
            self._restart(name)
        return self

    def __exit__(self, *_):
        for process in self._processes.values():
            process.kill()
            process.join()
        for relay in self._relays.values():
            relay.server.close()

    def strike(self, step, fault, rng):
        (self.folder / f"armed {step}").touch()
        reached = wait_until(lambda: self._revive() or next(self.folder.glob("reached *"), None))
        who = reached.name.split()[1]
        minion = who if who in MINIONS else rng.choice(MINIONS)
        until = time.monotonic() + rng.choice([0.3, 1.5, 4.0])  # The longest outlasts the master's patience.
        if fault == "cut link":
            self._relays[minion].cut_until = until
        elif fault == "stall link":
            self._relays[minion].stalled_until = until
        elif fault == "outage":
            self._outages_until[self.bays[minion].mishap("outage")] = until
        else:
            self._restart("master" if fault == "kill master" else minion)
        reached.unlink()

    def settle(self):
        """Let the run go on undisturbed until all that was spooled so far is delivered, then pause it."""
        wait_until(lambda: self._revive() or not self._outages_until)
        cycle, backlog = cycles_done(self.run), list(self.folder.glob("spool */[!.]*_*"))
        wait_until(lambda: self._revive() or not any(path.exists() for path in backlog))
        wait_until(lambda: self._revive() or (cycles_done(self.run) > cycle + 2 and self._all_are_back()))
        xilrl.pause(self.run)
        self.shown = xilrl.status(self.run).progress
        return history.find_checkpoint(f"{self.run}@last")[1].progress

    def undisturbed_hashes(self, cycles, cut):
        """Of the same run on one rig without faults. It is given the `cut` episodes, and drives all others anew."""
        calm, run = Run(self.folder / "undisturbed"), Run(self.run)
        calm.folder.mkdir()
        calm.create(run.info(), run.config({"plant.parameters.reset_s": 0.0, "stop.cycles": cycles}), {}, None)
        store = episodes.EpisodeStore(calm.episode_folder)
        for episode in cut:
            store.add(episode)
        xilrl.resume(calm.folder, rig=self.bays[run.info().rig.name].file)
        return column(calm.folder, "policy_hash")

    def _all_are_back(self):
        return [minion.state in ("idle", "working") for minion in xilrl.status(self.run).minions] == [True, True]

    def _revive(self):
        for outage in [path for path, until in self._outages_until.items() if until < time.monotonic()]:
            del self._outages_until[outage]
            outage.unlink()
        for name, process in self._processes.items():
            if not process.is_alive():
                self.ended_by_itself[name] += 1
                self._restart(name)

    def _restart(self, name):
        if old := self._processes.get(name):
            old.kill()
            old.join()
        if name == "master":
            self._start(name, "resume", self.run)
        else:
            ticket = self.folder / f"{name}.ticket"
            self._start(name, "run_minion", ticket, rig=self.bays[name].file, spool=self.folder / f"spool {name}")

    def _start(self, name, *call, **keywords):
        process = self._context.Process(target=_hooked_process, args=(self.folder, name, *call), kwargs=keywords)
        process.start()
        self._processes[name] = process


def plan_faults(count, rng):
    """All pairs of step and fault in random order, again and again."""
    pairs = [(step, fault) for step in STEPS for fault in FAULTS]
    return [pair for _ in range(count // len(pairs) + 1) for pair in rng.sample(pairs, len(pairs))][:count]


def run_campaign(folder, plan, rng):
    """Strike with each pair of step and fault in `plan`, and audit the run."""
    with Campaign(folder) as campaign:
        for step, fault in plan:
            campaign.strike(step, fault, rng)
        progress = campaign.settle()
    finished = set((folder / "finished").read_text().split())
    stored = list(episodes.EpisodeStore(campaign.run / "episodes"))
    files = len(list(campaign.run.glob("episodes/[0-9]*")))
    written_off = [one for one in stored if one.job.endswith("-lost")]
    delivered = [one for one in stored if not one.job.endswith("-lost")]
    answers = {one.job: one for one in reversed(delivered)}.values()  # The first to arrive.
    cut = [one for one in answers if one.episode.ending == "interrupted" and not place_of(one.job).validates]
    outages = sum(one.episode.ending == "interrupted" for one in delivered)
    # Episodes of the cycle that the pause cut short are stored, and not yet in any checkpoint.
    # One that is late or lost may count only from the next cycle on.
    least_s, most_s = (_plant_s(one for one in some if _cycle(one) <= progress.cycle) for some in (answers, stored))
    return {
        "faults": Counter(fault for _, fault in plan),
        "cycles": progress.cycle,
        "finished": len(finished),
        "cut by an outage": outages,
        "of those in training": len(cut),
        "late": len(delivered) - len(answers),
        "lost": len(finished - {one.id for one in delivered}),
        "stored twice": files - len(stored),
        "steps miscounted": progress.steps - STEPS_PER_CYCLE * progress.cycle,
        "plant time miscounted": round(progress.plant_s - min(max(progress.plant_s, least_s), most_s), 6),
        "plant time not shown": round(_plant_s(stored) - campaign.shown.plant_s, 6),
        "rig time booked": round(campaign.shown.plant_s, 2),
        "of that for killed minions": round(_plant_s(written_off), 2),
        "rig time in the rigs' logs": round(sum(bay.used_s for bay in campaign.bays.values()), 2),
        "same as undisturbed": column(campaign.run, "policy_hash") == campaign.undisturbed_hashes(progress.cycle, cut),
        "ended by itself": sum(campaign.ended_by_itself.values()),
    }


def _cycle(stored):
    return place_of(stored.job).cycle


def _plant_s(stored):
    return sum(one.episode.plant_s for one in stored)
