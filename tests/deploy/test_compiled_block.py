import re
import subprocess

import numpy as np
import pytest

from tests.deploy.runtimes import STRICT, need_compiler
from tests.deploy.specimens import BARE, BUSY, EGR, POLICIES, fallbacks, make_policy, spans
from xilrl.deploy.block import Flag, Load, Phase, calibration, hash_words, layout_id, memory_layout, read_recording
from xilrl.deploy.compiled_block import CompiledBlock
from xilrl.deploy.export import export_policy
from xilrl.deploy.vectors import probing_inputs
from xilrl.errors import XilrlError
from xilrl.policies.controller import replay
from xilrl.policies.exploration import SMOOTHING
from xilrl.policies.smoothing import smoothed
from xilrl.protocol.policy import Layer

HIDDEN, STEPS = (20, 8), 10_000
PPO = make_policy(BUSY, HIDDEN)
TD3 = make_policy(BUSY, HIDDEN, "relu", noise_std=0.3, seed=1)
MEASURED = probing_inputs(BUSY, STEPS + 1)


@pytest.fixture
def block(fresh_block):
    return fresh_block(PPO, capacity=STEPS + 1)


def feed(block, rows):
    actions, flags = zip(*(block.step(row, [number]) for number, row in enumerate(rows)), strict=True)
    return np.array(actions), list(flags)


def assert_follows(policy, actions, measured):
    assert (np.abs(actions - replay(policy, measured).applied) / spans(policy)).max() <= 1e-5


def test_is_idle_until_started(block):
    actions, flags = feed(block, MEASURED[:2])
    assert flags == [Flag.IDLE] * 2
    assert actions[0] == pytest.approx(fallbacks(PPO))
    assert tuple(block.variables["policy_hash"]) == hash_words(PPO)
    assert (block.variables["phase"], block.variables["ticks"]) == (Phase.NONE, 2)
    assert block.variables["measured"].tolist() == MEASURED[1].tolist()
    assert block.variables["action"].tolist() == actions[1].tolist()


@pytest.mark.parametrize("explore", [False, True])
@pytest.mark.parametrize("policy", [PPO, TD3], ids=["ppo", "td3"])
def test_records_what_the_minion_would_with_the_same_noise(block, policy, explore):
    block.load(policy)
    block.start(STEPS, seed=7, explore=explore)
    actions, flags = feed(block, MEASURED)
    assert flags == [0] * STEPS + [Flag.IDLE]
    assert block.variables["phase"] == Phase.FINISHED

    observations, rewards, decisions = block.recording(policy)
    assert (observations == MEASURED).all()
    assert rewards[:, 0].tolist() == list(range(1, STEPS + 1))
    assert (decisions.applied == actions[:-1]).all()
    assert decisions.noise.any() == explore
    expected = replay(policy, observations[:-1], decisions.noise, explore=0.05 * spans(policy))
    for name in ("wanted", "applied"):
        assert (np.abs(getattr(decisions, name) - getattr(expected, name)) / spans(policy)).max() <= 1e-5
    for name in ("distribution", "sampled"):
        np.testing.assert_allclose(getattr(decisions, name), getattr(expected, name), rtol=2e-5, atol=2e-5)


def test_noise_is_standard_normal_and_follows_the_seed(block):
    def noise(seed, steps):
        block.start(steps, seed, explore=True)
        feed(block, MEASURED[: steps + 1])
        return block.recording(PPO).decisions.noise

    smooth = noise(0, 200)
    block.variables["smoothing"] = 0
    draws = noise(0, STEPS)
    unclipped = (np.abs(draws[:200]) < 3).cumprod(axis=0, dtype=bool)
    assert smooth[unclipped] == pytest.approx(smoothed(draws[:200], SMOOTHING)[unclipped], abs=1e-5)
    assert np.abs(draws).max() == 3
    flat = np.sort(draws.ravel())
    shares = np.searchsorted(flat, [-2, -1, 0, 1, 2]) / len(flat)
    assert shares == pytest.approx([0.0228, 0.1587, 0.5, 0.8413, 0.9772], abs=0.008)
    assert flat.std() == pytest.approx(1, abs=0.015)
    neighbours = np.corrcoef(np.hstack([draws[1:], draws[:-1]]).T)
    assert np.abs(neighbours - np.eye(6)).max() < 0.04
    assert (noise(0, 50) == draws[:50]).all()
    assert not np.isin(noise(1, 50), draws[:60]).any()


@pytest.mark.parametrize(
    ("member", "value"),
    [
        *((member, np.nan) for member in ("present", "low", "high", "largest_change", "explore_std", "smoothing")),
        ("largest_change", 0),
        ("explore_std", -1),
        ("smoothing", 1),
        ("low", 1e6),
    ],
)
def test_limits_that_make_no_sense_start_no_episode(block, member, value):
    block.variables[member] = value
    block.start(5)
    assert feed(block, MEASURED[:1])[1] == [Flag.IDLE]
    assert block.variables["phase"] == Phase.OUT_OF_LIMITS


def test_the_log_standard_deviation_is_clamped(block):
    last = Layer(weight=PPO.layers[-1].weight, bias=[0, 0, 0, 500, -500, 0])
    block.load(PPO.replace(layers=(*PPO.layers[:-1], last)))
    block.start(3, explore=True)
    assert feed(block, MEASURED[:4])[1] == [0, 0, 0, Flag.IDLE]
    assert block.recording(PPO).decisions.distribution[0, 3:5].tolist() == [20, -20]


def test_new_scaling_needs_no_rebuild(block):
    *same, unranged = BUSY.observations
    policy = PPO.replace(signature=BUSY.replace(observations=(*same, unranged.replace(low=-3, high=9))))
    block.load(policy)
    block.start(100)
    assert_follows(policy, feed(block, MEASURED[:100])[0], MEASURED[:100])


def test_a_swap_takes_effect_between_two_steps_and_keeps_the_state(block):
    block.start(20)
    feed(block, MEASURED[:10])
    block.load(TD3)
    feed(block, MEASURED[10:21])
    wanted = block.recording(TD3).decisions.wanted
    expected = np.vstack([replay(PPO, MEASURED[:10]).wanted, replay(TD3, MEASURED[:20]).wanted[10:]])
    assert (np.abs(wanted - expected) / spans(PPO)).max() <= 1e-5
    assert block.variables["swap_row"] == 10
    assert tuple(block.variables["policy_hash"]) == hash_words(TD3)


def test_a_torn_array_is_never_used_wherever_it_tears(block):
    words = calibration(TD3)
    block.start(STEPS)
    actions = [block.step(MEASURED[0], [0])[0]]
    for written in range(2, len(words)):
        block.variables["calibration"][:written] = words[:written]
        block.variables["load_request"] = written
        actions.append(block.step(MEASURED[len(actions)], [0])[0])
        assert (block.variables["load_done"], block.variables["load_result"]) == (written, Load.BAD_CHECKSUM)
    assert_follows(PPO, np.array(actions), MEASURED[: len(actions)])


def test_a_flipped_bit_in_any_word_is_noticed(block):
    for index in range(len(calibration(TD3))):
        block.load(TD3)
        block.variables["calibration"][index] ^= np.uint32(1 << index % 32)
        block.step(MEASURED[0], [0])
        assert block.variables["load_result"] == Load.BAD_CHECKSUM
    assert tuple(block.variables["policy_hash"]) == hash_words(PPO)


def test_no_episode_starts_after_a_refused_load_until_a_good_one(block):
    other = TD3.replace(signature=BUSY.replace(bounds=()))
    with pytest.raises(XilrlError, match="built for other signals"):
        block.load(other)
    block.variables["calibration"] = calibration(other)
    block.variables["load_request"] = 1
    block.start(5)
    assert feed(block, MEASURED[:2])[1] == [Flag.IDLE] * 2
    assert (block.variables["load_result"], block.variables["phase"]) == (Load.BAD_LAYOUT, Phase.REFUSED)
    block.load(TD3)
    block.start(5)
    assert_follows(TD3, feed(block, MEASURED[:5])[0], MEASURED[:5])


def test_weights_damaged_after_loading_start_no_episode(block):
    block.variables["internal"][-10] ^= 1
    block.start(5)
    assert feed(block, MEASURED[:1])[1] == [Flag.IDLE]
    assert block.variables["phase"] == Phase.REFUSED


@pytest.mark.parametrize(("measured", "reward"), [([np.nan, 0, 0, 0], 0), (MEASURED[0], np.inf)])
def test_bad_input_ends_the_episode_and_is_not_recorded(block, measured, reward):
    block.start(100)
    feed(block, MEASURED[:5])
    action, flags = block.step(measured, [reward])
    assert flags == Flag.BAD_INPUT | Flag.IDLE
    assert action == pytest.approx(fallbacks(PPO))
    assert feed(block, MEASURED[:2])[1] == [Flag.IDLE] * 2
    assert block.variables["phase"] == Phase.FAULT
    assert (block.recording(PPO).observations == MEASURED[:5]).all()


def test_a_bad_result_ends_the_episode(block):
    last = Layer(weight=PPO.layers[-1].weight, bias=np.full(6, 3e38))
    block.load(PPO.replace(layers=(*PPO.layers[:-1], last)))
    block.start(100)
    assert feed(block, MEASURED[:2])[1] == [Flag.BAD_RESULT | Flag.IDLE, Flag.IDLE]
    assert (block.variables["phase"], block.variables["rows"]) == (Phase.FAULT, 1)


def test_stopping_keeps_the_final_observation_and_the_next_episode_starts_afresh(block):
    block.start(100)
    feed(block, MEASURED[:5])
    block.stop()
    assert feed(block, MEASURED[5:8])[1] == [Flag.IDLE] * 3
    assert block.variables["phase"] == Phase.STOPPED
    assert (block.recording(PPO).observations == MEASURED[:6]).all()
    for start in (10, 30):  # The second start cuts into a running episode.
        block.start(100)
        assert_follows(PPO, feed(block, MEASURED[start : start + 5])[0], MEASURED[start : start + 5])


def test_a_small_buffer_ends_the_episode_unless_the_host_drains_it(tmp_path):
    need_compiler()
    policy = POLICIES["bare"]
    block, measured = CompiledBlock(policy, tmp_path, capacity=4), probing_inputs(BARE, 21)
    block.start(20)
    assert [block.step(row, [])[1] for row in measured[:5]] == [0, 0, 0, Flag.IDLE, Flag.IDLE]
    assert block.variables["phase"] == Phase.BUFFER_FULL
    assert (block.recording(policy).observations == measured[:4]).all()

    block.start(20)
    fetched = []
    for rows in np.split(measured, 7):
        for row in rows:
            block.step(row, [])
        fetched += [block.variables["experience"][n % 4].copy() for n in range(len(fetched), block.variables["rows"])]
        block.variables["rows_fetched"] = len(fetched)
    assert block.variables["phase"] == Phase.FINISHED
    assert_follows(policy, read_recording(policy, np.array(fetched)).decisions.applied, measured[:20])
    with pytest.raises(XilrlError, match="overwritten"):
        block.recording(policy)


def test_the_layout_tells_builds_apart():
    shapes = [make_policy(EGR, (16, 8)), make_policy(EGR, (8, 16)), make_policy(BUSY, (16, 8))]
    assert len(set(map(layout_id, shapes))) == 3


@pytest.mark.parametrize("policy", [POLICIES["odd"], make_policy(BUSY, (256, 256))], ids=["odd", "large"])
def test_python_and_the_a2l_agree_with_the_compiler(tmp_path, policy):
    export_policy(policy, "c", tmp_path, trainable=True)
    a2l = (tmp_path / "xilrl_block.a2l").read_text("ascii")
    bare = re.sub(r'"[^"\n\\]*"|/\*.*?\*/', "TEXT", a2l)
    assert re.fullmatch(r"[\w\s./-]+", bare)
    names = re.findall(r"/begin (?:MEASUREMENT|CHARACTERISTIC) (\S+)", bare)
    assert len(set(names)) == len(names)
    assert all(re.fullmatch(r"xilrl(\.[a-z_]\w*)+", name) for name in names)
    lengths = [int(length) for length in re.findall(r"calibration\S* TEXT\n.*\n +MATRIX_DIM (\d+)", bare)]
    assert sum(lengths) == len(calibration(policy))
    assert max(lengths) < 2**16

    links = re.findall(r' (0x[0-9A-F]+)\b.*?SYMBOL_LINK "xilrl\.(\S+)" (\d+)', a2l, re.DOTALL)
    assert len(links) == len(names)
    layout = memory_layout(policy)
    claims = [f"offsetof(xilrl_block, {member}) + {offset} == {address}" for address, member, offset in links]
    claims += [f"offsetof(xilrl_block, {name}) == {layout.fields[name][1]}" for name in layout.names]
    claims += [f"sizeof(xilrl_block) == {layout.itemsize}"]
    claims += [f"XILRL_{name} == {code}" for codes in (Flag, Load, Phase) for name, code in codes.__members__.items()]
    lines = [f"typedef char claim_{number}[{claim} ? 1 : -1];" for number, claim in enumerate(claims)]
    (tmp_path / "claims.c").write_text("\n".join(["#include <stddef.h>", '#include "xilrl_block.h"', *lines, ""]))
    subprocess.run([*need_compiler(), *STRICT, "-fsyntax-only", "claims.c"], cwd=tmp_path, check=True)
