"""The RL block's sources for one policy: the fixed files of `c/` and the two headers that they include."""

import textwrap
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib.resources import files
from itertools import pairwise

import numpy as np

from xilrl.deploy.a2l_frozen import first_tunables
from xilrl.deploy.block import additions, calibration, layout_id
from xilrl.deploy.package import Package
from xilrl.deploy.precision import (
    Network32,
    Rule32,
    keeps_remainders,
    round_bases,
    round_limits,
    round_network,
    round_rules,
    state_parts,
    state_size,
)
from xilrl.deploy.text import STATE_PARTS, ascii_text, derived_signals, identifiers, region_summary, summary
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
from xilrl.protocol.policy import LOG_STD_LIMIT, heads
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
_CONSTANTS = {
    "TOO_LARGE": HUGE,
    "LOG_STD_LIMIT": LOG_STD_LIMIT,
    "RIG_SHARE": RIG_SHARE,
    "SMOOTHING": SMOOTHING,
    "LARGEST_NOISE": LARGEST_NOISE,
    "WINDUP_BAND": WINDUP_BAND,
    "WHOLE": WHOLE,
}


def block_sources(package: Package, *, may_calibrate: bool = True) -> dict[str, str]:
    """They still need `package.c_files`."""
    # A frozen controller never explores, so it leaves out the standard deviations.
    network = round_network(package.policy, with_std=package.trainable)
    return {
        "xilrl_policy.h": _policy_header(package, network, may_calibrate),
        "xilrl_tables.h": _tables(package, network),
        **fixed_sources("xilrl_block.h", "xilrl_block.c"),
    }


def fixed_sources(*names: str) -> dict[str, str]:
    return {name: (files("xilrl.deploy") / "c" / name).read_text(encoding="ascii") for name in names}


def literal(value: float | np.floating) -> str:
    """The shortest C literal that gives this value in single precision."""
    return f"{np.float32(value)!s}f"


def braces(values: Iterable[float | np.floating]) -> str:
    return "{" + ", ".join(map(literal, values)) + "}"


def table(declaration: str, rows: Iterable[str]) -> str:
    return f"static const {declaration} = {{\n" + "".join(f"    {row},\n" for row in rows) + "};\n"


def _widths(signature: Signature, network: Network32) -> list[int]:
    return [len(signature.observations), *(len(layer.bias) for layer in network.layers)]


def _policy_header(package: Package, network: Network32, may_calibrate: bool) -> str:
    policy, signature, trainable = package.policy, package.signature, package.trainable
    widths = _widths(signature, network)
    ranges = [f"{s.name}: {region_summary(package.region, n)}" for n, s in enumerate(signature.measured)]
    parts = state_parts(signature)
    memory = [
        f"From state[{places.start}], {len(places)} value(s): {STATE_PARTS[name]}" for name, places in parts.items()
    ]
    sections = [
        _indices("Inputs", "MEASURED", "IN", {s.name: summary(s, signature) for s in signature.measured}),
        _indices("Outputs", "ACTION", "OUT", {s.name: summary(s, signature) for s in signature.actions}),
        _remark("An input beyond its region is flagged, and one that is not plausible is a bad input:", ranges),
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
            f"#ifndef XILRL_CAPACITY\n#define XILRL_CAPACITY {package.capacity}u /* Rows of experience. */\n#endif\n",
        ]
        sections.append("#define XILRL_A2L 0 /* This block has its variables within itself. */\n")
    else:
        # Global variables need a name of their own, or two controllers could not be linked.
        calibrates = may_calibrate and package.name is not None
        sections += [
            "/* For xilrl_take_over, if the actuators cannot be read: where they stood as episodes began. */\n"
            f"#define XILRL_USUAL_START {braces(package.usual_start)}\n",
            f"#ifndef XILRL_A2L\n#define XILRL_A2L {calibrates:d} /* Whether to have the A2L's variables. */\n#endif\n",
        ]
    signals = "\n".join(filter(None, sections))
    body = f"""/* Network: {"-".join(map(str, widths))}, {policy.activation}.
 * An input's range is the one that training scaled it by. Values beyond it are not clipped.
 */
#define XILRL_POLICY_HASH "{policy.hash}"
#define XILRL_SAMPLE_TIME_S {signature.sample_time_s!r}
#define XILRL_TRAINABLE {trainable:d}

{signals}
#define XILRL_STATE_SIZE {state_size(signature)}
#define XILRL_STATE_ACTIONS {parts["actions"].start}
#define XILRL_STATE_OBSERVATIONS {parts["observations"].start}
#define XILRL_KEEPS_REMAINDERS {keeps_remainders(signature):d}
#define XILRL_OBSERVATION_COUNT {widths[0]}
#define XILRL_LAST_WIDTH {widths[-2]}
#define XILRL_OUTPUT_COUNT {widths[-1]}
#define XILRL_WIDEST {max(widths)}
#define XILRL_WEIGHT_COUNT {len(network.weights)}
"""
    identity = f"0x{zlib.crc32(body.encode()):08X}u"
    return f"""#ifdef XILRL_POLICY_H
#if XILRL_POLICY_H != {identity}
#error "Two different exports have the same names. Give each its own, with --name."
#endif
#else
#define XILRL_POLICY_H {identity}

{body}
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


def _tables(package: Package, network: Network32) -> str:
    policy, signature = package.policy, package.signature
    if package.trainable:
        words = _wrapped(f"0x{word:08X}u" for word in calibration(policy))
        weights = table("uint32_t FIRST_CALIBRATION[XILRL_CALIBRATION_WORDS]", [words])
        words = _wrapped(f"0x{word:08X}u" for word in additions(signature))
        weights += "\n" + table("uint32_t ADDITIONS[XILRL_ADDITION_WORDS]", [words])
    else:
        members = [f".relu = {policy.activation == 'relu':d}u"] + [
            f".{name} = {{\n    {_wrapped(map(literal, getattr(network, name)))}}}"
            for name in ("centre", "scale", "weights")
        ]
        weights = table("xilrl_parameters PARAMETERS", members)
    parts = [
        f"/* The constants of policy {policy.hash}, for xilrl_block.c alone. */\n",
        _macros({name: literal(value) for name, value in _CONSTANTS.items()}),
        _macros(_switches(signature) | _hidden_layers(_widths(signature, network))),
        *fixed_sources("xilrl_types.h").values(),
        *_input_tables(signature),
        _region(package),
        *_output_tables(signature, package.trainable),
        *_limit_tables(signature),
        weights,
    ]
    return "\n".join(parts)


def _macros(values: Mapping[str, object]) -> str:
    return "".join(f"#define {name} {value}\n" for name, value in values.items())


def _switches(signature: Signature) -> dict[str, object]:
    rules = round_rules(signature)
    return {
        "DERIVED_COUNT": len(rules),
        **{f"USES_{name}": int(any(rule.operation == kind for rule in rules)) for kind, name in _OPTIONAL.items()},
        "CONTINUOUS_COUNT": sum(not action.discrete for action in signature.actions),
        "DISCRETE_COUNT": sum(action.discrete for action in signature.actions),
        "CORRECTED_COUNT": sum(bool(action.base) for action in signature.actions),
        "BOUND_COUNT": len(signature.bounds),
    }


def _hidden_layers(widths: list[int]) -> dict[str, object]:
    """A call for each and no loop, so that the compiler knows each layer's widths."""
    calls = "0"
    for inputs, outputs in pairwise(widths[:-1]):
        calls = f"hidden_layer((policy), {calls}, {inputs}, {outputs}, (neurons))"
    return {"HIDDEN_COUNT": len(widths) - 2, "HIDDEN_LAYERS(policy, neurons)": calls}


def _region(package: Package) -> str:
    constant = table("xilrl_region REGION", map(braces, package.region))
    if package.trainable:
        return constant
    region = "{" + ",\n     ".join(map(braces, package.region)) + "}"
    members = "".join(f"    {row},\n" for row in (region, *map(braces, first_tunables(package.signature).values())))
    tunable = f"XILRL_CALIBRATION_STORAGE xilrl_tunables xilrl_calibration = {{\n{members}}};\n"
    return f"#if XILRL_A2L\n{tunable}#else\n{constant}#endif\n"


def _input_tables(signature: Signature) -> list[str]:
    rules = round_rules(signature) or [Rule32(0, DIFFERENCE, 0, 0, *[0.0] * 5)]  # C has no empty arrays.
    with_numbers, with_ends = keeps_remainders(signature), any(rule.operation == INTEGRAL for rule in rules)
    rows = [
        f"{{{rule.target}, RULE_{_OPERATIONS[rule.operation]}, {rule.left}, {rule.right}"
        + f", {literal(rule.gain)}, {braces([rule.constant, rule.remainder])}" * with_numbers
        + f", {literal(rule.low)}, {literal(rule.high)}" * with_ends
        + "}"
        for rule in rules
    ]
    return [
        table("int16_t MEASURED_INDEX[]", [_wrapped(map(str, plan_inputs(signature).measured[:, 0]))]),
        table("derivation DERIVED[]", rows),
    ]


def _output_tables(signature: Signature, trainable: bool) -> Iterator[str]:
    if any(action.discrete for action in signature.actions):
        yield table("head HEADS[]", (f"{{{h.first}, {h.levels}}}" for h in heads(signature, learned_std=trainable)))
    if signature.is_residual:
        bases = zip(*round_bases(signature), strict=True)
        yield table("base_signal BASES[]", (f"{{{at}, {literal(low)}, {literal(high)}}}" for at, low, high in bases))


def _limit_tables(signature: Signature) -> list[str]:
    limits = round_limits(signature)
    columns = limits[:7]  # In the order of `action_limits`.
    bounds = [
        f"{{{index}, {str(upper).lower()}, {end}, {literal(at)}}}"
        for index, upper, at, end in limits.bounds.tolist() or [(0, False, 0, 0)]
    ]
    operands = [
        f"{{{signal}, {', '.join(map(literal, (limits.pivots[signal], *values)))}}}"
        for signal, *values in limits.operands.tolist() or [(0, 0, 0, 0)]
    ]
    return [
        table("action_limits ACTIONS[]", map(braces, zip(*columns, strict=True))),
        table("bound BOUNDS[]", bounds),
        table("bound_operand OPERANDS[]", operands),
    ]


def _wrapped(items: Iterable[str]) -> str:
    return "\n    ".join(textwrap.wrap(", ".join(items), 104, break_on_hyphens=False))
