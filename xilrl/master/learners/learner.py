"""What the trainer needs from a learning algorithm. Importing this does not import torch or Ray."""

import gc
import logging
import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from typing import NamedTuple

from xilrl.errors import XilrlError
from xilrl.protocol.episode import Episode
from xilrl.protocol.policy import Policy
from xilrl.protocol.record import Floats32
from xilrl.protocol.signature import Signature
from xilrl.runs.checkpoint import Checkpoint
from xilrl.runs.config import Config
from xilrl.runs.folder import Run


class Batch(NamedTuple):
    """One cycle's training episodes."""

    episodes: list[Episode]
    roads: list[Hashable | None]
    """Equal for episodes that were repeats of one segment of a drive cycle, and None where nothing is repeated."""
    whole: list[Episode]
    """The episodes that were not cut short, to fill the batch or by a fault."""


class Learner(ABC):
    @abstractmethod
    def policy(self) -> Policy: ...

    def explorer(self) -> Policy:
        """The policy for the training episodes."""
        return self.policy()

    def practise(self, cycle: int) -> None:  # noqa: B027  # Only off-policy learners can.
        """Learn from earlier episodes while the minions collect this cycle's."""

    @abstractmethod
    def learn(self, batch: Batch, cycle: int) -> Mapping[str, float | None]:
        """Improve the policy. Returns columns for `metrics.csv`, `entropy` among them."""

    @abstractmethod
    def state(self) -> dict[str, Floats32]: ...

    @abstractmethod
    def restore(self, state: dict[str, Floats32], cycle: int) -> None:
        """Go on exactly where `state` was taken, with all that was collected up to `cycle`."""

    @abstractmethod
    def adopt(self, parent: Checkpoint) -> None:
        """Start a new stage from the parent's networks, with a fresh optimiser. A critic comes along if it fits."""


def require_master_extra() -> None:
    if not (find_spec("ray") and find_spec("torch")):
        raise XilrlError("training needs RLlib and torch: install xilrl with its extra, as `xilrl[master]`")


def build_learner(config: Config, signature: Signature, run: Run) -> Learner:
    # RLlib's learners need no running Ray, and one that started by accident would open ports.
    os.environ.setdefault("RAY_ENABLE_AUTO_CONNECT", "0")
    # RLlib warns about a deprecated argument that it passes to itself.
    logging.getLogger("ray._common.deprecation").setLevel(logging.ERROR)
    with _without_collections():
        from xilrl.master.learners.ddpg import DdpgLearner
        from xilrl.master.learners.ppo import PpoLearner

    if config.uses_twin:
        from xilrl.master.learners.twin_ppo import TwinPpoLearner

        return TwinPpoLearner(config, signature, run)
    if config.algorithm.name == "ppo":
        return PpoLearner(config, signature)
    return DdpgLearner(config, signature, run.replay_folder)


@contextmanager
def _without_collections() -> Iterator[None]:
    """torch and Ray are a million objects that never die. Searching them for garbage, again and again while they
    load and once more at exit, takes over a second."""
    first_time, enabled = "ray.rllib" not in sys.modules, gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if first_time:
            gc.freeze()
        if enabled:
            gc.enable()
