import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.samples import slider_episode
from xilrl.minion.spool import Spool
from xilrl.protocol.messages import Receipt, Result, Tally, encode
from xilrl.protocol.timing import RigTime

MESSAGE = encode(Receipt(result="x"))
RESULT = encode(Result(id="a", job="run-1", policy_hash=None, spooled=True, episode=slider_episode()))
SPENT = RigTime(training_s=12.5, reset_s=3.0)
LOST = (Tally(id="a", job="run-1", spent=SPENT),)


def test_a_result_outlives_the_minion_until_it_is_removed(tmp_path):
    Spool(tmp_path).put("a", "run-1", MESSAGE)
    spool = Spool(tmp_path)
    assert (spool.jobs(), spool.get("a")) == ({"a": "run-1"}, MESSAGE)
    spool.remove("a")
    assert (spool.get("a"), Spool(tmp_path).jobs()) == (None, {})


def test_a_result_that_cannot_be_written_waits_in_memory(tmp_path):
    (tmp_path / "file").touch()
    spool = Spool(tmp_path / "file" / "spool")
    spool.put("a", "run-1", MESSAGE)
    assert spool.get("a") == MESSAGE
    spool.remove("a")
    assert spool.jobs() == {}


def test_a_damaged_result_frees_its_job_and_stays_on_disk(tmp_path):
    spool = Spool(tmp_path)
    spool.put("a", "run-1", MESSAGE[:-3])
    assert (spool.get("a"), spool.jobs(), len(list(tmp_path.iterdir()))) == (None, {}, 1)


@given(st.sampled_from(["*.msgpack", "*.meter"]), st.integers(0, 2**20))
@settings(max_examples=60)
def test_a_flipped_bit_costs_at_most_the_episode_and_never_its_time(tmp_path_factory, pattern, bit):
    spool = Spool(folder := tmp_path_factory.mktemp("spool"))
    with spool.metering("a", "run-1") as meter:
        meter(SPENT)
        spool.put("a", "run-1", RESULT)
    (path,) = folder.glob(pattern)
    content = bytearray(path.read_bytes())
    content[bit // 8 % len(content)] ^= 1 << bit % 8
    path.write_bytes(content)
    spool = Spool(folder)
    assert (spool.get("a"), spool.lost()) == ((RESULT, ()) if pattern == "*.meter" else (None, LOST))
    spool.remove("a")
    assert list(folder.iterdir()) == []


def test_a_file_without_a_checksum_is_delivered(tmp_path):
    (tmp_path / "a_run-1.msgpack").write_bytes(RESULT)
    spool = Spool(tmp_path)
    assert (spool.jobs(), spool.get("a")) == ({"a": "run-1"}, RESULT)
    spool.remove("a")
    assert list(tmp_path.iterdir()) == []


def test_the_meter_outlives_a_kill_and_holds_no_job(tmp_path):
    script = f"""
import os, pathlib, sys
from xilrl.minion.spool import Spool
from xilrl.protocol.timing import RigTime
with Spool(pathlib.Path(sys.argv[1])).metering("a", "run-1") as meter:
    meter({SPENT!r})
    os.kill(os.getpid(), 9)
"""
    assert subprocess.run([sys.executable, "-c", script, tmp_path], check=False).returncode == -9
    assert (Spool(tmp_path).lost(), Spool(tmp_path).jobs()) == (LOST, {})


@pytest.mark.parametrize(("spent", "lost"), [(SPENT, LOST), (RigTime(), ())])
@pytest.mark.parametrize("folder", ["spool", "file/spool"])
def test_a_job_without_a_result_loses_what_its_meter_shows(tmp_path, folder, spent, lost):
    (tmp_path / "file").touch()
    spool = Spool(tmp_path / folder)
    with spool.metering("a", "run-1") as meter:
        meter(spent)
        assert (spool.running(), spool.lost()) == (lost[0] if lost else None, ())
    assert (spool.running(), spool.lost()) == (None, lost)
