from contextlib import ExitStack, closing

import can
import pytest

from xilrl.minion.rigs.drivers.can_bus import CanRig


@pytest.fixture
def on_can(tmp_path):
    """Gives the CAN driver, and the other end of its bus."""
    with ExitStack() as stack:

        def connect(dbc, encoding="cp1252", bus=None, **more):
            (tmp_path / "bus.dbc").write_text(dbc, encoding)
            virtual = {"interface": "virtual", "channel": str(tmp_path)}
            options = {"dbc": "bus.dbc", "node": "Us", "bus": virtual | (bus or {})} | more
            rig = stack.enter_context(closing(CanRig(options, tmp_path)))
            return rig, stack.enter_context(can.Bus(**virtual, preserve_timestamps=True))

        yield connect
