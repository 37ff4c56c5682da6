"""What the headings of a drive cycle say: which column is which, and in what unit."""

import re
from typing import NamedTuple

from xilrl.errors import XilrlError
from xilrl.measurements.tables.table import Table

UNIT_OPTION = "--speed-unit (in a config, episodes.speed_unit)"

# These patterns match whole words of a heading, in which all punctuation has become a space.
_SPEED_UNITS = {
    "km/h": r"km ?p?h|kph|km (per )?(h|hr|hour|std)|kilomet\w+ (per )?hour",
    "mph": r"mph|mi(les?)? (per )?(h|hr|hour)",
    "m/s": r"mps|m (per )?(s|sec)|ms|met\w+ (per )?sec\w*",
}
_OTHER_SPEED_UNITS = r"kn|kts?|knots?|fps|(ft|feet|cm|mm|km) (per )?(s|sec\w*|min)|m (per )?min"
_TIME_UNITS = {
    "s": r"s|secs?|seconds?|sek\w*",
    "ms": r"ms|msecs?|milli\w+",
    "us": r"[uμ]s|[uμ]secs?|micro\w+",
    "ns": r"ns|nano\w+",
    "min": r"mins?|minute\w*",
    "h": r"h|hrs?|hours?|stunden",
    "d": r"d|days",
}
_GRADE_UNITS = {
    "percent": r"%|percent\w*|pct|prozent",
    "fraction": r"frac|fraction|ratio|m m|rise (over )?run",
    "degrees": r"°|deg|degrees?|(?<=steigung )grad|(?<=steigung in )grad",
    "radians": r"rad|radians?",
}
_TIME = r"\w*time|timestamp|t|\w*zeit|temps|tiempo|tempo|elapsed|clock"
_NOT_TIME = r"phase|lap|zone|step|delta"
_DISTANCE = r"k?m|mi|ft|(kilo)?met(er|re)s?|miles?|dist|distance"
_SPEED = r"\w*speed|spd|vel|veloci\w+|\w*geschwindigkeit|vitesse"
_NOT_SPEED = r"(engine|motor|shaft|turbo|fan|wind|accel)\w*|limit|error|rpm|upm|u min|rad s|acc"
_VOLTAGE = r"batt\w*|volt\w*|\w*spannung|^u"
_GRADE = r"\w*grade|gradient|(^|road |cyc )grad|slope|inclin\w+|\w*steigung|pente|pendiente|pendenza"
_LIKE_GRADE = r"\w*(grad|slope|steig|neigung|gefäll|hill|climb)\w*|grd|incl|ramp|pitch|tilt|angle|alpha|theta"
_NOT_GRADE = (
    r"\w*(pedal|thrott|drossel|brak|brems|clutch|load|torque|charge|batt|fuel|valve|humid|steer|lenk|crank|temp)\w*"
    r"|(accel|eff|err|tol|wirkung)\w*|app|tps|so[ch]|egr|duty|slip|yaw|roll|heading|bearing|course"
    r"|lat|latitude|lon|lng|long|longitude|(°|deg|degrees?|grad) [cfk]|(°|deg|rad) s"
)

_OVER_TIME = "a cycle gives speed over time, so add or name a column like time_s"


class Layout(NamedTuple):
    """Column numbers."""

    time: int
    speed: int
    grade: int | None


def find_layout(table: Table, unit: str | None) -> Layout:
    headings = table.headings
    if headings == ("", ""):
        return Layout(0, 1, None)
    columns = range(len(headings))
    speeds = [i for i in columns if _is_speed(headings[i])]
    # Published tables often give the same speed in two units.
    if len(chosen := [i for i in speeds if unit and _units(headings[i], _SPEED_UNITS) == [unit]]) == 1:
        others = [_units(headings[i], _SPEED_UNITS) for i in speeds]
        speeds = chosen if all(others) else speeds
    grades = [i for i in columns if _has(headings[i], _GRADE) and i not in speeds]
    ranks = {i: _time_rank(headings[i]) for i in columns if not _is_speed(headings[i]) and i not in grades}
    times = [i for i, rank in ranks.items() if rank == max(1, *ranks.values())]
    time, speed = _only(table, times, "time", "time_s"), _only(table, speeds, "speed", "speed_kmh")
    # Beside "km/h" an s is a unit. Beside "v" it is as often the symbol for distance.
    if headings[time].strip("<> ").lower() == "s" and _has(headings[speed], f"{_SPEED}|v"):
        raise _fault(table, f"'{headings[time]}' may be seconds or a distance; {_OVER_TIME}")
    return Layout(time, speed, _only(table, grades, "grade", "grade_percent") if grades else None)


def possible_grades(table: Table) -> list[int]:
    """Columns with a name or a unit that a grade may have, unless the name says what else they are."""
    return [
        column
        for column, heading in enumerate(table.headings)
        if (
            _has(heading, _LIKE_GRADE)
            or _units(heading, _GRADE_UNITS) not in ([], ["fraction"])
            or in_per_mille(heading)
        )
        and not _has(heading, _NOT_GRADE)
    ]


def in_per_mille(heading: str) -> bool:
    """The sign is also half of many Japanese letters, where their file is read in a Western code page."""
    return re.search(r"‰(?![^\s\])])", heading) is not None


def has_speed(table: Table) -> bool:
    return any(map(_is_speed, table.headings))


def named_speed_unit(unit: str) -> str:
    """The usual spelling of a unit that the user gave."""
    for name, pattern in _SPEED_UNITS.items():
        if re.fullmatch(pattern, _words(unit)):
            return name
    raise XilrlError(f"unknown speed unit '{unit}': set {UNIT_OPTION} to one of {', '.join(_SPEED_UNITS)}")


def speed_unit(table: Table, column: int, given: str | None) -> str:
    heading = table.headings[column]
    if _has(heading, _OTHER_SPEED_UNITS):
        raise _fault(table, f"'{heading}' is in none of {', '.join(_SPEED_UNITS)}; convert it to one of them")
    found = _unit(table, heading, _SPEED_UNITS)
    if found and given and found != given:
        raise _fault(
            table,
            f"'{heading}' is in {found}, but {UNIT_OPTION} says {given}; leave the option out, or correct the heading",
        )
    if unit := found or given:
        return unit
    raise _fault(
        table,
        f"the speed in '{heading or f'column {column + 1}'}' has no unit; set {UNIT_OPTION} to one of "
        f"{', '.join(_SPEED_UNITS)}, or put the unit in the heading, as in speed_kmh",
    )


def time_unit(table: Table, column: int) -> str | None:
    heading = table.headings[column]
    unit = _unit(table, heading, _TIME_UNITS)
    if unit is None and _has(heading, _DISTANCE):
        raise _fault(table, f"'{heading}' looks like a distance; {_OVER_TIME}")
    return unit


def grade_unit(table: Table, column: int) -> str | None:
    return _unit(table, table.headings[column], _GRADE_UNITS)


def _unit(table: Table, heading: str, patterns: dict[str, str]) -> str | None:
    units = _units(heading, patterns)
    if len(units) > 1:
        raise _fault(table, f"'{heading}' names the units {' and '.join(units)}; keep the one that applies")
    if units and re.search(r"[\[(]\s*(0[.,]\d|10|1/\d|1e)", heading):
        raise _fault(table, f"'{heading}' has a factor in its unit; convert it to plain {units[0]}")
    return units[0] if units else None


def _units(heading: str, patterns: dict[str, str]) -> list[str]:
    return [name for name, pattern in patterns.items() if _has(heading, pattern)]


def _is_speed(heading: str) -> bool:
    if _has(heading, _NOT_SPEED) or re.search(r"s(ec)?\s?(\^|\*\*)?-?[2²]|/s/s|(h|ph)/s", heading.lower()):
        return False
    # Alone, "ms" is a time.
    by_unit = _units(heading, _SPEED_UNITS) and not _has(heading, "ms")
    volts = _has(heading, _VOLTAGE) or re.search(r"\w\s*[\[(]V[\])]", heading)
    return _has(heading, _SPEED) or bool(by_unit) or (_has(heading, "v") and not volts)


def _time_rank(heading: str) -> int:
    """Logs often have a timestamp beside the elapsed time. Either would do, and the plainer one wins."""
    if _has(heading, _NOT_TIME):
        return 0
    if _has(heading, _TIME):
        return 4 if _units(heading, _TIME_UNITS) else 3
    if _has(heading, r"secs?|seconds?|sekunden") or re.fullmatch("s|ms|min", _words(heading)):
        return 2
    return int(_has(heading, "date|datum|utc"))


def _only(table: Table, found: list[int], what: str, example: str) -> int:
    if len(found) == 1:
        return found[0]
    if found:
        names = " and ".join(f"'{table.headings[i]}'" for i in found[:10])
        option = f", or pick one by its unit with {UNIT_OPTION}" if what == "speed" else ""
        raise _fault(table, f"{names} may each be the {what}; delete or rename all but one{option}")
    if not any(table.headings):
        raise _fault(table, "the columns have no headings; add a line such as time_s,speed_kmh,grade_percent")
    names = ", ".join(f"'{heading}'" for heading in table.headings if heading)
    raise _fault(table, f"none of {names:.300} is the {what}; name that column like {example}")


def _fault(table: Table, problem: str) -> XilrlError:
    return XilrlError(f"{table.source}, line {table.heading_line}: {problem}")


def _has(heading: str, pattern: str) -> bool:
    return re.search(rf"(?<!\S)(?:{pattern})(?!\S)", _words(heading)) is not None


def _words(heading: str) -> str:
    """'cycMps' as 'cyc mps', and 'Speed [km/h]' as 'speed km h'."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])|(?<=^[vt])(?=[A-Z])|(?i:(?<=^cyc)(?!l))", " ", heading[:200])
    return " ".join(re.findall(r"[^\W\d_]+|[%°]", spaced.casefold()))
