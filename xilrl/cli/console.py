"""Printing. Text from plants and minions is never read as markup."""

import sys
from contextlib import AbstractContextManager, redirect_stdout
from pathlib import Path

from rich.console import Console

from xilrl.errors import RunStoppedError


def plain_console(*, stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def printable(text: str) -> str:
    """Without the control characters that would steer a terminal."""
    return "".join(char if char.isprintable() or char in "\n\t" else "?" for char in text)


def offer_resume(console: Console, error: type[BaseException] | None, folder: Path) -> None:
    """After an end from which the run or sweep in `folder` can go on."""
    if error in (KeyboardInterrupt, RunStoppedError):
        console.print(f"Stopped. Go on with: xilrl resume {folder}", soft_wrap=True)


def stdout_kept_clean() -> AbstractContextManager[object]:
    """Sends what a user's plant prints to standard error, so that `--json` stays one object."""
    return redirect_stdout(sys.stderr)
