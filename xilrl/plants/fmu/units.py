"""Telling a unit's other spellings from other units."""

import re
from collections import Counter

_SPELLINGS = {
    "Nm": "N.m",
    "°C": "degC",
    "°": "deg",
    "sec": "s",
    "hr": "h",
    "l": "L",
    "-": "1",
    "kph": "km/h",
    "kmh": "km/h",
    "mph": "mi/h",
    "rpm": "1/min",
    "rev": "1",
    "percent": "%",
}


def same_unit(first: str, second: str) -> bool:
    """True for m/s2, m/s^2 and Modelica's m.s-2. Nothing is converted, so km/h is not m/s."""
    return _powers(first) == _powers(second)


def _powers(unit: str) -> dict[str, int]:
    powers: Counter[str] = Counter()
    plain = unit.replace("**", "").replace("^", "").replace("²", "2").replace("³", "3")
    for position, part in enumerate(plain.split("/")):
        for factor in re.findall(r"[^\s.*·()]+", part):
            match = re.fullmatch(r"(\D+?)(-?\d+)", factor)
            symbol, power = (match[1], int(match[2])) if match else (factor, 1)
            inner = _powers(_SPELLINGS[symbol]) if symbol in _SPELLINGS else {symbol: 1}
            for name, exponent in inner.items():
                powers[name] += exponent * (-power if position else power)
    return {symbol: power for symbol, power in powers.items() if power and symbol != "1"}
