"""Building an RLlib learner for a signature, without starting Ray."""

from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box
from ray.rllib.core import DEFAULT_MODULE_ID

from xilrl.protocol.signature import Signature


class OwnOptimiser:
    """For learners whose Adam is part of their fused step. Merely making torch's imports its compiler."""

    def configure_optimizers(self) -> None:
        pass


def build_seeded(config: Any, signature: Signature, seed: int) -> Any:
    torch.set_num_threads(1)  # More gain little at these sizes, and would tie results to the core count.
    observations, actions = (Box(-np.inf, np.inf, (len(part),)) for part in (signature.observations, signature.actions))
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        return config.build_learner(spaces={DEFAULT_MODULE_ID: (observations, actions)})
