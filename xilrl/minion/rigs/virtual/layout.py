"""The virtual rig's variables, and how they appear on XCP and on CAN."""

from typing import Any, NamedTuple

import numpy as np

from xilrl.deploy.block import Variable
from xilrl.plants.egr.signature import SIGNATURE

RIG_ADDRESS, BLOCK_ADDRESS = 0x1000, 0x10000
METRICS = ("nox_g", "soot_g", "fuel_l", "boost_error_kpa", "speed_error_kmh", "distance_km", "duration_s")
UNITS = {
    **{signal.name: signal.unit for signal in SIGNATURE.measured},
    **{action.name: action.unit for action in SIGNATURE.actions},
    **{f"{term.name}_term": term.unit for term in SIGNATURE.plant_rewards},
}
MEASURED = [*(signal.name for signal in SIGNATURE.measured), *(f"{term.name}_term" for term in SIGNATURE.plant_rewards)]

VARIABLES = [
    Variable("counter", "u4", (), "Counts the samples"),
    Variable("control", "u4", (), "The watchdog's state"),
    Variable("code", "u4", (), "The ECU's trouble code, or 0"),
    Variable("ready", "u4", (), "The last reset request that was carried out"),
    Variable("gap", "u4", (), "A checksum of the gap, which tells a virtual rig from hardware and from others"),
    *(Variable(name, "f4", (), "Measured") for name in MEASURED),
    *(Variable(name, "f4", (), "Of this drive") for name in METRICS),
    Variable("valve_velocity", "f4", (), "The action from the rig PC", writable=True),
    Variable("enable", "u4", (), "0 release, 1 from the rig PC, 2 from the RL block", writable=True),
    Variable("alive", "u4", (), "Changes with every command", writable=True),
    Variable("start", "u4", (), "1 starts the drive", writable=True),
    Variable("seed", "u4", (), "Seeds the next drive", writable=True),
    Variable("cycle", "u4", (), "The next drive's cycle", writable=True),
    Variable("start_s", "f4", (), "Where in that cycle it starts", writable=True),
    Variable("request", "u4", (), "Change this to reset the rig", writable=True),
    Variable("clear", "u4", (), "Write a trouble code to clear it", writable=True),
]
MEMORY = np.dtype([(variable.name, f"<{variable.dtype}") for variable in VARIABLES])


class Frame(NamedTuple):
    name: str
    identifier: int
    from_rig: bool
    content: np.dtype[Any]


CAN_FACTORS = {"valve_velocity": 0.002, "start_s": 0.01}


def _frame(name: str, identifier: int, from_rig: bool, **signals: str) -> Frame:
    return Frame(name, identifier, from_rig, np.dtype([(signal, f"<{kind}") for signal, kind in signals.items()]))


_FLOATS = [*MEASURED, *METRICS]
FRAMES = [
    *(
        _frame(f"Values{first // 2 + 1}", 0x200 + first // 2, True, **dict.fromkeys(_FLOATS[first : first + 2], "f4"))
        for first in range(0, len(_FLOATS), 2)
    ),
    _frame("Identity", 0x21F, True, gap="u4"),
    # Last, so that a new counter means that the whole sample has come.
    _frame("Status", 0x220, True, counter="u2", code="u2", control="u1", ready="u1"),
    _frame("Command", 0x100, False, valve_velocity="i2", enable="u1", alive="u1"),
    _frame("Drive", 0x110, False, seed="u4", start_s="u4"),
    _frame("Scenario", 0x111, False, cycle="u1", start="u1", request="u1"),
    _frame("Diagnosis", 0x112, False, clear="u2"),
]
