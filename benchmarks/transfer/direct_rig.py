"""The unpaced virtual rig inside its minion's process.

XCP takes two thirds of an unpaced episode's time, and the study's baselines need thousands of rig hours. The rig's
program, the RL block and the bridge are the same, and the study checks that the opening validations are.
"""

import tomllib
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import tomli_w

from xilrl.minion.rigs.bridge import Bridge
from xilrl.minion.rigs.drivers.a2l_reader import A2l
from xilrl.minion.rigs.drivers.xcp import XcpRig
from xilrl.minion.rigs.logbook import Logbook
from xilrl.minion.rigs.probe import blank_policy
from xilrl.minion.rigs.rig_file import RigFile
from xilrl.minion.rigs.virtual.files import write_files
from xilrl.minion.rigs.virtual.gap import Gap
from xilrl.minion.rigs.virtual.machine import Machine
from xilrl.plants.egr.signature import SIGNATURE


class DirectRig(XcpRig):
    def __init__(self, options, folder):
        if options["unguarded"]:  # No rig file can ask for white noise.
            Bridge.limits = property(lambda bridge: bridge._limits._replace(explore=np.array([1e9]), smoothing=0.0))
        self._build = TemporaryDirectory()
        gap, build = Gap.read(options["gap"]), Path(self._build.name)
        self._machine = Machine(gap, options["hidden"], build, paced=False, note=lambda *_, **__: None)
        self._locate, self._packet = cache(A2l([folder / "rig.a2l"]).locate), 255

    def close(self):
        self._build.cleanup()

    def _upload(self, address, extension, length):
        return self._machine.memory(address, length).tobytes()

    def _download(self, address, extension, content):
        self._machine.memory(address, len(content)).data[:] = content
        self._machine.written()


def direct_rig(folder: Path, gap: Path, hidden: list[int], *, unguarded: bool = False) -> Path:
    """Its rig file. It has no clock for `rig check` to try the watchdog by, so the check is only noted.

    An `unguarded` one lets a policy explore as it likes, as other libraries would.
    """
    folder.mkdir(parents=True, exist_ok=True)
    (path,) = write_files(folder, Gap.read(gap), blank_policy(SIGNATURE, hidden), 1.0, (1, 1), paced=False)
    changes = {
        "driver": f"{__name__}:DirectRig",
        "connection": {"gap": str(gap), "hidden": hidden, "unguarded": unguarded},
    }
    path.write_text(tomli_w.dumps(tomllib.loads(path.read_text()) | changes))
    Logbook(RigFile.read(path)).note_check(passed=True)
    return path
