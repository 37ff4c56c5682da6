import json
import shutil

import numpy as np
import pytest
import tomli_w
from typer.testing import CliRunner

import xilrl
from tests.autotune import loops
from tests.browser import CHROMIUM, DRIVER, chromium, requests, visit
from tests.made_up_runs import made_up_run
from tests.reports import odd_plant
from tests.reports.pages import Page
from tests.verification import linear_loop
from tests.verification.linear_loop import Believing, proportional
from xilrl.cli.app import app
from xilrl.errors import XilrlError
from xilrl.policies.coverage import Coverage
from xilrl.runs.folder import Run
from xilrl.runs.history import History, find_checkpoint
from xilrl.verification.confidence import mean_allowance, share_bound


def run_of(folder, policy, plant=f"{linear_loop.__file__}:Jacket", parameters=None, **tables):
    config = {"plant": {"name": plant, "parameters": parameters or {}}, "episodes": {"steps": 120}} | tables
    (folder / "config.toml").write_text(tomli_w.dumps(config))
    return made_up_run(folder / "run", folder / "config.toml", cycles=1, policy=policy)


def verified(folder, policy, **settings):
    return xilrl.verify(run_of(folder, policy, **settings), scenarios=10)


@pytest.fixture(scope="module")
def good(tmp_path_factory):
    """It has no integral, so that a load hurts it more than the reference."""
    settings = {"require": ["error <= 1.5 * reference"], "vary": {"plant": {"load": [0, 0.05]}}}
    run = run_of(tmp_path_factory.mktemp("good"), proportional(2), **settings)
    folder, checkpoint = find_checkpoint(run)
    covered = Coverage(met={"level": (-0.1, 0.1), "wanted": (-1, 1)})
    checkpoint.replace(coverage=covered).write(History(folder).path(1))
    return run, CliRunner().invoke(app, ["verify", str(run), "--json"])


def test_a_good_agent_passes_and_the_result_is_stored_and_repeats(good):
    run, outcome = good
    printed, stored = json.loads(outcome.stdout), (run / "verify.json").read_bytes()
    assert (outcome.exit_code, printed["passed"], printed["version"], printed["cycle"]) == (0, True, 1, 1)
    assert printed["policy"] == proportional(2).hash
    assert printed["delay_margin_steps"]["agent"] >= printed["delay_margin_steps"]["reference"] >= 2
    assert printed == json.loads(stored)
    xilrl.verify(run)
    assert (run / "verify.json").read_bytes() == stored


def test_the_search_goes_to_the_end_of_a_range_and_its_scenario_can_be_driven_again(good, tmp_path):
    run, outcome = good
    result = json.loads(outcome.stdout)
    assert result["worst"]["conditions"]["variation"] == {"plant": {"load": 0.05}}
    again = xilrl.replay(run, traces=tmp_path / "traces")
    assert again.agent.mean_return == result["worst"]["agent"]["return"]
    assert len(list((tmp_path / "traces").glob("*.csv"))) == 2
    drawn = result["mean_return"]["worst"]
    assert xilrl.replay(run, drawn["scenario"]).reference.mean_return == drawn["reference"]


def test_the_range_flag_is_counted_and_catches_only_a_fault_that_leaves_the_region(good):
    result = json.loads(good[1].stdout)
    assert list(result["range_flag"]["by_signal"]) == ["level"]
    assert 0.1 < result["range_flag"]["share"] < 0.7
    caught = {fault["kind"]: fault["caught"] for fault in result["sensor_faults"] if fault["sensor"] == "wanted"}
    assert max(caught["reads high"], caught["reads low"]) == 1
    assert caught["stuck"] == 0


def test_the_page_and_the_runs_report_tell_the_result_but_only_of_the_best_checkpoint(good, tmp_path):
    text = Page(written=good[0] / "verify.html").text
    assert text.startswith("The agent passes verification")
    assert "it reads the plant's own state" in text
    assert "Verification passed" in Page(written=good[0] / "report.html").text
    run = shutil.copytree(good[0], tmp_path / "run")
    folder, checkpoint = find_checkpoint(run)
    checkpoint.replace(policy=proportional(3)).write(History(folder).path(1))
    assert "has not been verified" in Page(run).text


def test_an_agent_that_was_made_fragile_fails_although_its_return_is_better(tmp_path):
    run = run_of(tmp_path, proportional(5))
    outcome = CliRunner().invoke(app, ["verify", str(run), "--scenarios", "10"])
    result = json.loads((run / "verify.json").read_text())
    assert (outcome.exit_code, result["passed"], result["mean_return"]["holds"]) == (1, False, True)
    assert "fails verification in: Extra dead time [steps]." in outcome.stdout
    assert Page(run).text.startswith("The agent fails verification. It")


@pytest.mark.long
def test_a_limit_cycle_fails_and_an_oscillation_that_the_set_point_forces_does_not(tmp_path_factory):
    cycling = verified(tmp_path_factory.mktemp("cycling"), proportional(11))
    assert "Limit cycle" in cycling.missed
    assert cycling.agent.limit_cycles[0].period_s == pytest.approx(1, rel=0.05)
    assert 0.1 < cycling.agent.limit_cycles[0].swing <= 1
    forced = verified(tmp_path_factory.mktemp("forced"), proportional(2), parameters={"wave": 10})
    assert forced.agent.limit_cycles == forced.reference.limit_cycles == ()


def test_an_agent_that_a_fifth_more_gain_makes_oscillate_fails(tmp_path):
    assert "Actuator gain" in verified(tmp_path, proportional(8.3)).missed


def test_a_requirement_that_the_mean_meets_fails_if_its_bound_does_not(good, tmp_path):
    mean = json.loads(good[1].stdout)["requirements"][0]["agent"]
    run = Run(shutil.copytree(good[0], tmp_path / "run"))
    run.write_config(run.config({"require": [f"error <= {1.01 * mean}", "absent <= 1"]}))
    result = xilrl.verify(run.folder)
    near, absent = result.requirements
    assert near.agent < near.limit < near.bound < near.worst.agent
    assert result.missed == [near.requirement, absent.requirement]


def test_failures_count_and_are_the_worst_scenario_without_a_reference_too(tmp_path):
    run = Run(run_of(tmp_path, proportional(2)))
    run.write_config(run.config({"plant.parameters.trip": 0.8}))
    result = xilrl.verify(run.folder, plant=f"{linear_loop.__file__}:Bare")
    assert result.missed[0] == "Failures"
    assert (result.worst.agent_problem, result.delay_margin_steps["reference"]) == ("it tripped", None)
    assert len(result.mean_return.samples) == result.scenarios - len(result.agent.failures.scenarios)


def test_a_sensor_fault_is_scored_by_the_true_signal(tmp_path):
    result = verified(tmp_path, proportional(2, Believing.signature), plant=f"{linear_loop.__file__}:Believing")
    fault = next(one for one in result.sensor_faults if (one.sensor, one.kind) == ("level", "reads high"))
    # Of an offset of 1 K, the loop leaves a third to see. The other two thirds are real, for 90 steps.
    assert fault.mean_return - fault.sound_return == pytest.approx(-60, rel=0.15)


def test_a_hil_stage_is_verified_on_a_model_and_never_on_its_hardware(tmp_path):
    run = Run(run_of(tmp_path, proportional(2), stage="hil"))
    run.write_config(run.config({"plant.name": f"{linear_loop.__file__}:Hardware"}))
    with pytest.raises(XilrlError, match="is hardware: name a model"):
        xilrl.verify(run.folder)
    assert xilrl.verify(run.folder, plant=f"{linear_loop.__file__}:Jacket", scenarios=10).passed
    assert "No hardware was driven" in Page(written=run.folder / "verify.html").text


@pytest.mark.long
def test_discrete_actions_and_corrections_are_verified(tmp_path_factory):
    mixed = verified(tmp_path_factory.mktemp("mixed"), None, plant=f"{loops.__file__}:Selector")
    assert mixed.agent.gains
    folder = tmp_path_factory.mktemp("correction")
    nothing = proportional(0, linear_loop.Jacket.signature.with_residual(0.2))
    nothing.layers[0].weight[:] = 0
    result = verified(folder, nothing, algorithm={"residual": 0.2})
    assert result.agent.delay == result.reference.delay
    assert {fault.sensor for fault in result.sensor_faults} == {"level", "wanted"}
    assert "flatter it" in Page(written=folder / "run" / "verify.html").text


def test_confidence_bounds_agree_with_the_tables():
    for count, quantile in ((2, 6.314), (5, 2.132), (10, 1.833), (100, 1.660)):
        values = np.arange(float(count))
        assert mean_allowance(values) == pytest.approx(quantile * values.std(ddof=1) / count**0.5, rel=0.002)
    assert [share_bound(count, 100) for count in (0, 5, 100)] == pytest.approx([0.0295, 0.1023, 1], abs=1e-4)


@pytest.mark.long
@pytest.mark.skipif(not (CHROMIUM and DRIVER), reason="needs chromium and chromedriver")
def test_the_page_is_silent_and_users_text_stays_text(tmp_path):
    verified(tmp_path, None, plant=f"{odd_plant.__file__}:OddSlider")
    with chromium() as browser:
        visit(browser, page := tmp_path / "run" / "verify.html")
        assert odd_plant.SCRIPT in browser.find_element("tag name", "main").text
        assert not browser.find_elements("css selector", "main :is(img, a, i)")
        assert (requests(browser), browser.get_log("browser")) == ([page.as_uri()], [])


@pytest.mark.long
def test_a_compiled_plant_is_verified_on_generated_drives(tmp_path):
    run = made_up_run(tmp_path / "run", "egr", {"episodes.steps": 100, "validation.drive_cycles": ["us06"]}, cycles=1)
    result = xilrl.verify(run, scenarios=10)
    assert len({sample.reference for sample in result.mean_return.samples}) > 1
    assert "EGR valve position" in str(Page(written=run / "verify.html").figures)
