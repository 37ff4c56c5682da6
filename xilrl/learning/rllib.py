"""Building an RLlib learner for a signature, without starting Ray."""

from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box, Discrete, Space, Tuple
from ray.rllib.core import DEFAULT_MODULE_ID

from xilrl.protocol.signature import Signature

_WORTH_TWO_THREADS = 100_000  # Parameters


class OwnOptimiser:
    """For learners whose Adam is part of their fused step. Merely making torch's imports its compiler."""

    def configure_optimizers(self) -> None:
        pass


def build_seeded(config: Any, signature: Signature, seed: int) -> Any:
    torch.set_num_threads(1)
    observations = Box(-np.inf, np.inf, (len(signature.observations),))
    continuous = Box(-np.inf, np.inf, (sum(not action.discrete for action in signature.actions),))
    discrete: list[Space[Any]] = [Discrete(action.levels) for action in signature.actions if action.discrete]
    actions = Tuple([continuous, *discrete] if continuous.shape[0] else discrete) if discrete else continuous
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        learner = config.build_learner(spaces={DEFAULT_MODULE_ID: (observations, actions)})
    # The count follows the network and not the machine, because it changes how sums round.
    if sum(parameter.numel() for parameter in learner.module[DEFAULT_MODULE_ID].parameters()) > _WORTH_TWO_THREADS:
        torch.set_num_threads(2)
    return learner
