"""The EGR task of Picerno et al., "Transfer of Reinforcement Learning-Based Controllers from Model- to
Hardware-in-the-Loop": the signals of its Table I and the weights of its Table II."""

from xilrl.protocol.signals import Action, Bound, Condition, Derivation, Observation, RewardTerm
from xilrl.protocol.signature import Signature

SAMPLE_TIME_S = 0.2
VALVE_SPEED_PERCENT_S = 50.0
LAUNCH_SPEED_KMH = 15.0
LAUNCH_VALVE_PERCENT = 35.0


def _with_change(name: str, unit: str, low: float, high: float, change: float) -> tuple[Observation, ...]:
    rule = Derivation(operation="change", of=(name,))
    return (
        Observation(name=name, unit=unit, low=low, high=high),
        Observation(name=f"{name}_change", unit=unit, low=-change, high=change, derived=rule),
    )


_BOOST_ERROR = Derivation(operation="difference", of=("boost_target", "boost"))

# Near standstill the valve may move no further in one step than to its safe position.
_LAUNCH_LIMIT = Bound(
    action="valve_velocity",
    side="upper",
    offset=LAUNCH_VALVE_PERCENT / SAMPLE_TIME_S,
    gains={"valve_position": -1 / SAMPLE_TIME_S},
    when=(Condition(signal="vehicle_speed", below=LAUNCH_SPEED_KMH),),
)

SIGNATURE = Signature(
    sample_time_s=SAMPLE_TIME_S,
    observations=(
        *_with_change("engine_speed", "rpm", 700, 3500, change=300),
        *_with_change("boost", "kPa", 90, 230, change=10),
        *_with_change("boost_target", "kPa", 90, 230, change=20),
        *_with_change("pedal", "%", 0, 100, change=20),
        Observation(name="boost_error", unit="kPa", low=-30, high=30, derived=_BOOST_ERROR),
        Observation(name="coolant_temperature", unit="degC", low=0, high=100),
        Observation(name="gear", unit="", low=1, high=6),
        Observation(name="vehicle_speed", unit="km/h", low=0, high=140),
        Observation(name="valve_position", unit="%", low=0, high=100),
    ),
    actions=(
        Action(name="valve_velocity", unit="%/s", low=-VALVE_SPEED_PERCENT_S, high=VALVE_SPEED_PERCENT_S, fallback=0),
    ),
    bounds=(_LAUNCH_LIMIT,),
    rewards=(
        RewardTerm(name="nox", unit="g/s", weight=0.14),
        RewardTerm(name="soot", unit="g/s", weight=1.42),
        RewardTerm(name="boost", unit="kPa", weight=0.00016),
        RewardTerm(name="safety", unit="%/s", weight=0.015, source="correction"),
        RewardTerm(name="failure", unit="", weight=20, source="failure"),
    ),
)
