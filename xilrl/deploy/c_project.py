"""The `c` export: the block with its self-test, A2L and MISRA deviations, and a trainable block's watchdog."""

import warnings

import numpy as np

from xilrl.deploy.a2l import describe_block
from xilrl.deploy.a2l_frozen import describe_frozen
from xilrl.deploy.c_source import block_sources, braces, fixed_sources, table
from xilrl.deploy.package import Package
from xilrl.deploy.precision import TOLERANCE, round_limits
from xilrl.deploy.scenes import plan_scenes, promised_error
from xilrl.deploy.vectors import expected_flags, region_edges
from xilrl.deploy.watchdog import watchdog_sources
from xilrl.policies.coverage import Region
from xilrl.protocol.policy import Policy
from xilrl.protocol.record import Floats, Floats32

_LOOSE = 30
"""A tolerance is several times the error to be expected. At this many times the promise, so is that error beyond it."""


def c_files(package: Package) -> dict[str, bytes]:
    sources = block_sources(package) | fixed_sources("xilrl_selftest.c", "xilrl_misra.txt")
    sources["xilrl_vectors.h"] = _vectors(package.policy) + "\n" + _edges(package.region)
    if package.trainable:
        sources |= watchdog_sources()
        a2l = describe_block(package.policy, name=package.prefix, remarks=package.origin.lines())
    else:
        a2l = describe_frozen(package)
    return package.c_files(sources) | {package.renamed("xilrl_block.a2l"): a2l.encode()}


def _edges(region: Region) -> str:
    edges = region_edges(region)
    # For each input and edge, a row with all other inputs in the middle.
    rows = np.where(np.eye(edges.shape[1], dtype=bool)[:, None], edges, edges[0])
    flags = ("{" + ", ".join(f"{flag}u" for flag in row) + "}" for row in expected_flags(region, rows.astype(float)))
    parts = [
        f"#define EDGE_COUNT {len(edges)}\n",
        _table("EDGES[XILRL_MEASURED_COUNT][EDGE_COUNT]", edges.T),
        table("uint32_t EDGE_FLAGS[XILRL_MEASURED_COUNT][EDGE_COUNT]", flags),
    ]
    return "\n".join(parts)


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
