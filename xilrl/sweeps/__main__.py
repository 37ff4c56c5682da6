"""The process in which a sweep runs Ray, so that the user's own keeps its environment and its signal handlers."""

import os
import signal
import sys
from contextlib import suppress
from threading import Event, Thread

from xilrl.errors import XilrlError
from xilrl.minion.local import follow_parent
from xilrl.sweeps.environment import FOR_TUNE, for_own_ray
from xilrl.sweeps.folder import Sweep
from xilrl.sweeps.study import Study


def main(sweep: Sweep) -> None:
    study = Study(sweep)
    os.environ |= FOR_TUNE | ({} if study.plan.placement.ray else for_own_ray())
    with suppress(OSError):  # Only a plant or a value that names a relative file needs it.
        os.chdir(study.plan.workdir)

    from xilrl.sweeps.tuning import run_trials

    try:
        run_trials(study)
    except XilrlError as error:
        sweep.write_table(sweep.table().replace(problem=str(error)))
        sys.exit(2)


def interrupt_on(stop: Event) -> None:
    stop.wait()
    signal.raise_signal(signal.SIGINT)


if __name__ == "__main__" and (following := follow_parent()):
    folder, stop = following
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job inherits "ignore".
    Thread(target=interrupt_on, args=[stop], daemon=True).start()
    with suppress(KeyboardInterrupt):
        main(Sweep.open(folder))
