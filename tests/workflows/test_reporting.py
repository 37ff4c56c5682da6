import logging
import shutil
import subprocess

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import xilrl
from tests.reports.pages import Page
from tests.samples import XILRL, assert_same_checkpoint, column, slider_config, wait_until
from xilrl.reports import live, page, tensorboard
from xilrl.runs.drives import DriveStore
from xilrl.runs.history import find_checkpoint
from xilrl.runs.metrics import append_row, read_rows


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reported")
    xilrl.train(slider_config(folder), folder / "run", minions=1)
    return folder / "run"


def scalars(run, tag):
    return {event.step: event.value for event in EventAccumulator(str(run / "tensorboard")).Reload().Scalars(tag)}


def test_a_run_keeps_its_best_drive_and_the_parts_of_each_validation(trained):
    best, drives = find_checkpoint(trained)[1], DriveStore(trained / "drives")
    assert [len(drives.read(cycle)) for cycle in (None, best.progress.cycle)] == [4, 4]
    assert column(trained, "validation_return_distance") == column(trained, "validation_return")
    assert best.policy.hash in (trained / "report.html").read_text(encoding="utf-8")


def test_a_row_with_a_new_key_widens_the_metrics(tmp_path):
    for row in ({"cycle": 1}, {"cycle": 2, "nox": 3.5}, {"cycle": 3}):
        append_row(tmp_path / "metrics.csv", row)
    assert [row["nox"] for row in read_rows(tmp_path / "metrics.csv")] == ["", "3.5", ""]


def test_report_and_log_grow_while_a_resumed_run_trains(trained, tmp_path, monkeypatch):
    run, seen = shutil.copytree(trained, tmp_path / "run"), []
    (run / "report.html").unlink()
    monkeypatch.setattr(live, "_LOOK_EVERY_S", 0.01)

    def watch(status):
        if status.progress.cycle > 4 and not seen:
            wait_until((run / "report.html").exists)
            seen.append((run / "report.html").read_text(encoding="utf-8"))
            (run / "pause").touch()

    cycles = xilrl.resume(run, overrides={"stop.cycles": 10_000}, watch=watch).progress.cycle
    assert "This run is running" in seen[0]
    assert "This run is paused" in (run / "report.html").read_text(encoding="utf-8")
    assert len(list((run / "tensorboard").iterdir())) == 1
    returns = dict(enumerate(map(float, column(run, "train_return")), 1))
    assert scalars(run, "training/return") == pytest.approx(returns)
    assert list(scalars(run, "validation/return")) == list(range(2, cycles + 1, 2))
    assert len(list((run / "drives").iterdir())) <= 3


def test_no_fault_in_them_reaches_the_training(trained, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(live, "_LOOK_EVERY_S", 0.01)
    monkeypatch.setattr(page, "summarise", lambda *_: 1 / 0)
    monkeypatch.setattr(tensorboard, "EventsWriter", lambda *_: 1 / 0)
    with caplog.at_level(logging.WARNING):
        assert xilrl.train(slider_config(tmp_path), tmp_path / "run", minions=1).state == "finished"
    assert caplog.text.count("was not written: ZeroDivisionError") == 2
    assert_same_checkpoint(tmp_path / "run", trained)


def test_a_child_takes_its_parents_curves_along(trained, tmp_path):
    parent = shutil.copytree(trained, tmp_path / "parent")
    xilrl.train(slider_config(tmp_path), tmp_path / "child", parent=f"{parent}@last", minions=1)
    shutil.rmtree(parent)
    [(_, before)] = Page(tmp_path / "child").lines("Training return", "Before the transfer, in simulation", 1)
    assert before == pytest.approx([float(value) for value in column(trained, "train_return")])


def test_the_command_says_where_the_page_is(trained, tmp_path):
    out = tmp_path / "new" / "page.html"
    done = subprocess.run([*XILRL, "report", trained, "--out", out], capture_output=True, text=True, check=True)
    assert (done.stdout, out.exists()) == (f"Wrote {out}\n", True)
