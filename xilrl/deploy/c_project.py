"""The `c` export: the block's sources with their self-test, and a trainable block's A2L and watchdog."""

import numpy as np

from xilrl.deploy.a2l import describe_block
from xilrl.deploy.c_source import block_sources, braces, fixed_sources, table
from xilrl.deploy.precision import TOLERANCE, round_limits
from xilrl.deploy.vectors import probing_inputs
from xilrl.deploy.watchdog import watchdog_sources
from xilrl.policies.controller import replay
from xilrl.protocol.policy import Policy

_VECTORS = 64


def c_files(policy: Policy, trainable: bool) -> dict[str, bytes]:
    files = block_sources(policy, trainable) | fixed_sources("xilrl_selftest.c")
    files["xilrl_vectors.h"] = _vectors(policy).encode()
    if trainable:
        files["xilrl_block.a2l"] = describe_block(policy).encode()
        files |= watchdog_sources()
    return files


def _vectors(policy: Policy) -> str:
    limits = round_limits(policy.signature)
    measured = probing_inputs(policy.signature, _VECTORS)
    present = limits.low + (limits.high - limits.low) * np.float32(0.7)
    applied = replay(policy, measured.astype(np.float64), present=present.astype(np.float64)).applied
    # A narrow range far from zero can be finer than single precision.
    resolution = np.spacing(np.maximum(np.abs(limits.low), np.abs(limits.high)))
    tolerance = np.maximum(TOLERANCE * 2 * limits.half_range, 2 * resolution)
    parts = [
        f"/* One sequence of inputs, and what policy {policy.hash} does with it in Python. */\n",
        f"#define VECTOR_COUNT {_VECTORS}\n",
        f"static const float TOLERANCE[XILRL_ACTION_COUNT] = {braces(tolerance)};",
        f"static const float PRESENT[XILRL_ACTION_COUNT] = {braces(present)};",
        f"static const float FALLBACK[XILRL_ACTION_COUNT] = {braces(limits.fallback)};\n",
        table("float MEASURED[VECTOR_COUNT][XILRL_MEASURED_COUNT]", map(braces, measured)),
        table("float EXPECTED[VECTOR_COUNT][XILRL_ACTION_COUNT]", map(braces, applied)),
    ]
    return "\n".join(parts)
