import re

import numpy as np
import pytest

from tests.deploy import cortex_m4
from tests.deploy.random_policies import mixed_policy, touchy_policy
from tests.deploy.runtimes import STRICT, FrozenC, compile_c, run, run_c
from tests.deploy.specimens import (
    BARE,
    EGR,
    GEARBOX,
    HEATER,
    POLICIES,
    constant_policy,
    derived,
    linear_policy,
    make_policy,
)
from xilrl.deploy.c_source import block_sources
from xilrl.deploy.export import export_policy
from xilrl.deploy.package import Package
from xilrl.deploy.scenes import plan_scenes, promised_error
from xilrl.deploy.vectors import probing_inputs
from xilrl.minion.rollout import run_job
from xilrl.plants.egr.plant import EgrPlant
from xilrl.policies.controller import replay
from xilrl.policies.coverage import Coverage
from xilrl.protocol.job import Job, Scenario
from xilrl.protocol.policy import Layer

SANITISED = ["-O1", "-fsanitize=address,undefined,float-divide-by-zero", "-fno-sanitize-recover=all"]
SOURCES = ["xilrl_block.c", "xilrl_selftest.c"]
WLTC_STEPS = 9000

missing = cortex_m4.missing_programs()
needs_cortex_m4 = pytest.mark.skipif(bool(missing), reason=f"not installed: {', '.join(missing)}")
both_blocks = pytest.mark.parametrize("trainable", [False, True], ids=["frozen", "trainable"])


def self_test(folder, options):
    return run_c(folder, SOURCES, options)


@both_blocks
@pytest.mark.parametrize("name", ["busy-ppo", "bare", "odd"])
def test_self_test_passes_under_sanitizers(tmp_path, name, trainable):
    export_policy(POLICIES[name], "c", tmp_path, trainable=trainable)
    result = self_test(tmp_path, SANITISED)
    assert (result.returncode, result.stdout, result.stderr) == (0, f"policy {POLICIES[name].hash}: passed\n", "")


def test_self_test_notices_a_changed_digit_in_a_constant(tmp_path):
    export_policy(POLICIES["egr-ppo"], "c", tmp_path)
    tables = tmp_path / "xilrl_tables.h"
    tables.write_text(tables.read_text().replace("2100.0f", "2101.0f"))
    result = self_test(tmp_path, [])
    assert result.returncode == 1
    assert "FAILED" in result.stdout


@both_blocks
def test_self_test_of_every_operation_passes_under_sanitizers(tmp_path, trainable):
    export_policy(mixed_policy(1), "c", tmp_path, trainable=trainable, coverage=Coverage())
    result = self_test(tmp_path, SANITISED)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.filterwarnings("ignore:rounding in single precision")
@pytest.mark.parametrize("seed", range(8))
def test_self_test_passes_despite_near_ties_and_strong_feedback(tmp_path, seed):
    export_policy(touchy_policy(seed), "c", tmp_path)
    assert self_test(tmp_path, []).returncode == 0


def test_self_test_passes_for_a_policy_whose_replay_is_chaotic(tmp_path):
    signature = BARE.replace(observations=(*BARE.observations, derived("last", "previous", "u", span=1)))
    # Two neurons fold the last action onto itself, as the tent map does.
    layers = Layer(weight=[[0.01, 1], [0.01, -1]], bias=[0, 0]), Layer(weight=[[-2.5, -2.5]], bias=[1])
    policy = constant_policy(signature, 0).replace(layers=layers, activation="relu")
    measured = probing_inputs(signature, 64)
    assert np.abs(run(FrozenC(policy, tmp_path), measured)[0] - replay(policy, measured).applied).max() > 1e-3
    assert (plan_scenes(policy).action_tolerance == promised_error(policy)).all()
    assert self_test(tmp_path, []).returncode == 0


@pytest.mark.parametrize("seed", range(10))
def test_self_test_holds_ordinary_policies_to_the_promise(seed):
    policy = mixed_policy(seed)
    assert (plan_scenes(policy).action_tolerance == promised_error(policy)).mean() > 0.95


def with_rule(signature, name, **keys):
    signals = [s.replace(derived=s.derived.replace(**keys)) if s.name == name else s for s in signature.observations]
    return signature.replace(observations=signals)


# So slow that from most present values, the rate limit alone decides.
CREEPING = HEATER.replace(actions=[HEATER.actions[0].replace(rate_limit=1), HEATER.actions[1]])


@pytest.mark.parametrize(
    "change",
    [
        lambda p: p.replace(layers=(p.layers[0].replace(weight=p.layers[0].weight * 1.001), p.layers[1])),
        lambda p: p.replace(layers=(p.layers[0], p.layers[1].replace(weight=p.layers[1].weight[[0, 1, 3, 2, 4]]))),
        lambda p: p.replace(signature=with_rule(CREEPING, "smooth", time_constant_s=2.001)),
        lambda p: p.replace(signature=with_rule(CREEPING, "error_sum", of=["error"])),
        lambda p: p.replace(signature=with_rule(CREEPING, "error", of=[21.301, "temperature"])),
    ],
    ids=["weights", "logits", "time constant", "anti-windup", "set point"],
)
def test_self_test_notices_another_controller(tmp_path, change):
    policy = make_policy(CREEPING, (8,))
    export_policy(policy, "c", tmp_path)
    (tmp_path / "xilrl_tables.h").write_text(block_sources(Package(change(policy)))["xilrl_tables.h"])
    assert self_test(tmp_path, []).returncode == 1


def test_self_test_notices_another_region(tmp_path):
    export_policy(POLICIES["egr-ppo"], "c", tmp_path, coverage=Coverage())
    tables = tmp_path / "xilrl_tables.h"
    tables.write_text(tables.read_text().replace("4200.0f", "4200.001f"))
    assert self_test(tmp_path, []).returncode == 1


def test_a_policy_that_rounding_decides_gets_a_warning(tmp_path):
    with pytest.warns(UserWarning, match="rounding in single precision can move 'gear'"):
        export_policy(linear_policy(GEARBOX, [{"speed": 1}] * 6), "c", tmp_path)


def test_reordered_sums_are_refused_or_noticed(tmp_path):
    export_policy(make_policy(HEATER, ()), "c", tmp_path)
    unannounced = ["-O1", "-funsafe-math-optimizations", "-U__ASSOCIATIVE_MATH__"]
    assert self_test(tmp_path, unannounced).returncode == 1
    assert "Associative math removes" in compile_c(tmp_path, SOURCES, [*unannounced, "-D__ASSOCIATIVE_MATH__"])


def test_fast_math_is_refused(tmp_path):
    export_policy(POLICIES["bare"], "c", tmp_path)
    assert "Fast math removes the checks" in compile_c(tmp_path, SOURCES, ["-ffast-math"])


def test_the_header_tells_the_signals(tmp_path):
    policy = POLICIES["egr-ppo"]
    export_policy(policy, "c", tmp_path)
    header = re.sub(" +", " ", (tmp_path / "xilrl_policy.h").read_text())
    assert f'#define XILRL_POLICY_HASH "{policy.hash}"' in header
    assert "#define XILRL_IN_VEHICLE_SPEED 6 /* vehicle_speed [km/h], 0 to 140 */" in header
    assert "#define XILRL_OUT_VALVE_VELOCITY 0 /* valve_velocity [%/s], -50 to 50, fallback 0 */" in header
    assert "valve_velocity <= 175 - 5 * valve_position while vehicle_speed < 15" in header


@needs_cortex_m4
@both_blocks
@pytest.mark.parametrize("policy", [POLICIES["egr-ppo"], mixed_policy(2)], ids=["egr", "mixed"])
def test_self_test_passes_on_a_cortex_m4(tmp_path, policy, trainable):
    export_policy(policy, "c", tmp_path, trainable=trainable)
    assert "passed" in cortex_m4.run_on_target(tmp_path, SOURCES, [*STRICT, "-O2"])


@needs_cortex_m4
@pytest.mark.parametrize(("optimisation", "a2l"), [("-Os", 0), ("-O2", 0), ("-O2", 1)])
def test_the_egr_controller_fits_a_small_ecu(tmp_path, optimisation, a2l):
    export_policy(POLICIES["egr-ppo"], "c", tmp_path, coverage=Coverage())
    size = cortex_m4.footprint(tmp_path, [optimisation, f"-DXILRL_A2L={a2l}"])
    assert 4 * 785 < size.flash <= 7168
    assert bool(size.static) == a2l
    assert size.interface < size.ram <= 1024


def drive(controller):
    """The observations, the actions and the plant's reward terms of a WLTC, up to a failure."""
    plant, rows = EgrPlant(), []
    observations = plant.reset(Scenario())
    for _ in range(WLTC_STEPS):
        action, _ = controller.step(observations)
        step = plant.step(action)
        rows.append((observations, action, step.rewards))
        observations = step.observations
        if step.ending == "failed":
            break
    return [np.array(column) for column in zip(*rows, strict=True)]


def test_a_closed_loop_wltc_gives_the_python_return(exported):
    # A random network with a pull towards a valve position, so that the valve works in mid-travel.
    policy = make_policy(EGR, (16, 16, 16))
    layers = [Layer(weight=layer.weight.copy(), bias=layer.bias.copy()) for layer in policy.layers]
    for layer, column, gain in zip(layers, (12, 0, 0, 0), (2, 1, 1, -1), strict=True):
        layer.weight[0] *= 0.15
        layer.weight[0, column] = gain
    layers[0].bias[0] = 0.8
    policy = policy.replace(layers=tuple(layers))

    episode = run_job(EgrPlant(), Job(id="wltc", policy=policy, scenario=Scenario(), max_steps=WLTC_STEPS))
    observations, actions, terms = drive(exported(FrozenC, policy))
    assert len(terms) == episode.steps == WLTC_STEPS
    assert actions.std() > 1
    # A frozen controller does not report what it wanted before its limits.
    correction = np.abs(replay(policy, observations).wanted - actions)
    terms = np.hstack([terms, correction, np.zeros_like(correction)])
    weights = [term.weight for term in EGR.rewards]
    assert (terms @ weights).sum() == pytest.approx((episode.terms @ weights).sum(), rel=1e-3)


def test_a_policy_that_always_opens_the_valve_stalls_only_without_the_launch_limit(exported):
    guarded, unguarded = (
        len(drive(exported(FrozenC, constant_policy(signature, 10)))[0]) for signature in (EGR, EGR.replace(bounds=()))
    )
    assert guarded == WLTC_STEPS
    assert unguarded < 200
