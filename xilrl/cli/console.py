"""Printing. Text from plants and minions is never read as markup."""

import faulthandler
import os
import sys
from contextlib import AbstractContextManager, redirect_stdout, suppress
from datetime import datetime
from io import TextIOWrapper
from pathlib import Path

from rich.console import Console

from xilrl.errors import RunStoppedError

_LONGEST_LOG_BYTES = 10 * 2**20


def print_any_character() -> None:
    """Windows gives files and pipes a code page of 256 characters, in which printing a `λ` raises."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, TextIOWrapper):
            chosen = stream.isatty() or os.environ.get("PYTHONIOENCODING")
            stream.reconfigure(encoding=stream.encoding if chosen else "utf-8", errors="backslashreplace")


def print_to_file(path: Path) -> None:
    """From now on, and also what libraries, child processes and a crash print. A long file is set aside first."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with suppress(OSError):
        if path.stat().st_size > _LONGEST_LOG_BYTES:
            path.replace(path.with_name(f"{path.name}.1"))
    with path.open("ab") as file:
        print(f"The log is {path}.", flush=True)
        for descriptor in (1, 2):
            os.dup2(file.fileno(), descriptor)
    # Windows' console streams cannot write to a file.
    sys.stdout = sys.stderr = os.fdopen(2, "w", 1, encoding="utf-8", errors="backslashreplace", closefd=False)
    faulthandler.enable()
    print(f"{datetime.now():%Y-%m-%d %H:%M:%S} Started.")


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
