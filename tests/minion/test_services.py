import shutil
import subprocess
import sys
from xml.etree import ElementTree

import pytest

import xilrl
from xilrl import XilrlError
from xilrl.minion.services import systemd_unit, windows_task

NAMESPACES = {"": "http://schemas.microsoft.com/windows/2004/02/mit/task"}


def test_odd_paths_stay_one_word_for_systemd():
    unit = systemd_unit("rig", ["/opt/my python", 'a"b\\c', "100%$HOME"], "/srv/50%", "lab").decode().splitlines()
    assert r'ExecStart="/opt/my python" "a\"b\\c" "100%%$$HOME"' in unit
    assert {"WorkingDirectory=/srv/50%%", "Restart=always", "LimitRTPRIO=1"} < set(unit)
    with pytest.raises(XilrlError, match="line break"):
        systemd_unit("rig", ["x\nExecStartPre=rm"], "/", "lab")


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd-analyze")
def test_systemd_accepts_the_unit(tmp_path):
    xilrl.invite("rig-1", "pc:5555", tmp_path / "my ticket")
    unit = xilrl.write_service(tmp_path / "my ticket", tmp_path, plant="egr", kind="systemd")
    assert f'"{sys.executable}" "-m" "xilrl" "minion" "{tmp_path}/my ticket" "--plant" "egr"' in unit.read_text()
    verdict = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True, check=True)
    assert unit.name not in verdict.stderr


def test_the_windows_task_starts_at_boot_and_never_times_out():
    task = ElementTree.fromstring(windows_task("rig", [r"C:\Py\python.exe", "minion", r"C:\R&D lab\t"], "C:\\", "lab"))
    assert task.findtext("Actions/Exec/Arguments", namespaces=NAMESPACES) == r'minion "C:\R&D lab\t"'
    assert task.findtext("Settings/ExecutionTimeLimit", namespaces=NAMESPACES) == "PT0S"
    assert task.findtext("Triggers/BootTrigger/Enabled", namespaces=NAMESPACES) == "true"
