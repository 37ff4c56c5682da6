"""The A2L of a frozen controller: `xilrl_calibration` and `xilrl_monitor` of `c/xilrl_block.h`, signal by signal."""

from collections.abc import Iterator, Sequence
from itertools import count

import numpy as np

from xilrl.deploy.a2l import WORD_BYTES, describe_module, describe_variable
from xilrl.deploy.block import FROZEN_FLAGS, REGION, Variable
from xilrl.deploy.package import Package
from xilrl.deploy.precision import round_limits
from xilrl.deploy.text import Signal, identifiers, summary
from xilrl.protocol.record import HUGE, Floats32
from xilrl.protocol.signature import Signature

_MEANINGS = {
    "low": "The least that the policy may ask for. Its rate limit, bounds and range still apply",
    "high": "The most that the policy may ask for. Its rate limit, bounds and range still apply",
    "largest_change": "The most in one sample time. It cannot raise the policy's rate limit, or slow a bound",
    "authority": "The share of the correction that is added. The limits and the fallback apply also with 0",
}


def first_tunables(signature: Signature) -> dict[str, Floats32]:
    """The members of `xilrl_tunables` after the region, with values that change nothing."""
    limits = round_limits(signature)
    values = limits.low, limits.high, np.full_like(limits.low, HUGE), np.ones_like(limits.low)
    return dict(zip(_MEANINGS, values, strict=True))


def describe_frozen(package: Package) -> str:
    """Addresses count as if the monitor followed the calibration."""
    title = f"Policy {package.policy.hash}"
    remarks = [*package.origin.lines(), package.renamed("The variables exist in a build where XILRL_A2L is 1")]
    return describe_module(package.prefix, "controller", title, remarks, _objects(package))


def _listed(signals: Sequence[Signal]) -> list[tuple[int, str, Signal]]:
    return list(zip(count(), identifiers((signal.name for signal in signals), alone=True), signals))


def _objects(package: Package) -> Iterator[str]:
    signature, addresses = package.signature, count(0, WORD_BYTES)
    inputs, actions = _listed(signature.measured), _listed(signature.actions)

    def describe(variable: Variable, link: str, unit: str = "") -> str:
        symbol = f"{package.prefix}_{'calibration' if variable.writable else 'monitor'}"
        return describe_variable(package.prefix, variable, next(addresses), f'"{symbol}.{link}" 0', unit)

    for end, meaning in REGION.items():
        for index, name, signal in inputs:
            variable = Variable(f"region.{end}.{name}", "f4", (), meaning, writable=True)
            yield describe(variable, f"region.{end}[{index}]", signal.unit)
    for member, meaning in _MEANINGS.items():
        for index, name, _ in actions:
            action = signature.actions[index]
            limits = {"authority": (0, 1), "largest_change": (0, 2 * HUGE)}.get(member, (action.low, action.high))
            variable = Variable(f"{member}.{name}", "f4", (), meaning, writable=True, limits=limits)
            entry = describe(variable, f"{member}[{index}]", "" if member == "authority" else action.unit)
            if member != "authority" or action.base:
                yield entry
    for member, signals in (("measured", inputs), ("action", actions)):
        for index, name, signal in signals:
            variable = Variable(f"{member}.{name}", "f4", (), summary(signal, signature))
            yield describe(variable, f"{member}[{index}]", signal.unit)
    yield describe(Variable("flags", "u4", (), FROZEN_FLAGS), "flags")
