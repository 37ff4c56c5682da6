"""Policies for the export tests."""

from itertools import pairwise

import numpy as np

from xilrl.plants.egr.signature import SIGNATURE as EGR
from xilrl.protocol.policy import Layer, Policy, output_count
from xilrl.protocol.signals import Action, Bound, Condition, Derivation, Observation, RewardTerm
from xilrl.protocol.signature import Signature
from xilrl.protocol.timing import ActuatorLimits


def derived(name, operation, *of, span, **keys):
    rule = Derivation(operation=operation, of=of, **keys)
    return Observation(name=name, unit="", low=-span, high=span, derived=rule)


BUSY = Signature(
    sample_time_s=0.01,
    observations=(
        derived("drop", "difference", "upstream", "downstream", span=20),
        # Narrow, far from zero, and with centres that single precision cannot hold.
        Observation(name="upstream", unit="Pa", low=101_315.3, high=101_335.4),
        Observation(name="downstream", unit="Pa", low=101_310.1, high=101_330.3),
        derived("drop_change", "change", "drop", span=5),
        Observation(name="speed", unit="m/s", low=0, high=40),
        derived("rise", "positive", "drop_change", span=5),
        derived("speed_change", "change", "speed", span=4),
        derived("jerk", "change", "speed_change", span=8),
        Observation(name="unranged", unit=""),
    ),
    actions=(
        Action(name="torque", unit="Nm", low=-80.1, high=240.3, rate_limit=4000),
        Action(name="duty", unit="", low=0.1, high=0.9, fallback=0.3),
        Action(name="vane", unit="%", low=5, high=95, rate_limit=1.3, fallback=64),
    ),
    bounds=(
        Bound(action="torque", side="upper", offset=100, gains={"upstream": 7.3, "downstream": -7.3}),
        Bound(
            action="torque",
            side="lower",
            offset=20,
            gains={"rise": 3},
            when=(Condition(signal="speed", above=10.1, below=20.7), Condition(signal="drop", above=0)),
        ),
        Bound(action="duty", side="upper", offset=0.8),
        Bound(action="duty", side="lower", offset=1.5, when=(Condition(signal="unranged", above=0.7),)),
    ),
    rewards=(RewardTerm(name="fuel", unit="g/s"), RewardTerm(name="failure", unit="", source="failure")),
)

# As after a transfer: the network reaches beyond one range, only a part of the next, and past one end of the last.
CARRIED = BUSY.replace(
    actions=[a.replace(span=span) for a, span in zip(BUSY.actions, [(-120, 300), (0.2, 0.7), (0, 80)], strict=True)]
)

# As it leaves a rig: with rate limits that come last, and a fallback beyond the range that it was trained for.
GUARDED = BUSY.within([ActuatorLimits(fallback=-100, rate_limit=5000), ActuatorLimits(fallback=0.2, rate_limit=8)])

BARE = Signature(
    sample_time_s=1,
    observations=(Observation(name="x", unit=""),),
    actions=(Action(name="u", unit="", low=-1, high=1),),
    rewards=(RewardTerm(name="failure", unit="", source="failure"),),
)

_ODD_NAMES = (
    *("a b", "a_b", "A-B", "a_b_2", "1st", "int", "count", "flags", "温度", "压力", "Öl °C", "x" * 200, "x" * 199),
    *("*/ int broken /*", "/*/", "end\\", "why??/", "two\nlines", "two\tlines", "nul\0", '"<&>%s', "/end MODULE"),
)
ODD = Signature(
    sample_time_s=0.1,
    observations=(
        *(Observation(name=name, unit=name) for name in _ODD_NAMES),
        derived("*/ derived", "change", "*/ int broken /*", span=1),
        derived("{0} */", "integral", "two\nlines", "// out\\", span=1, limit=1),
    ),
    actions=(Action(name="// out\\", unit="*/", low=0, high=1),),
    bounds=(Bound(action="// out\\", side="upper", offset=0.9, gains={"*/ int broken /*": 0.1}),),
    rewards=(RewardTerm(name="*/ cost", unit='"'),),
)


GEARBOX = Signature(
    sample_time_s=0.1,
    observations=(
        Observation(name="speed", unit="m/s", low=0, high=40),
        derived("last_gear", "previous", "gear", span=6),
    ),
    actions=(Action(name="gear", unit="", low=1, high=6, discrete=True),),
    rewards=(RewardTerm(name="shifts", unit="", source="travel"),),
)


HEATER = Signature(
    sample_time_s=0.5,
    observations=(
        Observation(name="temperature", unit="degC", low=10, high=30),
        derived("error", "difference", 21.3, "temperature", span=5),
        derived("error_sum", "integral", "error", "power", span=60, limit=60),
        derived("smooth", "low_pass", "temperature", span=30, time_constant_s=2),
        derived("smooth_change", "change", "smooth", span=0.2),
        derived("last_power", "previous", "power", span=2000),
        derived("last_fan", "previous", "fan", span=2),
        Observation(name="power_reference", unit="W", low=0, high=2000, added=True),
    ),
    actions=(
        Action(name="power", unit="W", low=0, high=2000, fallback=100, base="power_reference", span=(-500, 500)),
        Action(name="fan", unit="", low=0, high=2, discrete=True),
    ),
    rewards=(
        RewardTerm(name="discomfort", unit="K2", source="square", of="error"),
        RewardTerm(name="wear", unit="W", source="travel", of="power", weight=0.01),
    ),
)


def linear_policy(signature, gains, bias=None):
    """`gains` has the weights of each output, by the observation's name."""
    weight = np.array([[row.get(signal.name, 0.0) for signal in signature.observations] for row in gains])
    layer = Layer(weight=weight, bias=np.zeros(len(gains)) if bias is None else bias)
    return Policy(signature=signature, layers=(layer,), activation="tanh", noise_std=0.0)


def make_policy(signature, hidden, activation="tanh", noise_std=None, seed=0):
    """Weights that amplify as trained ones do, and spread the actions over their range."""
    random = np.random.default_rng(seed)
    outputs = output_count(signature, learned_std=noise_std is None)
    gain = 1.5 if activation == "tanh" else 1.1
    layers = tuple(
        Layer(weight=random.normal(0, gain / inputs**0.5, (width, inputs)), bias=random.normal(0, 0.2, width))
        for inputs, width in pairwise([len(signature.observations), *hidden, outputs])
    )
    return Policy(signature=signature, layers=layers, activation=activation, noise_std=noise_std)


def constant_policy(signature, mean):
    return linear_policy(signature, [{}] * len(signature.actions), np.full(len(signature.actions), mean))


POLICIES = {
    "egr-ppo": make_policy(EGR, (16, 16, 16)),
    "egr-ddpg": make_policy(EGR, (16, 16, 16), "relu", noise_std=0.1),
    "busy-ppo": make_policy(BUSY, (37, 5), "relu"),
    "busy-td3": make_policy(BUSY, (64, 64), noise_std=0.3),
    "carried": make_policy(CARRIED, (37, 5), "relu"),
    "guarded": make_policy(GUARDED, (37, 5), "relu"),
    "bare": make_policy(BARE, ()),
    "odd": make_policy(ODD, (3,)),
}


def spans(policy):
    return np.array([action.high - action.low for action in policy.signature.actions])


def fallbacks(policy):
    return np.array([action.rest for action in policy.signature.actions])
