"""A minion that `xilrl train` starts. Its orders come on standard input, so that no key touches the disk."""

import json
import os
import sys
import time
from pathlib import Path
from threading import Event, Thread

from xilrl.minion.serve import serve
from xilrl.protocol.ticket import Ticket

_GRACE_S = 2.0


def _end_with_master(stop: Event) -> None:
    """The pipe closes however the master ends, `kill -9` included."""
    while os.read(sys.stdin.fileno(), 1):
        pass
    stop.set()
    time.sleep(_GRACE_S)
    os._exit(0)


if __name__ == "__main__" and (line := sys.stdin.readline()):
    orders, stop = json.loads(line), Event()
    Thread(target=_end_with_master, args=(stop,), daemon=True).start()
    serve(Ticket.model_validate(orders["ticket"]), orders["plant"], Path(orders["spool"]), stop)
