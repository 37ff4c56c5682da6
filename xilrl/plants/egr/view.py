"""What a report shows of the diesel."""

from xilrl.plants.vehicle.view import SPEED_LANE, TRIP_QUANTITIES
from xilrl.protocol.view import TARGET_SPEED, Lane, PlantView, Quantity, term_signal

VIEW = PlantView(
    quantities={
        "nox_g": Quantity(label="NOx", unit="g", better="lower"),
        "soot_g": Quantity(label="Soot", unit="g", better="lower"),
        "fuel_l": Quantity(label="Fuel", unit="L", better="lower"),
        "boost_error_kpa": Quantity(label="Mean boost shortfall", unit="kPa", better="lower"),
        **TRIP_QUANTITIES,
    },
    headline=("nox_g", "soot_g", "boost_error_kpa", "fuel_l"),
    trade_off=("nox_g", "soot_g"),
    lanes=(
        SPEED_LANE,
        Lane(signal="boost_error", label="Boost error, target minus actual"),
        Lane(signal="valve_position", label="EGR valve position", actuator=True),
        Lane(signal=term_signal("nox"), label="NOx"),
        Lane(signal=term_signal("soot"), label="Soot"),
        Lane(signal=term_signal("nox"), label="NOx so far, agent minus reference", balance_unit="g"),
        Lane(signal=term_signal("soot"), label="Soot so far, agent minus reference", balance_unit="g"),
        Lane(signal=term_signal("safety"), label="Correction by the launch limit", full_scale=1),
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
