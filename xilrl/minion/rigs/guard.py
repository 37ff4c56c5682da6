"""A policy in this process, behind the rig's own limits. `deploy/c/xilrl_block.c` does the same on a target."""

from typing import NamedTuple

import numpy as np

from xilrl.jit import entry_point
from xilrl.minion.rigs.safety import ActionLimits
from xilrl.minion.rigs.take import InterruptionError
from xilrl.policies.controller import Decisions, act, plan_controller, plan_decisions
from xilrl.policies.limits import Limits, limit
from xilrl.policies.smoothing import smoothed
from xilrl.policies.terms import episode_of
from xilrl.protocol.policy import Policy
from xilrl.protocol.record import Floats
from xilrl.protocol.signature import Signature

_ROUNDING = 1e-9  # Of a resolution step.


class Grid(NamedTuple):
    """The values that the link can carry for each action: `origin` plus multiples of `resolution`, unless that is 0."""

    origin: Floats
    resolution: Floats

    def nearest(self, values: Floats, low: Floats, high: Floats) -> Floats:
        step = np.where(self.resolution > 0, self.resolution, 1.0)
        least, most = np.ceil((low - self.origin) / step - _ROUNDING), np.floor((high - self.origin) / step + _ROUNDING)
        counts = np.rint((values - self.origin) / step).clip(least, most)
        return np.where(self.resolution > 0, self.origin + step * counts, values)


class Guard:
    """The last that a command passes before it leaves for the rig."""

    def __init__(self, signature: Signature, limits: ActionLimits, present: Floats, grid: Grid | None = None) -> None:
        """`present` is where the actuators stand."""
        self.limits, self._grid, present = limits, grid, limits.rounded(present)
        # A sensor at an end stop reads a little beyond it.
        reach = np.maximum(limits.largest_change - (grid.resolution if grid else 0), 0)
        reachable = (limits.low - reach <= present) & (present <= limits.high + reach) & np.isfinite(present)
        for action, value, fits in zip(signature.actions, present, reachable, strict=True):
            if not fits:
                raise InterruptionError(f"'{action.name}' stands at {value:g}, too far beyond its limits to take over")
        self.last = np.array(present, np.float64)
        """What was sent last, or else where the actuators stand."""

    def admit(self, wanted: Floats) -> Floats:
        """As near to `wanted` as the limits allow. `last` becomes that, rounded for the link."""
        limits = self.limits
        low = np.maximum(limits.low, self.last - limits.largest_change)
        high = np.minimum(limits.high, self.last + limits.largest_change)
        allowed = limits.rounded(wanted).clip(low, high)
        self.last = self._grid.nearest(allowed, low, high) if self._grid else allowed
        return allowed


class GuardedController:
    """Without a policy, the caller fills in `decisions.wanted`.

    It remembers its actions as they were sent, which is how the episode has them. Only its rate limits count from
    the value before the link's rounding, or a ramp that is slower than the resolution would never move.
    """

    def __init__(self, signature: Signature, policy: Policy | None, guard: Guard) -> None:
        self._controller, self._guard = plan_controller(signature, policy, guard.last, guard.limits.explore), guard
        self._unrounded = guard.last.copy()

    def command(self, measured: Floats, decisions: Decisions, step: int) -> Floats:
        """Fill row `step` of `decisions`, and return what to send."""
        controller, guard = self._controller, self._guard
        act(controller, measured, decisions, step)
        _limit(controller.limits, controller.observed[step % 2], decisions.wanted[step], self._unrounded)
        if not (np.isfinite(decisions.distribution[step]).all() and np.isfinite(self._unrounded).all()):
            raise InterruptionError("the policy's action is not finite, so it was not applied")
        self._unrounded[:] = guard.admit(self._unrounded)
        decisions.applied[step] = controller.action[:] = guard.last
        decisions.wanted[step] += guard.last - self._unrounded  # Rounding is no correction.
        return guard.last


def warm_up(signature: Signature, limits: ActionLimits) -> None:
    """Compile now all that an episode needs, so that no rig waits for it."""
    decisions, measured = plan_decisions(None, np.zeros((1, len(limits.low)))), np.zeros((2, len(signature.measured)))
    GuardedController(signature, None, Guard(signature, limits, limits.fallback)).command(measured[0], decisions, 0)
    smoothed(decisions.noise, limits.smoothing)
    reported = np.zeros((1, len(signature.plant_rewards)))
    episode_of(signature, measured, reported, decisions, ending="truncated", plant_s=0, wall_s=0)


@entry_point("policies/limits.py")
def _limit(limits: Limits, observed: Floats, wanted: Floats, action: Floats) -> None:
    limit(limits, observed, wanted, action)
