"""Sensor faults, and the flag for inputs outside the trained region."""

from itertools import groupby
from typing import get_args

from xilrl.protocol.signature import Signature
from xilrl.reports.blocks import Cell, Section, Table, counted, number, percent, share
from xilrl.runs.score import relative_change
from xilrl.verification.result import Verification
from xilrl.verification.sensors import NOISE, OFFSET, ONSET, Kind, SensorFault


def sensors_section(result: Verification, signature: Signature) -> Section:
    if not (faults := result.sensor_faults):
        return Section("Sensor faults", "The agent finishes no scenario with sound sensors, so none was tried.")
    text = (
        f"From {share(ONSET)} of the episode on, one sensor is stuck, reads {share(OFFSET)} of its range too high or "
        f"too low, or has noise of {share(NOISE)} of its range. Each cell has the change in the agent's true return, "
        "and whether the range flag catches the fault. The agent stays in control whatever the flag says."
    )
    if result.reference:
        text += (
            " The reference has no figures here: it reads the plant's own state, which these faults do not reach, so "
            "it would seem immune. Your real controller is not."
        )
    if signature.is_residual:
        text += " The same goes for the output that the agent corrects, so these figures flatter it."
    rows = [[Cell(sensor), *map(_cell, own)] for sensor, own in groupby(faults, lambda fault: fault.sensor)]
    caption = f"On {counted(faults[0].scenarios, 'scenario')}. The flag sees only values outside the trained region."
    return Section(
        "Sensor faults", text, tables=[Table(["Sensor", *map(str.capitalize, get_args(Kind))], rows, caption)]
    )


def _cell(fault: SensorFault) -> Cell:
    caught = {0: "not caught", fault.scenarios: "caught"}.get(fault.caught, f"caught in {fault.caught}")
    if fault.failures or fault.mean_return is None or fault.sound_return is None:
        return Cell(f"fails in {fault.failures}", caught, "bad", -1e30)
    if (change := relative_change(fault.mean_return, fault.sound_return)) is None:
        return Cell(f"{number(fault.mean_return)} vs 0", caught, value=fault.mean_return)
    return Cell(percent(change), caught, value=change)


def flag_section(result: Verification) -> Section:
    flag = result.range_flag
    text = (
        "An export flags an input outside the region that training covered, so that its caller can hand back to the "
        f"series controller. With sound sensors that happens in {share(flag.share)} of the steps, and in "
        f"{flag.scenarios} of {result.scenarios} scenarios."
    )
    text += " This run has no record of that region, so the declared ranges stand in." * (not flag.recorded)
    rows = [[Cell(name), Cell(share(part), value=part)] for name, part in flag.by_signal.items()]
    return Section("Range flag", text, tables=[Table(["Input", "Flagged steps"], rows)])
