import gc
import shutil
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from xilrl.plants.fingerprint import of_fmu, of_python

PYTHON = {
    "mine.py": 'import numpy\nimport gains\n\n\nclass Mine:\n    text = """a\nb"""\n    mass_kg = 2.0\n\n'
    "    def step(self):\n        from parts.valve import area\n",
    "gains.py": "import mine\nP = 0.5\n",
    "parts/__init__.py": "",
    "parts/valve.py": "from . import seat\nfrom ... import outside\narea = 1\n",
    "parts/seat.py": "LEAK = 0\n",
    "notes.py": "DONE = 1\n",
}


def written(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())
    return folder


@pytest.mark.parametrize(
    ("file", "old", "new", "is_edit"),
    [
        ("mine.py", "2.0", "2.1", True),
        ("mine.py", "2.0", "None", True),
        ("mine.py", "    def step(self):\n        from", "def step(self):\n    from", True),
        ("gains.py", "0.5", "-0.5", True),
        ("parts/__init__.py", "", "X = 1", True),
        ("parts/valve.py", "area = 1", "area = 2", True),
        ("parts/seat.py", "0", "1", True),
        ("notes.py", "1", "2", False),
        ("mine.py", "\n", "\r\n", False),
        ("mine.py", "import numpy", "\ufeff# Größe\nimport numpy  # arrays", False),
        ("mine.py", "2.0", "(\n2.00\n)", False),
        ("mine.py", "Mine:\n", 'Mine:\n    """Words."""\n    hang_after_s = 900\n', False),
        ("parts/__init__.py", "", '"""Words."""', False),
    ],
)
def test_only_what_can_change_an_episode_is_an_edit(tmp_path, file, old, new, is_edit):
    before = written(tmp_path / "here", PYTHON)
    after = written(tmp_path / "moved", PYTHON | {file: PYTHON[file].replace(old, new)})
    assert (of_python(before / "mine.py", "Mine") != of_python(after / "mine.py", "Mine")) is is_edit


def test_another_class_of_the_same_file_is_another_plant(tmp_path):
    file = written(tmp_path, PYTHON) / "mine.py"
    assert of_python(file, "Mine") != of_python(file, "Other")


def test_threads_can_take_fingerprints_at_once(tmp_path):
    def at_depth(depth):
        return at_depth(depth - 1) if depth else of_python(file, "Mine")

    file = written(tmp_path, {"mine.py": "x = [1, 2]\n" * 500}) / "mine.py"
    gc.callbacks.append(lambda *_: time.sleep(0.001))  # As a finaliser would that waits.
    try:
        with ThreadPoolExecutor(4) as pool:
            assert len(set(pool.map(at_depth, range(8)))) == 1
    finally:
        gc.callbacks.pop()


def test_an_fmu_is_its_description_and_its_content(tmp_path):
    def fingerprint(description='fmu = "a.fmu"\nsample_time_s = 0.1\n', binary=b"code", year=2020):
        with zipfile.ZipFile(tmp_path / "a.fmu", "w") as archive:
            archive.writestr(zipfile.ZipInfo("binaries/model.so", (year, 1, 1, 0, 0, 0)), binary)
        shutil.copy(tmp_path / "a.fmu", tmp_path / "b.fmu")
        return of_fmu(written(tmp_path, {"plant.toml": description}) / "plant.toml")

    assert fingerprint() == fingerprint('# A note\r\nsample_time_s = 0.10\r\nfmu = "b.fmu"\r\ntimeout_s = 9', year=2024)
    assert len({fingerprint(), fingerprint(binary=b"cods"), fingerprint('fmu = "a.fmu"\nsample_time_s = 0.2')}) == 3
