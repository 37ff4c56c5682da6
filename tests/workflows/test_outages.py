"""Runs whose rig or plant goes away, changes or hangs."""

import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

import xilrl
from tests.samples import ROOT, XILRL, assert_same_checkpoint, column, free_address, slider_config, wait_until
from tests.workflows.lab import Lab
from xilrl import RunStoppedError, XilrlError
from xilrl.cli.display import Training, show_status
from xilrl.minion.rigs.bridges import describe_rig
from xilrl.minion.rigs.logbook import Logbook
from xilrl.protocol.timing import RigIdentity
from xilrl.runs.episodes import EpisodeStore
from xilrl.runs.folder import Run
from xilrl.runs.history import History, find_checkpoint
from xilrl.runs.score import Score
from xilrl.runs.status import Status
from xilrl.sweeps.folder import Placement
from xilrl.sweeps.planning import plan_sweep, require_same_plants


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path)


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        lab = Lab(tmp_path_factory.mktemp("undisturbed"))
        patch.setenv("XDG_DATA_HOME", str(lab.folder / "data"))
        return lab.train(), len(lab.commands)


def test_an_outage_in_the_last_validation_is_waited_out_and_a_pause_frees_the_rig(lab, undisturbed):
    expected, steps = undisturbed
    outage = lab.mishap("outage", steps - 30)
    with lab.remote_minion() as pool:
        master = pool.submit(xilrl.run_master, lab.config, lab.run, lab.address)
        lab.wait_for(master, "the cell does not answer")
        paused = xilrl.pause(lab.run)
        assert (paused.state, paused.progress.cycle, paused.progress.steps) == ("paused", 0, 200)
        assert paused.progress.plant_s == pytest.approx(lab.used_s, abs=0.3)
        outage.unlink()
        status = xilrl.resume(lab.run)
        with lab.logbook.exclusive():
            pass
    assert (status.state, status.progress.best_cycle, status.progress.stale_validations) == ("finished", 1, 0)
    assert status.progress.best.mean_return == expected.progress.best.mean_return
    assert status.progress.best.rig == status.rig == Run(lab.run).info().rig
    assert status.rig.name == "cell"


def test_a_lock_out_stops_the_run_with_its_reason_and_the_minion_goes_on_once_released(lab):
    lab.logbook.stop("the ECU is on fire")
    with lab.remote_minion():
        with pytest.raises(RunStoppedError, match=r"the ECU is on fire.*xilrl rig release"):
            xilrl.run_master(lab.config, lab.run, lab.address)
        xilrl.release_rig(lab.file)
        assert xilrl.resume(lab.run).state == "finished"


def test_the_master_is_told_why_a_minion_cannot_start(lab):
    xilrl.invite("pc", lab.address, lab.folder / "ticket")
    (lab.folder / "rig.toml").write_text("name = ")
    with ThreadPoolExecutor() as pool:
        master = pool.submit(xilrl.run_master, lab.config, lab.run, lab.address)
        try:
            lab.wait_for(master, "waiting for a minion")
            with pytest.raises(XilrlError, match="not valid TOML"):
                xilrl.run_minion(lab.folder / "ticket", rig=lab.folder / "rig.toml")
            lab.wait_for(master, "rig.toml is not valid TOML")
        finally:
            xilrl.pause(lab.run)


def test_the_time_of_a_killed_minion_is_booked_once_and_answers_no_job(lab, undisturbed):
    expected, steps = undisturbed
    lab.mishap("crash", steps - 100)
    progress = lab.train().progress
    assert lab.used_s > steps * 0.1
    assert progress.plant_s == pytest.approx(lab.used_s, abs=0.3)
    assert (progress.steps, progress.best.mean_return) == (200, expected.progress.best.mean_return)


def test_a_run_shows_its_time_within_an_episode_and_has_all_of_it_after_ctrl_c(lab, undisturbed):
    def interrupt(status):
        if status.progress.plant_s > (slow_from + 2) * 0.1:
            assert (status.progress.cycle, status.progress.steps > 100) == (0, True)
            raise KeyboardInterrupt

    lab.mishap("crawl", slow_from := undisturbed[1] - 60)
    with pytest.raises(KeyboardInterrupt):
        lab.train(watch=interrupt)
    assert xilrl.status(lab.run).progress.plant_s == pytest.approx(lab.used_s, abs=0.09)
    assert EpisodeStore(lab.run / "episodes").plant_s == pytest.approx(lab.used_s, abs=0.09)


def test_a_reset_that_hangs_is_found_out_although_its_time_is_counted(lab):
    hanging = "    hang_after_s = 2\n\n    def reset(self, scenario):\n        __import__('time').sleep(600)\n"
    lab.file.write_text(lab.file.read_text() + hanging)
    with pytest.raises(RunStoppedError, match=r"cell.py.*in reset"):
        lab.train(overrides={"fleet.max_failures": 1})


def test_a_stored_verdict_of_a_rig_that_never_drove_is_made_up_for(lab):
    expected = lab.train().progress
    last, void = find_checkpoint(f"{lab.run}@last")[1], Score(mean_return=0, metrics={})
    reference, validation = (void.replace(problem=p) for p in ("interrupted after 2 s", "an episode could not be run"))
    progress = last.progress.replace(best=None, best_cycle=None, stale_validations=1, reference=reference)
    last.replace(progress=progress, validation=validation).write(History(Run(lab.run)).path(1))
    assert xilrl.resume(lab.run).progress.replace(wall_s=0) == expected.replace(wall_s=0)


def test_a_validation_that_a_pause_cut_short_is_not_skipped(lab):
    # A cycle takes 21 s and a validation 8.4 s. The first cycle's validation just fits, until half of it is booked.
    plant, stop = {"name": f"{ROOT / 'tests' / 'slider.py'}:SliderRig"}, {"plant_hours": 70 / 3600}
    tables = {"stage": "hil", "twin": {"enabled": False}, "validation": {"every": 1, "episodes": 4}}
    config, cut = slider_config(lab.folder, plant=plant, stop=stop, **tables), lab.folder / "cut"
    Logbook(describe_rig(plant["name"])).note_check(passed=True)
    xilrl.invite("pc", lab.address, lab.folder / "ticket")
    with ThreadPoolExecutor() as pool:
        try:
            pool.submit(xilrl.run_minion, lab.folder / "ticket", plant=plant["name"], stop=lab.stop)
            xilrl.run_master(config, lab.run, lab.address)
            shutil.copytree(lab.run, cut)
            for pattern in ("checkpoints/00000[12].*", "episodes/*-1-validate-[23]-*", "episodes/*_????????????-2-*"):
                for path in list(cut.glob(pattern)):
                    path.unlink()
            xilrl.resume(cut)
        finally:
            lab.stop.set()
    assert column(cut, "validation_failed") == column(lab.run, "validation_failed") == ["0", "0"]
    assert_same_checkpoint(cut, lab.run, but=("plant_s", "rig_time"))  # Resets and waits go by the wall clock.
    assert xilrl.status(cut).progress.plant_s == pytest.approx(xilrl.status(lab.run).progress.plant_s, abs=0.09)


def test_resume_on_another_rig_or_an_edited_class_is_refused_before_anything_moves(lab):
    lab.train()
    used_s, info, longer = lab.used_s, Run(lab.run).info(), {"stop.cycles": 2}
    source = lab.file.read_text()
    lab.file.write_text(f"{source}    episode_steps = 21\n")
    with pytest.raises(XilrlError, match=r"has been edited.*--from"):
        xilrl.resume(lab.run, overrides=longer)
    lab.file.write_text(source)
    (other := lab.folder / "other.py").write_text(source.replace("'cell'", "'other'"))
    Run(lab.run).write_info(info.replace(fingerprint=None))
    with pytest.raises(XilrlError, match=r"trained on the rig 'cell'.* this is the rig 'other'.*--from"):
        xilrl.resume(lab.run, rig=other, overrides=longer)
    assert (lab.used_s, Run(lab.run).info().launch, xilrl.status(lab.run).state) == (
        used_s,
        info.launch,
        "finished",
    )
    Run(lab.run).write_info(info.replace(fingerprint=None, rig=None))
    with pytest.raises(XilrlError, match=r"trained on .*cell.py.*--from"):
        xilrl.resume(lab.run, rig=other, overrides=longer)
    assert xilrl.resume(lab.run, overrides=longer).rig == info.rig


def test_the_console_and_the_status_say_that_a_virtual_rig_is_no_hardware(tmp_path, capsys):
    status = Status(state="finished", rig=RigIdentity(name="rig", virtual=True))
    for show in (show_status, Training(tmp_path), Training(tmp_path).end):
        show(status)
        assert "not hardware" in "".join(capsys.readouterr())


MODEL = """
import ctypes
import os
from pathlib import Path

import gain
from tests import slider

HERE = Path(__file__).parent


class Model(slider.Slider):
    def step(self, action):
        if (HERE / "crash").exists():
            (HERE / "crash").unlink()
            os._exit(9)
        if (HERE / "hang").exists():
            (HERE / "hang").rename(HERE / "hanging")
            libc, mutex = ctypes.PyDLL(None), ctypes.create_string_buffer(64)
            libc.pthread_mutex_lock(mutex), libc.pthread_mutex_lock(mutex)
        return super().step(gain.GAIN * action)
"""


@pytest.fixture
def model(tmp_path):
    (tmp_path / "model.py").write_text(MODEL)
    (tmp_path / "gain.py").write_text("GAIN = 1.0\n")
    return slider_config(tmp_path, plant={"name": "model.py"}, stop={"cycles": 1})


def test_an_edited_plant_is_refused_on_resume_in_a_sweep_and_by_its_minion(model, tmp_path):
    options = {"samples": None, "rank_by": "return", "require": (), "early_stop": False, "parent": None}
    plan, *_ = plan_sweep(model, {}, {}, seeds=2, placement=Placement(), **options)
    run, address, longer = tmp_path / "run", free_address(), {"stop.cycles": 2}
    xilrl.train(model, run, minions=1)
    (tmp_path / "gain.py").write_text("GAIN = 1.25\n")
    with pytest.raises(XilrlError, match=r"model.py, or a file .* has been edited.*--from"):
        xilrl.resume(run, overrides=longer)
    with pytest.raises(XilrlError, match="start a new sweep"):
        require_same_plants(plan)

    edited = shutil.copytree(tmp_path, tmp_path / "edited", ignore=lambda *_: ["run", "edited"])
    (tmp_path / "gain.py").write_bytes(b"GAIN = 1.0  # as measured\r\n")
    xilrl.invite("pc", address, tmp_path / "ticket")
    with ThreadPoolExecutor() as pool:
        master = pool.submit(xilrl.resume, run, overrides=longer, listen=address)
        try:
            with pytest.raises(XilrlError, match="not the one that this run began with"):
                xilrl.run_minion(tmp_path / "ticket", plant=str(edited / "model.py"))
        finally:
            xilrl.pause(run)
    assert master.result().progress.cycle == 1
    assert xilrl.resume(run, minions=1).progress.cycle == 2


def test_a_minion_that_restarts_with_an_edited_plant_stops_the_run(model, tmp_path):
    def edit(status):
        if status.progress.cycle and (tmp_path / "gain.py").read_text() != edited:
            (tmp_path / "gain.py").write_text(edited)
            (tmp_path / "crash").touch()

    edited = "GAIN = -1.0\n"
    with pytest.raises(RunStoppedError, match=r"(?s)not the one that this run began with.*--from"):
        xilrl.train(model, tmp_path / "run", overrides={"stop.cycles": 2000}, minions=1, watch=edit)


def test_a_plant_that_has_given_no_result_yet_may_be_mended(model, tmp_path):
    (tmp_path / "gain.py").write_text("GAIN = None\n")
    with pytest.raises(RunStoppedError, match="TypeError"):
        xilrl.train(model, tmp_path / "run", minions=1)
    (tmp_path / "gain.py").write_text("GAIN = 1.0\n")
    status = xilrl.resume(tmp_path / "run")
    assert (status.state, status.progress.reference.problem) == ("finished", None)


@pytest.mark.skipif(sys.platform != "linux", reason="It calls the C library.")
def test_a_plant_that_hangs_in_c_does_not_outlive_a_killed_master(model, tmp_path):
    (tmp_path / "hang").touch()
    with subprocess.Popen([*XILRL, "train", model, "--out", tmp_path / "run", "--minions", "1"]) as master:
        try:
            wait_until((tmp_path / "hanging").exists)
            children = psutil.Process(master.pid).children(recursive=True)
        finally:
            master.kill()
    wait_until(lambda: all(not p.is_running() or p.status() == psutil.STATUS_ZOMBIE for p in children), 30)
