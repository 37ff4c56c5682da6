"""The RL block's sources for one policy: the fixed files of `c/` and the two headers that they include."""

import textwrap
from collections.abc import Iterable, Sequence
from importlib.resources import files
from itertools import pairwise

import numpy as np

from xilrl.deploy.block import CAPACITY, additions, calibration, layout_id
from xilrl.deploy.precision import (
    Network32,
    keeps_remainders,
    round_limits,
    round_network,
    round_rules,
    state_parts,
    state_size,
)
from xilrl.deploy.text import STATE_PARTS, ascii_text, derived_signals, identifiers, summary
from xilrl.policies.exploration import LARGEST_NOISE, RIG_SHARE, SMOOTHING
from xilrl.policies.inputs import (
    AFFINE,
    CHANGE,
    DIFFERENCE,
    INTEGRAL,
    LAST_ACTION,
    LOW_PASS,
    POSITIVE,
    PREVIOUS,
    WINDUP_BAND,
    plan_inputs,
)
from xilrl.protocol.policy import LOG_STD_LIMIT, Policy, heads
from xilrl.protocol.record import HUGE
from xilrl.protocol.signals import Bound
from xilrl.protocol.signature import WHOLE, Signature

_OPTIONAL = {
    AFFINE: "AFFINE",
    PREVIOUS: "PREVIOUS",
    LAST_ACTION: "LAST_ACTION",
    LOW_PASS: "LOW_PASS",
    INTEGRAL: "INTEGRAL",
}
_OPERATIONS = {DIFFERENCE: "DIFFERENCE", CHANGE: "CHANGE", POSITIVE: "POSITIVE"} | _OPTIONAL
_NO_ROWS = ["{0}"]  # C has no empty arrays.
_CONSTANTS = {
    "TOO_LARGE": HUGE,
    "LOG_STD_LIMIT": LOG_STD_LIMIT,
    "RIG_SHARE": RIG_SHARE,
    "SMOOTHING": SMOOTHING,
    "LARGEST_NOISE": LARGEST_NOISE,
    "WINDUP_BAND": WINDUP_BAND,
    "WHOLE": WHOLE,
}


def block_sources(policy: Policy, trainable: bool) -> dict[str, bytes]:
    # A frozen controller never explores, so it leaves out the standard deviations.
    network = round_network(policy, with_std=trainable)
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
    parts = state_parts(signature)
    memory = [
        f"From state[{places.start}], {len(places)} value(s): {STATE_PARTS[name]}" for name, places in parts.items()
    ]
    sections = [
        _indices("Inputs", "MEASURED", "IN", {s.name: summary(s, signature) for s in signature.measured}),
        _indices("Outputs", "ACTION", "OUT", {s.name: summary(s, signature) for s in signature.actions}),
        _remark("The block derives these signals itself:", derived_signals(signature)),
        _remark("The block keeps these bounds:", [_sentence(bound) for bound in signature.bounds]),
        _remark("The state is all that the block remembers. A take-over, a reset and a fault clear it.", memory),
    ]
    if trainable:
        terms = {term.name: f"{term.name} [{term.unit or '-'}]" for term in signature.plant_rewards}
        sections += [
            _indices("Reward terms", "REWARD", "TERM", terms),
            f"#define XILRL_LAYOUT 0x{layout_id(policy):08X}u\n"
            f"#define XILRL_ADDITION_WORDS {len(additions(signature))}\n",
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
#define XILRL_STATE_ACTIONS {parts["actions"].start}
#define XILRL_STATE_OBSERVATIONS {parts["observations"].start}
#define XILRL_KEEPS_REMAINDERS {keeps_remainders(signature):d}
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
        words = _wrapped(f"0x{word:08X}u" for word in additions(policy.signature))
        weights += "\n" + table("uint32_t ADDITIONS[XILRL_ADDITION_WORDS]", [words])
    else:
        members = [f".relu = {policy.activation == 'relu':d}u"] + [
            f".{name} = {{\n    {_wrapped(map(literal, getattr(network, name)))}}}"
            for name in ("centre", "scale", "weights")
        ]
        weights = table("xilrl_parameters PARAMETERS", members)
    head = f"/* The constants of policy {policy.hash}. Only xilrl_block.c includes this file. */\n"
    limits = "".join(f"#define {name} {literal(value)}\n" for name, value in _CONSTANTS.items())
    signature = policy.signature
    parts = [*_input_tables(signature), *_output_tables(signature, trainable), *_limit_tables(signature)]
    return "\n".join([head, limits, *parts, weights])


def _input_tables(signature: Signature) -> list[str]:
    rules, with_numbers = round_rules(signature), keeps_remainders(signature)
    rows = [
        f"{{{rule.target}, RULE_{_OPERATIONS[rule.operation]}, {rule.left}, {rule.right}"
        + f", {literal(rule.gain)}, {braces([rule.constant, rule.remainder])}" * with_numbers
        + "}"
        for rule in rules
    ]
    used = {rule.operation for rule in rules}
    switches = "".join(f"#define USES_{name} {operation in used:d}\n" for operation, name in _OPTIONAL.items())
    return [
        f"#define DERIVED_COUNT {len(rules)}\n{switches}",
        table("uint16_t MEASURED_INDEX[]", [_wrapped(map(str, plan_inputs(signature).measured[:, 0]))]),
        table("derivation DERIVED[]", rows or _NO_ROWS),
    ]


def _output_tables(signature: Signature, trainable: bool) -> list[str]:
    actions, places = signature.actions, {signal.name: index for index, signal in enumerate(signature.observations)}
    discrete, corrected = sum(action.discrete for action in actions), sum(bool(action.base) for action in actions)
    parts = [f"#define DISCRETE_COUNT {discrete}\n#define CORRECTED_COUNT {corrected}\n"]
    if discrete:
        rows = (f"{{{head.first}, {head.levels}}}" for head in heads(signature, learned_std=trainable))
        parts.append(table("head HEADS[]", rows))
    if corrected:
        parts.append(table("int16_t BASES[]", (str(places[action.base] if action.base else -1) for action in actions)))
    return parts


def _limit_tables(signature: Signature) -> list[str]:
    limits = round_limits(signature)
    columns = limits[:7]  # In the order of `action_limits`.
    bounds = [f"{{{index}, {upper:d}, {end}, {literal(at)}}}" for index, upper, at, end in limits.bounds.tolist()]
    operands = [
        f"{{{signal}, {', '.join(map(literal, (limits.pivots[signal], *values)))}}}"
        for signal, *values in limits.operands.tolist()
    ]
    return [
        f"#define BOUND_COUNT {len(bounds)}\n",
        table("action_limits ACTIONS[]", map(braces, zip(*columns, strict=True))),
        table("bound BOUNDS[]", bounds or _NO_ROWS),
        table("bound_operand OPERANDS[]", operands or _NO_ROWS),
    ]


def _wrapped(items: Iterable[str]) -> str:
    return "\n    ".join(textwrap.wrap(", ".join(items), 104, break_on_hyphens=False))
