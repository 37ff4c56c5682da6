from xilrl.minion.spool import Spool
from xilrl.protocol.messages import Receipt, encode

MESSAGE = encode(Receipt(result="x"))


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
