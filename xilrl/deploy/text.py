"""Users' signal names and units, made harmless for the files that quote them."""

import re
import unicodedata
from collections.abc import Iterable

from xilrl.protocol.signals import Action, Observation

Signal = Observation | Action

_OPERATIONS = {"difference": "{} - {}", "change": "change of {}", "positive": "positive part of {}"}
# C99 promises to tell 63 characters apart, and prefixes and numbers need some of them.
_IDENTIFIER_LENGTH = 40


def identifiers(names: Iterable[str]) -> list[str]:
    """Distinct lower-case words, each of which can follow a prefix in C and in A2L."""
    plain = (unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode().lower() for name in names)
    words = (re.sub(r"[^a-z0-9]+", "_", name)[:_IDENTIFIER_LENGTH].strip("_") for name in plain)
    return distinct(word or "signal" for word in words)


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


def summary(signal: Signal) -> str:
    """A signal in one line. It still needs `ascii_text` or `xml_text`."""
    low, high = signal.range if isinstance(signal, Observation) else (signal.low, signal.high)
    text = f"{signal.name} [{signal.unit or '-'}], {low:.9g} to {high:.9g}"
    if isinstance(signal, Action):
        rate = f", changes by at most {signal.rate_limit:.9g} per second" if signal.rate_limit else ""
        hard = f", by {signal.hard_rate_limit:.9g} under a bound" if signal.hard_rate_limit else ""
        return f"{text}, fallback {signal.rest:.9g}{rate}{hard}"
    rule = signal.derived
    return f"{text}: {_OPERATIONS[rule.operation].format(*rule.of)}" if rule else text


def _code_point(match: re.Match[str]) -> str:
    return f"<U+{ord(match[0]):04X}>"
