"""Starting the virtual rig, in this process or in one of its own."""

import json
import logging
import subprocess
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event
from typing import TYPE_CHECKING, Annotated, cast

from pydantic import Field, JsonValue, PositiveFloat

from xilrl.errors import XilrlError
from xilrl.minion.local import end_child, start_child
from xilrl.minion.rigs.clock import punctual
from xilrl.plants.catalogue import find_plant, users_code
from xilrl.plants.cycles.library import BUILT_IN_CYCLES, load_cycle
from xilrl.plants.gap import XcpGap
from xilrl.plants.rig_model import RigModel
from xilrl.protocol.record import Record

if TYPE_CHECKING:
    from xilrl.virtual.machine import Machine, Note

log = logging.getLogger(__name__)

EVENT_FILE = "events.jsonl"
_IDLE_PERIOD_S = 0.2
_SHORTEST_PERIOD_S, _LONGEST_PERIOD_S = 0.002, 3600.0


class Setup(Record):
    folder: str
    plant: str
    parameters: dict[str, JsonValue]
    gap: dict[str, JsonValue]
    cycles: list[str]
    """Drive cycles to hold beside the plant's own and the built-in ones."""
    speed_unit: str | None
    hidden: Annotated[list[Annotated[int, Field(gt=0, le=2048)]], Field(min_length=1)]
    paced: bool
    speed: PositiveFloat | None
    xcp_port: int = 0
    can_port: int = 0


def build_machine(setup: Setup, folder: Path, note: "Note") -> "Machine":
    """The C code is built in `folder`. Whoever calls this closes the machine's model."""
    from xilrl.virtual.machine import Machine

    maker = find_plant(setup.plant)
    if maker.stage != "mil":
        raise XilrlError(f"{setup.plant} is hardware, and the virtual rig needs a model")
    model = cast(RigModel, maker(setup.parameters, setup.gap))
    names = dict.fromkeys([model.default_cycle, *BUILT_IN_CYCLES, *setup.cycles] if model.default_cycle else [])
    cycles = [load_cycle(name, setup.speed_unit) for name in names]
    identity = [
        maker.fingerprint(),
        setup.parameters,
        {k: v for k, v in setup.gap.items() if k not in ("faults", "xcp", "can")},
    ]
    checksum = zlib.crc32(json.dumps(identity, sort_keys=True).encode())
    with users_code("the plant failed"):
        return Machine(model, cycles, setup.hidden, folder, paced=setup.paced, note=note, checksum=checksum)


def _speed(setup: Setup, sample_time_s: float) -> float:
    """Between episodes an unpaced rig runs by the wall clock too, at a pace that suits `rig check`."""
    speed = setup.speed or (1.0 if setup.paced else sample_time_s / _IDLE_PERIOD_S)
    if not _SHORTEST_PERIOD_S <= (period_s := sample_time_s / speed) * (1 + 1e-9) <= _LONGEST_PERIOD_S:
        raise XilrlError(
            f"the virtual rig cannot take a sample every {period_s:g} s: "
            f"give --unpaced, or a --speed such as {sample_time_s / 0.02:g}"
        )
    return speed


def run(setup: Setup, ready: Callable[[list[Path]], None], report: Callable[[str], None], stop: Event) -> None:
    """Serve until `stop` is set. `ready` gets the rig files, and `report` each line of the event file."""
    from xilrl.virtual.files import write_files
    from xilrl.virtual.machine import PLANT_RAISED
    from xilrl.virtual.server import Server

    folder = Path(setup.folder)
    if any(folder.glob("rig*")) and not (folder / EVENT_FILE).exists():
        raise XilrlError(f"{folder} holds rig files that are not a virtual rig's: choose another folder")
    xcp = XcpGap.parse(setup.gap.get("xcp", {}), "the gap", within="xcp")
    folder.mkdir(parents=True, exist_ok=True)
    with (
        Server(setup.xcp_port, setup.can_port, xcp.protocol) as server,
        TemporaryDirectory(ignore_cleanup_errors=True) as build,
        (folder / EVENT_FILE).open("w", buffering=1, encoding="utf-8") as events,
    ):

        def note(event: str, **details: object) -> None:
            print(line := json.dumps({"event": event, **details, "unix_s": round(time.time(), 4)}), file=events)
            report(line)
            if details.get("code") == f"{PLANT_RAISED:#06x}":
                log.error(
                    "The virtual rig's plant raised, and so set trouble code %s:\n%s",
                    *map(details.get, ("code", "cause")),
                )

        machine = build_machine(setup, Path(build), note)
        with closing(machine.model):
            speed = _speed(setup, machine.model.signature.sample_time_s)
            files = write_files(folder, machine, speed, (server.xcp_port, server.can_port))
            ready(files)
            with punctual(collecting=True) if setup.paced else nullcontext():
                server.serve(machine, speed, stop)


@contextmanager
def running(setup: Setup) -> Iterator[Path]:
    """A process that ends with this block, or with this process. Gives the rig file for the policy on the target."""
    process = start_child("xilrl.virtual", setup.model_dump(), subprocess.PIPE, None)
    try:
        assert process.stdout
        with process.stdout:
            answer = process.stdout.readline().decode(errors="replace").strip()
        if answer != "ready":
            raise XilrlError(f"the virtual rig did not start: {json.loads(answer) if answer else 'see above'}")
        yield Path(setup.folder) / "rig.toml"
    finally:
        end_child(process)
