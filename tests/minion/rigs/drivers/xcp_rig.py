"""The virtual rig with any kind of XCP server, on loopback and in a thread of this process."""

from contextlib import closing, contextmanager
from threading import Event, Thread
from types import SimpleNamespace

from tests.minion.rigs.bench import HIDDEN
from tests.virtual.direct import machine_of
from xilrl.minion.rigs.drivers.xcp import XcpRig
from xilrl.minion.rigs.rig_file import RigFile
from xilrl.virtual.files import write_files
from xilrl.virtual.server import Server

ECU = {"daq": "dynamic", "seed_and_key": True, "pages": True, "extension": 3}
KINDS = {
    "ecu": ECU | {"one_client": True},
    "small": {"packet_bytes": 8},
    "udp": ECU | {"protocol": "udp", "loss": 0.02, "packet_bytes": 32},
    "can": ECU | {"protocol": "can"},
    "can_fd": ECU | {"protocol": "can_fd", "daq": "static"},
}


@contextmanager
def serving(folder, xcp, speed=10.0, **gap):
    def connect(name="rig-xcp-pc.toml", **changes):
        """None removes a key."""
        options = RigFile.read(folder / name).settings.connection | {"timeout_s": 5} | changes
        return closing(XcpRig({key: value for key, value in options.items() if value is not None}, folder))

    def note(event, **details):
        events.append({"event": event, **details})

    events, stop = [], Event()
    machine = machine_of(folder / "build", {"reset_s": 0.2, "xcp": xcp, **gap}, HIDDEN, paced=True, note=note)
    with Server(0, 0, machine.model.gap.xcp.protocol) as server:
        write_files(folder, machine, speed, (server.xcp_port, server.can_port))
        (thread := Thread(target=server.serve, args=(machine, speed, stop))).start()
        try:
            yield SimpleNamespace(folder=folder, machine=machine, events=events, connect=connect)
        finally:
            stop.set()
            thread.join()
