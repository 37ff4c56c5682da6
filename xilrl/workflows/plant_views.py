"""How reports and trace files present the built-in plants."""

import numpy as np

from xilrl.config.schema import Config
from xilrl.plants.egr import signature as egr
from xilrl.plants.hev import signature as hev
from xilrl.plants.hev.engine import fuel_flow, full_load_torque
from xilrl.plants.hev.parameters import Engine, HevParameters
from xilrl.plants.vehicle.motion import RPM
from xilrl.protocol.signature import Signature
from xilrl.reports.view import LOWER, Lane, OperatingMap, PlantView, Quantity, view_from_signature
from xilrl.runs.signals import TARGET_SPEED, term_signal

_SPEED = Lane("vehicle_speed", "Vehicle speed", target=TARGET_SPEED)
_TRIP = {
    "speed_error_kmh": Quantity("Mean speed error", "km/h", LOWER),
    "distance_km": Quantity("Distance", "km"),
    "duration_s": Quantity("Duration", "s"),
}

DIESEL = PlantView(
    quantities={
        "nox_g": Quantity("NOx", "g", LOWER),
        "soot_g": Quantity("Soot", "g", LOWER),
        "fuel_l": Quantity("Fuel", "L", LOWER),
        "boost_error_kpa": Quantity("Mean boost shortfall", "kPa", LOWER),
        **_TRIP,
    },
    headline=("nox_g", "soot_g", "boost_error_kpa", "fuel_l"),
    trade_off=("nox_g", "soot_g"),
    lanes=(
        _SPEED,
        Lane("boost_error", "Boost error, target minus actual"),
        Lane("valve_position", "EGR valve position", actuator=True),
        Lane(term_signal("nox"), "NOx"),
        Lane(term_signal("soot"), "Soot"),
        Lane(term_signal("nox"), "NOx so far, agent minus reference", balance_unit="g"),
        Lane(term_signal("soot"), "Soot so far, agent minus reference", balance_unit="g"),
        Lane(term_signal("safety"), "Correction by the launch limit", reach=1),
    ),
    trace_units={
        TARGET_SPEED: "km/h",
        "torque_nm": "Nm",
        "egr_rate_percent": "%",
        "intake_oxygen_percent": "%",
        "air_ratio": "",
        "exhaust_pressure_kpa": "kPa",
        "turbo_speed_krpm": "krpm",
        "vane_opening_percent": "%",
        "fuel_g_s": "g/s",
    },
)

HYBRID = PlantView(
    quantities={
        "fuel_l": Quantity("Fuel, corrected for charge", "L", LOWER),
        "uncorrected_fuel_l": Quantity("Fuel burnt", "L"),
        "final_charge_percent": Quantity("Final charge", "%"),
        "charge_deviation_percent": Quantity("Largest charge deviation", "%"),
        **_TRIP,
    },
    headline=("fuel_l", "final_charge_percent", "charge_deviation_percent"),
    trade_off=("charge_deviation_percent", "fuel_l"),
    lanes=(
        _SPEED,
        Lane("charge", "State of charge"),
        Lane("motor_torque_nm", "Motor torque"),
        Lane("engine_torque_nm", "Engine torque"),
        Lane("fuel_g_s", "Fuel flow"),
        Lane("fuel_g_s", "Fuel burnt so far, agent minus reference", balance_unit="g"),
    ),
    trace_units={
        TARGET_SPEED: "km/h",
        "mode": "",
        "motor_torque_nm": "Nm",
        "engine_torque_nm": "Nm",
        "engine_speed_rpm": "rpm",
        "fuel_g_s": "g/s",
        "battery_power_kw": "kW",
        "battery_current_a": "A",
    },
)


def view_of(config: Config, signature: Signature) -> PlantView:
    """By the signature, so that a rig or an FMU with the diesel's signals is shown as the diesel."""
    if not signature.mismatches(egr.SIGNATURE):
        return DIESEL
    if config.plant.name == "hev":
        engine = HevParameters.parse(config.plant.parameters, "plant.parameters").engine
        return HYBRID._replace(operating_map=_fuel_map(engine))
    return view_from_signature(signature, config.reward) if signature.mismatches(hev.SIGNATURE) else HYBRID


def _fuel_map(engine: Engine) -> OperatingMap:
    """From the plant's own kernels, as plain Python: compiling them would take longer than the whole report."""
    flow_kg_s, most_nm = fuel_flow.py_func, full_load_torque.py_func  # type: ignore[attr-defined]
    rpm = np.linspace(engine.idle_rpm, engine.highest_rpm, 40)
    torque = np.linspace(0.02, 1.05, 30) * engine.peak_torque_nm
    g_per_kwh = np.array([[flow_kg_s(engine, n, m) * 3.6e9 / (n * m) for n in rpm * RPM] for m in torque])
    best = 5 * np.ceil(g_per_kwh.min() / 5 + 0.2)
    return OperatingMap(
        signals=("engine_speed_rpm", "engine_torque_nm"),
        quantities=(Quantity("Engine speed", "rpm"), Quantity("Engine torque", "Nm"), Quantity("consumption", "g/kWh")),
        x=rpm,
        y=torque,
        z=g_per_kwh,
        levels=tuple(float(best + above) for above in (0, 5, 15, 30, 60, 110, 210)),
        ceiling=np.array([most_nm(engine, n) for n in rpm * RPM]),
    )
