"""What the trainer needs from a learning algorithm. Importing this does not import torch or Ray."""

import gc
import logging
import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from functools import wraps
from typing import NamedTuple

from xilrl.config.schema import Config
from xilrl.learning.screening import screen
from xilrl.protocol.episode import Episode
from xilrl.protocol.policy import Policy
from xilrl.protocol.record import Floats, Floats32
from xilrl.protocol.signature import Signature
from xilrl.runs.checkpoint import Checkpoint
from xilrl.runs.folder import Run
from xilrl.runs.outliers import COST_GAP

log = logging.getLogger(__name__)


class Batch(NamedTuple):
    """One cycle's training episodes."""

    episodes: list[Episode]
    roads: list[Hashable | None]
    """Equal for episodes that were repeats of one segment of a drive cycle, and None where nothing is repeated."""
    whole: list[Episode]
    """The episodes that were not cut short, to fill the batch or by a fault."""


_Learn = Callable[["Learner", Batch, int], Mapping[str, float | None]]


def _screening(learn: _Learn) -> _Learn:
    @wraps(learn)
    def screened(self: "Learner", batch: Batch, cycle: int) -> Mapping[str, float | None]:
        pieces, findings = result = screen(batch.episodes, self._signature, self._factors, self._outlier_gap)
        for finding in findings:
            log.warning("Cycle %d: %s.", cycle, finding)
        # An episode that has lost steps is out of step with its repeats.
        rows = zip(batch.episodes, batch.roads, pieces, strict=True)
        roads = [road if piece.steps == whole.steps else None for whole, road, some in rows for piece in some]
        statistics = learn(self, Batch(result.episodes, roads, batch.whole), cycle)
        return {**statistics, "outliers": sum(finding.steps for finding in findings)} if findings else statistics

    return screened


class Learner(ABC):
    _signature: Signature
    _factors: Floats
    _outlier_gap = COST_GAP

    def __init_subclass__(cls) -> None:
        """Whatever the algorithm, `learn` is given only screened episodes."""
        if "learn" in vars(cls):
            cls.learn = _screening(cls.learn)  # type: ignore[assignment, method-assign]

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


def build_learner(config: Config, signature: Signature, run: Run) -> Learner:
    # RLlib's learners need no running Ray, and one that started by accident would open ports.
    os.environ.setdefault("RAY_ENABLE_AUTO_CONNECT", "0")
    # RLlib warns about a deprecated argument that it passes to itself.
    logging.getLogger("ray._common.deprecation").setLevel(logging.ERROR)
    with _without_collections():
        from xilrl.learning.ddpg import DdpgLearner
        from xilrl.learning.ppo import PpoLearner

    if config.uses_twin:
        from xilrl.learning.twin_ppo import TwinPpoLearner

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
