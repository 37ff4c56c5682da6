import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from xilrl.deploy.compiler import build_library
from xilrl.deploy.watchdog import CompiledWatchdog, Control, Enable, watchdog_sources


@pytest.fixture(scope="module")
def watchdog(tmp_path_factory):
    return CompiledWatchdog(0.2, tmp_path_factory.mktemp("watchdog"))


def test_it_compiles_without_a_warning(tmp_path):
    build_library(
        {name: text.encode() for name, text in watchdog_sources().items()},
        tmp_path / "strict.so",
        ["-Wall", "-Wextra", "-Wconversion", "-pedantic", "-Werror"],
    )


def test_it_times_out_after_two_and_a_half_samples_and_stays_out(watchdog):
    watchdog.restart()
    assert watchdog.step(0.1, Enable.FROM_PC, 1, False) == Control.RELEASED  # As after a restart of the rig.
    watchdog.step(0.1, Enable.RELEASE, 1, False)
    states = [watchdog.step(0.1, Enable.FROM_PC, alive, False) for alive in (1, 2, 2, 2, 2, 2, 2, 3, 4)]
    assert states == [Control.RELEASED, *[Control.ENGAGED] * 5, *[Control.TIMED_OUT] * 3]


calls = st.tuples(
    st.sampled_from([0, 0.02, 0.25, 4294.0]), st.sampled_from([0, 1, 1, 1, 2, 7]), st.integers(0, 1), st.integers(0, 9)
)


@settings(max_examples=300)
@given(st.lists(calls, max_size=40))
def test_it_is_engaged_only_while_asked_fed_and_unopposed(watchdog, sequence):
    watchdog.restart()
    last_alive, silence_s, may_engage, before = 0, 0.0, False, Control.RELEASED
    for elapsed_s, enable, alive, dice in sequence:
        state = watchdog.step(elapsed_s, enable, alive, dice == 9)
        silence_s, last_alive = silence_s + elapsed_s if alive == last_alive else 0.0, alive
        allowed = enable in (1, 2) and dice != 9 and silence_s < 0.5 - 1e-9
        if state == Control.ENGAGED:
            assert allowed
            assert before == Control.ENGAGED or may_engage
        elif before == Control.ENGAGED:
            assert not allowed
        may_engage, before = enable == 0 or (may_engage and state == Control.RELEASED), state
