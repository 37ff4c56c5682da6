"""The power-split task of "Control of Hybrid Electric Vehicle Powertrain Using Offline-Online Hybrid
Reinforcement Learning": the states and the action of its Table 6, and its reward beside ours."""

from xilrl.protocol.signals import Action, Observation, RewardTerm
from xilrl.protocol.signature import Signature

SAMPLE_TIME_S = 1.0
LOWEST_TORQUE_NM = -50.0
HIGHEST_TORQUE_NM = 200.0
BAND_PERCENT = 10.0
"""How far the charge should stray from its target at most."""
FREE_PERCENT = 7.0
"""Beyond this the default reward pushes the charge back, so that it turns before the band's edge."""

SIGNATURE = Signature(
    sample_time_s=SAMPLE_TIME_S,
    observations=(
        Observation(name="wheel_torque", unit="Nm", low=-600, high=600),
        Observation(name="charge", unit="%", low=50, high=70),
        Observation(name="battery_voltage", unit="V", low=245, high=305),
        Observation(name="gear", unit="", low=1, high=6),
        Observation(name="motor_speed", unit="rpm", low=0, high=4500),
        Observation(name="vehicle_speed", unit="km/h", low=0, high=140),
    ),
    actions=(Action(name="motor_torque", unit="Nm", low=LOWEST_TORQUE_NM, high=HIGHEST_TORQUE_NM),),
    rewards=(
        RewardTerm(name="fuel_saving", unit="g/s", kind="gain", weight=1),
        RewardTerm(name="charge_drift", unit="%^2", weight=0.5),
        RewardTerm(name="charge_excess", unit="%", weight=0.05),
        # The paper's reward. Its weight on the charge changes sign at the band's edge, which takes two terms.
        RewardTerm(name="step", unit="", kind="gain", weight=0),
        RewardTerm(name="charge_in_band", unit="%", kind="gain", weight=0),
        RewardTerm(name="charge_out_of_band", unit="%", weight=0),
        RewardTerm(name="equivalent_fuel", unit="g/s", weight=0),
    ),
)
