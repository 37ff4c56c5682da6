"""The `c` export: the block's sources with their self-test, and a trainable block's A2L and watchdog."""

import warnings

import numpy as np

from xilrl.deploy.a2l import describe_block
from xilrl.deploy.c_source import block_sources, braces, fixed_sources, table
from xilrl.deploy.precision import TOLERANCE, round_limits
from xilrl.deploy.scenes import plan_scenes, promised_error
from xilrl.deploy.watchdog import watchdog_sources
from xilrl.protocol.policy import Policy
from xilrl.protocol.record import Floats, Floats32

_LOOSE = 30
"""A tolerance is several times the error to be expected. At this many times the promise, so is that error beyond it."""


def c_files(policy: Policy, trainable: bool) -> dict[str, bytes]:
    files = block_sources(policy, trainable) | fixed_sources("xilrl_selftest.c")
    files["xilrl_vectors.h"] = _vectors(policy).encode()
    if trainable:
        files["xilrl_block.a2l"] = describe_block(policy).encode()
        files |= watchdog_sources()
    return files


def _vectors(policy: Policy) -> str:
    scenes = plan_scenes(policy)
    loose = (scenes.action_tolerance > _LOOSE * promised_error(policy)).mean(axis=(0, 1))
    if loose.max() > 0.5:
        warnings.warn(
            f"rounding in single precision can move '{policy.signature.actions[loose.argmax()].name}' by more than "
            f"{TOLERANCE:g} of its range in most steps of the self-test, which has to allow for that: "
            "check the export in closed loop",
            stacklevel=1,
        )
    count, steps, _ = scenes.measured.shape
    actions, observations = "[XILRL_ACTION_COUNT]", "[XILRL_OBSERVATION_COUNT]"
    parts = [
        f"/* Scenes of inputs, and what policy {policy.hash} does with them in Python. */\n",
        f"#define SCENE_COUNT {count}\n#define SCENE_STEPS {steps}\n#define VECTOR_COUNT {count * steps}\n",
        f"static const float FALLBACK{actions} = {braces(round_limits(policy.signature).fallback)};\n",
        _table(f"PRESENT[SCENE_COUNT]{actions}", scenes.present),
        _table("MEASURED[VECTOR_COUNT][XILRL_MEASURED_COUNT]", scenes.measured),
        _table(f"EXPECTED[VECTOR_COUNT]{actions}", scenes.actions),
        f"/* {TOLERANCE:g} of the range, or 0 for a whole number. More where rounding can do more, as near a tie. */",
        _table(f"TOLERANCE[VECTOR_COUNT]{actions}", scenes.action_tolerance),
        "/* The observations that the state holds at the end of each scene. */",
        _table(f"MEMORY[SCENE_COUNT]{observations}", scenes.memory),
        _table(f"MEMORY_TOLERANCE[SCENE_COUNT]{observations}", scenes.memory_tolerance),
    ]
    return "\n".join(parts)


def _table(declaration: str, values: Floats | Floats32) -> str:
    return table(f"float {declaration}", map(braces, np.reshape(values, (-1, values.shape[-1]))))
