"""Files that start a minion with its PC and start it again whenever it ends."""

import subprocess
from collections.abc import Sequence
from xml.etree import ElementTree

from xilrl.errors import XilrlError

_TASK_NAMESPACE = "http://schemas.microsoft.com/windows/2004/02/mit/task"


def systemd_unit(name: str, command: Sequence[str], folder: str, user: str) -> bytes:
    if not all(text.isprintable() for text in (*command, folder, user)):
        raise XilrlError("a service cannot name a path with a line break or another control character")
    lines = [
        "[Unit]",
        f"Description=xilrl minion {name}",
        "Wants=network-online.target",
        "After=network-online.target",
        "StartLimitIntervalSec=0",
        "",
        "[Service]",
        f"User={user.replace('%', '%%')}",
        f"WorkingDirectory={folder.replace('%', '%%')}",
        f"ExecStart={' '.join(map(_systemd_word, command))}",
        "Restart=always",
        "RestartSec=10",
        "LimitRTPRIO=1",  # For the loop on a rig. Services do not read limits.conf.
        "KillSignal=SIGINT",
        "SuccessExitStatus=130",
        "",
        "[Install]",
        "WantedBy=multi-user.target",
    ]
    return "".join(f"{line}\n" for line in lines).encode()


def _systemd_word(word: str) -> str:
    for special, escaped in (("\\", "\\\\"), ('"', '\\"'), ("%", "%%"), ("$", "$$")):
        word = word.replace(special, escaped)
    return f'"{word}"'


def windows_task(name: str, command: Sequence[str], folder: str, user: str) -> bytes:
    """For `schtasks /create /xml`.

    Task Scheduler's own restart covers only a failure to launch. So a second trigger fires every minute, and is
    ignored while the minion runs.
    """
    if any("%" in text for text in (*command, folder)):
        raise XilrlError("Task Scheduler reads % in a path as a variable: use paths without it")
    task = {
        "RegistrationInfo": {"Description": f"xilrl minion {name}"},
        "Triggers": {
            "BootTrigger": {"Enabled": "true"},
            "TimeTrigger": {"Repetition": {"Interval": "PT1M"}, "StartBoundary": "2020-01-01T00:00:00"},
        },
        "Principals": {"Principal": {"UserId": user, "LogonType": "S4U"}},
        "Settings": {
            "MultipleInstancesPolicy": "IgnoreNew",
            "DisallowStartIfOnBatteries": "false",
            "StopIfGoingOnBatteries": "false",
            "StartWhenAvailable": "true",
            "ExecutionTimeLimit": "PT0S",  # The default would end the minion after three days.
            "Priority": "4",  # Normal. The default is below that.
        },
        "Actions": {
            "Exec": {
                "Command": command[0],
                "Arguments": subprocess.list2cmdline(command[1:]),
                "WorkingDirectory": folder,
            }
        },
    }
    root = _element("Task", task)
    root.attrib = {"version": "1.2", "xmlns": _TASK_NAMESPACE}
    ElementTree.indent(root)
    document: bytes = ElementTree.tostring(root, encoding="utf-16")
    return document


def _element(tag: str, content: object) -> ElementTree.Element:
    element = ElementTree.Element(tag)
    if isinstance(content, dict):
        element.extend([_element(*child) for child in content.items()])
    else:
        element.text = str(content)
    return element
