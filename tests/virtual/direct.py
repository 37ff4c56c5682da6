"""The virtual rig's program in this process."""

from functools import cache

from xilrl.minion.rigs.drivers.a2l_reader import A2l
from xilrl.minion.rigs.drivers.xcp import XcpRig
from xilrl.virtual.launch import Setup, build_machine


def machine_of(folder, gap, hidden, *, paced, plant="egr", parameters=None, note=lambda *_, **__: None):
    choices = {"plant": plant, "parameters": parameters or {}, "gap": gap, "hidden": hidden, "paced": paced}
    setup = Setup(folder=str(folder), cycles=[], speed_unit=None, speed=None, **choices)
    return build_machine(setup, folder, note)


class DirectXcp(XcpRig):
    """The XCP driver, with the machine's memory in place of the network."""

    def __init__(self, machine, folder):
        self._machine, self._locate, self._packet = machine, cache(A2l([folder / "rig.a2l"]).locate), 255

    def _upload(self, address, extension, length):
        return self._machine.memory(address, length).tobytes()

    def _download(self, address, extension, content):
        self._machine.memory(address, len(content)).data[:] = content
        self._machine.written()

    def close(self):
        pass
