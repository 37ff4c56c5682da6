"""What a learner is handed in a cycle."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from xilrl.protocol.episode import Episode


class Batch(NamedTuple):
    episodes: list[Episode]
    scenarios: list[Hashable | None]
    """Equal for episodes that were repeats of one scenario, and None where nothing is repeated."""
    inherited: Sequence[Episode] = ()
    """From the stage before, whose plant may differ. Only the twin takes them."""
