"""The diesel as a plant."""

from typing import Any

import numpy as np

from xilrl.plants.compiled import CompiledPlant, Simulation
from xilrl.plants.cycles.library import load_cycle
from xilrl.plants.egr.parameters import EgrParameters
from xilrl.plants.egr.signature import SIGNATURE
from xilrl.plants.egr.view import VIEW
from xilrl.plants.gap import Tables
from xilrl.plants.memory import fill
from xilrl.plants.plant import Plant
from xilrl.plants.vehicle.course import plan_course
from xilrl.protocol.job import Scenario
from xilrl.protocol.record import Floats
from xilrl.protocol.view import PlantView

SETTLING_STEPS = 25


class EgrPlant(CompiledPlant):
    signature = SIGNATURE
    episode_steps = 1500
    default_cycle = "wltc3b"
    failure = "the engine stalled"
    trace_names = (
        *("target_speed_kmh", "torque_nm", "egr_rate_percent", "intake_oxygen_percent", "air_ratio"),
        *("exhaust_pressure_kpa", "turbo_speed_krpm", "vane_opening_percent", "fuel_g_s"),
    )

    def __init__(self, **parameters: Any) -> None:
        self.parameters = EgrParameters.parse(parameters, "plant.parameters")

    def simulation(self, scenario: Scenario) -> Simulation:
        # Imported here, so that reading the signature does not wait for numba.
        from xilrl.plants.egr.gas import KELVIN
        from xilrl.plants.egr.model import advance
        from xilrl.plants.egr.state import MEMORY, TICK_S

        drive = scenario.drive or load_cycle(self.default_cycle)
        course = plan_course(drive, self.parameters.driver, TICK_S)
        record = np.zeros(1, MEMORY)
        fill(record["parameters"], self.parameters)
        self.state = state = record["state"][0]
        coolant = self._coolant_c(drive.offset_s, scenario.seed) + KELVIN
        memory, reading = record.view(np.uint8), np.zeros(self.columns.traces.stop)

        # The air path settles under the reference controller, on a road that holds the first speed.
        held = self.held_course(course)
        for _ in range(SETTLING_STEPS):
            state["engine"]["coolant_temperature"] = coolant
            advance(memory, held, reading[self.columns.reference].copy(), reading)
        self.forget_totals()
        return Simulation(advance, memory, course, reading)

    def report_view(self) -> PlantView:
        return VIEW

    def on_a_rig(self, gap: Tables) -> tuple[Plant, Tables]:
        from xilrl.plants.egr.gap import split_gap
        from xilrl.plants.egr.rig import DieselRig

        own, rest = split_gap(gap, self.parameters)
        return DieselRig(own), rest

    @staticmethod
    def held_course(course: Floats) -> Floats:
        held: Floats = course[:1] * [1, 0, 1]
        return held

    def forget_totals(self) -> None:
        self.state["total"] = 0
        for name in ("time", "distance", "speed_error_integral"):
            self.state["motion"][name] = 0

    def _coolant_c(self, offset_s: float, seed: int) -> float:
        """A segment from the middle of a cycle starts as warm as some way of driving would have left it."""
        cold, warm = self.parameters.ambient.temperature_c, self.parameters.engine.thermostat_c
        warm_up_s = np.random.default_rng(seed).uniform(500, 1200)
        return warm if self.parameters.engine.start_warm else cold + (warm - cold) * min(offset_s / warm_up_s, 1)

    def metrics(self) -> dict[str, float]:
        from xilrl.plants.egr.gas import FUEL_KG_PER_L, KPA

        total, motion = self.state["total"], self.state["motion"]
        duration_s = max(motion["time"], 1e-9)
        return {
            "nox_g": float(total["nox"] * 1000),
            "soot_g": float(total["soot"] * 1000),
            "fuel_l": float(total["fuel"] / FUEL_KG_PER_L),
            "boost_error_kpa": float(total["boost_deficit"] / KPA / duration_s),
            "speed_error_kmh": float(motion["speed_error_integral"] * 3.6 / duration_s),
            "distance_km": float(motion["distance"] / 1000),
            "duration_s": round(float(motion["time"]), 6),
        }
