"""The unpaced virtual rig inside its minion's process.

XCP takes two thirds of an unpaced episode's time, and the study's baselines need thousands of rig hours. The rig's
program, the RL block and the bridge are the same, and the study checks that the opening validations are.
"""

import tomllib
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import tomli_w

from tests.virtual.direct import DirectXcp, machine_of
from xilrl.disk import read_toml
from xilrl.minion.rigs.bridge import Bridge
from xilrl.minion.rigs.logbook import Logbook
from xilrl.minion.rigs.rig_file import RigFile
from xilrl.virtual.files import write_files


class DirectRig(DirectXcp):
    def __init__(self, options, folder):
        if options["unguarded"]:  # No rig file can ask for white noise.
            Bridge.limits = property(lambda bridge: bridge._limits._replace(explore=np.array([1e9]), smoothing=0.0))
        self._build = TemporaryDirectory()
        gap = read_toml(Path(options["gap"]))
        super().__init__(machine_of(Path(self._build.name), gap, options["hidden"], paced=False), folder)

    def close(self):
        self._build.cleanup()


def direct_rig(folder: Path, gap: Path, hidden: list[int], *, unguarded: bool = False) -> Path:
    """Its rig file. It has no clock for `rig check` to try the watchdog by, so the check is only noted.

    An `unguarded` one lets a policy explore as it likes, as other libraries would.
    """
    folder.mkdir(parents=True, exist_ok=True)
    (path,) = write_files(folder, machine_of(folder / "build", read_toml(gap), hidden, paced=False), 1.0, (1, 1))
    changes = {
        "driver": f"{__name__}:DirectRig",
        "connection": {"gap": str(gap), "hidden": hidden, "unguarded": unguarded},
    }
    path.write_text(tomli_w.dumps(tomllib.loads(path.read_text()) | changes))
    Logbook(RigFile.read(path)).note_check(passed=True)
    return path
