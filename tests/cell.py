"""The slider as hardware that keeps its own log, and that files in its folder make misbehave."""

import os
import time
from typing import ClassVar

from tests.slider import SIGNATURE, Slider

FALLBACK = 0.25
_SLICE_S = 0.01
_FILE = """
from pathlib import Path

from tests import cell


class Cell(cell.Cell):
    bay = cell.Bay(Path(__file__).parent)
    guards = {guards}
"""


class Bay:
    """A cell's folder."""

    def __init__(self, folder):
        self.folder, self.file, self._log = folder, folder / "cell.py", folder / "log"

    def install(self, name="cell", **safety):
        safety = {"allow_untrained": True, "most_trips": 20} | safety
        guards = {"name": name, "actions": {"speed": {"fallback": FALLBACK}}, "safety": safety}
        self.folder.mkdir(exist_ok=True)
        self.file.write_text(_FILE.format(guards=guards))
        return self

    def mishap(self, name, step=0):
        """From that step on, the cell has an "outage", does a "crawl", or has its process "crash"."""
        (self.folder / f".{name}").write_text(str(step))
        return (self.folder / f".{name}").rename(self.folder / name)

    def is_due(self, mishap):
        try:
            return int((self.folder / mishap).read_text()) <= len(self.commands)
        except FileNotFoundError:
            return False

    def note(self, what, value):
        with self._log.open("a") as log:
            log.write(f"{what} {value}\n")

    @property
    def commands(self):
        return self._noted("step")

    @property
    def used_s(self):
        """For how long it has been reset and driven."""
        return sum(self._noted("reset")) + len(self.commands) * SIGNATURE.sample_time_s

    def _noted(self, what):
        lines = self._log.read_text().splitlines() if self._log.exists() else []
        return [float(line.split()[1]) for line in lines if line.startswith(what)]


class Cell(Slider):
    stage = "hil"
    bay: ClassVar[Bay]

    def __init__(self, reset_s=0.0):
        super().__init__()
        self._reset_s = reset_s

    def reset(self, scenario):
        self.purpose = scenario.purpose
        started = last = time.perf_counter()
        self._answer()
        while last - started < self._reset_s:
            self.warm_up()
            self.bay.note("reset", (now := time.perf_counter()) - last)
            last = now
        return super().reset(scenario)

    def warm_up(self):
        self._answer()
        time.sleep(_SLICE_S)

    def step(self, action):
        self._answer()
        if self.bay.is_due("crash"):
            (self.bay.folder / "crash").unlink()
            os._exit(9)
        if self.bay.is_due("crawl"):
            time.sleep(0.5)
        self.bay.note("step", action[0])
        return super().step(action)

    def _answer(self):
        if self.bay.is_due("outage"):
            raise ConnectionError("the cell does not answer")
