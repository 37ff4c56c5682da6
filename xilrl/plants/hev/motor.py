"""The electric machine on the rear axle, with its inverter. Negative torque generates."""

from xilrl.jit import kernel
from xilrl.plants.memory import Fields

_HALF_EXCITED_NM = 2.0  # The field fades with the torque, so a machine that only spins costs nothing.


@kernel
def torque_limit(motor: Fields, speed: float) -> float:
    """The same in both directions."""
    return float(min(motor.peak_torque_nm, motor.rated_power_kw * 1000 / max(speed, 1e-9)))


@kernel
def electric_power(motor: Fields, speed: float, torque: float) -> float:
    """What the battery has to deliver: the shaft's power and the losses, which make the efficiency map."""
    size = abs(torque)
    copper = motor.copper_loss_w_per_nm2 * size**2
    inverter = motor.inverter_loss_share * size * speed
    iron = motor.iron_loss_nm * speed * size / (size + _HALF_EXCITED_NM)
    return float(torque * speed + copper + inverter + iron)
