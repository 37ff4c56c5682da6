"""What a report shows of the hybrid."""

import numpy as np

from xilrl.plants.hev.engine import fuel_flow, full_load_torque
from xilrl.plants.hev.parameters import Engine
from xilrl.plants.vehicle.motion import RPM
from xilrl.plants.vehicle.view import SPEED_LANE, TRIP_QUANTITIES
from xilrl.protocol.view import TARGET_SPEED, Lane, OperatingMap, PlantView, Quantity

VIEW = PlantView(
    quantities={
        "fuel_l": Quantity(label="Fuel, corrected for charge", unit="L", better="lower"),
        "uncorrected_fuel_l": Quantity(label="Fuel burnt", unit="L"),
        "final_charge_percent": Quantity(label="Final charge", unit="%"),
        "charge_deviation_percent": Quantity(label="Largest charge deviation", unit="%"),
        **TRIP_QUANTITIES,
    },
    headline=("fuel_l", "final_charge_percent", "charge_deviation_percent"),
    trade_off=("charge_deviation_percent", "fuel_l"),
    lanes=(
        SPEED_LANE,
        Lane(signal="charge", label="State of charge"),
        Lane(signal="motor_torque_nm", label="Motor torque"),
        Lane(signal="engine_torque_nm", label="Engine torque"),
        Lane(signal="fuel_g_s", label="Fuel flow"),
        Lane(signal="fuel_g_s", label="Fuel burnt so far, agent minus reference", balance_unit="g"),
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


def fuel_map(engine: Engine) -> OperatingMap:
    """From the plant's own kernels, as plain Python: compiling them would take longer than the whole report."""
    flow_kg_s, most_nm = fuel_flow.py_func, full_load_torque.py_func  # type: ignore[attr-defined]
    rpm = np.linspace(engine.idle_rpm, engine.highest_rpm, 40)
    torque = np.linspace(0.02, 1.05, 30) * engine.peak_torque_nm
    g_per_kwh = np.array([[flow_kg_s(engine, n, m) * 3.6e9 / (n * m) for n in rpm * RPM] for m in torque])
    best = 5 * np.ceil(g_per_kwh.min() / 5 + 0.2)
    return OperatingMap(
        signals=("engine_speed_rpm", "engine_torque_nm"),
        quantities=(
            Quantity(label="Engine speed", unit="rpm"),
            Quantity(label="Engine torque", unit="Nm"),
            Quantity(label="consumption", unit="g/kWh"),
        ),
        x=rpm,
        y=torque,
        z=g_per_kwh,
        levels=tuple(float(best + above) for above in (0, 5, 15, 30, 60, 110, 210)),
        ceiling=np.array([most_nm(engine, n) for n in rpm * RPM]),
    )
