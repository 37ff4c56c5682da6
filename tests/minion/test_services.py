import re
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import pytest

import xilrl
from tests.samples import XILRL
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


def test_a_log_gets_the_error_that_ends_a_minion_and_a_long_one_is_set_aside(tmp_path):
    (log := tmp_path / "minion.log").write_bytes(bytes(11 * 2**20))
    ended = subprocess.run([*XILRL, "minion", tmp_path / "λ.ticket", "--log", log], capture_output=True, text=True)
    assert (ended.returncode, ended.stdout, ended.stderr) == (2, f"The log is {log}.\n", "")
    assert re.fullmatch(r"[\d: -]+ Started.\nError: .*λ.ticket.*\n", log.read_text(encoding="utf-8"))
    assert log.with_name("minion.log.1").stat().st_size == 11 * 2**20


def test_the_windows_task_starts_at_boot_and_never_times_out():
    task = ElementTree.fromstring(windows_task("rig", [r"C:\Py\python.exe", "minion", r"C:\R&D lab\t"], "C:\\", "lab"))
    assert task.findtext("Actions/Exec/Arguments", namespaces=NAMESPACES) == r'minion "C:\R&D lab\t"'
    assert task.findtext("Settings/ExecutionTimeLimit", namespaces=NAMESPACES) == "PT0S"
    assert task.findtext("Triggers/BootTrigger/Enabled", namespaces=NAMESPACES) == "true"
