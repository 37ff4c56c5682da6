"""The learner that a config asks for. Only building one imports torch and Ray."""

import gc
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from xilrl.config.schema import Config
from xilrl.learning.learner import Learner
from xilrl.protocol.signature import Signature


def build_learner(config: Config, signature: Signature) -> Learner:
    # RLlib's learners need no running Ray, and one that started by accident would open ports.
    os.environ.setdefault("RAY_ENABLE_AUTO_CONNECT", "0")
    # RLlib warns about a deprecated argument that it passes to itself.
    logging.getLogger("ray._common.deprecation").setLevel(logging.ERROR)
    with _without_collections():
        from xilrl.learning.ddpg import DdpgLearner
        from xilrl.learning.ppo import PpoLearner

    if config.uses_twin:
        from xilrl.learning.twin_ppo import TwinPpoLearner

        return TwinPpoLearner(config, signature)
    return (PpoLearner if config.algorithm.name == "ppo" else DdpgLearner)(config, signature)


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
