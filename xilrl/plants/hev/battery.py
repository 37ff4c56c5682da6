"""The battery: an open-circuit voltage behind a resistance. Positive current and power discharge it."""

import math

from xilrl.jit import kernel
from xilrl.plants.hev.parameters import VOLTAGE_POINTS
from xilrl.plants.hev.signature import SAMPLE_TIME_S
from xilrl.plants.memory import Fields


@kernel
def capacity(battery: Fields) -> float:
    """In coulombs."""
    return float(battery.capacity_ah * 3600)


@kernel
def resistance(battery: Fields) -> float:
    return float(battery.cells * battery.cell_resistance_ohm)


@kernel
def open_circuit_voltage(battery: Fields, charge: float) -> float:
    position = charge * (VOLTAGE_POINTS - 1)
    point = min(int(position), VOLTAGE_POINTS - 2)
    below, above = battery.cell_open_circuit_v[point], battery.cell_open_circuit_v[point + 1]
    return float(battery.cells * (below + (above - below) * (position - point)))


@kernel
def terminal_voltage(battery: Fields, open_circuit: float, current: float) -> float:
    return open_circuit - resistance(battery) * current


@kernel
def current_for(battery: Fields, open_circuit: float, power: float) -> float:
    """The smaller root of `power = (open_circuit - resistance * current) * current`."""
    discriminant = max(open_circuit**2 - 4 * resistance(battery) * power, 0.0)
    return 2 * power / (open_circuit + math.sqrt(discriminant))


@kernel
def charge_after(battery: Fields, charge: float, current: float) -> float:
    return charge - current * (SAMPLE_TIME_S / capacity(battery))


@kernel
def power_range(battery: Fields, charge: float) -> tuple[float, float]:
    """The least and the most power that keep current, voltage and charge within their limits for a step."""
    open_circuit = open_circuit_voltage(battery, charge)
    amperes_per_charge = capacity(battery) / SAMPLE_TIME_S
    # Below half the open-circuit voltage, more current would give less power.
    lowest_voltage = max(battery.cells * battery.cell_lowest_v, open_circuit / 2)
    giving = min(
        battery.discharge_limit_a,
        (open_circuit - lowest_voltage) / resistance(battery),
        (charge - battery.lowest_percent / 100) * amperes_per_charge,
    )
    taking = min(
        battery.charge_limit_a,
        (battery.cells * battery.cell_highest_v - open_circuit) / resistance(battery),
        (battery.highest_percent / 100 - charge) * amperes_per_charge,
    )
    least, most = -max(taking, 0.0), max(giving, 0.0)
    return (
        least * terminal_voltage(battery, open_circuit, least),
        most * terminal_voltage(battery, open_circuit, most),
    )
