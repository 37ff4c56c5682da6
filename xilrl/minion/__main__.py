"""A minion that `xilrl train` starts, and that ends with it."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from threading import Event, Thread

from xilrl.errors import XilrlError
from xilrl.minion import reaper
from xilrl.minion.conversation import RefusalError
from xilrl.minion.local import REFUSED, follow_parent
from xilrl.minion.serve import serve
from xilrl.plants.watchdog import interrupt_main
from xilrl.protocol.ticket import Ticket


def interrupt_after(stop: Event, seconds: float) -> None:
    """A plant that goes on after the stop is interrupted, and then has as long again to close."""
    stop.wait()
    time.sleep(seconds)
    interrupt_main(signal.SIGINT)


if __name__ == "__main__" and (following := follow_parent(lambda orders: 2 * orders["grace_s"])):
    orders, stop = following
    if (orders["plant"] or orders["rig"]) and sys.platform != "win32":
        subprocess.Popen([sys.executable, "-I", "-S", reaper.__file__, str(os.getpid()), str(2 * orders["grace_s"])])
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job inherits "ignore".
    Thread(target=interrupt_after, args=(stop, orders["grace_s"]), daemon=True).start()
    try:
        with suppress(KeyboardInterrupt):
            serve(Ticket.model_validate(orders["ticket"]), orders["plant"], Path(orders["spool"]), stop, orders["rig"])
    except XilrlError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(REFUSED if isinstance(error, RefusalError) else 1)
