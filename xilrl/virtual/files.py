"""The files with which a minion reaches the virtual rig: A2L, DBC, and a rig file for each way."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import tomli_w

from xilrl.deploy.a2l import describe_block, describe_variable
from xilrl.deploy.text import ascii_text
from xilrl.disk import write_atomically
from xilrl.plants.gap import merged
from xilrl.plants.rig_model import PLANT_FAILED
from xilrl.protocol.record import HUGE
from xilrl.virtual import xcp_files
from xilrl.virtual.layout import BLOCK_ADDRESS, REBUILD, REBUILD_ADDRESS, RIG_ADDRESS
from xilrl.virtual.machine import CAPACITY, Machine
from xilrl.virtual.responses import probes
from xilrl.virtual.server import HOST
from xilrl.virtual.xcp_server import EPK_ADDRESS, epk

_HEAD = """\
# A virtual rig. `xilrl rig virtual` writes this file anew at every start, and docs/rigs.md explains every key.
# It takes untrained policies, and does not work with hardware: `xilrl rig init` writes a file for that.

"""
_PATIENCE_S = 30.0  # A plant's reset may start a process.


def write_files(folder: Path, machine: Machine, speed: float, ports: tuple[int, int]) -> list[Path]:
    """Returns the rig files. An unpaced rig can run a policy only on the target."""
    kind, patience = machine.model.gap.xcp, {} if machine.paced else {"timeout_s": _PATIENCE_S}
    bus = {"interface": "socketcand", "host": HOST, "port": ports[1], "channel": "can0", "tcp_tune": True}
    on_can = {"dbc": "rig.dbc", "bus": bus} | machine.can.options()
    ways: dict[str, tuple[str, str, dict[str, Any], Callable[[str], str]]] = {
        "rig.toml": ("target", "xcp", xcp_files.connection(kind, ports[0], "target") | patience, "rig.{}".format)
    }
    if machine.paced:
        ways["rig-xcp-pc.toml"] = ("pc", "xcp", xcp_files.connection(kind, ports[0], "pc"), "rig.{}".format)
        ways["rig-can.toml"] = ("pc", "can", on_can, machine.can.names.__getitem__)
    dbc = "\n".join(machine.can.dbc(machine.model.signature.sample_time_s / speed, _unit))
    texts, common = {"rig.a2l": _a2l(machine), "rig.dbc": dbc}, _settings(folder, machine, speed)
    for name, (policy_on, driver, connection, spell) in ways.items():
        way = {"name": "virtual", "policy_on": policy_on, "driver": driver, "connection": connection}
        texts[name] = _HEAD + tomli_w.dumps(merged(way | _variables(machine, spell), common))
    for name, text in (texts | xcp_files.key_file(kind)).items():
        write_atomically(folder / name, text.encode(), durable=False)
    machine.on_rebuild = lambda: write_atomically(folder / "rig.a2l", _a2l(machine).encode(), durable=False)
    return [folder / name for name in ways]


def _variables(machine: Machine, spell: Callable[[str], str]) -> dict[str, Any]:
    layout = machine.layout

    def own(*names: str) -> dict[str, str]:
        return {name: spell(name) for name in names}

    def channel(variable: str) -> dict[str, Any]:
        unit = layout.units[variable]
        # The files cannot spell every unit, and a factor says that two spellings are one.
        spelling = {"unit": unit} if _unit(unit) == unit else {"unit": _unit(unit), "factor": 1.0}
        return {"variable": spell(variable), **spelling, "low": -HUGE, "high": HUGE}

    def reference(variable: str) -> dict[str, Any]:
        return {"variable": spell(variable), "low": -HUGE, "high": HUGE}

    return {
        "handshake": own("counter", "control", "enable", "alive") | {"virtual": spell("gap")},
        "scenario": own(
            "request", "ready", "start", "done", "seed", "steps", *("cycle", "start_s") * bool(machine.cycles)
        ),
        "trouble_codes": own("code", "clear"),
        "observations": {name: channel(variable) for name, variable in layout.measured.items()},
        "rewards": {name: channel(variable) for name, variable in layout.rewards.items()},
        "actions": {
            a.name: channel(layout.commands[a.name])
            | ({"readback": spell(layout.present[a.name])} if a.rate_limit else {})
            | ({"reference": reference(layout.references[a.name])} if layout.references else {})
            for a in layout.signature.actions
        },
        "metrics": {name: spell(variable) for name, variable in layout.metrics.items()},
    }


def _settings(folder: Path, machine: Machine, speed: float) -> dict[str, Any]:
    """What follows from the signature, and over that what the plant says of its rig."""
    model, signature = machine.model, machine.model.signature
    actions = {
        action.name: {"low": action.low, "high": action.high, "fallback": action.rest, "probe": probe}
        for action, probe in zip(signature.actions, probes(signature).tolist(), strict=True)
    }
    names = [re.sub(r"^\d+-", "", Path(cycle.name).stem) for cycle in machine.cycles]
    settings = {
        "speed": float(speed),
        "paced": machine.paced,
        "has_reference": model.has_reference,
        "block": {
            "hidden": [len(layer.bias) for layer in machine.policy.layers[:-1]],
            "rebuild": f"rig.{REBUILD.name}",
        },
        "safety": {"state_folder": str(folder.absolute() / "logbook")},
        "scenario": {
            "cycles": {name: number for number, name in enumerate(names)},
            "timeout_s": machine.reset_samples * signature.sample_time_s / speed + _PATIENCE_S,
        },
        "trouble_codes": {"harmless": [PLANT_FAILED]},
        "actions": actions,
        "check": {"cycle": names[0]} if names else {},
        "signature": signature.model_dump(mode="json", exclude_defaults=True),
    }
    return dict(merged(merged(settings, machine.check), model.rig_file))


def _unit(unit: str) -> str:
    return unit if ascii_text(unit) == unit and len(unit) < 100 else ""


def _a2l(machine: Machine) -> str:
    layout, kind = machine.layout, machine.model.gap.xcp
    describe = partial(describe_variable, "rig", extension=kind.extension)
    own = [
        describe(variable, RIG_ADDRESS + 4 * index, unit=_unit(layout.units.get(variable.name, "")))
        for index, variable in enumerate(layout.variables)
    ]
    own += [describe(REBUILD, REBUILD_ADDRESS), xcp_files.interface_data(kind)]
    return describe_block(
        machine.policy,
        BLOCK_ADDRESS,
        CAPACITY,
        own,
        epk=epk(machine),
        epk_address=EPK_ADDRESS,
        extension=kind.extension,
    )
