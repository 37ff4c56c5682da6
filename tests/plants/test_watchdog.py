import subprocess
import sys
import threading
import time
from contextlib import closing

import pytest

from tests.samples import job, random_policy, slider_task
from xilrl import XilrlError
from xilrl.config.schema import Config
from xilrl.launch.spec import resolve
from xilrl.minion.conversation import Ready, Rest
from xilrl.minion.spool import Spool
from xilrl.minion.worker import Worker
from xilrl.plants import watchdog
from xilrl.plants.catalogue import find_plant
from xilrl.plants.watchdog import PlantHungError, Watchdog
from xilrl.protocol.messages import Assignment, decode

PLANT = """
import time
from tests import slider

def hang_in(call):
    if call == {call!r}:
        time.sleep(1000)

hang_in("import")

class Mine(slider.Slider):
    def __init__(self):
        super().__init__()
        hang_in("set-up")

    def reset(self, scenario):
        self.seed = scenario.seed
        self.seed and hang_in("reset")
        return super().reset(scenario)

    def step(self, action):
        self.seed and hang_in("step")
        return super().step(action)

    def close(self):
        hang_in("close")
"""


@pytest.fixture
def plant(tmp_path, monkeypatch):
    monkeypatch.setattr(watchdog, "PATIENCE_S", 0.4)
    monkeypatch.setattr(watchdog, "_FIRST_PATIENCE_S", 0.4)

    def write(call):
        (tmp_path / "mine.py").write_text(PLANT.format(call=call))
        return str(tmp_path / "mine.py")

    return write


@pytest.mark.parametrize("call", ["import", "set-up", "close"])
def test_a_plant_that_hangs_while_a_master_reads_it_is_refused_with_the_place(plant, call):
    with pytest.raises(XilrlError, match=rf"(?s)its {call} has not returned.*mine.py.*time.sleep\(1000\)"):
        resolve(Config(plant={"name": plant(call)}))


@pytest.mark.parametrize("call", ["reset", "step"])
def test_a_hang_fails_its_job_and_three_in_a_row_the_minion_until_it_has_rested(plant, tmp_path, call):
    def run(seed):
        return worker.carry_out(Assignment(job=job(random_policy(), seed=seed), policy_hash=None, spool_after_s=99))

    with closing(Worker(find_plant(plant(call)), Spool(tmp_path))) as worker:
        worker.carry_out(slider_task())
        assert f"its {call} has not returned" in decode(run(1).message).traceback
        assert decode(run(0).message).episode.steps == 20
        *failures, last = (run(1) for _ in range(3))
        assert all(decode(failure.message).traceback for failure in failures)
        assert (last.job, last.obstacle.lasting) == ("run-1", True)
        assert worker.carry_out(slider_task()).obstacle == last.obstacle
        worker.carry_out(Rest())
        assert isinstance(worker.carry_out(slider_task()), Ready)


def test_a_long_episode_of_live_steps_goes_on_and_a_slow_plant_earns_patience():
    dog = Watchdog(1.0)
    with dog.watching("reset"):
        for seconds in (0.3, 0.3, 0.3, 1.5):
            dog.begin("step")
            time.sleep(seconds)
    with pytest.raises(PlantHungError, match="its reset"), dog.watching("reset"):
        time.sleep(100)


def test_ctrl_c_stays_what_it_is():
    with pytest.raises(KeyboardInterrupt), Watchdog().watching("step"):
        raise KeyboardInterrupt


def test_a_hang_on_another_thread_is_reported():
    reports, released = [], threading.Event()

    def stuck(report):
        reports.append(report)
        released.set()

    def hang():
        with Watchdog(0.1, stuck).watching("step"):
            released.wait(60)

    (thread := threading.Thread(target=hang)).start()
    thread.join()
    assert "could not be interrupted" in reports[0]


@pytest.mark.skipif(sys.platform != "linux", reason="It calls the C library.")
@pytest.mark.parametrize("library", ["PyDLL", "CDLL"], ids=["holding the GIL", "without it"])
def test_a_hang_in_c_ends_the_process_with_the_place(library):
    script = f"""
import ctypes
from xilrl.plants import watchdog
watchdog._LAST_WORDS_S = 1.0
def solve():
    libc, mutex = ctypes.{library}(None), ctypes.create_string_buffer(64)
    libc.pthread_mutex_lock(mutex), libc.pthread_mutex_lock(mutex)
with watchdog.Watchdog(0.2).watching("step"):
    solve()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=100, check=False)
    assert (done.returncode, "in solve" in done.stderr) == (1, True)
