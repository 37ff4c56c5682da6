"""Memory, corrections and discrete actions in every runtime, against the minion's arithmetic."""

import json
import math

import numpy as np
import pytest

from tests.deploy.random_policies import mixed_policy
from tests.deploy.runtimes import RUNTIMES, Fmu, FrozenC, OnnxRuntime, assert_same_actions, run, shadow
from tests.deploy.specimens import BARE, GEARBOX, HEATER, POLICIES, derived, fallbacks, linear_policy, spans
from tests.samples import job
from xilrl import Action, Bound, Observation, Plant, Step
from xilrl.deploy.a2l import describe_block
from xilrl.deploy.precision import state_parts, state_size
from xilrl.deploy.vectors import probing_inputs
from xilrl.minion.rollout import run_job
from xilrl.policies.controller import replay

every_runtime = pytest.mark.parametrize("kind", RUNTIMES)
runtimes_with_state = pytest.mark.parametrize("kind", [kind for kind in RUNTIMES if kind is not Fmu])

# A PI correction of the heater's power, and a fan that comes on above the set point.
THERMOSTAT = linear_policy(
    HEATER,
    [
        {"error": 2.0, "error_sum": 1.5, "smooth_change": -0.3, "last_power": 0.2},
        {},
        {"error": -4.0, "last_fan": 0.1},
        {"error": -8.0},
    ],
    bias=[0, 0, -0.1, -1.0],
)

# At 0.1 ms, these grow by much less than their last bit in a step.
SLOW = linear_policy(
    BARE.replace(
        sample_time_s=1e-4,
        observations=(
            Observation(name="x", unit="Pa", low=101_315, high=101_335),
            derived("error", "difference", 101_325.3, "x", span=10),
            derived("sum", "integral", "error", span=2e4, limit=2e4),
            derived("smooth", "low_pass", "x", span=10, time_constant_s=1000).replace(low=101_315, high=101_335),
            derived("slope", "change", "smooth", span=1e-4),
        ),
        actions=[Action(name=name, unit="", low=-1, high=1) for name in "uvw"],
    ),
    [{"sum": 1}, {"smooth": 1}, {"slope": 1}],
)


@every_runtime
@pytest.mark.parametrize("seed", range(6))
def test_random_policies_agree_with_the_minion(exported, kind, seed):
    policy = mixed_policy(seed)
    runtime, measured = exported(kind, policy), probing_inputs(policy.signature, 400)
    present = np.float32([action.low for action in policy.signature.actions] + 0.37 * spans(policy)).astype(float)
    for start in ({}, {"present": present}):
        if start:
            runtime.take_over(present)
        actions, faults = run(runtime, measured)
        assert not faults.any()
        assert_same_actions(policy, actions, shadow(policy, measured, actions, **start).applied)


@every_runtime
def test_a_fault_gives_the_fallback_of_a_corrected_action_and_clears_the_memory(exported, kind):
    runtime, measured = exported(kind, THERMOSTAT), probing_inputs(HEATER, 300)
    for broken in ([np.nan, 500], [20, np.inf]):
        assert_same_actions(THERMOSTAT, run(runtime, measured)[0], replay(THERMOSTAT, measured).applied)
        action, fault = runtime.step(broken)
        assert (action.tolist(), fault) == (fallbacks(THERMOSTAT).tolist(), 1)
    assert_same_actions(THERMOSTAT, run(runtime, measured)[0], replay(THERMOSTAT, measured).applied)


@runtimes_with_state
@pytest.mark.parametrize("value", [np.nan, 1e35])
def test_a_damaged_memory_gives_the_fallback_and_heals(exported, kind, value):
    runtime, measured = exported(kind, THERMOSTAT), probing_inputs(HEATER, 2)
    for place in range(state_size(HEATER)):
        assert_same_actions(THERMOSTAT, run(runtime, measured)[0], replay(THERMOSTAT, measured).applied)
        runtime.state[..., place] = value
        assert runtime.step(measured[0])[1]


@every_runtime
def test_a_tie_goes_to_the_lowest_value_and_limits_keep_it_whole(exported, kind):
    signature = GEARBOX.replace(
        actions=[GEARBOX.actions[0].replace(rate_limit=25)],
        bounds=[Bound(action="gear", side="upper", offset=0, gains={"speed": 0.1})],
    )
    runtime = exported(kind, linear_policy(signature, [{}] * 6, bias=[0, 0, 0, 0, 1, 1]))
    runtime.take_over([0.6])
    assert run(runtime, [[90], [90], [90], [39], [29.9999], [5]])[0][:, 0].tolist() == [3, 5, 5, 3, 3, 1]


def test_an_hour_at_ten_kilohertz_neither_stalls_nor_drifts(exported):
    runtime = exported(Fmu, SLOW)
    runtime.step([101_330])
    action, _ = runtime.step([101_321], samples=36_000_000)
    lag = 9 * math.exp(-3.6)
    expected = np.tanh([4.3 * 3600 / 2e4, (lag - 4) / 10, -lag / 1000])
    assert action == pytest.approx(expected, abs=2e-6)


@runtimes_with_state
def test_steps_below_the_last_bit_add_up_and_leave_a_limit(exported, kind):
    runtime, parts = exported(kind, SLOW), state_parts(SLOW.signature)
    runtime.step([101_330])
    runtime.state[..., parts["observations"][2]] = 2e4
    run(runtime, [[101_326]] * 1000)
    values, remainders = (runtime.state.ravel()[parts[name]] for name in ("observations", "observation_remainders"))
    moved = values.astype(float) + remainders - [0, 0, 2e4, 101_330, 0]
    assert moved[2:4] == pytest.approx([-0.07, -4e-4], rel=1e-3)


class Room(Plant):
    """It has a proportional controller, and a window that opens now and then."""

    signature = HEATER.of_plant

    def reset(self, scenario):
        self.temperature, self.heat, self.steps = 12.0, 0.0, 0
        return [self.temperature]

    def step(self, action):
        self.steps += 1
        outside = (5.0, -20.0, 24.0)[self.steps // 400 % 3]
        self.heat += 0.2 * (action[0] - self.heat)
        self.temperature += 0.01 * (0.015 * self.heat + outside - self.temperature - 2.5 * action[1])
        return Step([self.temperature], [])

    def reference(self):
        return [800 + 150 * (21.3 - self.temperature), 0]

    def readback(self):
        return [300.0, 0.0]


def test_the_c_controller_in_closed_loop_gives_the_python_return(exported):
    episode = run_job(Room(), job(THERMOSTAT, 3000))
    controller, room, cost, last = exported(FrozenC, THERMOSTAT), Room(), 0.0, None
    room.reset(None)
    controller.take_over(room.readback())
    for _ in range(3000):
        action, _ = controller.step([room.temperature, room.reference()[0]])
        room.step(action)
        cost += (21.3 - room.temperature) ** 2 + 0.01 * abs(action[0] - (action if last is None else last)[0])
        last = action
    assert 0.1 < (episode.applied[:, 0] > 1960).mean() < 0.5  # Where anti-windup acts.
    assert set(episode.applied[:, 1]) == {0, 1, 2}
    assert -cost == pytest.approx((episode.terms @ HEATER.reward_factors({})).sum(), rel=1e-3)


def test_every_description_says_what_is_corrected_whole_and_remembered(exported):
    signals = [
        "power_reference [W], 0 to 2000: the present controller's output for power",
        "power [W], 0 to 2000, fallback 100: power_reference plus a correction of -500 to 500",
        "fan [-], a whole number from 0 to 2, fallback 0",
    ]
    memory = [
        "21.3 - temperature",
        "integral of error over time, within +-60, held at the ends of power",
        "temperature through a low-pass with a time constant of 2 s",
        "fan one step ago",
    ]
    fmu = exported(Fmu, THERMOSTAT).description
    graph = exported(OnnxRuntime, THERMOSTAT).path.with_suffix(".onnx.json").read_text()
    header = (exported(FrozenC, THERMOSTAT).folder / "xilrl_policy.h").read_text()
    for text in (header, graph, " ".join([fmu.description, *(v.description for v in fmu.modelVariables)])):
        assert [phrase for phrase in (*signals, *memory) if phrase not in text] == []
    assert [phrase for phrase in (*signals, *memory) if phrase not in describe_block(THERMOSTAT)] == []
    assert "state[7]: error_sum" in header
    assert "state[7]: error_sum" in graph
    assert [part["first"] for part in json.loads(graph)["state"]] == [0, 1, 3, 5, 13]
    assert {"power_present", "fan_present", "take_over"} <= {v.name for v in fmu.modelVariables}


def test_a_policy_without_any_of_this_keeps_no_remainders():
    assert state_size(POLICIES["egr-ppo"].signature) == 16
