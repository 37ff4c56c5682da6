"""What the trainer needs from a learning algorithm. Importing this does not import torch or Ray."""

import logging
import os
from collections.abc import Hashable
from importlib.util import find_spec
from pkgutil import resolve_name
from typing import NamedTuple, Protocol

from xilrl.errors import XilrlError
from xilrl.protocol.episode import Episode
from xilrl.protocol.policy import Policy
from xilrl.protocol.record import Floats32
from xilrl.protocol.signature import Signature
from xilrl.runs.checkpoint import Checkpoint
from xilrl.runs.config import Config

_LEARNERS = {"ppo": "xilrl.master.learners.ppo:PpoLearner"}


class Batch(NamedTuple):
    """One cycle's training episodes."""

    episodes: list[Episode]
    roads: list[Hashable | None]
    """Equal for episodes that were repeats of one segment of a drive cycle, and None where nothing is repeated."""
    whole: list[Episode]
    """The episodes that were not cut short, to fill the batch or by a fault."""


class Learner(Protocol):
    def policy(self) -> Policy: ...

    def learn(self, batch: Batch, cycle: int) -> dict[str, float]:
        """Improve the policy. Returns columns for `metrics.csv`, `entropy` among them."""

    def state(self) -> dict[str, Floats32]: ...

    def restore(self, state: dict[str, Floats32]) -> None:
        """Go on exactly where `state` was taken."""

    def adopt(self, parent: Checkpoint) -> None:
        """Start a new stage from the parent's networks, with a fresh optimiser."""


def require_master_extra() -> None:
    if not (find_spec("ray") and find_spec("torch")):
        raise XilrlError("training needs RLlib and torch: install xilrl with its extra, as `xilrl[master]`")


def build_learner(config: Config, signature: Signature) -> Learner:
    # RLlib's learners need no running Ray, and one that started by accident would open ports.
    os.environ.setdefault("RAY_ENABLE_AUTO_CONNECT", "0")
    # RLlib warns about a deprecated argument that it passes to itself.
    logging.getLogger("ray._common.deprecation").setLevel(logging.ERROR)
    learner: Learner = resolve_name(_LEARNERS[config.algorithm.name])(config, signature)
    return learner
