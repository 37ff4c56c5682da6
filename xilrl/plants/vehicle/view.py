"""What a report shows of any vehicle."""

from xilrl.protocol.view import TARGET_SPEED, Lane, Quantity

SPEED_LANE = Lane(signal="vehicle_speed", label="Vehicle speed", target=TARGET_SPEED)
TRIP_QUANTITIES = {
    "speed_error_kmh": Quantity(label="Mean speed error", unit="km/h", better="lower"),
    "distance_km": Quantity(label="Distance", unit="km"),
    "duration_s": Quantity(label="Duration", unit="s"),
}
