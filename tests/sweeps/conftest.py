from contextlib import ExitStack

import pytest

import xilrl
from tests.island import Island, NoNamespaceError
from tests.samples import slider_config


@pytest.fixture
def planned(tmp_path, monkeypatch, no_ray):
    """Makes a sweep's folder as it is when Ray is about to start."""
    monkeypatch.setattr("xilrl.workflows.sweeping._carry_out", lambda folder, _: folder)

    def plan(config=None, **wishes):
        return xilrl.sweep(config or slider_config(tmp_path), tmp_path / "sweep", **wishes)

    return plan


@pytest.fixture
def island():
    with ExitStack() as stack:
        try:
            made = stack.enter_context(Island())
        except NoNamespaceError as error:
            pytest.skip(str(error))
        yield made


@pytest.fixture
def no_ray(monkeypatch):
    """For tests outside a namespace, where a refusal that broke would start Ray."""

    def refuse(*_, **__):
        pytest.fail("Ray was about to start")

    monkeypatch.setattr("xilrl.sweeps.process.start_child", refuse)
    monkeypatch.setattr("xilrl.sweeps.cluster.connection.connected", refuse)
