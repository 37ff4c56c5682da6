"""A virtual rig that another process starts, and that ends with it."""

import json

from xilrl.errors import XilrlError
from xilrl.minion.local import follow_parent
from xilrl.minion.rigs.virtual.launch import Setup, run

if __name__ == "__main__" and (orders := follow_parent()):
    try:
        run(Setup.parse(orders[0], "the virtual rig"), lambda _: print("ready", flush=True), lambda _: None, orders[1])
    except (XilrlError, OSError) as error:
        print(json.dumps(str(error)), flush=True)
