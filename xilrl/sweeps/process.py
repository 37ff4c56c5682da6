"""The process in which a sweep runs Ray, so that the user's own keeps its environment and its signal handlers."""

import os
import secrets
import signal
import subprocess
from collections.abc import Callable
from contextlib import suppress
from threading import Event, Thread

from xilrl.errors import RunStoppedError, XilrlError
from xilrl.minion.local import end_child, follow_parent, start_child
from xilrl.sweeps.folder import Sweep
from xilrl.sweeps.ranking import Ranking, rank
from xilrl.sweeps.study import Study

SweepWatch = Callable[[Ranking], None]
"""Is called about twice a second with the ranking so far."""

_WATCH_EVERY_S = 0.5


def run_sweep(sweep: Sweep, watch: SweepWatch | None) -> None:
    """Start that process, and wait until every trial is over."""
    with sweep.log_file.open("ab") as log:
        process = start_child(__name__, str(sweep.folder.absolute()), log, log)
    try:
        while process.returncode is None:
            with suppress(subprocess.TimeoutExpired):
                process.wait(_WATCH_EVERY_S)
            if watch:
                watch(rank(sweep.plan(), sweep.table()))
    finally:
        end_child(process)
    table = sweep.table()
    if table.problem:
        raise XilrlError(f"{table.problem}.\nOnce that is put right, go on with `xilrl resume {sweep.folder}`")
    if process.returncode or not table.is_over:
        ending = sweep.log_file.read_text(encoding="utf-8", errors="replace")[-2000:]
        raise RunStoppedError(f"Ray ended with status {process.returncode}. {sweep.log_file} ends with:\n{ending}")


def _main(sweep: Sweep) -> None:
    study = Study(sweep)
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if not study.plan.placement.ray:
        os.environ |= {
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),  # It exists only in the memory of this Ray's processes.
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Despite its name, this chooses loopback on every system.
        }
    with suppress(OSError):  # Only a plant or a value that names a relative file needs it.
        os.chdir(study.plan.workdir)

    from xilrl.sweeps.dispatch import run_trials  # Ray reads its environment when it is imported.

    try:
        run_trials(study)
    except XilrlError as error:
        sweep.write_table(sweep.table().replace(problem=str(error)))


def _interrupt_on(stop: Event) -> None:
    stop.wait()
    signal.raise_signal(signal.SIGINT)


if __name__ == "__main__" and (following := follow_parent()):
    folder, stop = following
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job inherits "ignore".
    Thread(target=_interrupt_on, args=[stop], daemon=True).start()
    with suppress(KeyboardInterrupt):
        _main(Sweep.open(folder))
