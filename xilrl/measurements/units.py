"""The units that test benches, ECUs and models use: their spellings, and the way from one to another.

This is a list and not a units library: a general one reads Nm as a yarn count and 1/min as radians per minute.
"""

import math
import re
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple


class Linear(NamedTuple):
    factor: float
    offset: float = 0.0


# For each quantity: the spellings of each unit, separated by commas, and the way from that unit to the first unit.
_QUANTITIES: tuple[dict[str, float | Linear], ...] = (
    {"1,-,rev,Umdr": 1, "%,pct,percent,Prozent,Proz": 0.01, "‰,Promille": 1e-3, "ppm": 1e-6},
    {
        "s,sec,secs,seconds,Sek,sek,Sekunden": 1,
        "ms,msec,msek": 1e-3,
        "us,µs,μs": 1e-6,
        "ns": 1e-9,
        "min,Min,Minuten": 60,
        "h,hr,Std,Stunden": 3600,
        "d": 86_400,
    },
    {"m": 1, "mm": 1e-3, "cm": 0.01, "km": 1e3, "in": 0.0254, "ft": 0.3048, "mi": 1609.344},
    {"km/h,kph,kmh,km/Std": 1, "m/s,mps": 3.6, "mm/s": 3.6e-3, "mi/h,mph,MPH": 1.609344, "ft/s": 1.09728},
    {"m/s2": 1, "km/h/s": 1 / 3.6, "ft/s2": 0.3048},
    # "Grad" alone may be an angle, a temperature or a gon.
    {"deg,°,°CA,degCA,°KW,° KW,degKW,Grad KW,GradKW,Grd KW,GrdKW": 1, "rad": 180 / math.pi},
    {"1/min,rpm,U/min,r/min,Upm,Umin,Umin-1": 1, "1/s,Hz,rps,U/s": 60, "rad/s": 30 / math.pi, "deg/s": 1 / 6},
    {
        "degC,°C,℃,ºC,° C,deg C,deg_C,Cel,Celsius,Grad C,GradC,Grad_C,Grd C,GrdC,Grad Celsius": 1,
        "K,Kelvin": Linear(1, -273.15),
        "degF,°F,deg F": Linear(5 / 9, -160 / 9),
    },
    {"kPa": 1, "Pa": 1e-3, "hPa,mbar": 0.1, "bar": 100, "MPa": 1e3, "psi": 6.894757293168},
    {"N": 1, "kN": 1e3, "lbf": 4.4482216152605},
    {"N.m,Nm,N-m": 1, "mNm": 1e-3, "Ncm": 0.01, "kN.m,kNm": 1e3, "lbf.ft,lb-ft,ft-lb": 1.3558179483314},
    {"W,Watt": 1, "kW": 1e3, "MW": 1e6, "PS": 735.49875},
    {"J,Ws": 1, "kJ": 1e3, "MJ": 1e6, "Wh": 3600, "kWh": 3.6e6},
    {"V,Volt": 1, "mV": 1e-3, "kV": 1e3},
    {"A,Ampere": 1, "mA": 1e-3, "kA": 1e3},
    {"Ah": 1, "mAh": 1e-3, "As": 1 / 3600},
    {"g": 1, "mg": 1e-3, "kg": 1e3},
    {"g/s": 1, "mg/s": 1e-3, "kg/s": 1e3, "g/min": 1 / 60, "kg/min": 1e3 / 60, "g/h": 1 / 3600, "kg/h": 1 / 3.6},
    {"L,l,Liter,ltr": 1, "mL,ml,cm3": 1e-3, "mm3": 1e-6, "m3": 1e3},
    {"L/h": 1, "L/min": 60, "L/s": 3600, "mL/s,ml/s": 3.6, "m3/h": 1e3, "m3/s": 3.6e6},
    {"mg/stroke,mg/Hub,mg/hub": 1},
    {"%/s": 1, "%/min": 1 / 60, "%/ms": 1e3},
)
_FIRST_SPELLINGS = {
    other: first
    for quantity in _QUANTITIES
    for first, *others in (spellings.split(",") for spellings in quantity)
    for other in others
}
# Exports change the case, which matters where it tells milli from mega, and in symbols as short as Nm and nm.
_IN_ANY_CASE = {
    spelling.lower(): _FIRST_SPELLINGS.get(spelling, spelling)
    for quantity in _QUANTITIES
    for spelling in ",".join(quantity).split(",")
    if len(spelling) > 2 and not re.match(r"[mM]\w", spelling)
}


def same_unit(first: str, second: str) -> bool:
    """True for m/s2, m/s^2 and Modelica's m.s-2. Nothing is converted, so km/h is not m/s."""
    return _powers(_usual(first)) == _powers(_usual(second))


def conversion(source: str, target: str) -> Linear | None:
    """None where none is known. Any unit converts to itself."""
    if same_unit(source, target):
        return Linear(1.0)
    for quantity in _QUANTITIES:
        if (there := _find(source, quantity)) and (back := _find(target, quantity)):
            return Linear(there.factor / back.factor, (there.offset - back.offset) / back.factor)
    return None


def factor(source: str, target: str) -> float:
    """For two units that are known to be of one quantity, and to have the same zero."""
    way = conversion(source, target)
    assert way
    return way.factor


def is_known(unit: str) -> bool:
    return any(_find(unit, quantity) for quantity in _QUANTITIES)


def product(first: str, second: str) -> str:
    """m/s and s give m, and N and N give N^2. A unit that is not stated leaves the product without one."""
    if not (first and second):
        return ""
    powers: Counter[str] = Counter()
    for unit in (first, second):
        powers.update(_powers(_FIRST_SPELLINGS.get(unit, unit) if " " in unit or unit == "-" else unit, {}))
    written = [(symbol + f"^{abs(power)}" * (abs(power) > 1), power) for symbol, power in powers.items()]
    above = "·".join(text for text, power in written if power > 0) or "1"
    return "/".join([above, *(text for text, power in written if power < 0)])


def _usual(unit: str) -> str:
    """Some spellings hold only as a whole: Grad C is no product, and the U of U/min no unit."""
    whole = " ".join(unit.split()).removesuffix(".")
    return _FIRST_SPELLINGS.get(whole) or _IN_ANY_CASE.get(whole.lower(), unit)


def _find(unit: str, quantity: dict[str, float | Linear]) -> Linear | None:
    for spellings, way in quantity.items():
        if any(_spells(unit, spelling) for spelling in spellings.split(",")):
            return way if isinstance(way, Linear) else Linear(way)
    return None


def _spells(unit: str, spelling: str) -> bool:
    """Where a quantity is asked for, the case of a short symbol does not matter either."""
    return same_unit(unit, spelling) or (unit.lower() == spelling.lower() and not re.match(r"[mM]\w", spelling))


def _powers(unit: str, spellings: Mapping[str, str] = _FIRST_SPELLINGS) -> dict[str, int]:
    powers: Counter[str] = Counter()
    plain = unit.replace("**", "").replace("^", "").replace("²", "2").replace("³", "3")
    for position, part in enumerate(plain.split("/")):
        for term in re.findall(r"[^\s.*·()]+", part):
            match = re.fullmatch(r"(\D+?)(-?\d+)", term)
            symbol, power = (match[1], int(match[2])) if match else (term, 1)
            inner = _powers(spellings[symbol]) if symbol in spellings else {symbol: 1}
            for name, exponent in inner.items():
                powers[name] += exponent * (-power if position else power)
    return {symbol: power for symbol, power in powers.items() if power and symbol != "1"}
