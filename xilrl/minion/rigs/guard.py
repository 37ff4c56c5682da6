"""A policy in this process, behind the rig's own limits. `deploy/c/xilrl_block.c` does the same on a target."""

from typing import NamedTuple

import numpy as np

from xilrl.minion.rigs.safety import ActionLimits
from xilrl.minion.rigs.take import InterruptionError
from xilrl.policies.controller import Decisions, act, plan_controller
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
        self.limits, self._grid = limits, grid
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
        allowed = wanted.clip(low, high)
        self.last = self._grid.nearest(allowed, low, high) if self._grid else allowed
        return allowed


class GuardedController:
    """Without a policy, the caller fills in `decisions.wanted`."""

    def __init__(self, signature: Signature, policy: Policy | None, guard: Guard) -> None:
        self._controller, self._guard = plan_controller(signature, policy, guard.last, guard.limits.explore), guard

    def command(self, measured: Floats, decisions: Decisions, step: int) -> Floats:
        """Fill row `step` of `decisions`, and return what to send."""
        act(self._controller, measured, decisions, step)
        if not (np.isfinite(decisions.distribution[step]).all() and np.isfinite(decisions.applied[step]).all()):
            raise InterruptionError("the policy's action is not finite, so it was not applied")
        self._controller.action[:] = allowed = self._guard.admit(decisions.applied[step])
        decisions.applied[step] = self._guard.last
        decisions.wanted[step] += self._guard.last - allowed  # Rounding is no correction.
        return self._guard.last
