"""The whole hybrid, one sample time at a time."""

import math

import numpy as np
from numpy.typing import NDArray

from xilrl.jit import entry_point, kernel
from xilrl.plants.compiled import RUNNING, TRUNCATED
from xilrl.plants.hev.battery import current_for, open_circuit_voltage, terminal_voltage
from xilrl.plants.hev.driveline import rear_ratio
from xilrl.plants.hev.equivalence import charge_as_fuel
from xilrl.plants.hev.powertrain import Split, charge_after, mode, split_for
from xilrl.plants.hev.reference import adapt, reference_motor_torque
from xilrl.plants.hev.reward import charge_drift, deviation_percent, equivalent_fuel, fuel_saving
from xilrl.plants.hev.signature import BAND_PERCENT, SAMPLE_TIME_S
from xilrl.plants.hev.state import MEMORY
from xilrl.plants.hev.trip import SOURCES, SPEED, WANTED_SPEED, demand_at
from xilrl.plants.memory import Fields
from xilrl.plants.vehicle.motion import KMH, RPM
from xilrl.protocol.record import Floats


@kernel
def _step(p: Fields, s: Fields, trip: Floats, wanted_torque: float) -> tuple[Split, float, float]:
    """Returns the split, the battery's current and the fuel saving."""
    row, charge = int(s.row), s.charge
    split = split_for(p, demand_at(trip, row), charge, 0.0 if math.isnan(wanted_torque) else wanted_torque)
    s.row += 1
    s.charge = charge_after(p, charge, split)
    s.fuel += split.fuel_flow * SAMPLE_TIME_S
    s.corrected_fuel += split.fuel_flow * SAMPLE_TIME_S + charge_as_fuel(p, charge) - charge_as_fuel(p, s.charge)
    adapt(p, s)
    current = current_for(p.battery, open_circuit_voltage(p.battery, charge), split.electric_power)
    return split, current, fuel_saving(p, trip, row, charge, split)


@entry_point(*SOURCES)
def advance(memory: NDArray[np.uint8], trip: Floats, action: Floats, reading: Floats) -> int:
    """The plant's kernel. Its first call, and any beyond the trip's end, only takes a reading."""
    record = memory.view(MEMORY)[0]
    p, s = record["parameters"], record["state"]
    split, current, saving = Split(0.0, 0.0, 0.0, p.engine.idle_rpm * RPM, 0.0), 0.0, 0.0
    charge_before = s.charge
    if s.started and s.row < len(trip) - 1:
        split, current, saving = _step(p, s, trip, action[0])
    s.started = True

    row = int(s.row)
    demand, deviation = demand_at(trip, row), deviation_percent(p, s.charge)
    s.largest_deviation = max(s.largest_deviation, deviation / 100)
    values = (
        # The observations
        demand.force * p.vehicle.tyre_radius_m,
        s.charge * 100,
        terminal_voltage(p.battery, open_circuit_voltage(p.battery, s.charge), current),
        demand.gear,
        trip[row, SPEED] * rear_ratio(p.vehicle) / RPM,
        trip[row, SPEED] / KMH,
        # The reward terms
        saving * 1000,
        charge_drift(p, charge_before, s.charge),
        max(deviation - BAND_PERCENT, 0.0),
        1.0,
        deviation if deviation <= BAND_PERCENT else 0.0,
        deviation if deviation > BAND_PERCENT else 0.0,
        equivalent_fuel(split) * 1000,
        reference_motor_torque(p, s, demand),
        # The traces
        trip[row, WANTED_SPEED] / KMH,
        float(mode(split)),
        split.motor_torque,
        split.engine_torque,
        split.engine_speed / RPM,
        split.fuel_flow * 1000,
        split.electric_power / 1000,
        current,
    )
    for column in range(len(values)):
        reading[column] = values[column]
    return TRUNCATED if row == len(trip) - 1 else RUNNING
