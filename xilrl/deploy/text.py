"""Users' signal names and units, made harmless for the files that quote them."""

import re
import unicodedata
from collections.abc import Iterable

from xilrl.deploy.precision import state_parts
from xilrl.policies.coverage import Region
from xilrl.protocol.signals import Action, Derivation, Observation
from xilrl.protocol.signature import Signature

Signal = Observation | Action

STATE_PARTS = {
    "flag": "1 after a step, -1 after a take-over, 0 after a reset or a fault",
    "actions": "the last actions",
    "action_remainders": "what rounding took from their rate limits",
    "observations": "the last step's inputs and derived signals",
    "observation_remainders": "what rounding took from those, so that no filter or integral stalls or drifts",
}
"""What each of `precision.state_parts` holds."""

_OPERATIONS = {
    "difference": "{} - {}",
    "change": "change of {}",
    "positive": "positive part of {}",
    "previous": "{} one step ago",
    "low_pass": "{} through a low-pass with a time constant of {rule.time_constant_s:.9g} s",
    "integral": "integral of {} over time, within +-{rule.limit:.9g}",
}
# C99 promises to tell 63 characters apart, and prefixes and numbers need some of them.
_IDENTIFIER_LENGTH = 40


def identifiers(names: Iterable[str], *, alone: bool = False) -> list[str]:
    """Distinct lower-case words, each of which can follow a prefix in C and in A2L, or stand `alone`."""
    plain = (unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode().lower() for name in names)
    words = (re.sub(r"[^a-z0-9]+", "_", name)[:_IDENTIFIER_LENGTH].strip("_") for name in plain)
    return distinct("_" * (alone and word[:1].isdigit()) + (word or "signal") for word in words)


def distinct(names: Iterable[str]) -> list[str]:
    """`names`, with a number after each one that has come before."""
    wanted = list(names)
    taken, result = set(wanted), dict[str, None]()
    for name in wanted:
        candidate, number = name, 1
        while candidate in result or (number > 1 and candidate in taken):
            number += 1
            candidate = f"{name}_{number}"
        result[candidate] = None
    return list(result)


def ascii_text(text: str) -> str:
    """ASCII that cannot open or end a comment or a string, continue a line or form a trigraph."""
    return re.sub(r'[^ -~]|["\\]|(?<=[*/])/|(?<=/)\*|(?<=\?)\?', _code_point, text)


def xml_text(text: str) -> str:
    """Without the characters that XML forbids or folds into spaces. The XML writer escapes the others."""
    return re.sub("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]", _code_point, text)


def summary(signal: Signal, signature: Signature) -> str:
    """A signal in one line. It still needs `ascii_text` or `xml_text`."""
    name = f"{signal.name} [{signal.unit or '-'}]"
    if isinstance(signal, Action):
        return f"{name}, {_values(signal)}"
    text = f"{name}, {signal.range[0]:.9g} to {signal.range[1]:.9g}"
    if corrected := [action.name for action in signature.actions if action.base == signal.name]:
        return f"{text}: the present controller's output for {' and '.join(corrected)}"
    return f"{text}: {_formula(signal.derived)}" if signal.derived else text


def region_summary(region: Region, column: int) -> str:
    low, high, least, most = (f"{ends[column]:.7g}" for ends in region)
    return f"region {low} to {high}, plausible from {least} to {most}"


def derived_signals(signature: Signature) -> list[str]:
    """A line for each, with its place in the state."""
    places = zip(state_parts(signature)["observations"], signature.observations, strict=True)
    return [f"state[{place}]: {summary(signal, signature)}" for place, signal in places if signal.derived]


def _values(action: Action) -> str:
    whole = "a whole number from " if action.discrete else ""
    rate = f", changes by at most {action.rate_limit:.9g} per second" if action.rate_limit else ""
    hard = f", by {action.hard_rate_limit:.9g} under a bound" if action.hard_rate_limit else ""
    least, most = action.reach
    correction = f": {action.base} plus a correction of {least:.9g} to {most:.9g}" if action.base else ""
    return f"{whole}{action.low:.9g} to {action.high:.9g}, fallback {action.rest:.9g}{rate}{hard}{correction}"


def _formula(rule: Derivation) -> str:
    operands = [operand if isinstance(operand, str) else f"{operand:.9g}" for operand in rule.of]
    held = f", held at the ends of {operands[1]}" if rule.operation == "integral" and operands[1:] else ""
    return _OPERATIONS[rule.operation].format(*operands, rule=rule) + held


def _code_point(match: re.Match[str]) -> str:
    return f"<U+{ord(match[0]):04X}>"
