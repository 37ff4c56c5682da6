"""What the virtual diesel's rig file says beyond its signature: envelopes, trouble codes, and where to probe."""

from typing import Any

from xilrl.plants.egr.gap import DieselGap

_FINE_ENOUGH = 60  # With noise of this many resolution steps, three chance repeats come once in ten million samples.

_OBSERVATIONS: dict[str, dict[str, float]] = {
    "engine_speed": {"low": 0, "high": 8000, "trip_above": 5000},
    "boost": {"low": 20, "high": 500, "trip_above": 320},
    "boost_target": {"low": 20, "high": 500},
    "pedal": {"low": -5, "high": 105},
    "coolant_temperature": {"low": -50, "high": 200, "trip_above": 125},
    "gear": {"low": 0, "high": 7},
    "vehicle_speed": {"low": -5, "high": 300},
    "valve_position": {"low": -55, "high": 155},
}


def rig_file(gap: DieselGap, harmless: list[int]) -> dict[str, Any]:
    noisy = {name for name, sensor in gap.sensors if sensor.noise > _FINE_ENOUGH * sensor.resolution}
    return {
        "trouble_codes": {"harmless": harmless},
        "observations": {
            name: keys | {"frozen_after": 3} if name in noisy else keys for name, keys in _OBSERVATIONS.items()
        },
        "rewards": {name: {"low": -most, "high": most} for name, most in {"nox": 10, "soot": 10, "boost": 300}.items()},
        "actions": {"valve_velocity": {"response": "valve_position", "probe": 15}},
        "check": {"cycle": "wltc3b", "start_s": 1210},  # At speed, where an open valve cannot stall the engine
    }
