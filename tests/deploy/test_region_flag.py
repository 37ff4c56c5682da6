"""Every export tells when it is outside the region of its training, and falls back on what cannot be a measurement."""

import numpy as np
import pytest

from tests.deploy.random_policies import mixed_policy
from tests.deploy.runtimes import RUNTIMES, Fmu3, assert_same_actions, run, shadow
from tests.deploy.specimens import HEATER, fallbacks, linear_policy, make_policy
from xilrl.deploy.block import Flag, Phase
from xilrl.deploy.package import Package
from xilrl.deploy.vectors import expected_flags, probing_inputs, region_edges
from xilrl.policies.controller import replay
from xilrl.policies.coverage import Coverage
from xilrl.protocol.timing import ActuatorLimits

every_runtime = pytest.mark.parametrize("kind", [*RUNTIMES, Fmu3])

POLICY = mixed_policy(0)  # With memory, a correction and a discrete action.
COVERAGE = Coverage(met={s.name: (s.low + (s.high - s.low) / 7, s.high) for s in POLICY.signature.measured})
REGION = COVERAGE.region(POLICY.signature)


@every_runtime
def test_all_formats_flag_the_steps_that_python_does_and_act_as_before(exported, kind):
    edges = region_edges(Package(POLICY, COVERAGE).region)
    on_edges = [np.where(alone, edge, edges[0]) for alone in np.eye(edges.shape[1]) for edge in edges[:5]]
    measured = np.vstack([probing_inputs(POLICY.signature, 200), on_edges]).astype(float)
    actions, flags = run(exported(kind, POLICY, coverage=COVERAGE), measured)
    assert flags.tolist() == (Flag.OUTSIDE * REGION.outside(measured).any(axis=1)).tolist()
    assert 0.1 < (flags > 0).mean() < 0.8
    assert_same_actions(POLICY, actions, shadow(POLICY, measured, actions).applied)


@every_runtime
def test_an_implausible_input_gives_the_fallback_and_clears_the_memory(exported, kind):
    runtime, measured = exported(kind, POLICY, coverage=COVERAGE), probing_inputs(POLICY.signature, 4)
    first = run(runtime, measured)[0]
    for column, edges in enumerate(region_edges(Package(POLICY, COVERAGE).region).T):
        for value in edges[5:]:
            broken = np.where(np.arange(measured.shape[1]) == column, value, measured[0]).astype(float)
            action, flags = runtime.step(broken)
            assert flags == expected_flags(REGION, broken) == Flag.BAD_INPUT
            assert action == pytest.approx(fallbacks(POLICY))
            assert (run(runtime, measured)[0] == first).all()


def test_the_trainable_block_goes_on_outside_its_region_and_stops_at_an_implausible_input(fresh_block):
    block = fresh_block(POLICY, coverage=COVERAGE)
    block.start(10)
    rows = (
        (REGION.low + REGION.high) / 2,
        (REGION.high + REGION.plausible_high) / 2,
        2 * REGION.plausible_high - REGION.high,
    )
    seen = [(block.step(row, [])[1], block.variables["outside"], block.variables["phase"]) for row in rows]
    assert seen == [(0, 0, Phase.RUNNING), (0, 1, Phase.RUNNING), (Flag.BAD_INPUT | Flag.IDLE, 1, Phase.FAULT)]


@pytest.mark.parametrize("kind", [RUNTIMES[0], RUNTIMES[2]])
def test_a_rigs_fallback_beyond_the_range_changes_neither_a_base_nor_anti_windup(exported, kind):
    rig, measured = [ActuatorLimits(fallback=-800)], [[21, -700]] * 3 + [[22, 0]] * 20 + [[20, 500]] * 3
    corrector = linear_policy(HEATER, [{"error_sum": 9, "error": 1}, {}, {}, {}], bias=[0.1, 0, 0, 0])
    alone = make_policy(
        HEATER.replace(actions=[HEATER.actions[0].replace(base=None, span=None), HEATER.actions[1]]), ()
    )
    for policy, present in ((corrector, np.zeros(2)), (alone, np.zeros(2))):
        runtime = exported(kind, policy.replace(signature=policy.signature.within(rig)))
        runtime.take_over(present)
        assert_same_actions(policy, run(runtime, measured)[0], replay(policy, measured, present=present).applied)
