import shutil

import pytest

import xilrl
from tests.made_up_runs import made_up_run
from tests.reports.pages import Page
from tests.samples import slider_config
from xilrl import OperatingMap, Quantity, XilrlError
from xilrl.config.loading import load_config
from xilrl.launch.new_run import prepare
from xilrl.launch.spec import resolve
from xilrl.plants.catalogue import built_in_view
from xilrl.plants.egr.plant import EgrPlant
from xilrl.plants.hev.plant import HevPlant
from xilrl.reports.view import view_of
from xilrl.runs.folder import Launch, Run

PLANT = """
from tests.slider import Slider
from xilrl import Lane, PlantView, Quantity

class Viewed(Slider):
    def report_view(self):
        return {}
"""
VIEW = """PlantView(
    quantities={"reward_distance": Quantity(label="Way off", unit="m·s", better="lower")},
    lanes=[Lane(signal="position", label="Carriage")],
)"""


@pytest.fixture
def config(tmp_path):
    def write(view=VIEW):
        (tmp_path / "viewed.py").write_text(PLANT.format(view), encoding="utf-8")
        return slider_config(tmp_path, plant={"name": "viewed.py"})

    return write


def test_an_own_view_is_shown_without_running_the_plants_file(config, tmp_path):
    run = made_up_run(tmp_path / "run", config())
    (tmp_path / "viewed.py").write_text("raise SystemExit")
    page = Page(run)
    assert "Way off -10.0 %" in page.text.replace("\u2212", "-")
    assert len(page.panel("Carriage [m]")) == 2
    with pytest.raises(IndexError):
        page.panel("Action: speed [m/s]")


def test_what_a_view_leaves_out_follows_from_the_signature(config, tmp_path):
    page = Page(made_up_run(tmp_path / "run", config("PlantView(headline=['reward_distance'])")))
    assert "distance, integrated" in page.text
    assert len(page.panel("Action: speed [m/s]")) == 2


def test_a_view_whose_lanes_are_all_empty_leaves_the_rest_of_the_page(config, tmp_path):
    view = "PlantView(lanes=[Lane(signal='target_speed_kmh', label='Cycle')])"
    assert "none of the signals that the plant's view asks for" in Page(made_up_run(tmp_path / "r", config(view))).text


def test_a_gap_keeps_the_view(config):
    view = resolve(load_config(config(), {"plant.gap": {"sensors": {"position": {"noise": 0.1}}}})).view
    assert [lane.label for lane in view.lanes] == ["Carriage"]


def test_a_new_run_stores_the_view_and_a_stage_without_one_takes_its_parents(config, tmp_path):
    parent = made_up_run(tmp_path / "parent", source := config())
    own = prepare(load_config(source), {}, Launch(), None)
    inherited = prepare(load_config(slider_config(tmp_path)), {}, Launch(), parent)
    for name, new in {"own": own, "inherited": inherited}.items():
        (tmp_path / name).mkdir()
        new.create(run := Run(tmp_path / name))
        assert [lane.label for lane in view_of(run).lanes] == ["Carriage"]


@pytest.mark.parametrize(
    ("view", "message"),
    [
        ("PlantView(lanes=[Lane(signal='positon', label='x')])", "no signal 'positon': did you mean 'position'"),
        ("PlantView(lane=[])", r"(?s)report_view\(\).*viewed.py.*did you mean 'lanes'"),
        ("{'lanes': []}", "must return an xilrl.PlantView"),
    ],
)
def test_a_faulty_view_is_refused_before_training(config, view, message):
    with pytest.raises(XilrlError, match=message):
        xilrl.check(config(view))


@pytest.mark.parametrize(("change", "message"), [({"y": [2, 1]}, "which rise"), ({"z": [[1, 2]]}, "a row for each y")])
def test_a_map_must_be_a_grid(change, message):
    grid = {"x": [0, 1], "y": [0, 1], "z": [[1, 2], [3, 4]], "ceiling": [1, 1], "levels": [2]}
    with pytest.raises(ValueError, match=message):
        OperatingMap(signals=("a", "b"), quantities=[Quantity(label="q")] * 3, **grid | change)


def test_a_run_without_a_stored_view_is_shown_as_its_built_in_plant(tmp_path):
    overrides = {"episodes.drive_cycles": ["us06"], "plant.parameters.engine.highest_rpm": 5100}
    run = made_up_run(tmp_path / "run", "hev", overrides)
    (shutil.copytree(run, tmp_path / "old") / "view.json").unlink()
    stored, found = (view_of(Run(tmp_path / name)) for name in ("run", "old"))
    assert found.model_dump() == stored.model_dump()
    assert found.operating_map.x[-1] == 5100


def test_a_rig_with_a_built_in_plants_signals_is_shown_as_that_plant():
    assert built_in_view(None, {}, EgrPlant.signature) == EgrPlant().report_view()
    hybrid = built_in_view("hybrid-fmu.toml", {"own": 1}, HevPlant.signature)
    assert (hybrid.lanes, hybrid.operating_map) == (HevPlant().report_view().lanes, None)
