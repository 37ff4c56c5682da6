"""A cell, and a config for one cycle on it."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import xilrl
from tests.cell import Bay
from tests.samples import free_address, slider_config, wait_until
from xilrl.minion.rigs.bridges import describe_rig
from xilrl.minion.rigs.logbook import Logbook
from xilrl.runs.folder import Run


class Lab(Bay):
    def __init__(self, folder):
        super().__init__(folder)
        self.install()
        self.run, self.address, self.stop = folder / "run", free_address(), threading.Event()
        tables = {"stage": "hil", "twin": {"enabled": False}, "stop": {"cycles": 1}, "validation": {"episodes": 2}}
        self.config = slider_config(folder, plant={"name": "cell.py"}, **tables)

    @property
    def logbook(self):
        return Logbook(describe_rig(self.file))

    def train(self, **options):
        return xilrl.train(self.config, self.run, rig=self.file, **options)

    @contextmanager
    def remote_minion(self):
        xilrl.invite("pc", self.address, self.folder / "ticket")
        with ThreadPoolExecutor() as pool:
            minion = pool.submit(xilrl.run_minion, self.folder / "ticket", plant=str(self.file), stop=self.stop)
            try:
                yield pool
            finally:
                self.stop.set()
                if Run(self.run).has_master():
                    xilrl.pause(self.run)
            minion.result()

    def wait_for(self, master, text):
        wait_until(lambda: master.done() or text in Run(self.run).status().activity)
        assert not master.done(), master.result()
