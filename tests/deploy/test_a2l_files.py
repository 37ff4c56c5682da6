"""The A2L files against the compiled code, and a frozen controller under a calibrator's hands."""

import ctypes
import re

import numpy as np
import pytest

from tests.deploy.runtimes import FrozenC, run, run_c
from tests.deploy.specimens import BARE, HEATER, POLICIES, constant_policy, linear_policy
from xilrl.deploy.export import export_policy
from xilrl.minion.rigs.drivers.a2l_reader import A2l
from xilrl.policies.coverage import Coverage
from xilrl.protocol.signals import Action, Bound, Condition

# It always adds 380.8 W, and wants the fan at 2.
PUSHER = linear_policy(HEATER, [{}] * 4, bias=[1, 0, 0, 1])
ROW = [20, 700]


@pytest.mark.parametrize(
    ("format", "trainable", "bases"),
    [
        ("c", False, {"egr_calibration": "0", "egr_monitor": "sizeof(egr_calibration)"}),
        ("c", True, {"egr": "0"}),
        ("simulink", True, {"egr_rig": "0"}),
    ],
)
def test_every_address_is_where_its_symbol_link_leads(tmp_path, format, trainable, bases):
    export_policy(POLICIES["odd"], format, tmp_path, name="egr", trainable=trainable)
    text, a2l = (tmp_path / "egr.a2l").read_text(), A2l([tmp_path / "egr.a2l"])
    links = re.findall(
        r'^ +/begin (?:MEASUREMENT|CHARACTERISTIC) (\S+).*?SYMBOL_LINK "((\w+)\S*)" (\d+)', text, re.S | re.M
    )
    assert len({name for name, *_ in links}) == len(links) == len(a2l.offers()) > 50
    lines = [
        f'printf("%d ", (int)((size_t)&{link} - (size_t)&{symbol} + {bases[symbol]}) + {offset});'
        for _, link, symbol, offset in links
    ]
    own = {"egr": "egr_block egr;", "egr_rig": '#include "egr_wrapper.h"\negr_wrapper egr_rig;'}.get(
        next(iter(bases)), ""
    )
    main = f'#include <stdio.h>\n#include "egr.h"\n{own}\nint main(void) {{ {" ".join(lines)} return 0; }}\n'
    (tmp_path / "main.c").write_text(main)
    found = run_c(tmp_path, ["main.c", *["egr.c"] * (not trainable)]).stdout.split()
    assert list(map(int, found)) == [a2l.locate(name).address for name, *_ in links]


class Calibrated:
    """A named controller, with its variables as a tool finds them through the A2L."""

    def __init__(self, runtime):
        self.runtime, self.a2l = runtime, A2l([runtime.folder / "heater.a2l"])
        self.monitor = self.a2l.locate("heater.measured.temperature").address

    def __getitem__(self, name):
        place = self.a2l.locate(f"heater.{name}")
        symbol, base = ("calibration", 0) if place.variable.writable else ("monitor", self.monitor)
        memory = (ctypes.c_char * (place.address - base + 4)).in_dll(self.runtime.library, f"heater_{symbol}")
        return np.frombuffer(memory, place.dtype)[-1:]


@pytest.fixture
def heater(exported):
    calibrated = Calibrated(exported(FrozenC, PUSHER, name="heater", coverage=Coverage()))
    calibration = (ctypes.c_char * calibrated.monitor).in_dll(calibrated.runtime.library, "heater_calibration")
    before = calibration.raw
    yield calibrated
    calibration.raw = before


@pytest.mark.parametrize(("authority", "share"), [(1, 1), (0.5, 0.5), (0, 0), (7, 1), (-1, 0), (np.nan, 0)])
def test_the_authority_turns_a_correction_down_to_the_present_controller(heater, authority, share):
    heater["authority.power"][:] = authority
    power = heater.runtime.step(ROW)[0][0]
    assert power == (pytest.approx(700 + share * 500 * np.tanh(1)) if share else 700)
    assert "heater.authority.fan" not in heater.a2l.offers()


def test_limits_narrow_the_commands_and_cannot_widen_them(heater):
    heater["largest_change.power"][:], heater["high.power"][:], heater["high.fan"][:] = 300, 900, 1.7
    assert run(heater.runtime, [ROW] * 4)[0].tolist() == [[400, 1], [700, 1], [900, 1], [900, 1]]
    heater["low.power"][:], heater["high.power"][:], heater["largest_change.power"][:] = 5000, 6000, np.nan
    assert heater.runtime.step(ROW)[0][0] == 2000


def test_no_calibration_breaks_a_rate_limit_or_a_bound(exported):
    sensor, action = BARE.observations[0].replace(name="temperature"), Action(name="u", unit="", low=0, high=100)
    hot = Bound(action="u", side="upper", offset=20, when=[Condition(signal=sensor.name, above=0.5)])
    limited = action.replace(rate_limit=5 / BARE.sample_time_s)
    policy = constant_policy(BARE.replace(observations=[sensor], actions=[limited], bounds=[hot]), 0)
    heater = Calibrated(exported(FrozenC, policy, name="heater"))
    heater.runtime.take_over(np.array([80.0]))
    heater["low.u"][:], heater["high.u"][:] = 68, 69
    assert run(heater.runtime, [[0]] * 4)[0][:, 0].tolist() == [75, 70, 68, 68]
    heater["largest_change.u"][:] = 1
    assert run(heater.runtime, [[1], [0], [np.nan], [0]])[0][:, 0].tolist() == [20, 21, 0, 1]


def test_the_region_can_be_moved_and_the_monitor_shows_the_last_step(heater):
    assert (heater["region.high.temperature"], heater.runtime.step([36, 700])[1]) == (35, 8)
    heater["region.high.temperature"][:] = 40
    action, flags = heater.runtime.step([36, 700])
    assert (flags, heater["measured.temperature"], heater["action.power"]) == (0, 36, action[0])
    heater["region.plausible_high.temperature"][:] = 30
    assert heater.runtime.step([36, 700])[1] == heater["flags"] == 1
