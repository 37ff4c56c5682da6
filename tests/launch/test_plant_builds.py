"""Building a user's plant may take a licence, minutes or a connection to hardware."""

import pytest

import xilrl
from tests.samples import slider_config
from xilrl.config.loading import load_config
from xilrl.launch.new_run import prepare
from xilrl.runs.folder import Launch

COUNTED = """
from pathlib import Path
from tests.slider import Slider

class Counted(Slider):
    def __init__(self):
        super().__init__()
        with Path(__file__).with_suffix(".log").open("a") as log:
            log.write("+")

    def reference(self):
        return [0.0]
"""


@pytest.fixture
def config(tmp_path):
    (tmp_path / "counted.py").write_text(COUNTED)
    pretrain = {"steps": 100, "updates": 2, "corrections": 1}
    return slider_config(tmp_path, plant={"name": "counted.py:Counted"}, pretrain=pretrain)


def test_one_plant_serves_a_clone_and_one_the_plan_for_its_rig_stage(config, tmp_path):
    xilrl.pretrain(config, tmp_path / "clone")
    assert (tmp_path / "counted.log").read_text() == "+"
    new = prepare(load_config(config, {"stage": "hil"}), {}, Launch(), tmp_path / "clone")
    assert list(new.info.explore) == ["speed"]
    assert (tmp_path / "counted.log").read_text() == "++"
