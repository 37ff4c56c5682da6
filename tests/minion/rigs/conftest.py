from functools import cache

import pytest

import xilrl
from tests.minion.rigs.bench import HIDDEN, Bench
from xilrl.deploy import compiled_block, compiler, watchdog


@pytest.fixture(scope="session")
def build_once(tmp_path_factory):
    """The C code has no global state, so all benches can share one build."""
    folder = tmp_path_factory.mktemp("builds")
    load = cache(lambda sources, name, options: compiler.load_library(dict(sources), folder, name, options))
    return lambda sources, _, name, options=(): load(tuple(sources.items()), name, tuple(options))


@pytest.fixture
def shared_builds(build_once, monkeypatch):
    for module in (compiled_block, watchdog):
        monkeypatch.setattr(module, "load_library", build_once)


@pytest.fixture
def bench(tmp_path_factory, shared_builds):
    return lambda *arguments, **keywords: Bench(tmp_path_factory.mktemp("bench"), *arguments, **keywords)


@pytest.fixture(params=["pc", "target"])
def policy_on(request):
    return request.param


@pytest.fixture(scope="session")
def live_rig(tmp_path_factory):
    """The folder of a virtual rig that runs in real time, in a process of its own."""
    folder = tmp_path_factory.mktemp("live")
    (gap := folder / "gap.toml").write_text("reset_s = 0.2")
    with xilrl.virtual_rig(folder, gap=gap, hidden=HIDDEN):
        yield folder
