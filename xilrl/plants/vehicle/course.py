"""A drive cycle as the table that a kernel reads, one row per tick."""

import numpy as np

from xilrl.plants.vehicle.parameters import Driver
from xilrl.protocol.drive import Drive
from xilrl.protocol.record import Floats

TARGET_SPEED, TARGET_ACCELERATION, SLOPE = range(3)
"""The columns: m/s, m/s² over the driver's preview, and the sine of the road's angle."""


def plan_course(drive: Drive, driver: Driver, tick_s: float) -> Floats:
    time_s = np.arange(drive.steps(tick_s) + 1) * tick_s
    speed = np.interp(time_s, drive.time_s, drive.speed_kmh / 3.6)
    # The window is centred one reaction time ahead, so that the pedal moves when the trace does.
    opens_s = time_s + driver.reaction_s - driver.preview_s / 2
    before, after = (np.interp(opens_s + s, drive.time_s, drive.speed_kmh / 3.6) for s in (0, driver.preview_s))
    slope = np.interp(time_s, drive.time_s, np.sin(np.arctan(drive.grade_percent / 100)))
    return np.column_stack([speed, (after - before) / driver.preview_s, slope])
