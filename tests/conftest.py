import os
import signal
from contextlib import closing

import hypothesis
import pytest

from tests.windows import wine
from tests.xil import stand_in

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Unless this is set before its import, onnxruntime reports to its maker.
# A shell starts background jobs with Ctrl-C ignored, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def private_home(tmp_path_factory, monkeypatch):
    """Keys and spools go to the user's folders by default, and tests must not."""
    home = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(home / "config"))
    monkeypatch.setenv("XDG_DATA_HOME", str(home / "data"))


@pytest.fixture(scope="session")
def _wine():
    if reason := wine.missing():
        pytest.skip(reason)
    with wine.booted():
        yield


@pytest.fixture
def windows(_wine, tmp_path_factory):
    with closing(wine.Windows(tmp_path_factory.mktemp("user"))) as pc:
        yield pc


@pytest.fixture(scope="session")
def _mono(tmp_path_factory):
    if reason := stand_in.missing():
        pytest.skip(reason)
    return stand_in.build(tmp_path_factory.mktemp("assemblies"))


@pytest.fixture
def xil(_mono, tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("xil")
    for name, value in (_mono | {"PROGRAMDATA": str(folder)}).items():
        monkeypatch.setenv(name, value)
    with closing(stand_in.StandIn(folder)) as server:
        yield server


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        for name in {"windows", "xil"}.intersection(item.fixturenames):
            item.add_marker(name)
