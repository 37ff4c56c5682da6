"""The virtual rig's program on a clock that only moves when someone sleeps, and rig files to go with it."""

import tomllib
from itertools import pairwise

import tomli_w

from tests.samples import random_policy
from tests.virtual.direct import DirectXcp, machine_of
from xilrl.minion.rigs.clock import Clock
from xilrl.minion.rigs.logbook import Logbook
from xilrl.minion.rigs.preflight import check_rig
from xilrl.minion.rigs.rig import LinkError
from xilrl.minion.rigs.rig_file import RigFile
from xilrl.minion.rigs.wired_bridge import WiredBridge
from xilrl.plants.cycles.library import load_cycle
from xilrl.plants.egr.signature import SIGNATURE
from xilrl.plants.egr.state import TICK_S
from xilrl.protocol.job import Job, Scenario
from xilrl.virtual.files import write_files
from xilrl.virtual.layout import TICKS

HIDDEN = [8]


def _holding_policy():
    """It pulls the valve towards 15 %, so that it can drive for long without a trouble code."""
    policy = random_policy(SIGNATURE, HIDDEN)
    first, last = (layer.replace(weight=layer.weight * 0.05) for layer in policy.layers)
    first.weight[0, -1], first.bias[0], last.weight[0, 0], last.bias[1] = 1.0, 0.7, -2.0, -1.0
    return policy.replace(layers=(first, last))


POLICY = _holding_policy()


class Killed(BaseException):
    pass


def rig_job(steps=30, policy=POLICY, purpose="train", start_s=1210, seed=1):
    drive = load_cycle("wltc3b").segment(start_s, steps * 0.2)
    return Job(id="job", policy=policy, scenario=Scenario(seed=seed, purpose=purpose, drive=drive), max_steps=steps)


def edited(path, changes, name=None):
    """A rig file with `changes` by dotted key. None removes a key."""
    tree = tomllib.loads(path.read_text())
    for key, value in changes.items():
        *tables, leaf = key.split(".")
        table = tree
        for part in tables:
            table = table[part]
        table.pop(leaf) if value is None else table.update({leaf: value})
    path = path.with_name(name or path.name)
    path.write_text(tomli_w.dumps(tree))
    return path


def approve(path):
    Logbook(RigFile.read(path)).note_check(passed=True)
    return path


def used_s(events):
    """By the rig's own log: for how long it was being reset, or was driving an episode of its RL block."""
    seconds = 0.0
    for start, end in (("reset_started", "reset_ended"), ("drive_started", "block_ended")):
        marks = [event for event in events if event["event"] in (start, end)]
        seconds += sum(after["rig_s"] - event["rig_s"] for event, after in pairwise(marks) if event["event"] == start)
    return seconds


class Bench:
    def __init__(self, folder, policy_on="pc", gap=None, changes=None, paced=True, rate=1.0, **plant):
        """`rate` is how much faster the rig's clock runs than ours."""
        self.events, self.time_s, self.writes, self.dead = [], 0.0, 0, False
        self.mishaps = []
        """Pairs of a time in the drive and what then happens to the minion."""
        self._rate, gap = rate, {"reset_s": 0.4, **(gap or {})}
        self.machine = machine_of(folder / "build", gap, HIDDEN, paced=paced, note=self._note, **plant)
        files = write_files(folder, self.machine, 1.0, (1, 2))
        self.path = edited(files[policy_on == "pc"], changes or {})
        self.clock = Clock(lambda: self.time_s, self.sleep)

    def _note(self, event, **details):
        self.events.append({"event": event, **details})

    def when(self, *events):
        return next((entry for entry in self.events if entry["event"] in events), None)

    def pass_time(self, seconds):
        self.time_s += seconds
        self.machine.advance_to(int(self.time_s * self._rate / self.machine.tick_s))

    def sleep(self, seconds):
        self.pass_time(seconds)
        driven_s = self.machine._drive_ticks // TICKS * TICKS * TICK_S
        if self.mishaps and self.when("engaged") and driven_s >= self.mishaps[0][0] - 1e-9:
            self._note("fault", rig_s=self.machine.ticks * TICK_S, drive_s=self.machine._drive_ticks * TICK_S)
            self.mishaps.pop(0)[1]()

    def kill(self):
        self.dead = True
        raise Killed

    def check(self, actuate=True):
        findings = check_rig(RigFile.read(self.path), actuate=actuate, clock=self.clock, connect=self.connect)
        return {finding.subject: finding for finding in findings}

    def bridge(self, trained=True, approved=True, stop=None, run=None):
        file = RigFile.read(approve(self.path) if approved else self.path)
        return WiredBridge(file, run, trained=trained, clock=self.clock, connect=self.connect, stop=stop)

    def connect(self, file):
        return _Direct(self, file.path.parent)


class _Direct(DirectXcp):
    def __init__(self, bench, folder):
        super().__init__(bench.machine, folder)
        self._bench = bench

    def _reach(self):
        if self._bench.dead:
            raise Killed
        if self._machine.faults.silent(self._machine.ticks):
            self._bench.pass_time(1.0)
            raise LinkError("the XCP server does not answer")

    def _upload(self, address, extension, length):
        self._reach()
        return super()._upload(address, extension, length)

    def _download(self, address, extension, content):
        self._reach()
        self._bench.writes += 1
        super()._download(address, extension, content)
