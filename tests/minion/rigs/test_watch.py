import numpy as np
import pytest

from tests.slider import SIGNATURE
from xilrl.minion.rigs.watch import NOISE_SAMPLES, measure_noise

TIME = np.arange(NOISE_SAMPLES, dtype=float)


def noise_of(values):
    return measure_noise(SIGNATURE, np.array(values)[:, None]).get("position")


@pytest.mark.parametrize(
    "values",
    [
        0 * TIME,
        np.exp(-TIME / 5),
        np.round(3.4 * TIME),
        np.sin(TIME / 2),
        np.float32(1e3 + 0.1 * TIME),
        TIME // 7,
        TIME % 2,
        (TIME // 2) ** 2 % 7,
    ],
    ids=["constant", "settling", "ramp", "wave", "single", "gears", "flicker", "held"],
)
def test_a_signal_without_noise_is_not_watched(values):
    assert noise_of(values) is None


@pytest.mark.parametrize("resolution", [1e-6, 0.1, 0.5, 1, 2])
def test_a_live_sensor_is_never_taken_for_frozen(resolution):
    rng, armed = np.random.default_rng(0), []
    for _ in range(40):
        values = np.round((rng.random() + rng.normal(size=20_000)) / resolution) * resolution
        if noise := noise_of(values[:NOISE_SAMPLES]):
            armed.append(noise.std)
            assert np.diff(np.flatnonzero(np.diff(values))).max() <= noise.frozen_after
    if resolution <= 0.1:
        assert (len(armed), np.median(armed)) == (40, pytest.approx(1, rel=0.15))


def test_noise_is_found_on_a_signal_that_drifts():
    settling = 90 * np.exp(-TIME / 20) + np.random.default_rng(0).normal(0, 0.1, NOISE_SAMPLES)
    assert noise_of(settling).std == pytest.approx(0.1, rel=0.4)
