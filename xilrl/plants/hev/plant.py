"""The hybrid as a plant."""

from typing import Any

import numpy as np

from xilrl.plants.compiled import CompiledPlant, Simulation
from xilrl.plants.cycles.library import load_cycle
from xilrl.plants.hev.parameters import HevParameters
from xilrl.plants.hev.signature import SAMPLE_TIME_S, SIGNATURE
from xilrl.protocol.job import Scenario
from xilrl.protocol.view import PlantView


class HevPlant(CompiledPlant):
    signature = SIGNATURE
    episode_steps = 600
    default_cycle = "wltc3b"
    trace_names = (
        *("target_speed_kmh", "mode", "motor_torque_nm", "engine_torque_nm", "engine_speed_rpm"),
        *("fuel_g_s", "battery_power_kw", "battery_current_a"),
    )

    def __init__(self, **parameters: Any) -> None:
        self.parameters = HevParameters.parse(parameters, "plant.parameters")

    def simulation(self, scenario: Scenario) -> Simulation:
        # Imported here, so that reading the signature does not wait for numba.
        from xilrl.plants.hev.model import advance
        from xilrl.plants.hev.state import blank_memory
        from xilrl.plants.hev.trip import plan_trip

        self._trip = plan_trip(self.parameters, scenario.drive or load_cycle(self.default_cycle))
        record = blank_memory(self.parameters)
        self._state = record["state"][0]
        self._state["charge"] = self._first_charge_percent(scenario) / 100
        memory, reading = record.view(np.uint8), np.zeros(self.columns.traces.stop)
        advance(memory, self._trip, np.zeros(1), reading)
        return Simulation(advance, memory, self._trip, reading)

    def _first_charge_percent(self, scenario: Scenario) -> float:
        battery = self.parameters.battery
        spread = battery.training_spread_percent if scenario.purpose == "train" else 0.0
        lowest = max(battery.target_percent - spread, battery.lowest_percent)
        highest = min(battery.target_percent + spread, battery.highest_percent)
        return float(np.random.default_rng(scenario.seed).uniform(lowest, highest))

    def report_view(self) -> PlantView:
        from xilrl.plants.hev.view import VIEW, fuel_map

        return VIEW.replace(operating_map=fuel_map(self.parameters.engine))

    def metrics(self) -> dict[str, float]:
        from xilrl.plants.hev.engine import FUEL_KG_PER_L
        from xilrl.plants.hev.trip import DISTANCE, SPEED_ERROR_INTEGRAL

        state, now = self._state, self._trip[int(self._state["row"])]
        duration_s = float(state["row"] * SAMPLE_TIME_S)
        return {
            "fuel_l": float(state["corrected_fuel"] / FUEL_KG_PER_L),
            "uncorrected_fuel_l": float(state["fuel"] / FUEL_KG_PER_L),
            "final_charge_percent": float(state["charge"] * 100),
            "charge_deviation_percent": float(state["largest_deviation"] * 100),
            "speed_error_kmh": float(now[SPEED_ERROR_INTEGRAL] * 3.6 / max(duration_s, SAMPLE_TIME_S)),
            "distance_km": float(now[DISTANCE] / 1000),
            "duration_s": duration_s,
        }
