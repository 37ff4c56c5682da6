"""Seeded policies that mix every derivation with corrections, discrete actions, bounds and rate limits."""

from functools import cache

import numpy as np

from tests.deploy.specimens import make_policy
from xilrl.protocol.policy import Layer
from xilrl.protocol.signals import Action, Bound, Condition, Derivation, Observation, RewardTerm
from xilrl.protocol.signature import Signature

OPERATIONS = ("difference", "set_point", "change", "positive", "previous", "last", "low_pass", "integral", "held")
ACTIONS = ("plain", "corrected", "discrete")


@cache
def mixed_policy(seed):
    """Seeds below 4 have every operation and every kind of action. The others have a random choice."""
    random = np.random.default_rng(seed)
    step_s = 10 ** random.uniform(-4, 0)
    kinds, operations = (
        [*(every if seed < 4 else ()), *random.choice(every, random.integers(1, most))]
        for every, most in ((ACTIONS, 3), (OPERATIONS, 7))
    )
    actions = [_action(random, f"u{n}", kind, step_s) for n, kind in enumerate(random.permutation(kinds))]
    signals = [_measured(random, f"x{number}") for number in range(random.integers(1, 4))]
    signals += [Observation(name=a.base, unit="", low=a.low, high=a.high, added=True) for a in actions if a.base]
    for number, operation in enumerate(random.permutation(operations)):
        signals.append(_derived(random, f"d{number}", operation, signals, actions, step_s))
    signature = Signature(
        sample_time_s=step_s,
        observations=sorted(signals, key=lambda signal: signal.added),  # As `with_residual` puts them.
        actions=actions,
        bounds=[_bound(random, signals, _pick(random, actions)) for _ in range(random.integers(4))],
        rewards=[RewardTerm(name="error", unit="", source="square", of="x0")],
    )
    hidden = [(16, 16, 16), (37, 5), (64, 64), (8,), ()][seed % 5]
    return make_policy(signature, hidden, ("tanh", "relu")[seed % 2], (None, None, 0.2)[seed % 3], seed)


def touchy_policy(seed):
    """`mixed_policy` with strong feedback, and by turns with near ties or with inputs far beyond their ranges."""
    policy, random = mixed_policy(seed), np.random.default_rng(seed)
    signature, names = policy.signature, [action.name for action in policy.signature.actions]
    weights, biases = ([getattr(layer, part).copy() for layer in policy.layers] for part in ("weight", "bias"))
    weights[0][:, [bool(s.derived and s.derived.of[0] in names) for s in signature.observations]] *= 20
    if seed % 4 < 2:
        for first, _, levels in (head for head in policy.heads if head.levels):
            weights[-1][first + 1] = weights[-1][first] * random.normal(1, 1e-6, weights[-1].shape[1])
            biases[-1][first : first + 2] = biases[-1][first : first + levels].max()
    else:
        narrow = [s.replace(high=s.low + (s.high - s.low) / 100) if s.derived else s for s in signature.observations]
        signature = signature.replace(observations=narrow)
    layers = [Layer(weight=weight, bias=bias) for weight, bias in zip(weights, biases, strict=True)]
    return policy.replace(signature=signature, layers=layers)


def _pick(random, items):
    return items[random.integers(len(items))]


def _middle_and_half(signal):
    return (signal.high + signal.low) / 2, (signal.high - signal.low) / 2


def _action(random, name, kind, step_s):
    if kind == "discrete":
        low, width, changes = random.integers(-3, 3), _pick(random, [1, 2, 5, 10]), (1, 2.5)
    else:
        width = 10 ** random.uniform(-1, 3)
        low, changes = width * random.uniform(-1, 0.5), width * 10 ** random.uniform(-2, 0, 2)
    rate, hard = (change / step_s if random.random() < 0.4 else None for change in changes)
    action = Action(
        name=name,
        unit="",
        low=low,
        high=low + width,
        discrete=kind == "discrete",
        rate_limit=rate,
        hard_rate_limit=hard,
    )
    most = width * random.uniform(0.02, 0.5)
    return action.replace(base=f"{name}_reference", span=(-most, most)) if kind == "corrected" else action


def _measured(random, name):
    half = 10 ** random.uniform(-2, 3)
    middle = half * random.uniform(-3, 3)
    return Observation(name=name, unit="", low=middle - half, high=middle + half)


def _derived(random, name, operation, signals, actions, step_s):
    source, other, action = _pick(random, signals), _pick(random, signals), _pick(random, actions)
    (middle, half), of, keys = _middle_and_half(source), [source.name], {}
    if operation == "difference":
        of, middle, half = [*of, other.name], middle - _middle_and_half(other)[0], half + _middle_and_half(other)[1]
    elif operation == "set_point":
        operation, of, middle = "difference", [*of, middle][:: _pick(random, [1, -1])], 0
    elif operation == "change":
        middle, half = 0, half * random.uniform(0.2, 1)
    elif operation == "positive":
        middle, half = 0, abs(middle) + half
    elif operation == "last":
        operation, of, (middle, half) = "previous", [action.name], _middle_and_half(action)
    elif operation == "low_pass":
        keys = {"time_constant_s": step_s * 10 ** random.uniform(-1, 3)}
    elif operation in ("integral", "held"):
        of += [action.name] * (operation == "held")
        operation, middle, half = "integral", 0, (abs(middle) + half) * step_s * 10 ** random.uniform(0.5, 2)
        keys = {"limit": half}
    derivation = Derivation(operation=operation, of=of, **keys)
    return Observation(name=name, unit="", low=middle - half, high=middle + half, derived=derivation)


def _bound(random, signals, action):
    source, watched, side = _pick(random, signals), _pick(random, signals), _pick(random, [1, -1])
    (middle, half), (centre, reach) = _middle_and_half(action), _middle_and_half(source)
    gain, threshold = half / reach * random.uniform(-1, 1), random.uniform(watched.low, watched.high)
    return Bound(
        action=action.name,
        side="upper" if side > 0 else "lower",
        offset=middle + side * half * random.random() - gain * centre,
        gains={source.name: gain},
        when=[Condition(signal=watched.name, **{_pick(random, ["above", "below"]): threshold})] * random.integers(2),
    )
