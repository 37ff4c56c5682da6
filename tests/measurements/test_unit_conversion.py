import math

import pytest

from xilrl.measurements.units import conversion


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
        (7, "mg/stroke", "mg/stroke", 7),
    ],
)
def test_conversions(value, source, target, expected):
    factor, offset = conversion(source, target)
    assert value * factor + offset == pytest.approx(expected)


@pytest.mark.parametrize(("source", "target"), [("Nm", "J"), ("mPa", "kPa"), ("C", "degC"), ("V", "%")])
def test_nothing_is_guessed(source, target):
    assert conversion(source, target) is None
