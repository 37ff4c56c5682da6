import math

import numpy as np
import pytest

from xilrl.measurements.units import conversion, same_unit
from xilrl.plants.fmu.scenario import drive_conversion


@pytest.mark.parametrize(
    ("value", "source", "target", "expected"),
    [
        (20, "°C", "degC", 20),
        (293.15, "K", "°C", 20),
        (212, "°F", "K", 373.15),
        (3000, "1/min", "rpm", 3000),
        (3000, "U/min", "rad/s", 100 * math.pi),
        (10, "m/s", "km/h", 36),
        (60, "mph", "km/h", 96.56064),
        (1013, "hPa", "kPa", 101.3),
        (1.5, "bar", "kPa", 150),
        (0.6, "1", "%", 60),
        (36, "kg/h", "g/s", 10),
        (2, "kN·m", "Nm", 2000),
        (250, "ms", "s", 0.25),
        (7, "mg/Hub", "mg/stroke", 7),
        (3000, "UPM", "rad/s", 100 * math.pi),
        (3000, "Umdr./Min.", "rpm", 3000),
        (20, "Grad C", "K", 293.15),
        (36, "km/Std.", "m/s", 10),
        (5, "Promille", "Prozent", 0.5),
    ],
)
def test_conversions(value, source, target, expected):
    factor, offset = conversion(source, target)
    assert value * factor + offset == pytest.approx(expected)


@pytest.mark.parametrize(
    ("source", "target"),
    [("Nm", "J"), ("mPa", "kPa"), ("C", "degC"), ("V", "%"), ("Grad", "degC"), ("Grad", "rad"), ("Grad C", "deg")],
)
def test_nothing_is_guessed(source, target):
    assert conversion(source, target) is None


def test_a_unit_is_the_same_in_each_spelling_that_converts_to_it():
    assert all(same_unit(*pair) for pair in [("℃", "degC"), ("msec", "ms"), ("pct/sec", "%/s"), ("mbar", "hPa")])
    assert all(same_unit(*pair) for pair in [("Grad C", "°C"), ("deg C", "degC"), ("U/min", "rpm"), ("Upm", "RPM")])
    assert not any(
        same_unit(*pair)
        for pair in [("Hz", "rpm"), ("J", "Nm"), ("deg", "degC"), ("mph", "kph"), ("mW", "MW"), ("mPa", "MPa")]
    )


@pytest.mark.parametrize(
    ("signal", "unit", "expected"),
    [
        ("speed", "m.s-1", 7 / 3.6),
        ("speed", "mph", 7 / 1.609344),
        ("grade", "%", 7),
        ("grade", "1", 0.07),
        ("grade", "rad", np.arctan(0.07)),
        ("grade", "°", np.degrees(np.arctan(0.07))),
        ("grade", "", None),
        ("speed", "rad", None),
    ],
)
def test_a_drive_reaches_an_fmu_in_its_unit(signal, unit, expected):
    convert = drive_conversion(signal, unit)
    assert (convert and convert(np.float64(7))) == expected
