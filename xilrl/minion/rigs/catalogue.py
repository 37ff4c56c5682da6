"""From a driver's name to a connection."""

import sys
from importlib.metadata import entry_points
from pkgutil import resolve_name

from xilrl.errors import XilrlError, suggest
from xilrl.minion.rigs.rig import Rig
from xilrl.minion.rigs.rig_file import RigFile

BUILT_IN_DRIVERS = {
    "can": "xilrl.minion.rigs.drivers.can_bus:CanRig",
    "xcp": "xilrl.minion.rigs.drivers.xcp:XcpRig",
    "xil": "xilrl.minion.rigs.drivers.xil:XilRig",
}
ENTRY_POINT_GROUP = "xilrl.rigs"


def find_driver(name: str) -> type[Rig]:
    """A built-in driver, `package.module:Class`, or an entry point."""
    # Importing pyxcp installs hooks that print all local variables with a traceback, a ticket's key among them.
    hooks = sys.excepthook, sys.displayhook
    try:
        if name in BUILT_IN_DRIVERS or ":" in name:
            kind = resolve_name(BUILT_IN_DRIVERS.get(name, name))
        elif name in (installed := entry_points(group=ENTRY_POINT_GROUP)).names:
            kind = installed[name].load()
        else:
            raise XilrlError(f"unknown driver '{name}': {suggest(name, [*BUILT_IN_DRIVERS, *installed.names])}")
    except (ImportError, AttributeError, ValueError) as error:
        remedy = f"pip install 'xilrl[{name}]'" if name in BUILT_IN_DRIVERS else "install it, or correct its name"
        raise XilrlError(f"the driver '{name}' cannot be loaded ({error}): {remedy}") from None
    finally:
        sys.excepthook, sys.displayhook = hooks
    if not (isinstance(kind, type) and issubclass(kind, Rig)):
        raise XilrlError(f"the driver '{name}' must be a subclass of xilrl.Rig")
    return kind


def connect(file: RigFile) -> Rig:
    return find_driver(file.settings.driver)(file.settings.connection, file.path.parent)
