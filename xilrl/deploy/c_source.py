"""The RL block's sources for one policy: the fixed files of `c/` and the two headers that they include."""

import textwrap
from collections.abc import Iterable, Sequence
from importlib.resources import files
from itertools import pairwise

import numpy as np

from xilrl.deploy.block import CAPACITY, calibration, layout_id
from xilrl.deploy.precision import Network32, round_limits, round_network, state_size
from xilrl.deploy.text import ascii_text, identifiers, summary
from xilrl.policies.exploration import LARGEST_NOISE, RIG_SHARE, SMOOTHING
from xilrl.policies.inputs import CHANGE, DIFFERENCE, POSITIVE, plan_inputs
from xilrl.protocol.policy import LOG_STD_LIMIT, Policy
from xilrl.protocol.record import HUGE
from xilrl.protocol.signals import Bound
from xilrl.protocol.signature import Signature

_OPERATIONS = {DIFFERENCE: "DIFFERENCE", CHANGE: "CHANGE", POSITIVE: "POSITIVE"}
_CONSTANTS = {
    "TOO_LARGE": HUGE,
    "LOG_STD_LIMIT": LOG_STD_LIMIT,
    "RIG_SHARE": RIG_SHARE,
    "SMOOTHING": SMOOTHING,
    "LARGEST_NOISE": LARGEST_NOISE,
}


def block_sources(policy: Policy, trainable: bool) -> dict[str, bytes]:
    # A frozen controller never explores, so it leaves out the standard deviations.
    network = round_network(policy, len(policy.signature.actions) * (2 if trainable else 1))
    return {
        "xilrl_policy.h": _policy_header(policy, network, trainable).encode(),
        "xilrl_tables.h": _tables(policy, network, trainable).encode(),
        **fixed_sources("xilrl_block.h", "xilrl_block.c"),
    }


def fixed_sources(*names: str) -> dict[str, bytes]:
    return {name: (files("xilrl.deploy") / "c" / name).read_bytes() for name in names}


def literal(value: float | np.floating) -> str:
    """The shortest C literal that gives this value in single precision."""
    return f"{np.float32(value)!s}f"


def braces(values: Iterable[float | np.floating]) -> str:
    return "{" + ", ".join(map(literal, values)) + "}"


def table(declaration: str, rows: Iterable[str]) -> str:
    return f"static const {declaration} = {{\n" + "".join(f"    {row},\n" for row in rows) + "};\n"


def _policy_header(policy: Policy, network: Network32, trainable: bool) -> str:
    signature = policy.signature
    widths = [len(signature.observations), *(len(layer.bias) for layer in network.layers)]
    hidden = " ".join(f"LAYER({inputs}, {outputs})" for inputs, outputs in pairwise(widths[:-1]))
    derived = [summary(signal) for signal in signature.observations if signal.derived]
    sections = [
        _indices("Inputs", "MEASURED", "IN", {s.name: summary(s) for s in signature.measured}),
        _indices("Outputs", "ACTION", "OUT", {s.name: summary(s) for s in signature.actions}),
        _remark("The block derives these signals itself:", derived),
        _remark("The block keeps these bounds:", [_sentence(bound) for bound in signature.bounds]),
    ]
    if trainable:
        terms = {term.name: f"{term.name} [{term.unit or '-'}]" for term in signature.plant_rewards}
        sections += [
            _indices("Reward terms", "REWARD", "TERM", terms),
            f"#define XILRL_LAYOUT 0x{layout_id(policy):08X}u\n",
            f"#ifndef XILRL_CAPACITY\n#define XILRL_CAPACITY {CAPACITY}u /* Rows of experience. */\n#endif\n",
        ]
    signals = "\n".join(filter(None, sections))
    return f"""/* Policy {policy.hash}, exported by xilrl. Include xilrl_block.h to use it.
 *
 * Network: {"-".join(map(str, widths))}, {policy.activation}.
 * An input's range is the one that training scaled it by. Values beyond it are not clipped.
 */
#ifndef XILRL_POLICY_H
#define XILRL_POLICY_H

#define XILRL_POLICY_HASH "{policy.hash}"
#define XILRL_SAMPLE_TIME_S {signature.sample_time_s!r}
#define XILRL_TRAINABLE {trainable:d}

{signals}
#define XILRL_STATE_SIZE {state_size(signature)}
#define XILRL_OBSERVATION_COUNT {widths[0]}
#define XILRL_HIDDEN_LAYERS(LAYER) {hidden}
#define XILRL_LAST_WIDTH {widths[-2]}
#define XILRL_OUTPUT_COUNT {widths[-1]}
#define XILRL_WIDEST {max(widths)}
#define XILRL_WEIGHT_COUNT {len(network.weights)}

#endif
"""


def _indices(title: str, group: str, prefix: str, signals: dict[str, str]) -> str:
    names = [f"XILRL_{prefix}_{name.upper()}" for name in identifiers(signals)]
    width = max(map(len, names), default=0)
    lines = [
        f"#define {name:<{width}} {index} /* {ascii_text(text)} */\n"
        for index, (name, text) in enumerate(zip(names, signals.values(), strict=True))
    ]
    return f"/* {title}, by index. */\n#define XILRL_{group}_COUNT {len(names)}\n{''.join(lines)}"


def _remark(title: str, lines: Sequence[str]) -> str:
    body = "".join(f" *   {ascii_text(line)}\n" for line in lines)
    return f"/* {title}\n{body} */\n" if lines else ""


def _sentence(bound: Bound) -> str:
    terms = "".join(f" {'-+'[gain >= 0]} {abs(gain):.9g} * {name}" for name, gain in bound.gains.items())
    conditions = " and ".join(
        f"{condition.signal} {sign} {threshold:.9g}"
        for condition in bound.when
        for sign, threshold in ((">", condition.above), ("<", condition.below))
        if threshold is not None
    )
    rule = f"{bound.action} {'<=' if bound.side == 'upper' else '>='} {bound.offset:.9g}{terms}"
    return f"{rule} while {conditions}" if conditions else rule


def _tables(policy: Policy, network: Network32, trainable: bool) -> str:
    if trainable:
        words = _wrapped(f"0x{word:08X}u" for word in calibration(policy))
        weights = table("uint32_t FIRST_CALIBRATION[XILRL_CALIBRATION_WORDS]", [words])
    else:
        members = [f".relu = {policy.activation == 'relu':d}u"] + [
            f".{name} = {{\n    {_wrapped(map(literal, getattr(network, name)))}}}"
            for name in ("centre", "scale", "weights")
        ]
        weights = table("xilrl_parameters PARAMETERS", members)
    head = f"/* The constants of policy {policy.hash}. Only xilrl_block.c includes this file. */\n"
    limits = "".join(f"#define {name} {literal(value)}\n" for name, value in _CONSTANTS.items())
    return "\n".join([head, limits, *_signature_tables(policy.signature), weights])


def _signature_tables(signature: Signature) -> list[str]:
    inputs, limits = plan_inputs(signature), round_limits(signature)
    columns = limits[:7]  # In the order of `action_limits`.
    derived = [
        f"{{{to}, {_OPERATIONS[kind]}, {left}, {max(right, 0)}}}"
        for to, kind, left, right, *_ in inputs.derived.tolist()
    ]
    bounds = [f"{{{index}, {upper:d}, {end}, {literal(at)}}}" for index, upper, at, end in limits.bounds.tolist()]
    operands = [
        f"{{{signal}, {', '.join(map(literal, (limits.pivots[signal], *values)))}}}"
        for signal, *values in limits.operands.tolist()
    ]
    return [
        f"#define DERIVED_COUNT {len(derived)}\n#define BOUND_COUNT {len(bounds)}\n",
        table("uint16_t MEASURED_INDEX[]", [_wrapped(map(str, inputs.measured[:, 0]))]),
        table("action_limits ACTIONS[]", map(braces, zip(*columns, strict=True))),
        # C has no empty arrays.
        table("derivation DERIVED[]", derived or ["{0}"]),
        table("bound BOUNDS[]", bounds or ["{0}"]),
        table("bound_operand OPERANDS[]", operands or ["{0}"]),
    ]


def _wrapped(items: Iterable[str]) -> str:
    return "\n    ".join(textwrap.wrap(", ".join(items), 104, break_on_hyphens=False))
