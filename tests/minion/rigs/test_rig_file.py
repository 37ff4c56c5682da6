import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.minion.rigs.bench import edited, rig_job
from tests.samples import ROOT
from xilrl import XilrlError
from xilrl.disk import read_toml
from xilrl.minion.rigs.catalogue import find_driver
from xilrl.minion.rigs.logbook import Logbook
from xilrl.minion.rigs.rig_file import RigFile
from xilrl.minion.rigs.take import InterruptionError, Take
from xilrl.plants.catalogue import find_plant
from xilrl.plants.egr.signature import SIGNATURE
from xilrl.policies.controller import plan_decisions


def refusal(attempt):
    with pytest.raises(XilrlError) as caught:
        attempt()
    return str(caught.value)


def test_all_problems_of_a_file_are_listed(bench):
    changes = {
        "observations.gear": None,
        "observations.boost.unit": "bar",
        "actions.valve_velocity.high": 40,
        "actions.valve_velocity.rate_limit": 10,
        "actions.valve_velocity.response": "valve",
        "block": None,
    }
    text = refusal(bench("target", changes=changes).check)
    for part in ("gear is missing", "give a factor", "beyond low and high", "faster changes", "response", "[block]"):
        assert part in text


def test_all_disagreements_with_the_rig_are_listed(bench):
    changes = {
        "observations.pedal.variable": "rig.pedla",
        "observations.boost.variable": "rig.engine_speed",
        "handshake.alive": "rig.counter",
        "metrics.nox_g": "xilrl.policy_hash",
    }
    text = refusal(bench(changes=changes).check)
    for part in ("did you mean 'rig.pedal'", "is in 'rpm' on the rig", "cannot be written", "is an array"):
        assert part in text
    assert "block.hidden = [4]" in refusal(bench("target", changes={"block.hidden": [4]}).check)


def test_a_signature_in_other_units_is_converted_both_ways(bench):
    signature = SIGNATURE.model_dump(mode="json", exclude_none=True)
    signature["observations"][2]["unit"] = "hPa"
    changes = {"signature": signature, "actions.valve_velocity.factor": -1.0}
    changes |= {"observations.boost": {"variable": "rig.boost", "unit": "kPa", "factor": 10.0, "low": 0, "high": 5e3}}
    rig = bench(changes=changes)
    assert "sign is swapped" in rig.check()["valve_velocity"].text
    with closing(rig.bridge()) as bridge:
        assert 900 < bridge.run(rig_job(3, policy=None)).observations[0, 1] < 2500


def test_a_cycle_that_the_rig_lacks_is_refused(bench):
    file = RigFile.read(edited(bench().path, {"scenario.cycles.my-trip": 9}))
    assert file.cycle_number("drive-cycles/2-my-trip.csv") == 9
    assert "scenario.cycles" in refusal(lambda: file.cycle_number("nedc"))


@pytest.mark.parametrize(
    ("name", "complaint"), [("xpc", "'xcp'"), ("pathlib:Path", "subclass"), ("no:Such", "install")]
)
def test_a_wrong_driver_is_explained(name, complaint):
    assert complaint in refusal(lambda: find_driver(name))


def test_the_examples_are_valid():
    RigFile.read(ROOT / "examples" / "rigs" / "xil.toml")
    assert find_plant("egr")({}, read_toml(ROOT / "examples" / "rigs" / "gap.toml")).gap.reset_s == 30


def test_a_take_keeps_the_same_rows_however_they_arrive(bench):
    file = RigFile.read(bench().path)

    @settings(max_examples=150)
    @given(st.lists(st.sampled_from([100.0, 100.0, 101.0, 102.0, np.nan]), min_size=1, max_size=12), st.integers(1, 5))
    def agrees(boost, chunk):
        table = np.ones((len(boost), len(file.sensors)))
        table[:, 0] = table[:, 7] = np.arange(len(boost))
        table[:, 1], table[:, 2] = boost, 100
        take = Take(file.watch({}), plan_decisions(None, np.zeros((len(boost), 1))))
        try:
            for first in range(0, len(table), chunk):
                take.add(table[first : first + chunk])
        except InterruptionError as reason:
            take.end(reason)
        bad = [row for row, now in enumerate(boost) if np.isnan(now) or boost[max(row - 3, 0) : row] == [now] * 3]
        expected = bad[0] if bad else len(boost)
        while bad and expected > 1 and boost[expected - 1] == boost[expected - 2]:
            expected -= 1
        assert take.rows == expected

    agrees()


def test_loading_a_driver_leaves_tracebacks_alone():
    code = "import sys, xilrl.minion.rigs.catalogue as c; c.find_driver('xcp')"
    code += "; assert sys.excepthook is sys.__excepthook__"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_rig_may_have_the_name_that_its_lab_gives_it(bench):
    rig = bench(changes={"name": "HiL_1"})
    assert rig.bridge().identity.name == "HiL_1"
    other_case = RigFile.read(edited(rig.path, {"name": "hil_1"}))
    assert Logbook(other_case).serial() == Logbook(RigFile.read(edited(rig.path, {"name": "HIL_1"}))).serial()
    with pytest.raises(XilrlError, match="name: it names a file"):
        RigFile.read(edited(rig.path, {"name": "../HiL_1"}))
