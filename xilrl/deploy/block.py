"""The trainable RL block as its host sees it: memory, calibration array and recording.

`c/xilrl_block.h` is the other side of everything here.
"""

import json
import zlib
from enum import IntEnum, IntFlag
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from xilrl.deploy.precision import round_limits, round_network, state_size
from xilrl.policies.controller import Decisions
from xilrl.policies.conversion import output_rows
from xilrl.policies.coverage import Region
from xilrl.policies.exploration import RIG_SHARE, SMOOTHING
from xilrl.protocol.policy import Policy, output_count
from xilrl.protocol.record import HUGE, Floats, Floats32
from xilrl.protocol.signature import Signature

CAPACITY = 10_000
"""Rows in the experience buffer, unless the build sets another number. A WLTC at 0.2 s has 9,001."""

FROZEN_FLAGS = (
    "0; 1 for a bad input or 2 for a bad result, with the fallback actions; "
    "8 for an input outside the region of training, with the policy's actions"
)
REGION = {
    "low": "Below this an input is outside the region of training",
    "high": "Above this an input is outside the region of training",
    "plausible_low": "Below this an input is a bad one",
    "plausible_high": "Above this an input is a bad one",
}
"""The members of `xilrl_region`, in the order of `policies.coverage.Region`."""

_REVISION = 4  # Of the memory layout, so that a block from another release refuses our calibration.


class Flag(IntFlag):
    """Why a step gave the fallback action, or that a frozen controller has acted outside its region."""

    BAD_INPUT = 1
    BAD_RESULT = 2
    IDLE = 4
    OUTSIDE = 8


class Load(IntEnum):
    """What became of the last calibration array."""

    ACCEPTED = 0
    BAD_CHECKSUM = 1
    BAD_LAYOUT = 2


class Phase(IntEnum):
    """Where the last episode stands."""

    NONE = 0
    RUNNING = 1
    FINISHED = 2
    STOPPED = 3
    FAULT = 4
    BUFFER_FULL = 5
    REFUSED = 6
    OUT_OF_LIMITS = 7


class Variable(NamedTuple):
    """A member of `xilrl_block`."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    meaning: str
    writable: bool = False
    limits: tuple[float, float] | None = None
    """Where they are narrower than its type's."""


class Recording(NamedTuple):
    """An episode from the experience buffer, in the shapes that a rollout gives."""

    observations: Floats
    """One row more than there are steps."""
    rewards: Floats
    """The plant's reward terms, a row per step."""
    decisions: Decisions


def layout_id(policy: Policy) -> int:
    """Equal for policies that one build can run. Weights, scaling, activation and algorithm may differ."""
    signature = policy.signature
    built_in = signature.model_dump(
        exclude={"rewards": True, "observations": {"__all__": {"low", "high"}}}, exclude_defaults=True
    )
    rewards = [term.name for term in signature.plant_rewards]
    widths = [len(layer.bias) for layer in policy.layers[:-1]]
    return zlib.crc32(json.dumps([_REVISION, built_in, rewards, widths], sort_keys=True).encode())


def additions(signature: Signature) -> NDArray[np.uint32]:
    """What a build has beyond its plant's signature, as JSON in words, so that a host needs only the plant's."""
    added = [s.model_dump(exclude={"low", "high"}, exclude_defaults=True) for s in signature.observations if s.added]
    text = json.dumps({"observations": added, "actions": [(a.base, a.span) for a in signature.actions]}).encode()
    return np.frombuffer(text + b" " * (-len(text) % 4), "<u4")


def with_additions(plant: Signature, words: NDArray[np.uint32]) -> Signature:
    """Raises a `ValueError` unless `words` are `additions` to this plant."""
    try:
        found = json.loads(words.astype("<u4").tobytes())
        pairs = zip(plant.actions, found["actions"], strict=True)
        actions = [action.replace(base=base, span=span) for action, (base, span) in pairs]
        return plant.replace(observations=[*plant.observations, *found["observations"]], actions=actions)
    except (TypeError, KeyError, RecursionError) as error:
        raise ValueError(f"these are no additions: {error!r}") from None


def hash_words(policy: Policy) -> tuple[int, int]:
    """What the block's `policy_hash` reads once it has accepted `policy`."""
    return int(policy.hash[:8], 16), int(policy.hash[8:], 16)


def calibration(policy: Policy) -> NDArray[np.uint32]:
    """The words to write into the block's `calibration`."""
    network = round_network(policy, with_std=True)
    head = [layout_id(policy), *hash_words(policy), policy.activation == "relu", policy.noise_std is None]
    values = np.concatenate([[policy.noise_std or 0], network.centre, network.scale, network.weights])
    words = np.concatenate([np.array(head, np.uint32), values.astype(np.float32).view(np.uint32)])
    return np.append(words, np.uint32(zlib.crc32(words.astype("<u4").tobytes())))


def variables(policy: Policy, capacity: int = CAPACITY) -> list[Variable]:
    """The members of `xilrl_block` in their order. All are made of 32-bit words, so there is no padding."""
    signature, words, actions = policy.signature, len(calibration(policy)), len(policy.signature.actions)
    return [
        Variable("layout", "u4", (), "Identifies the signature and layer widths of this build"),
        Variable("capacity", "u4", (), "Rows in the experience buffer"),
        Variable("load_request", "u4", (), "Change this to load the calibration array", writable=True),
        Variable("episode_request", "u4", (), "A new number starts an episode, 0 stops it", writable=True),
        Variable("seed", "u4", (), "Seeds the next episode's exploration", writable=True),
        Variable("explore", "u4", (), "1 if the next episode explores", writable=True),
        Variable("max_steps", "u4", (), "The length of the next episode", writable=True),
        Variable("rows_fetched", "u4", (), "Rows that the block may overwrite", writable=True),
        Variable("present", "f4", (actions,), "Where the actuators stand, for the next episode's start", writable=True),
        Variable("low", "f4", (actions,), "The least that the rig tolerates", writable=True),
        Variable("high", "f4", (actions,), "The most that the rig tolerates", writable=True),
        Variable("largest_change", "f4", (actions,), "What the rig tolerates in one step", writable=True),
        Variable("explore_std", "f4", (actions,), "The most that exploration may add", writable=True),
        Variable("smoothing", "f4", (), "The correlation of one step's noise with the next one's", writable=True),
        Variable("base_low", "f4", (actions,), "The least plausible input for a correction", writable=True),
        Variable("base_high", "f4", (actions,), "The most plausible input for a correction", writable=True),
        *(Variable(f"region.{end}", "f4", (len(signature.measured),), text, True) for end, text in REGION.items()),
        Variable("load_done", "u4", (), "The last load request that was answered"),
        Variable("load_result", "u4", (), _legend(Load)),
        Variable("policy_hash", "u4", (2,), "The policy in use, high word first"),
        Variable("episode", "u4", (), "The last episode request that was answered"),
        Variable("phase", "u4", (), _legend(Phase)),
        Variable("rows", "u4", (), "Rows recorded in this episode"),
        Variable("swap_row", "u4", (), "The first row under the policy in use"),
        Variable("flags", "u4", (), "The sum of 1 bad input, 2 bad result, 4 idle"),
        Variable("outside", "u4", (), "1 while an input is outside the region"),
        Variable("ticks", "u4", (), "Counts the calls of the block"),
        Variable("additions", "u4", additions(signature).shape, "What the build adds to the plant's signals, as JSON"),
        Variable("measured", "f4", (len(signature.measured),), "The last inputs"),
        Variable("action", "f4", (actions,), "The last outputs"),
        Variable("calibration", "u4", (words,), "The next policy, with its checksum", writable=True),
        Variable("internal", "u4", (5 + 5 * actions + state_size(signature) + 2 * words,), "The block's own"),
        Variable("experience", "f4", (capacity, row_size(policy)), "A ring of recorded rows"),
    ]


def first_requests(policy: Policy, region: Region) -> dict[str, ArrayLike]:
    """What `xilrl_block_init` gives the members that a host writes, where that is not 0."""
    limits = round_limits(policy.signature)
    return {
        "present": limits.fallback,
        "low": limits.low,
        "high": limits.high,
        "largest_change": HUGE,
        "explore_std": np.float32(RIG_SHARE) * (limits.high - limits.low),
        "smoothing": SMOOTHING,
        "base_low": -HUGE,
        "base_high": HUGE,
        **{f"region.{end}": values for end, values in zip(REGION, region, strict=True)},
        "calibration": calibration(policy),
    }


def memory_layout(policy: Policy, capacity: int = CAPACITY) -> np.dtype[np.void]:
    """`xilrl_block` as a record, in this machine's byte order."""
    return np.dtype([(member.name, member.dtype, member.shape) for member in variables(policy, capacity)])


def read_recording(policy: Policy, rows: Floats32) -> Recording:
    """Split the rows of one episode. The last row only adds the final observation and reward terms."""
    columns = np.split(rows.astype(np.float64), np.cumsum(_column_widths(policy))[:-1], axis=1)
    observations, rewards, noise, distribution, sampled, wanted, applied, _ = columns
    distribution = distribution[:, np.array(output_rows(policy, policy.signature, learned_std=True)) >= 0]
    tables = (table[:-1].copy() for table in (noise, distribution, sampled, wanted, applied))
    return Recording(observations.copy(), rewards[1:].copy(), Decisions(*tables))


def read_present(policy: Policy, rows: Floats) -> Floats:
    """What the member `present` held at each of these rows."""
    return rows[:, -len(policy.signature.actions) :]


def row_size(policy: Policy) -> int:
    return sum(_column_widths(policy))


def _column_widths(policy: Policy) -> list[int]:
    signature, actions = policy.signature, len(policy.signature.actions)
    outputs = output_count(signature, learned_std=True)
    return [len(signature.measured), len(signature.plant_rewards), actions, outputs, *[actions] * 4]


def _legend(codes: type[IntEnum]) -> str:
    return ", ".join(f"{code} {name.lower().replace('_', ' ')}" for name, code in codes.__members__.items())
