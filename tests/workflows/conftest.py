from contextlib import ExitStack

import pytest

from tests.island import Island, NoNamespaceError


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

    monkeypatch.setattr("xilrl.workflows.sweeping.commands.start_child", refuse)
    monkeypatch.setattr("xilrl.workflows.cluster.connection.connected", refuse)
