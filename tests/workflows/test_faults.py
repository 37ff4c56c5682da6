import random

import pytest

from tests.chaos import run_campaign

PLAN = [
    ("job received", "stall link"),
    ("in training", "kill minion"),
    ("result stored", "kill master"),
    ("result sent", "cut link"),
    ("episode spooled", "kill minion"),
    ("in a reset", "outage"),
    ("metrics written", "kill master"),
    ("in training", "outage"),
]


def test_no_episode_and_no_rig_time_is_lost_or_counted_twice_under_faults(tmp_path):
    audit = run_campaign(tmp_path, PLAN, random.Random(4))
    assert audit["finished"] > 10
    assert (audit["lost"], audit["stored twice"], audit["steps miscounted"]) == (0, 0, 0)
    assert (audit["plant time miscounted"], audit["plant time not shown"]) == (0, 0)
    assert audit["cut by an outage"] > 0
    assert audit["of that for killed minions"] > 0
    assert audit["rig time booked"] == pytest.approx(audit["rig time in the rigs' logs"], rel=0.01)
    assert audit["same as undisturbed"]
