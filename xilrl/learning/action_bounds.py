"""How far a signature's bounds let the actions go at each step of a recording."""

import numpy as np

from xilrl.jit import entry_point
from xilrl.policies.limits import Limits, limit, plan_limits
from xilrl.protocol.record import Floats
from xilrl.protocol.signature import Signature


def action_bounds(signature: Signature, observed: Floats) -> tuple[Floats, Floats]:
    """The lowest and the highest actions, a row for each step: what the bounds leave of each end of the range."""
    limits = plan_limits(signature)
    lowest, highest = (np.tile(end, (len(observed), 1)) for end in (limits.low, limits.high))
    for actions in (lowest, highest):
        _limit_episode(limits, observed, actions)
    return lowest, highest


@entry_point("policies/*.py")
def _limit_episode(limits: Limits, observed: Floats, actions: Floats) -> None:
    for step in range(len(observed)):
        # An action that is already where it wants to be is not held back by a rate limit.
        limit(limits, observed[step], actions[step], actions[step])
