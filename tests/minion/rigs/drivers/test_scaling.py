import numpy as np
import pytest
from hypothesis import given, reject
from hypothesis import strategies as st

from xilrl.minion.rigs.drivers.scaling import NO_LIMITS, Scaling


def stored(dtype, value, factor=1.0, offset=0.0, limits=NO_LIMITS):
    dtype = np.dtype(dtype)
    scaling = Scaling.of(dtype.kind, 8 * dtype.itemsize, factor, offset, limits)
    return scaling.to_raw(np.array([value])).astype(dtype).item()


def test_rounding_stays_within_the_limits():
    assert stored("i2", 50, 0.3, 0, (-50, 50)) == 166
    assert stored("i2", 50, -0.3, 0, (-50, 50)) == -166
    assert stored("u1", 0.3, 0.1, 0, (0, 0.3)) == 3
    assert stored("u8", 1e30) == 2**64 - 2048
    assert stored("i8", 1e30) == 2**63 - 1024
    assert 0.0999999 < stored("f4", 0.1, limits=(0, 0.1)) <= 0.1
    assert stored("f8", 1e300, 10) == 1e299


def test_only_integers_have_a_resolution():
    assert Scaling.of("u", 8, -0.5, 10).variable(True) == (True, -117.5, 10, None, 1, 0.5, 10)
    assert Scaling.of("f", 32, 2, 10, (0, 1)).variable(True) == (True, 0, 1, None, 1, 0, 0)


@pytest.mark.parametrize(("factor", "limits"), [(0, NO_LIMITS), (1, (0.2, 0.8)), (1, (300, 400)), (1, (9, 1))])
def test_a_variable_that_holds_nothing_is_refused(factor, limits):
    with pytest.raises(ValueError, match=r"factor 0|no value within"):
        Scaling.of("u", 8, factor, 0, limits)


@given(
    st.sampled_from(["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8"]),
    st.floats(-1e25, 1e25) | st.floats(-300, 300),
    st.floats(1e-3, 10) | st.floats(-10, -1e-3),
    st.floats(-100, 100),
    st.just(NO_LIMITS) | st.tuples(st.floats(-200, 0), st.floats(0, 200)),
)
def test_a_written_value_is_the_nearest_that_the_variable_carries(dtype, value, factor, offset, limits):
    try:
        variable = Scaling.of(dtype[0], 8 * int(dtype[1]), factor, offset, limits).variable(True)
    except ValueError:
        reject()
    arrived = stored(dtype, value, factor, offset, limits) * factor + offset
    error = 2e-6 * variable.resolution + 1e-15 * abs(arrived)
    assert variable.low - error <= arrived <= variable.high + error
    assert abs(arrived - variable.saturate(value)) <= variable.resolution + error
