"""The virtual rig's program as a Simulink model shows it: each variable is a block's parameter or its output."""

import re
import tomllib

import numpy as np
import tomli_w

from tests.virtual.direct import machine_of
from xilrl.deploy.block import variables
from xilrl.virtual.files import write_files
from xilrl.virtual.layout import REBUILD, REBUILD_ADDRESS, TICKS

PARAMETER, SIGNAL = "Platform()://Model Root/{}/Value", "Platform()://Model Root/{}/Out1"


class SimulinkRig:
    def __init__(self, folder, plant, period_s, gap=None, without=("experience",)):
        """It shows the block's members, and its newest `row`, but for those that it is `without`."""
        self.folder, self.step_s, self.events, self._without = folder, period_s / TICKS, [], without
        self.machine = machine_of(folder / "build", gap or {}, [8], paced=True, plant=plant, note=self._note)
        self._file = write_files(folder, self.machine, self.machine.tick_s / self.step_s, (1, 2))[0]
        self.machine.on_rebuild = self._list_variables
        self._list_variables()

    def rig_file(self, connection):
        tree = tomllib.loads(re.sub(r'"rig\.(\w+)"', lambda m: f'"{self._own.get(m[1])}"', self._file.read_text()))
        tree["block"] |= {"parameters": PARAMETER.format("RL/{}"), "signals": SIGNAL.format("RL/{}")}
        (path := self.folder / "rig-xil.toml").write_text(
            tomli_w.dumps(tree | {"driver": "xil", "connection": connection})
        )
        return path

    def when(self, event):
        return [entry["rig_s"] for entry in self.events if entry["event"] == event]

    def read(self, path):
        return self._views[path]()

    def write(self, path, values):
        view = self._views[path]()
        view[...] = values.reshape(view.shape)
        if path == self._own["alive"]:
            self._note("fed", rig_s=self.machine.ticks * self.machine.tick_s)
        self.machine.written()

    def step(self):
        self.machine.advance_to(self.machine.ticks + 1)

    def _note(self, event, **details):
        self.events.append({"event": event, **details})

    def _list_variables(self):
        machine, self.paths, self._views = self.machine, {}, {}
        block = machine.block.variables

        def show(name, writable, view):
            path = (PARAMETER if writable else SIGNAL).format(name)
            if name.removeprefix("RL/") not in self._without:
                self.paths[path], self._views[path] = writable, view
            return path

        def member(record, name):
            return lambda view=record.base[name][0, ...]: view

        self._own = {
            v.name: show(v.name, v.writable, member(machine.variables, v.name)) for v in machine.layout.variables
        }
        rebuild = machine.memory(REBUILD_ADDRESS, 4 * REBUILD.shape[0]).view(np.uint32)
        self._own[REBUILD.name] = show(REBUILD.name, True, lambda: rebuild)
        for v in variables(machine.policy):
            show(f"RL/{v.name}", v.writable, member(block, v.name))
        show("RL/row", False, lambda: block["experience"][(int(block["rows"]) - 1) % int(block["capacity"])])
