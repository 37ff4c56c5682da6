"""The battery's charge as fuel, by an equivalence factor. The corrected fuel and the default reward rest on it."""

from xilrl.jit import kernel
from xilrl.plants.hev.battery import capacity, open_circuit_voltage
from xilrl.plants.hev.engine import HEATING_VALUE
from xilrl.plants.memory import Fields


@kernel
def _full_energy(p: Fields) -> float:
    """Joules per unit of charge, near the target."""
    return capacity(p.battery) * open_circuit_voltage(p.battery, p.battery.target_percent / 100)


@kernel
def _surplus(p: Fields, charge: float, speed: float) -> float:
    coming = p.charge_price.kinetic_share * p.vehicle.mass_kg * speed**2 / 2
    return float(charge - p.battery.target_percent / 100 + coming / _full_energy(p))


@kernel
def charge_as_fuel(p: Fields, charge: float, speed: float = 0.0) -> float:
    """In kg of fuel, and zero at the target: the integral of an equivalence factor that falls as the battery fills."""
    surplus = _surplus(p, charge, speed)
    at_target = p.charge_price.surplus if surplus > 0 else p.charge_price.deficit
    mean_factor = at_target - p.charge_price.slope_per_percent * 100 * surplus / 2
    return float(mean_factor * surplus * _full_energy(p) / HEATING_VALUE)


@kernel
def charge_as_fuel_flat(p: Fields, charge: float, speed: float) -> float:
    """The same with one factor for every charge."""
    factor = (p.charge_price.surplus + p.charge_price.deficit) / 2
    return float(factor * _surplus(p, charge, speed) * _full_energy(p) / HEATING_VALUE)
