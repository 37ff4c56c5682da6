"""The inputs, outputs and parameters of `c/xilrl_wrapper.h`, as an FMU and a Simulink block show them."""

import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from xilrl.deploy.a2l import calibration_pieces
from xilrl.deploy.block import FROZEN_FLAGS, first_requests, memory_layout, row_size, variables
from xilrl.deploy.c_source import block_sources, fixed_sources
from xilrl.deploy.package import Package
from xilrl.deploy.precision import round_limits, state_size
from xilrl.deploy.rig_variables import BLOCK, FIXED, RigVariable, signal_variables
from xilrl.deploy.text import distinct, region_summary, summary
from xilrl.deploy.watchdog import WATCHDOG_WORDS, watchdog_sources
from xilrl.policies.inputs import INTEGRAL, LAST_ACTION, LOW_PASS, PREVIOUS, derivation_rules
from xilrl.protocol.signature import Signature

Causality = Literal["input", "output", "parameter"]
Kind = Literal["real", "word", "integer", "boolean"]

_TAKE_OVER = "While this is true, each sample is a first step, with no memory and from the actuators' present values"
_PRESENT = "Where the actuator of {} stands, for the first sample and a take-over. Training began at about {:.6g}"
_STATUS = {
    "in_charge": ("in_charge", "1 while the commands are to be applied. Otherwise run the rig's own controller"),
    "running": ("running", "1 while an episode runs, also one that only records. Start the drive with it"),
    "outside": (f"{BLOCK}.outside", "1 while an input is outside the region of the exported checkpoint's training"),
}


class Port(NamedTuple):
    name: str
    causality: Causality
    member: str
    """Of `xilrl_wrapper`, as C spells it."""
    kind: Kind
    """A real is stored as a float, and all others as 32-bit words."""
    meaning: str
    unit: str = ""
    start: ArrayLike = 0
    shape: tuple[int, ...] = ()
    of_block: bool = False
    """Whether it is one of the trainable block's own variables. A user's signal may have a name like theirs."""

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_for_hosts(self) -> bool:
        """Whether only a minion has a use for it, and not the model around the block."""
        return self.causality == "parameter" or self.of_block


def wrapper_sources(package: Package, *, may_calibrate: bool = True) -> dict[str, str]:
    sources = block_sources(package, may_calibrate=may_calibrate) | fixed_sources("xilrl_wrapper.h", "xilrl_wrapper.c")
    return sources | (watchdog_sources() if package.trainable else {})


def tick_s(package: Package) -> float:
    return package.signature.sample_time_s / (2 if package.trainable else 1)


def wrapper_layout(package: Package) -> np.dtype[np.void]:
    """`xilrl_wrapper` as a record of words."""
    signature, actions = package.signature, len(package.signature.actions)
    words = {"measured": len(signature.measured), "present": actions, "action": actions}
    if not package.trainable:
        words |= {"take_over": 1, "flags": 1, "started": 1, "state": state_size(signature)}
    else:
        singles = "ready code done enable alive request seed cycle start_s steps clear in_charge running control tick"
        words |= {"rewards": len(signature.plant_rewards) + 1, **dict.fromkeys(singles.split(), 1)}
        words |= {"row": row_size(package.policy), "watchdog": WATCHDOG_WORDS}
        words |= {BLOCK: memory_layout(package.policy, package.capacity).itemsize // 4}
    return np.dtype([(name, "u4", (count,)) for name, count in words.items()])


def ports(package: Package) -> list[Port]:
    found = list(_trainable_ports(package) if package.trainable else _frozen_ports(package))
    return [port._replace(name=name) for port, name in zip(found, distinct(port.name for port in found), strict=True)]


def _frozen_ports(package: Package) -> Iterator[Port]:
    signature, fallbacks = package.signature, round_limits(package.signature).fallback
    for index, signal in enumerate(signature.measured):
        meaning = f"{summary(signal, signature)}; {region_summary(package.region, index)}"
        yield Port(signal.name, "input", f"measured[{index}]", "real", meaning, signal.unit, _middle(package, index))
    for index, action in enumerate(signature.actions):
        meaning = summary(action, signature)
        yield Port(action.name, "output", f"action[{index}]", "real", meaning, action.unit, fallbacks[index])
    for index in (needed := sorted(_needs_present(signature))):
        action = signature.actions[index]
        meaning, member = _PRESENT.format(action.name, package.usual_start[index]), f"present[{index}]"
        yield Port(f"{action.name}_present", "input", member, "real", meaning, action.unit, fallbacks[index])
    if needed or _remembers(signature):
        yield Port("take_over", "input", "take_over", "boolean", _TAKE_OVER)
    yield Port("flags", "output", "flags", "integer", FROZEN_FLAGS)


def _trainable_ports(package: Package) -> Iterator[Port]:
    signature, named = package.signature, signal_variables(package.signature)
    fallbacks = round_limits(signature).fallback

    def signal(variable: RigVariable, causality: Causality, member: str, start: ArrayLike = 0) -> Port:
        meaning = f"{variable.meaning} [{variable.unit or '-'}]"
        return Port(variable.name, causality, member, "real", meaning, variable.unit, start)

    inputs = dict(zip((signal.name for signal in signature.measured if not signal.added), named.measured, strict=True))
    inputs |= {a.base: variable for a, variable in zip(signature.actions, named.references, strict=True) if a.base}
    for index, measured in enumerate(signature.measured):
        yield signal(inputs[measured.name], "input", f"measured[{index}]", _middle(package, index))
    yield from (signal(term, "input", f"rewards[{index}]") for index, term in enumerate(named.terms))
    for index, (present, command) in enumerate(zip(named.present, named.commands, strict=True)):
        yield signal(present, "input", f"present[{index}]", fallbacks[index])
        yield signal(command, "output", f"action[{index}]", fallbacks[index])
    yield from _rig_ports()
    yield from (Port(name, "output", member, "word", meaning) for name, (member, meaning) in _STATUS.items())
    yield from (port._replace(of_block=True) for port in _block_ports(package))


def _block_ports(package: Package) -> Iterator[Port]:
    starts = first_requests(package.policy, package.region)
    for name, dtype, shape, meaning, writable, _ in variables(package.policy, package.capacity):
        member, start = f"{BLOCK}.{name}", starts.get(name, 0)
        port = Port(
            member, "parameter" if writable else "output", member, _kind(dtype == "f4"), meaning, "", start, shape
        )
        if name == "calibration":  # In the pieces that a minion knows from the A2L.
            for piece, places in calibration_pieces(np.arange(port.size)):
                part = port._replace(name=f"{BLOCK}.{piece}", member=f"{member}[{places[0]}]", shape=places.shape)
                yield part._replace(start=np.take(start, places))
        elif name not in ("measured", "action", "internal"):
            yield port
    yield Port(f"{BLOCK}.row", "output", "row", "real", "The newest row", shape=(row_size(package.policy),))


def _rig_ports() -> Iterator[Port]:
    """What the host asks of the rig passes through the block, so that a rig file's variables are in one place."""
    for key, variable in FIXED.items():
        member = f"{BLOCK}.ticks" if key == "counter" else key
        port = Port(variable.name, "input", member, _kind(key == "start_s"), variable.meaning, variable.unit)
        if key in ("counter", "control"):
            yield port._replace(causality="output")
        elif not variable.written:
            yield port
        else:
            yield port._replace(causality="parameter")
            if key not in ("enable", "alive"):
                yield port._replace(name=f"{port.name}_out", causality="output")


def _kind(is_float: bool) -> Kind:
    return "real" if is_float else "word"


def _middle(package: Package, column: int) -> np.float32:
    """Of the declared range, as far as the region allows."""
    middle = sum(package.signature.measured[column].range) / 2
    return np.float32(min(max(middle, package.region.low[column]), package.region.high[column]))


def _remembers(signature: Signature) -> bool:
    """Whether a take-over has signals of the past to clear. A change is left out: it forgets in a step."""
    return any(rule.operation in (PREVIOUS, LOW_PASS, INTEGRAL) for rule in derivation_rules(signature))


def _needs_present(signature: Signature) -> set[int]:
    """The actions whose last value makes a difference to a step."""
    rules = derivation_rules(signature)
    return {
        *(index for index, action in enumerate(signature.actions) if action.rate_limit or action.hard_rate_limit),
        *(rule.left for rule in rules if rule.operation == LAST_ACTION),
        *(rule.right for rule in rules if rule.operation == INTEGRAL and rule.right >= 0),
    }
