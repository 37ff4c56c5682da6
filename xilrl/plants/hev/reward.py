"""The reward terms that price fuel and charge. Fuel is in kg/s."""

from xilrl.jit import kernel
from xilrl.plants.hev.engine import FUEL_KG_PER_L
from xilrl.plants.hev.equivalence import charge_as_fuel, charge_as_fuel_flat
from xilrl.plants.hev.powertrain import Split, charge_after, split_for
from xilrl.plants.hev.signature import FREE_PERCENT, SAMPLE_TIME_S
from xilrl.plants.hev.trip import SPEED, demand_at
from xilrl.plants.memory import Fields
from xilrl.protocol.record import Floats

_GALLON_EQUIVALENT = 3.785412 * FUEL_KG_PER_L / 33.7 / 3.6e6  # kg/J: the EPA counts 33.7 kWh as a gallon.


@kernel
def fuel_saving(p: Fields, trip: Floats, row: int, charge: float, split: Split) -> float:
    """The fuel burnt and the equivalent of the charge used in this step, against a passive hybrid's.

    That one drives on its engine, regenerates, and is always at its target charge. Its cost depends on the
    trip alone: it takes most of the cycle's noise out of the reward, and changes no ranking.
    """
    before, after = trip[row, SPEED], trip[row + 1, SPEED]
    used = charge_as_fuel(p, charge, before) - charge_as_fuel(p, charge_after(p, charge, split), after)
    target = p.battery.target_percent / 100
    passive = split_for(p, demand_at(trip, row), target, 0.0)
    passive_used = charge_as_fuel_flat(p, target, before) - charge_as_fuel_flat(
        p, charge_after(p, target, passive), after
    )
    return passive.fuel_flow - split.fuel_flow + (passive_used - used) / SAMPLE_TIME_S


@kernel
def deviation_percent(p: Fields, charge: float) -> float:
    return float(abs(charge * 100 - p.battery.target_percent))


@kernel
def charge_drift(p: Fields, before: float, after: float) -> float:
    """The step up a wall at the band's edge. It is felt at once, and paid back on the way down."""
    height_before = max(deviation_percent(p, before) - FREE_PERCENT, 0.0) ** 2
    height_after = max(deviation_percent(p, after) - FREE_PERCENT, 0.0) ** 2
    return height_after - height_before


@kernel
def equivalent_fuel(split: Split) -> float:
    """The paper's equation 5, which takes a joule of electricity for a joule of fuel."""
    return split.fuel_flow + _GALLON_EQUIVALENT * split.electric_power
