"""A minion on Windows, between a master and a virtual rig on Linux."""

import json
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

import xilrl
from tests.minion.rigs.bench import edited
from tests.samples import ROOT, column, free_address, slider_config, wait_until
from xilrl.runs.episodes import EpisodeStore
from xilrl.runs.folder import Run

ROOM = f"{ROOT / 'tests' / 'room.py'}:Room"


class Lab:
    def __init__(self, windows, folder):
        self.windows, self.folder, self.run, self.address = windows, folder, folder / "run", free_address()
        self.log, self.spool = folder / "minion.log", folder / "spool"
        xilrl.invite("hil-pc", self.address, folder / "ticket")

    def rig_file(self, name):
        """With its logbook in the Windows user's folder."""
        return edited(self.folder / "rig" / name, {"safety.state_folder": None}, f"windows-{name}")

    def minion(self, rig):
        options = "--rig", rig, "--spool", self.spool, "--log", self.log
        command = self.windows.python, "-m", "xilrl", "minion", self.folder / "ticket", *options
        return self.windows.start(*command)

    def config(self, steps):
        tables = {"stage": "hil", "twin": {"enabled": False}, "stop": {"cycles": 2}, "validation": {"episodes": 1}}
        tables["algorithm"] = {"hidden": [8], "steps_per_cycle": steps, "minibatch": steps, "epochs": 1}
        # A busy machine may interrupt episodes, which the run then makes up for.
        tables |= {"episodes": {"steps": steps}, "fleet": {"max_failures": 20}}
        return slider_config(self.folder, plant={"name": ROOM}, **tables)

    @contextmanager
    def master(self, function, *arguments, **keywords):
        with ThreadPoolExecutor() as pool:
            try:
                yield pool.submit(function, *arguments, **keywords)
            finally:
                if Run(self.run).has_master():
                    xilrl.pause(self.run)
                print(self.log.read_text(encoding="utf-8"))

    def events(self):
        lines = (self.folder / "rig" / "events.jsonl").read_text().split("\n")[:-1]
        return [json.loads(line)["event"] for line in lines]


@pytest.fixture
def lab(windows, tmp_path):
    return Lab(windows, tmp_path)


def test_it_checks_the_rig_and_trains_with_the_policy_on_the_target(lab, windows):
    with xilrl.virtual_rig(lab.folder / "rig", plant=ROOM, paced=False, hidden=[8]):
        rig = lab.rig_file("rig.toml")
        assert "the rig took over" in windows.run(windows.python, "-m", "xilrl", "rig", "check", rig, "--actuate")
        lab.minion(rig)
        changes = {"algorithm.residual": 0.25}
        with lab.master(xilrl.run_master, lab.config(40), lab.run, lab.address, overrides=changes) as master:
            status = master.result(timeout=120)
        wait_until(lambda: not list(lab.spool.glob("*_*")))
    assert (status.state, column(lab.run, "steps")) == ("finished", ["40", "80"])
    assert len(set(column(lab.run, "policy_hash"))) == 2
    simulated = xilrl.evaluate(lab.run, overrides={"stage": "mil"})
    assert status.progress.best.mean_return == pytest.approx(simulated.agent.mean_return, rel=1e-3)


def test_over_can_it_spools_for_a_master_that_has_gone_and_hands_back_at_ctrl_c(lab, windows):
    def leave_in_an_episode(status):
        assert time.monotonic() < deadline, "gave up waiting"
        if "drive_started" in lab.events():
            raise KeyboardInterrupt

    (gap := lab.folder / "gap.toml").write_text("reset_s = 1")
    deadline = time.monotonic() + 120
    approve = "import sys; from xilrl.minion.rigs import bridges as b; "
    approve += "b.Logbook(b.describe_rig(sys.argv[1])).note_check(passed=True)"
    with xilrl.virtual_rig(lab.folder / "rig", plant=ROOM, speed=5, hidden=[8], gap=gap):
        windows.run(windows.python, "-c", approve, rig := lab.rig_file("rig-can.toml"))
        minion = lab.minion(rig)
        with pytest.raises(KeyboardInterrupt):
            xilrl.run_master(lab.config(15), lab.run, lab.address, watch=leave_in_an_episode)
        result = wait_until(lambda: list(lab.spool.glob("[!.]*.msgpack")))[0].name.partition("_")[0]
        with lab.master(xilrl.resume, lab.run):
            wait_until(lambda: not list(lab.spool.glob(f"{result}_*")))
            before = len(lab.events())
            wait_until(lambda: "engaged" in lab.events()[before:])
            minion.send_signal(signal.SIGINT)
            assert minion.wait(30) == 130
            assert [event for event in lab.events() if event in ("engaged", "released", "timed_out")][-1] == "released"
            wait_until(lambda: "the minion was stopped on its own PC" in Run(lab.run).status().activity)
    assert result in EpisodeStore(lab.run / "episodes")
