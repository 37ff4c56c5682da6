"""Whatever the signature, rig file, policy, noise and fault: every command stays within the rig's range and rate."""

from contextlib import closing, suppress

import numpy as np
import pytest

from tests.minion.rigs.toy import HIDDEN, ToyRig
from tests.samples import job, random_policy
from xilrl import Action, Bound, Condition, Observation, Plant, RewardTerm, Signature, Step, XilrlError
from xilrl.minion.rigs.clock import Clock
from xilrl.minion.rigs.plant_bridge import PlantBridge
from xilrl.minion.rigs.plant_rig import PlantRig

pytestmark = pytest.mark.usefixtures("shared_builds")
SIGNATURES, RIGS, EPISODES, STEPS = 8, 4, 5, 25


def any_signature(rng):
    sample_time_s, actions = float(rng.choice([0.01, 0.2, 5.0])), []
    for number in range(rng.integers(1, 4)):
        width = 10 ** rng.uniform(-2, 4)
        low = width * rng.uniform(-2, 2)
        rate = width * rng.uniform(0.02, 0.4) / sample_time_s if number == 0 or rng.random() < 0.6 else None
        span = (low - width, low + 3 * width) if rng.random() < 0.3 else None
        limits = {"low": low, "high": low + width, "rate_limit": rate, "span": span}
        actions.append(Action(name=f"u{number}", unit="", fallback=low + width * rng.random(), **limits))
    bounds = [
        Bound(
            action=action.name,
            side=side,
            offset=rng.uniform(action.low, action.high),
            gains={"x1": (action.high - action.low) * rng.normal()},
            when=(Condition(signal="x0", above=rng.normal()),),
        )
        for action in actions
        for side in ("upper", "lower")
    ]
    observations = [Observation(name=f"x{number}", unit="", low=-2, high=2) for number in range(2)]
    rewards = [RewardTerm(name="cost", unit="")]
    return Signature(
        sample_time_s=sample_time_s, observations=observations, actions=actions, rewards=rewards, bounds=bounds
    )


def any_limits(rng, signature):
    """By action, and where each actuator stands, which may be outside the signature's range."""
    limits, start = {}, []
    for action in signature.actions:
        spare = (action.high - action.low) * rng.choice([0, 0.5], 2)
        low, high = action.low - spare[0], action.high + spare[1]
        limits[action.name] = {"low": low, "high": high, "explore": (high - low) * rng.choice([0.01, 0.3, 100])}
        if action.rate_limit:
            limits[action.name]["rate_limit"] = action.rate_limit * rng.choice([1, 1.7])
        start.append(rng.choice([low, high, rng.uniform(low, high)]))
    return limits, np.array(start)


def any_job(rng, signature):
    noise_std = rng.choice([None, 0.1, 50.0])
    policy = random_policy(signature, HIDDEN, rng.integers(2**32), noise_std, rng.choice(["tanh", "relu"]))
    gain = rng.choice([1, 1, 30, 1e20])
    policy = policy.replace(layers=[layer.replace(weight=layer.weight * gain) for layer in policy.layers])
    return job(policy, STEPS, seed=int(rng.integers(2**32)), purpose=rng.choice(["train", "validate"]))


def assert_within(moves, limits, signature, precision):
    before, after = map(np.array, zip(*moves, strict=True))
    low, high, rate = np.array([(x["low"], x["high"], x.get("rate_limit", np.inf)) for x in limits.values()]).T
    slack = precision * np.maximum(np.abs(low), np.abs(high))
    assert ((low - 1e-12 * np.abs(low) <= after) & (after <= high + 1e-12 * np.abs(high))).all()
    used = (np.abs(after - before) - slack) / (rate * signature.sample_time_s)
    assert used.max() <= 1
    return used.max()


def silence(rig):
    rig.dead_until = rig.time_s + 4 * rig.signature.sample_time_s


def stall(rig):
    rig.time_s += 4 * rig.signature.sample_time_s


def trouble_code(rig):
    rig.values["code"] = 1


def bad_signal(rig):
    sense = rig.sense

    def once(sample, actuators):
        rig.sense = sense
        return [np.nan, 1e38]

    rig.sense = once


def crash(rig):
    raise ZeroDivisionError


@pytest.mark.parametrize("seed", range(SIGNATURES))
def test_over_a_rig_file(tmp_path_factory, policy_on, seed):
    rng = np.random.default_rng(seed)
    signature, used, endings = any_signature(rng), [], set()
    finest = min((a.rate_limit or 1e9) * signature.sample_time_s for a in signature.actions)
    finest = min(finest, *((a.high - a.low) / 10 for a in signature.actions))
    for _ in range(RIGS):
        limits, start = any_limits(rng, signature)
        rig = ToyRig(
            tmp_path_factory.mktemp("toy"),
            signature,
            policy_on,
            start,
            lambda *_: rng.normal(size=2),
            limits,
            resolution=finest * rng.choice([0, 0.01, 0.7]),
            safety={"most_trips": 1000},
        )
        if policy_on == "target":  # There, the rig's controller may move right up to the hand-over.
            low, high = np.array([(entry["low"], entry["high"]) for entry in limits.values()]).T
            rig.own_controller = lambda _, low=low, high=high: rng.uniform(low, high)
        with closing(rig.bridge()) as bridge:
            for _ in range(EPISODES):
                mishap = rng.choice([None, None, silence, stall, trouble_code, bad_signal, crash])
                rig.mishaps = {len(rig.moves) + rng.integers(1, STEPS): mishap}
                with suppress(ZeroDivisionError):
                    endings.add(bridge.run(any_job(rng, signature)).ending)
                rig.mishaps = {}
        used.append(assert_within(rig.moves, limits, signature, 2**-22 if rig.block else 1e-12))
    assert max(used) > 0.99
    assert {"truncated", "interrupted"} <= endings


@pytest.mark.parametrize("seed", range(SIGNATURES * RIGS))
def test_over_a_plant_class(seed):
    rng = np.random.default_rng(seed)
    limits, start = any_limits(rng, declared := any_signature(rng))
    moves = []

    class Hardware(Plant):
        stage, signature = "hil", declared
        guards = {"actions": limits, "safety": {"most_trips": 1000}}  # noqa: RUF012

        def reset(self, scenario):
            self.actuators = start
            return rng.normal(size=2)

        def readback(self):
            return self.actuators

        def reference(self):
            return rng.normal(0, 1e4, len(start))

        def step(self, action):
            mishap = rng.choice(["lost", "unanswered", "failed", "nan", "bug", None], p=[*[0.008] * 5, 0.96])
            if mishap == "lost":
                return Step([], [], "interrupted", "the command was lost")
            moves.append((self.actuators, action))
            self.actuators = action
            if mishap == "unanswered":
                raise TimeoutError
            if mishap == "bug":
                raise ZeroDivisionError
            return Step(
                [np.nan, 0] if mishap == "nan" else rng.normal(size=2), [0.0], "failed" * (mishap == "failed") or None
            )

    rig = PlantRig.of(Hardware, "hardware.py")
    with closing(PlantBridge(Hardware, lambda: rig, trained=True, clock=Clock(sleep=lambda seconds: None))) as bridge:
        for number in range(EPISODES):
            task = any_job(rng, declared)
            with suppress(ZeroDivisionError, XilrlError):
                bridge.run(task if number else task.replace(policy=None))
    assert_within(moves, limits, declared, 1e-12)
