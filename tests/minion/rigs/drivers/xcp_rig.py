"""The virtual rig with any kind of XCP server, on loopback and in a thread of this process."""

from contextlib import closing, contextmanager
from threading import Event, Thread
from types import SimpleNamespace

import tomli_w

import xilrl
from tests.minion.rigs.bench import HIDDEN, approve, edited
from tests.virtual.direct import machine_of
from xilrl.minion.rigs.drivers.xcp import XcpRig
from xilrl.minion.rigs.rig_file import RigFile
from xilrl.runs.episodes import EpisodeStore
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


def assert_trains(tmp_path, name, **buses):
    (gap := tmp_path / "gap.toml").write_text(tomli_w.dumps({"reset_s": 0.2, **buses}))
    (cycle := tmp_path / "short.csv").write_text("time [s],speed [km/h]\n0,0\n0.6,0\n")
    algorithm = {"hidden": HIDDEN, "steps_per_cycle": 3, "minibatch": 2, "epochs": 1}
    changes = {"algorithm": algorithm, "episodes.drive_cycles": [str(cycle)], "episodes.steps": 3, "stop.cycles": 1}
    changes |= {"twin.fit_updates": 1, "twin.rounds": 1, "fleet.max_failures": 20}
    with xilrl.virtual_rig(tmp_path / "rig", gap=gap, hidden=HIDDEN) as path:
        rig = approve(edited(path.with_name(name), {"scenario.cycles.short": 0}))
        assert xilrl.train("egr-hil", tmp_path / "run", rig=rig, overrides=changes).state == "finished"
    stored = [kept.episode for kept in EpisodeStore(tmp_path / "run" / "episodes") if "-train-" in kept.job]
    assert any(episode.steps >= 3 and episode.applied.any() for episode in stored)
