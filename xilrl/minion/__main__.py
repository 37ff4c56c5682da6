"""A minion that `xilrl train` starts, and that ends with it."""

from pathlib import Path

from xilrl.minion.local import follow_parent
from xilrl.minion.serve import serve
from xilrl.protocol.ticket import Ticket

if __name__ == "__main__" and (following := follow_parent()):
    orders, stop = following
    serve(Ticket.model_validate(orders["ticket"]), orders["plant"], Path(orders["spool"]), stop, orders["rig"])
