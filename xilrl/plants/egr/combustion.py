"""The cylinders: breathing, torque, heat and engine-out emissions."""

import math

from xilrl.jit import kernel
from xilrl.plants.blocks import clamp
from xilrl.plants.egr.gas import (
    AIR_OXYGEN_PERCENT,
    EXHAUST_HEAT_CAPACITY,
    GAS_CONSTANT,
    HEATING_VALUE,
    KELVIN,
    KPA,
    LITRE,
    oxygen_percent,
)
from xilrl.plants.memory import Fields
from xilrl.plants.vehicle.motion import RPM

CYCLE = 4 * math.pi  # Crank angle of one four-stroke cycle.
LEANEST = 20.0  # The air ratio that stands for no fuel.
_EXHAUST_HEAT_SHARE = 0.28
_COOLANT_HEAT_SHARE = 0.28
_LN2 = math.log(2)


@kernel
def cylinder_conductance(engine: Fields, speed: float, intake_temperature: float) -> float:
    """Mass flow into the cylinders per intake pressure."""
    swept = engine.volumetric_efficiency * engine.displacement_l * LITRE * speed / CYCLE
    return float(swept / (GAS_CONSTANT * intake_temperature))


@kernel
def coldness(engine: Fields, coolant_temperature: float) -> float:
    """0 with the thermostat open, 1 at 70 K below that."""
    return float(max(engine.thermostat_c + KELVIN - coolant_temperature, 0.0) / 70)


@kernel
def mean_torque(engine: Fields, mean_effective_pressure: float) -> float:
    return float(mean_effective_pressure * engine.displacement_l * LITRE / CYCLE)


@kernel
def friction_torque(engine: Fields, speed: float, coolant_temperature: float) -> float:
    warm = (engine.friction_kpa + engine.friction_kpa_per_krpm * speed / (1000 * RPM)) * KPA
    rubbing = mean_torque(engine, warm * (1 + 0.6 * coldness(engine, coolant_temperature) ** 2))
    return float(rubbing + engine.accessory_power_w / max(speed, engine.idle_rpm * RPM))


@kernel
def full_load_torque(engine: Fields, speed: float) -> float:
    """Rises from 60 % of the peak at 1000 rpm to all of it at 1500, and falls with the rated power."""
    rising = clamp(0.6 + 0.4 * (speed / RPM - 1000) / 500, 0.45, 1.0)
    return float(min(engine.peak_torque_nm * rising, engine.rated_power_kw * 1000 / speed))


@kernel
def burnt_share(engine: Fields, oxygen: float) -> float:
    """Combustion breaks down when the charge is too diluted."""
    ratio: float = engine.misfire_oxygen_percent / max(oxygen_percent(oxygen), 1.0)
    return 1 / (1 + ratio**16)


@kernel
def indicated_torque(engine: Fields, burnt_per_cycle: float, air_ratio: float) -> float:
    """A charge near the smoke limit burns late and loses a few percent."""
    efficiency = engine.indicated_efficiency * (1 - 0.12 / max(air_ratio, 1.0) ** 3)
    return float(burnt_per_cycle * HEATING_VALUE * efficiency / CYCLE)


@kernel
def exhaust_temperature(charge_temperature: float, charge_flow: float, burnt_flow: float) -> float:
    heat = _EXHAUST_HEAT_SHARE * HEATING_VALUE * burnt_flow
    return charge_temperature + 45 + heat / (EXHAUST_HEAT_CAPACITY * (charge_flow + burnt_flow))


@kernel
def coolant_heating(engine: Fields, burnt_flow: float, temperature: float, ambient: float) -> float:
    """In K/s. The block loses 12 W/K, and the thermostat opens the radiator by 8 kW/K."""
    loss = 12 * (temperature - ambient) + 8000 * max(temperature - KELVIN - engine.thermostat_c, 0.0)
    return float((_COOLANT_HEAT_SHARE * HEATING_VALUE * burnt_flow - loss) / (engine.thermal_mass_kj_per_k * 1000))


@kernel
def fresh_air_nox_index(emissions: Fields, load: float, speed: float, cold: float) -> float:
    """Grams of NOx per kilogram of fuel without EGR: more with a hotter flame and more time."""
    return float(emissions.nox_g_per_kg * (1 + 1.3 * load) * math.sqrt(2000 * RPM / speed) / (1 + 0.35 * cold))


@kernel
def nox_index(emissions: Fields, fresh_air_index: float, oxygen: float) -> float:
    dilution = AIR_OXYGEN_PERCENT - oxygen_percent(oxygen)
    return fresh_air_index * math.exp(-_LN2 * dilution / emissions.nox_halving_oxygen_percent)


@kernel
def soot_index(emissions: Fields, air_ratio: float, oxygen: float) -> float:
    """Grams of soot per kilogram of fuel: formed where air is short, and left where oxygen is."""
    smoke = emissions.soot_smoke_g_per_kg * math.exp((1.2 - max(air_ratio, 1.0)) / emissions.soot_lambda_scale)
    dilution = AIR_OXYGEN_PERCENT - oxygen_percent(oxygen)
    return float(emissions.soot_lean_g_per_kg + smoke) * math.exp(
        _LN2 * dilution / emissions.soot_doubling_oxygen_percent
    )
