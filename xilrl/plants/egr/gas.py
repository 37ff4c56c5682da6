"""Properties of air, exhaust gas and diesel fuel, and the factors that turn named units into SI."""

import math

from xilrl.jit import kernel

GAS_CONSTANT = 287.0  # J/(kg K)
AIR_HEAT_CAPACITY = 1005.0  # J/(kg K)
EXHAUST_HEAT_CAPACITY = 4 * GAS_CONSTANT  # A ratio of specific heats of 4/3.
AIR_OXYGEN = 0.2314  # By mass.
AIR_OXYGEN_PERCENT = 20.95  # By volume.
OXYGEN_PER_FUEL = 14.5 * AIR_OXYGEN
HEATING_VALUE = 42.7e6  # J/kg
FUEL_KG_PER_L = 0.835

KELVIN = 273.15
KPA = 1e3
LITRE = 1e-3
CM2 = 1e-4
MM = 1e-3

_CRITICAL_DROP = 0.47  # Share of the upstream pressure at which a nozzle chokes.
_LAMINAR_DROP = 1e-3  # Below this share the flow is linear in the drop, which keeps its slope finite.


@kernel
def oxygen_percent(mass_fraction: float) -> float:
    return mass_fraction * (AIR_OXYGEN_PERCENT / AIR_OXYGEN)


@kernel
def conductance(area: float, upstream: float, downstream: float, temperature: float) -> float:
    """Mass flow per pressure drop of a nozzle, with the usual ellipse for the flow function."""
    drop = max(1 - downstream / upstream, _LAMINAR_DROP)
    subsonic = min(drop, _CRITICAL_DROP)
    return area * math.sqrt(2 * subsonic * (1 - subsonic / (2 * _CRITICAL_DROP)) / (GAS_CONSTANT * temperature)) / drop
