import csv
import json

import asammdf
import numpy as np
import pytest
from typer.testing import CliRunner

import xilrl
from tests.made_up_runs import made_up_run
from tests.minion.rigs.bench import approve
from tests.reports import odd_plant
from tests.samples import slider_config
from xilrl import XilrlError
from xilrl.cli.app import app

COLD = "plant.parameters.ambient.temperature_c"


@pytest.fixture(scope="module")
def diesel(tmp_path_factory):
    return made_up_run(tmp_path_factory.mktemp("evaluated") / "run", "egr", {"episodes.drive_cycles": ["us06"]})


def command(*arguments):
    return CliRunner().invoke(app, ["evaluate", *map(str, arguments)], catch_exceptions=False).stdout


def columns(path):
    with path.open(newline="", encoding="utf-8-sig") as file:
        return {
            name: np.array([cell or np.nan for cell in cells], float)
            for name, *cells in zip(*csv.reader(file), strict=True)
        }


def test_a_matrix_is_every_combination_and_one_case_keeps_its_shape(diesel):
    cases = json.loads(command(diesel, "--cycle=us06", "--cycle=hwfet", f"--vary={COLD}=-7,40", "--json"))["cases"]
    assert [(case["cycle"], case["settings"][COLD]) for case in cases] == [
        (cycle, ambient_c) for cycle in ("us06", "hwfet") for ambient_c in (-7, 40)
    ]
    assert len({case["reference"]["nox_g"] for case in cases}) == 4
    single = json.loads(command(diesel, "--cycle=hwfet", f"--set={COLD}=-7", "--json"))
    assert single == {name: cases[2][name] for name in ("agent", "reference")}


def test_the_table_cuts_no_number_and_names_a_case_that_failed(tmp_path):
    run = made_up_run(tmp_path / "run", slider_config(tmp_path))
    table = command(run, "--vary=plant.parameters.cliff=[0.01, 99]", "--vary=plant.parameters.fault=none,other")
    assert "0.01, other: the agent did not finish: failed after 0.1 s: it fell off" in table
    assert table.count(f"{xilrl.evaluate(run).agent.mean_return:.5g}") == 4  # Two returns, and their one part


def test_csv_and_mdf_hold_the_same_signals_which_add_up_to_the_metrics(diesel, tmp_path):
    result = xilrl.evaluate(diesel, traces=tmp_path / "csv")
    command(diesel, "--traces", tmp_path / "mdf", "--format=mdf4")
    table = columns(tmp_path / "csv" / "001_us06_reference.csv")
    assert table["time [s]"][[0, 3, -1]].tolist() == [0, 0.6, 600]
    assert table["reward_nox [g/s]"][1:].sum() * 0.2 == pytest.approx(result.reference.metrics["nox_g"])
    assert table["boost_error [kPa]"] == pytest.approx(table["boost_target [kPa]"] - table["boost [kPa]"], abs=1e-4)
    assert np.isnan([table["reward_nox [g/s]"][0], table["valve_velocity [%/s]"][-1]]).all()
    with asammdf.MDF(tmp_path / "mdf" / "001_us06_reference.mf4") as mdf:
        assert (mdf.version, json.loads(mdf.header.description)["controller"]) == ("4.10", "reference")
        for heading in list(table)[1:]:
            signal, known = mdf.get(heading.split()[0]), np.isfinite(table[heading])
            assert heading == (f"{signal.name} [{signal.unit}]" if signal.unit else signal.name)
            np.testing.assert_equal(
                [signal.timestamps, signal.samples], [table["time [s]"][known], table[heading][known]]
            )
    index = json.loads((tmp_path / "csv" / "traces.json").read_text())
    assert (index["version"], index["files"][0]["metrics"]) == (1, result.agent.metrics)


@pytest.mark.parametrize("format", ["csv", "mdf4"])
def test_users_text_is_no_formula_and_no_path(tmp_path, format):
    config = slider_config(tmp_path, plant={"name": f"{odd_plant.__file__}:OddSlider"}, validation={})
    run, vary = made_up_run(tmp_path / "run", config), {"plant.parameters.fault": ["../<a>"]}
    xilrl.evaluate_matrix(run, vary=vary, traces=tmp_path / "out", trace_format=format)
    [path] = (tmp_path / "out").glob("001_fault=.._a_agent.*")
    if format == "csv":
        assert list(columns(path))[1:3] == ["<script> [<b>°</b>]", "'=1+1;'@SUM(A1) [m/s]"]
    else:
        with asammdf.MDF(path) as mdf:
            assert mdf.get(odd_plant.SCRIPT).unit == "<b>°</b>"
            assert json.loads(mdf.header.description)["settings"] == {"plant.parameters.fault": "../<a>"}


def test_traces_from_a_rig_lack_only_what_its_own_controller_did(diesel, tmp_path):
    with xilrl.virtual_rig(tmp_path / "rig", paced=False) as rig:
        approve(rig)
        with pytest.raises(XilrlError, match="do not reach a rig"):
            xilrl.evaluate_matrix(diesel, vary={COLD: [-7]}, rig=rig)
        xilrl.evaluate(diesel, rig=rig, traces=tmp_path / "out")
    agent, reference = (columns(tmp_path / "out" / f"001_us06_{who}.csv") for who in ("agent", "reference"))
    assert agent.keys() - reference.keys() == {"valve_velocity [%/s]"}
    assert np.abs(reference["vehicle_speed [km/h]"] - reference["target_speed_kmh [km/h]"]).mean() < 3


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (f"--vary {COLD}=20,400", "less than or equal to 55"),
        ("--cycle us06 --cycle wltp", "did you mean 'wltc3b'"),
        ("--vary reward.nix=1,2", "did you mean 'nox'"),
        ("--vary seed", "write KEY=A,B"),
        ("--vary seed=[]", "at least one value"),
        ("--vary seed=1 --vary seed=2", "given twice"),
        ("--vary seed=1 --set seed=2", "both varied and fixed"),
        (" ".join(f"--vary reward.{term}=1,2,3,4,5,6" for term in ("nox", "soot", "boost", "safety")), "1,296 cases"),
    ],
)
def test_a_mistake_in_any_case_is_found_before_the_first_is_driven(diesel, tmp_path, arguments, complaint):
    with pytest.raises(XilrlError, match=complaint):
        command(diesel, *arguments.split(), "--traces", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_traces_overwrite_nothing(diesel, tmp_path):
    (tmp_path / "mine.csv").touch()
    for traces, complaint in ((tmp_path, "not an empty folder"), (tmp_path / "mine.csv" / "a", "cannot write")):
        with pytest.raises(XilrlError, match=complaint):
            xilrl.evaluate(diesel, traces=traces)
