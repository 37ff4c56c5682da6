"""Why the agent loses, on the console."""

import logging
import textwrap
from pathlib import Path

import xilrl
from xilrl.cli.console import plain_console, printable
from xilrl.errors import XilrlError

log = logging.getLogger(__name__)

_WIDEST = 110


def show_diagnosis(run: Path) -> bool:
    """Whether there was one. A command stays on one line, so that it can be copied."""
    try:
        diagnosis = xilrl.diagnose(run)
    except XilrlError as error:  # A damaged file must not cost a run its status.
        log.warning("The run cannot be diagnosed: %s", error)
        return False
    if diagnosis is None:
        return False
    width = min(plain_console().width, _WIDEST)

    def paragraph(text: str, bullet: str = "") -> str:
        return textwrap.fill(bullet + text, width, subsequent_indent=" " * len(bullet), break_on_hyphens=False)

    lines = ["", paragraph(diagnosis.loss)]
    for finding in diagnosis.findings:
        lines += [paragraph(finding.text, "- "), *([f"    {finding.step.code}"] if finding.step.code else [])]
    print(printable("\n".join([*lines, ""]).replace("\N{NO-BREAK SPACE}", " ")))
    return True
