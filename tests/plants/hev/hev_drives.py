"""Driving the hybrid under simple controllers."""

from functools import cache
from typing import NamedTuple

import numba
import numpy as np

from xilrl.plants.cycles.library import load_cycle
from xilrl.plants.hev.model import advance
from xilrl.plants.hev.optimum import least_fuel
from xilrl.plants.hev.plant import HevPlant
from xilrl.protocol.drive import Drive
from xilrl.protocol.job import Scenario

SIGNATURE = HevPlant.signature
WEIGHTS = np.array([term.weight * (1 if term.kind == "gain" else -1) for term in SIGNATURE.rewards])
COLUMNS = [
    *(item.name for item in (*SIGNATURE.observations, *SIGNATURE.rewards)),
    "reference",
    *HevPlant.trace_names,
]


class Log(NamedTuple):
    """`before` holds the readings that each step starts from, and `after` those that it ends with."""

    before: dict
    after: dict
    metrics: dict
    rewards: np.ndarray


def ramp(time_s, speed_kmh, grade_percent=0.0):
    return Drive(name="ramp", time_s=time_s, speed_kmh=speed_kmh, grade_percent=[grade_percent] * len(time_s))


@numba.njit
def _greediest(memory, trip, reading, first_reward):
    """Tries the actions on copies of the plant, and looks at nothing but the reward."""
    best, most = 0.0, -np.inf
    for torque in np.concatenate((np.arange(-48.0, 60, 4), np.arange(60.0, 201, 20))):
        tried = reading.copy()
        advance(memory.copy(), trip, np.array([torque]), tried)
        reward = (tried[first_reward : first_reward + len(WEIGHTS)] * WEIGHTS).sum()
        if reward > most:
            best, most = torque, reward
    return best


def drive(cycle, controller, **parameters):
    """`controller` is "reference", "greedy", one torque, or a torque for each step."""
    cycle = load_cycle(cycle) if isinstance(cycle, str) else cycle
    plant = HevPlant(**parameters)
    kernel, memory, trip, reading = plant.simulation(Scenario(drive=cycle))
    readings = [reading.copy()]
    for step in range(cycle.steps(1)):
        if not isinstance(controller, str):
            torque = controller[step] if np.ndim(controller) else controller
        elif controller == "greedy":
            torque = _greediest(memory, trip, reading, plant.columns.rewards.start)
        else:
            torque = reading[plant.columns.reference.start]
        kernel(memory, trip, np.array([torque], float), reading)
        readings.append(reading.copy())
    table = np.array(readings)
    before, after = (dict(zip(COLUMNS, rows.T, strict=True)) for rows in (table[:-1], table[1:]))
    return Log(before, after, plant.metrics(), table[1:, plant.columns.rewards] @ WEIGHTS)


cached_drive = cache(drive)


@cache
def optimum(cycle):
    return least_fuel(HevPlant(), load_cycle(cycle))


def random_torques(cycle, seed, hold_s=1):
    steps = load_cycle(cycle).steps(1)
    return np.repeat(np.random.default_rng(seed).uniform(-50, 200, steps), hold_s)[:steps]
