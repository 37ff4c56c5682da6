"""What differs on a Windows PC: files, text, processes and priority."""

import json
import shutil
import subprocess
from importlib.metadata import version
from textwrap import dedent
from xml.etree import ElementTree

import pytest
import tomli_w

import xilrl
from tests.plants.fmu.conftest import build_cart
from tests.plants.fmu.test_fmu_plant import CART
from tests.samples import ROOT
from tests.windows import wine


def python(windows, code, *arguments, **options):
    return windows.run(windows.python, "-c", dedent(code), *arguments, **options)


def test_a_file_is_replaced_once_its_reader_lets_go_and_a_lasting_one_is_named(windows, tmp_path):
    code = """
        import pathlib, sys, threading
        from xilrl import disk

        path = pathlib.Path(sys.argv[1])
        threading.Timer(0.3, path.open().close).start()
        disk.write_atomically(path, b"new")
        disk._SHARING_PATIENCE_S = 0.1
        with path.open():
            disk.write_atomically(path, b"newer")
    """
    (path := tmp_path / "status.json").write_text("old")
    assert "open in another program" in python(windows, code, path, status=1)
    assert (path.read_text(), list(tmp_path.iterdir())) == ("new", [path])


def test_a_lock_holds_against_another_process_until_its_owner_is_killed(windows, tmp_path):
    code = """
        import pathlib, subprocess, sys, time
        from xilrl.locks import exclusive, is_held

        lock = pathlib.Path(sys.argv[1])
        if sys.argv[2:]:
            with exclusive(lock, "taken"):
                print(flush=True)
                time.sleep(60)
        owner = subprocess.Popen([*sys.orig_argv, "own"], stdout=subprocess.PIPE)
        owner.stdout.readline()
        print(is_held(lock))
        owner.kill()
        with exclusive(lock, "taken"):
            print("ours")
    """
    assert python(windows, code, tmp_path / "rig.lock") == "True\nours\n"


def test_a_child_waits_for_its_parent_on_another_handle_than_standard_input(windows, tmp_path):
    """wine does not show the deadlock that a pending read of standard input causes, so this looks for its cause."""
    child = """
        import ctypes
        from xilrl.minion.local import follow_parent

        orders, stop = follow_parent()
        kernel = ctypes.windll.kernel32
        is_pipe = kernel.GetFileType(kernel.GetStdHandle(-10)) == 3
        print(orders, is_pipe, stop.wait(0.2), flush=True)
        print(stop.wait(60))
    """
    parent = """
        import subprocess
        from xilrl.minion.local import end_child, start_child

        child = start_child("child", "\\u03bb", subprocess.PIPE, None)
        first = child.stdout.readline()
        end_child(child)
        print(ascii((first + child.stdout.read()).decode().split()))
    """
    (tmp_path / "child.py").write_text(dedent(child))
    assert python(windows, parent, cwd=tmp_path) == ascii(["λ", "False", "False", "True"]) + "\n"


def test_a_loop_on_a_rig_has_high_priority_and_a_fine_timer_while_it_runs(windows):
    code = """
        import ctypes
        from xilrl.minion.rigs.clock import punctual

        def priority():
            return hex(ctypes.windll.kernel32.GetPriorityClass(ctypes.c_void_p(-1)))

        def shown(name, call):
            setattr(ctypes.windll.winmm, name, lambda period: print(name, period) or call(period))

        for name in ("timeBeginPeriod", "timeEndPeriod"):
            shown(name, getattr(ctypes.windll.winmm, name))
        with punctual():
            print(priority())
        print(priority())
    """
    assert python(windows, code).splitlines() == ["timeBeginPeriod 1", "0x80", "timeEndPeriod 1", "0x20"]


def test_the_task_of_a_service_keeps_a_log_in_any_alphabet(windows, tmp_path):
    xilrl.invite("rig-1", "127.0.0.1:1", ticket := tmp_path / "Prüfstand λ.ticket")
    printed = windows.run(windows.python, "-m", "xilrl", "service", ticket, "--out", tmp_path / "λ", cwd=tmp_path)
    assert "λ" in printed
    task = ElementTree.parse(tmp_path / "λ" / "xilrl-rig-1.xml")
    ticket.unlink()
    # As the Task Scheduler does, which gives the command no console to print to.
    command = f'"{task.findtext(".//{*}Command")}" {task.findtext(".//{*}Arguments")}'
    code = "import subprocess, sys; sys.exit(subprocess.call(sys.argv[1], creationflags=subprocess.CREATE_NO_WINDOW))"
    python(windows, code, command, status=2)
    assert "Prüfstand λ.ticket" in (tmp_path / "xilrl-rig-1.log").read_text(encoding="utf-8")


def test_the_c_export_is_the_same_as_on_linux_and_passes_its_self_test(windows, tmp_path):
    run = shutil.copytree(ROOT / "tests/runs/stored/v1-ppo", tmp_path / "run")
    (installed := tmp_path / "xilrl-0.dist-info").mkdir()  # An export names the version, which a checkout lacks.
    (installed / "METADATA").write_text(f"Name: xilrl\nVersion: {version('xilrl')}\n")
    ours, theirs = tmp_path / "linux", tmp_path / "Steuergerät"
    windows.run(windows.python, "-m", "xilrl", "export", run, "--format", "c", "--out", theirs, cwd=tmp_path)
    for path in xilrl.export(run, "c", ours):
        assert (theirs / path.name).read_bytes() == path.read_bytes(), path.name
    subprocess.run([wine.COMPILER, "-std=c99", *theirs.glob("*.c"), "-o", tmp_path / "test.exe"], check=True)
    assert "passed" in windows.run(tmp_path / "test.exe")


def test_an_fmu_is_driven_and_its_crash_harms_only_its_episode(windows, tmp_path):
    build_cart(tmp_path / "cart.fmu", 2, wine.COMPILER, "win64/cart.dll")
    (tmp_path / "cart.toml").write_text(tomli_w.dumps(CART))
    code = """
        import json, pathlib, numpy, tempfile
        from xilrl.plants.fmu.plant import FmuPlant
        from xilrl.protocol.job import Scenario

        tempfile.tempdir = str(pathlib.Path.cwd())
        plant, ends = FmuPlant(pathlib.Path("cart.toml"), fault=1), []
        for force in (10.0, 4.0):
            plant.reset(Scenario())
            steps = (plant.step(numpy.array([force])) for _ in range(5))
            ends.append(next((s.cause for s in steps if s.ending), None) or plant.step(numpy.zeros(1)).observations[0])
        plant.close()
        print(json.dumps(ends))
    """
    crash, speed = json.loads(python(windows, code, cwd=tmp_path))
    assert "the FMU crashed" in crash
    assert speed == pytest.approx(1.0)
    assert not list(tmp_path.glob("xilrl-fmu-*"))
