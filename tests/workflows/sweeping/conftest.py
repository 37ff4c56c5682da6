import pytest

import xilrl
from tests.samples import slider_config


@pytest.fixture
def planned(tmp_path, monkeypatch, no_ray):
    """Makes a sweep's folder as it is when Ray is about to start."""
    monkeypatch.setattr("xilrl.workflows.sweeping.commands._carry_out", lambda folder, _: folder)

    def plan(config=None, **wishes):
        return xilrl.sweep(config or slider_config(tmp_path), tmp_path / "sweep", **wishes)

    return plan
