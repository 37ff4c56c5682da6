"""The least fuel on which the hybrid can drive a known cycle, by dynamic programming over its charge."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from xilrl.errors import XilrlError
from xilrl.jit import entry_point, kernel
from xilrl.plants.blocks import clamp
from xilrl.plants.hev import battery
from xilrl.plants.hev.engine import FUEL_KG_PER_L
from xilrl.plants.hev.equivalence import charge_as_fuel
from xilrl.plants.hev.plant import HevPlant
from xilrl.plants.hev.powertrain import candidate_torque, charge_after, split_at, split_for, torque_range
from xilrl.plants.hev.signature import SAMPLE_TIME_S
from xilrl.plants.hev.state import MEMORY, blank_memory
from xilrl.plants.hev.trip import SOURCES, Demand, demand_at, plan_trip
from xilrl.plants.memory import Fields
from xilrl.protocol.drive import Drive
from xilrl.protocol.record import Floats

_COARSENING = 4


class Optimum(NamedTuple):
    fuel_l: float
    """Corrected for the final charge, as the plant's metric of that name."""
    grid_error_l: float
    """How far `fuel_l` moves when both grids are made four times coarser."""
    motor_torque_nm: Floats
    """The best action at each step."""
    charge_percent: Floats
    """The charge before each step and after the last."""


def least_fuel(plant: HevPlant, drive: Drive, *, charge_steps: int = 1600, torque_steps: int = 24) -> Optimum:
    """The optimum from the target charge, free to use all the charge that the battery allows.

    `charge_steps` divide that range, and `torque_steps` the motor's range on each side of zero.
    """
    if min(charge_steps, torque_steps) < _COARSENING:
        raise XilrlError(f"charge_steps and torque_steps must be {_COARSENING} or more")
    memory, trip = blank_memory(plant.parameters).view(np.uint8), plan_trip(plant.parameters, drive)
    fuel, torques, charges = _solve(memory, trip, charge_steps, torque_steps)
    coarse, _, _ = _solve(memory, trip, charge_steps // _COARSENING, torque_steps // _COARSENING)
    return Optimum(fuel / FUEL_KG_PER_L, abs(coarse - fuel) / FUEL_KG_PER_L, torques, charges * 100)


@kernel
def _interpolate(p: Fields, to_go: Floats, charge: float) -> float:
    per_percent = (len(to_go) - 1) / (p.battery.highest_percent - p.battery.lowest_percent)
    position = clamp((charge * 100 - p.battery.lowest_percent) * per_percent, 0.0, len(to_go) - 1.0)
    point = min(int(position), len(to_go) - 2)
    return float(to_go[point] + (to_go[point + 1] - to_go[point]) * (position - point))


@kernel
def _fuel_from(p: Fields, demand: Demand, charge: float, torque: float, to_go: Floats) -> float:
    """This step's fuel under an action, and the least for all steps after it."""
    split = split_for(p, demand, charge, torque)
    return split.fuel_flow * SAMPLE_TIME_S + _interpolate(p, to_go, charge_after(p, charge, split))


@kernel
def _step_back(p: Fields, demand: Demand, charges: Floats, steps: int, later: Floats, now: Floats) -> None:
    """Bellman's equation at every charge of the grid."""
    lowest, highest = torque_range(p, demand)
    # The ends of the range, cut back by the battery where it must.
    for point, charge in enumerate(charges):
        now[point] = _fuel_from(p, demand, charge, lowest, later)
        if highest > lowest:
            now[point] = min(now[point], _fuel_from(p, demand, charge, highest, later))
    if highest == lowest:
        return
    # Between them a split does not depend on the charge, so each is worked out once.
    splits = [split_at(p, demand, candidate_torque(lowest, highest, i, steps)) for i in range(1 - steps, steps)]
    for point, charge in enumerate(charges):
        open_circuit = battery.open_circuit_voltage(p.battery, charge)
        least, most = battery.power_range(p.battery, charge)
        for split in splits:
            if least <= split.electric_power <= most:
                current = battery.current_for(p.battery, open_circuit, split.electric_power)
                rest = _interpolate(p, later, battery.charge_after(p.battery, charge, current))
                now[point] = min(now[point], split.fuel_flow * SAMPLE_TIME_S + rest)


@kernel
def _best_torque(p: Fields, demand: Demand, charge: float, steps: int, later: Floats) -> float:
    lowest, highest = torque_range(p, demand)
    best, least = 0.0, math.inf
    for index in range(-steps, steps + 1):
        torque = candidate_torque(lowest, highest, index, steps)
        fuel = _fuel_from(p, demand, charge, torque, later)
        if fuel < least:
            best, least = torque, fuel
    return best if demand.force > 0 else 0.0


@entry_point(*SOURCES)
def _solve(
    memory: NDArray[np.uint8], trip: Floats, charge_steps: int, torque_steps: int
) -> tuple[float, Floats, Floats]:
    p = memory.view(MEMORY)[0]["parameters"]
    steps = len(trip) - 1
    grid, to_go = np.zeros(charge_steps + 1), np.zeros((steps + 1, charge_steps + 1))
    span = p.battery.highest_percent - p.battery.lowest_percent
    for point in range(len(grid)):
        grid[point] = (p.battery.lowest_percent + span * point / charge_steps) / 100
        to_go[steps, point] = -charge_as_fuel(p, grid[point])
    for row in range(steps - 1, -1, -1):
        _step_back(p, demand_at(trip, row), grid, torque_steps, to_go[row + 1], to_go[row])

    torques, charges = np.zeros(steps), np.zeros(steps + 1)
    charges[0] = p.battery.target_percent / 100
    for row in range(steps):
        demand = demand_at(trip, row)
        torques[row] = _best_torque(p, demand, charges[row], torque_steps, to_go[row + 1])
        charges[row + 1] = charge_after(p, charges[row], split_for(p, demand, charges[row], torques[row]))
    return _interpolate(p, to_go[0], charges[0]), torques, charges
