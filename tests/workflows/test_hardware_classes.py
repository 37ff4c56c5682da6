"""From the command to the actuator, for a plant class that is hardware."""

import json
import logging
import signal
import subprocess

import psutil
import pytest

import xilrl
from tests.cell import FALLBACK
from tests.samples import XILRL, slider_config, wait_until
from tests.workflows.lab import Lab
from xilrl import RunStoppedError, XilrlError

NOISE_STEPS, EPISODE_STEPS = 30, 20


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path)


def episodes(commands):
    """How many there are, if each is followed by one step at the fallback."""
    count, rest = divmod(len(commands), EPISODE_STEPS + 1)
    assert rest == 0
    assert [command == FALLBACK for command in commands] == ([False] * EPISODE_STEPS + [True]) * count
    return count


def test_train_and_evaluate_drive_a_configs_own_class_and_leave_it_at_its_fallback(lab, caplog):
    def steps_so_far(record):
        record.steps = len(lab.commands)
        return True

    caplog.set_level(logging.WARNING)
    caplog.handler.addFilter(steps_so_far)
    status = xilrl.train(lab.config, lab.run)
    assert [(record.getMessage(), record.steps) for record in caplog.records if "Exploration" in record.message] == [
        ("Exploration adds smooth noise with a standard deviation of at most 0.2 m/s to 'speed'.", 0)
    ]
    assert (status.state, status.rig.name) == ("finished", "cell")
    assert lab.commands[:NOISE_STEPS] == [FALLBACK] * NOISE_STEPS
    assert episodes(lab.commands[NOISE_STEPS:]) == 2 + 10 + 2
    assert status.progress.plant_s == pytest.approx(lab.used_s, abs=0.09)

    trained = len(lab.commands)
    result = xilrl.evaluate(lab.run)
    assert (result.agent, result.reference) == (status.progress.best, status.progress.reference)
    assert episodes(lab.commands[trained:]) == 2 + 2


def test_a_class_takes_an_agent_from_the_model_and_no_untrained_one(lab, tmp_path):
    lab.install(allow_untrained=False)
    with pytest.raises(XilrlError, match="untrained"):
        xilrl.train(lab.config, lab.run)
    with lab.remote_minion(), pytest.raises(RunStoppedError, match=r"untrained.*safety.allow_untrained"):
        xilrl.run_master(lab.config, lab.run, lab.address)
    mil = xilrl.train(slider_config(tmp_path), tmp_path / "mil", minions=1).progress
    with pytest.raises(XilrlError, match="untrained"):
        xilrl.evaluate(f"{tmp_path / 'mil'}@0", rig=lab.file)
    assert lab.commands == []

    command = [*XILRL, "evaluate", tmp_path / "mil", "--rig", f"{lab.file}:Cell", "--json"]
    result = json.loads(subprocess.check_output(command))
    assert result["agent"]["return"] == pytest.approx(mil.best.mean_return)
    assert episodes(lab.commands[NOISE_STEPS:]) == 4 + 4


@pytest.mark.parametrize(("end", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)], ids=["ctrl-c", "kill"])
def test_a_master_that_ends_in_an_episode_leaves_the_actuator_at_its_fallback(lab, end, status):
    lab.mishap("crawl", slow_from := NOISE_STEPS + 2 * (EPISODE_STEPS + 1))
    with subprocess.Popen([*XILRL, "train", lab.config, "--out", lab.run], stderr=subprocess.PIPE, text=True) as master:
        try:
            wait_until(lambda: master.poll() is not None or len(lab.commands) > slow_from)
            minions = psutil.Process(master.pid).children(recursive=True)
        finally:
            master.send_signal(end)
        assert master.wait() == status
        assert "at most 0.2 m/s to 'speed'" in " ".join(master.stderr.read().split())
    wait_until(lambda: all(not p.is_running() or p.status() == psutil.STATUS_ZOMBIE for p in minions), 20)
    *driven, last = lab.commands[slow_from:]
    assert 0 < len(driven) < EPISODE_STEPS
    assert (FALLBACK in driven, last) == (False, FALLBACK)
    (lab.folder / "crawl").unlink()
    assert xilrl.resume(lab.run).progress.plant_s == pytest.approx(lab.used_s, abs=0.09)


def test_a_class_is_not_even_built_while_another_process_has_its_rig(lab):
    (lab.folder / "cell.py").write_text(f"{lab.file.read_text()}\n\nCell.__init__ = lambda self: 1 / 0\n")
    for command in (lambda: xilrl.train(lab.config, lab.run), lambda: xilrl.check(lab.config)):
        with lab.logbook.exclusive(), pytest.raises(XilrlError, match="another xilrl process is using the rig"):
            command()
        with pytest.raises(XilrlError, match="ZeroDivisionError"):
            command()


@pytest.mark.parametrize("command", ["simulate", "make_env"])
def test_nothing_drives_a_class_without_the_guards(lab, command):
    with pytest.raises(XilrlError, match="is hardware"):
        getattr(xilrl, command)(lab.config)
    assert lab.commands == []
