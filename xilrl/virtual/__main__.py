"""A virtual rig that another process starts, and that ends with it."""

import json
import os
import sys

from xilrl.errors import XilrlError
from xilrl.minion.local import follow_parent
from xilrl.virtual.launch import Setup, run

if __name__ == "__main__" and (orders := follow_parent()):
    parent = os.fdopen(os.dup(sys.stdout.fileno()), "w", buffering=1)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # The plant may print.
    try:
        run(Setup.parse(orders[0], "the virtual rig"), lambda _: print("ready", file=parent), lambda _: None, orders[1])
    except (XilrlError, OSError) as error:
        print(json.dumps(str(error)), file=parent)
