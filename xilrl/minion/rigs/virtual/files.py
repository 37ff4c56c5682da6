"""The files with which a minion reaches the virtual rig: A2L, DBC, and a rig file for each way."""

import json
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path
from string import Template

from xilrl.deploy.a2l import describe_block, describe_variable
from xilrl.disk import write_atomically
from xilrl.minion.rigs.virtual.gap import SIGNALS, Gap
from xilrl.minion.rigs.virtual.layout import BLOCK_ADDRESS, CAN_FACTORS, FRAMES, RIG_ADDRESS, UNITS, VARIABLES
from xilrl.minion.rigs.virtual.machine import CAPACITY
from xilrl.minion.rigs.virtual.server import HOST
from xilrl.minion.rigs.virtual.xcp_server import EPK_ADDRESS, epk
from xilrl.plants.cycles.library import BUILT_IN_CYCLES
from xilrl.protocol.policy import Policy

_FINE_ENOUGH = 60  # With noise of this many resolution steps, three chance repeats come once in ten million samples.


def write_files(
    folder: Path, gap: Gap, policy: Policy, speed: float, ports: tuple[int, int], paced: bool
) -> list[Path]:
    """Returns the rig files. An unpaced rig can run a policy only on the target."""
    xcp = f'host = "{HOST}"\nport = {ports[0]}\na2l = ["rig.a2l"]'
    bus = f'{{ interface = "socketcand", host = "{HOST}", port = {ports[1]}, channel = "can0", tcp_tune = true }}'
    can = f'dbc = "rig.dbc"\nnode = "Minion"\nbus = {bus}'
    on_xcp = {variable.name: f"rig.{variable.name}" for variable in VARIABLES}
    on_can = {name: f"{frame.name}.{name}" for frame in FRAMES for name in frame.content.names or ()}
    common = {
        "speed": float(speed),
        "state_folder": json.dumps(str(folder.absolute() / "logbook"), ensure_ascii=False),
        "hidden": json.dumps([len(layer.bias) for layer in policy.layers[:-1]]),
        "cycles": ", ".join(f"{name} = {number}" for number, name in enumerate(BUILT_IN_CYCLES)),
        "reset_timeout_s": gap.reset_s / speed + 30,
    }
    for name in SIGNALS:
        sensor = getattr(gap.sensors, name)
        common[f"{name}_watch"] = ", frozen_after = 3" if sensor.noise > _FINE_ENOUGH * sensor.resolution else ""
    ways = {"rig.toml": ("target", "xcp", xcp, on_xcp)}
    if paced:
        ways |= {"rig-xcp-pc.toml": ("pc", "xcp", xcp, on_xcp), "rig-can.toml": ("pc", "can", can, on_can)}
    template = Template((files(__package__) / "rig.toml.in").read_text(encoding="utf-8"))
    texts = {"rig.a2l": _a2l(policy), "rig.dbc": "\n".join(_dbc())}
    for name, (policy_on, driver, connection, variables) in ways.items():
        quoted = {key: json.dumps(variable) for key, variable in variables.items()}
        texts[name] = template.substitute(common | quoted, policy_on=policy_on, driver=driver, connection=connection)
    for name, text in texts.items():
        write_atomically(folder / name, text.encode(), durable=False)
    return [folder / name for name in ways]


def _a2l(policy: Policy) -> str:
    own = [
        describe_variable("rig", variable, RIG_ADDRESS + 4 * index, unit=UNITS.get(variable.name, ""))
        for index, variable in enumerate(VARIABLES)
    ]
    return describe_block(policy, BLOCK_ADDRESS, CAPACITY, own, epk=epk(policy), epk_address=EPK_ADDRESS)


def _dbc() -> Iterator[str]:
    yield 'VERSION ""\n\nNS_ :\n\nBS_:\n\nBU_: Rig Minion\n'
    floats = []
    for frame in FRAMES:
        sender, receiver = ("Rig", "Minion") if frame.from_rig else ("Minion", "Rig")
        yield f"BO_ {frame.identifier} {frame.name}: {frame.content.itemsize} {sender}"
        for name, (kind, offset, *_) in (frame.content.fields or {}).items():
            place = f"{8 * offset}|{8 * kind.itemsize}@1{'+' if kind.kind == 'u' else '-'}"
            yield f' SG_ {name} : {place} ({CAN_FACTORS.get(name, 1)},0) [0|0] "{UNITS.get(name, "")}" {receiver}'
            floats += [f"SIG_VALTYPE_ {frame.identifier} {name} : 1;"] * (kind.kind == "f")
        yield ""
    yield from (*floats, "")
