"""A minion that `xilrl train` starts, and that ends with it."""

import sys
from pathlib import Path

from xilrl.errors import XilrlError
from xilrl.minion.local import follow_parent
from xilrl.minion.serve import serve
from xilrl.protocol.ticket import Ticket

if __name__ == "__main__" and (following := follow_parent()):
    orders, stop = following
    try:
        serve(Ticket.model_validate(orders["ticket"]), orders["plant"], Path(orders["spool"]), stop, orders["rig"])
    except XilrlError as error:
        sys.exit(f"Error: {error}")
