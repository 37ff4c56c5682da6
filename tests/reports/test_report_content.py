import re
import shutil

import numpy as np
import plotly.graph_objects as go
import pytest

import xilrl
from tests.made_up_runs import made_up_run
from tests.reports.pages import Page, numbers
from tests.samples import ROOT, SLIDER, slider_config
from xilrl import XilrlError
from xilrl.plants.egr.plant import EgrPlant
from xilrl.plants.hev.plant import HevPlant
from xilrl.protocol.timing import RigIdentity
from xilrl.reports import drive
from xilrl.runs.folder import Run
from xilrl.runs.history import History, find_checkpoint
from xilrl.runs.metrics import append_row, read_rows

SHORT = {"episodes.drive_cycles": ["us06"]}
HIL = {"stage": "hil"}
VIRTUAL, BENCH = RigIdentity(name="virtual", serial="worn", virtual=True), RigIdentity(name="bench 3")


@pytest.fixture(scope="module")
def diesel(tmp_path_factory):
    return made_up_run(tmp_path_factory.mktemp("diesel") / "mil", "egr", SHORT)


@pytest.fixture
def slider(tmp_path):
    return lambda name, overrides=None, **options: made_up_run(
        tmp_path / name, slider_config(tmp_path), overrides, **options
    )


def reference_of(run):
    return find_checkpoint(run)[1].progress.reference


def change_best(run, **changes):
    last = find_checkpoint(run)[1]
    History(Run(run)).add(last.replace(progress=last.progress.replace(best=last.progress.best.replace(**changes))), 1)
    return run


def test_the_first_screen_answers_in_physical_units(diesel):
    page, nox_g = Page(diesel), reference_of(diesel).metrics["nox_g"]
    assert page.path == diesel / "report.html"
    assert page.text.startswith("The agent is better than the reference The best agent, from cycle 10 of 10")
    assert f"NOx -10.0 % {0.9 * nox_g:#.4g} vs {nox_g:#.4g} g" in page.text
    assert "Rig time 0 h 4 h simulated" in page.text


def test_the_drive_adds_up_to_the_metrics(diesel):
    page = Page(diesel)
    [(_, agent)], [(_, reference)] = (page.lines("NOx [g/s]", name) for name in ("Agent", "Reference"))
    assert reference.sum() * 0.2 == pytest.approx(reference_of(diesel).metrics["nox_g"], rel=1e-4)
    [(_, balance)] = page.lines("NOx so far, agent minus reference [g]", "Agent")
    assert balance[-1] == pytest.approx((agent.sum() - reference.sum()) * 0.2, rel=1e-3)
    assert len(page.panel("Vehicle speed [km/h]")) == 3


def test_a_thinned_drive_keeps_its_peaks(diesel, monkeypatch):
    [(_, whole)] = Page(diesel).lines("Soot [g/s]", "Agent")
    monkeypatch.setattr(drive, "_MOST_SAMPLES", 2000)
    [(_, thinned)] = Page(diesel).lines("Soot [g/s]", "Agent")
    assert len(thinned) < 130
    assert (thinned.min(), thinned.max()) == (whole.min(), whole.max())


def test_a_transferred_run_continues_its_deleted_parents_curve_in_its_own_weights(diesel, tmp_path):
    parent = shutil.copytree(diesel, tmp_path / "mil")
    child = made_up_run(tmp_path / "hil", "egr-hil", SHORT, cycles=5, parent=parent, rig=BENCH)
    shutil.rmtree(parent)
    page = Page(child)
    [(x, before)] = page.lines("Validation return", "Before the transfer, in simulation", 1)
    assert (list(x), before[-1]) == ([5, 10], pytest.approx(0.9 * reference_of(child).mean_return))
    assert reference_of(child).mean_return < 1.2 * reference_of(diesel).mean_return < 0
    since = [list(page.lines("Validation return", "Agent, on the rig 'bench 3'", tab)[0][0]) for tab in range(4)]
    assert since == [[0, 5], [10, 15], [4, 6], pytest.approx([10 / 3600, 2.5 + 10 / 3600])]
    first, whole = ({trace["name"]: trace for trace in page.panel("Validation return", tab)} for tab in (0, 1))
    assert list(first) == ["Agent, on the rig 'bench 3'", "Reference, on the rig 'bench 3'"]
    assert whole["Reference, in simulation"]["line"]["color"] != whole[list(first)[1]]["line"]["color"]
    assert "Rig time 2.50 h 2.50 h until this agent" in page.text
    assert "As transferred" in page.text
    bars = {bar["legendgroup"]: bar["text"] for bar in page.panel("Rig time by purpose")}
    assert (bars["Training"], bars["Waiting"]) == (["50 %"], ["20 %"])
    go.Figure(page.figures[-1])


def test_without_its_copy_of_the_parents_curves_a_run_shows_its_own(slider):
    child = slider("child", parent=slider("parent"))
    assert Page(child).lines("Training return", "Before the transfer, in simulation", 1)
    (child / "lineage.json").unlink()
    assert Page(child).lines("Training return", "Agent, in simulation")
    assert "The curves before the transfer are missing" in Page(child).text


@pytest.mark.parametrize(("before", "after"), [("", "WithEffort"), ("WithEffort", "")])
def test_a_parent_with_other_reward_terms_is_shown_in_those_of_its_child(slider, before, after):
    weights = {"reward.effort": 0} if after else {}
    parent = slider("parent", {"plant.name": SLIDER + before})
    child = slider("child", {"plant.name": SLIDER + after, "reward.distance": 2, **weights}, parent=parent)
    page, reference = Page(child), reference_of(child)
    [(_, returns)] = page.lines("Validation return", "Before the transfer, in simulation", 1)
    assert returns[-1] == pytest.approx(0.9 * reference.mean_return)
    levels = [level for _, line in page.lines("Validation return", "Reference", 1) for level in line]
    assert levels == pytest.approx([reference.mean_return] * 6)
    levels = [
        level for _, line in page.lines("Validation: distance, integrated [m·s]", "Reference", 1) for level in line
    ]
    assert levels == pytest.approx([-reference.mean_return / 2 * 0.1] * 6)


def test_a_reference_from_a_rigs_record_is_named_as_that(slider):
    last = find_checkpoint(run := slider("run"))[1]
    assert "a record of" not in Page(run).text
    reference = last.progress.reference.replace(recorded="2026-03-01 09:30")
    History(Run(run)).add(last.replace(progress=last.progress.replace(reference=reference)), 1)
    assert "It is a record of 2026-03-01 09:30" in Page(run).text


def test_a_comparison_leaves_the_first_runs_own_report_alone(slider):
    first, second = slider("first"), slider("second", {"seed": 1})
    own = xilrl.report(first).read_bytes()
    assert xilrl.report([first, second]) == first / "comparison.html"
    assert (first / "report.html").read_bytes() == own


def test_a_term_that_the_parent_did_not_weigh_cannot_be_recalculated(slider):
    child = slider("child", parent=slider("parent", {"reward.distance": 0}))
    assert "the returns before and after it do not compare" in Page(child).text


def test_the_hybrid_shows_its_charge_and_its_points_on_the_fuel_map(tmp_path):
    page = Page(made_up_run(tmp_path / "hev", "hev", SHORT))
    assert page.lines("State of charge [%]", "Reference")[0][1][0] == 60
    [_, chart] = [figure for figure in page.figures if figure["data"][0]["type"] == "contour"]
    traces = {trace.get("name"): trace for trace in chart["data"]}
    rpm, torque, full_rpm, full = (numbers(traces[name][axis]) for name in ("Reference", "Full load") for axis in "xy")
    assert len(rpm) > 100
    assert (torque <= np.interp(rpm, full_rpm, full) + 2).all()
    assert 230 < np.min(chart["data"][0]["z"]) < 270
    for figure in page.figures:
        go.Figure(figure)  # Raises at a key or a value that Plotly does not know.


@pytest.mark.parametrize("kind", [EgrPlant, HevPlant])
def test_every_trace_of_a_built_in_plant_has_its_unit(kind):
    assert tuple(kind().report_view().trace_units) == kind.trace_names


def test_an_own_plant_is_shown_from_its_signature(slider):
    page = Page(slider("own", share=1.2))
    assert page.text.startswith("The agent is not better than the reference")
    assert "distance, integrated +20.0 %" in page.text
    assert all(len(page.panel(title)) == 2 for title in ("Action: speed [m/s]", "position [m]"))
    assert page.lines("Failed training episodes, so far", "Agent, in simulation")[0][1][-1] == 1


def test_seeds_are_one_group_with_median_and_range(slider):
    runs = [slider(f"seed-{seed}", {"seed": seed}, share=share) for seed, share in enumerate((0.5, 0.9, 1.1))]
    page, reference = Page([*runs, runs[0]]), reference_of(runs[0]).mean_return
    assert page.text.startswith("The agent is better than the reference in 2 of 3 seeds")
    assert "Validation return +10.0 %" in page.text
    assert "-10.0 % to +50.0 %" in page.text
    assert "It is from seed-1" in page.text
    band, line, _ = page.panel("Validation return")
    assert numbers(line["y"])[-1] / reference == pytest.approx(0.9)
    assert numbers(band["y"])[1:3] / reference == pytest.approx([1.1, 0.5])


def test_other_runs_are_ranked_and_go_by_their_names(slider):
    runs = [
        slider(f"{n}/run", {"algorithm.lr": n / 1000}, share=1.375 - n / 20, cycles=5 * (1 + n % 2))
        for n in range(1, 13)
    ]
    page = Page(runs)
    assert page.text.startswith("5 of 12 configurations beat the reference The best by validation return is 12/run.")
    listed = [trace["name"] for trace in page.panel("Validation return") if trace.get("showlegend", True)]
    assert set(listed) == {*(f"{n}/run" for n in range(7, 13)), "Reference"}
    assert len(page.panel("Best validation return")) == 12


def test_other_reward_weights_are_not_ranked_by_return(slider):
    page = Page(
        [slider("heavy", {"reward.distance": 2}, share=1.23), slider("light", {"reward.distance": 1}, share=1.1)]
    )
    assert page.text.startswith(
        "0 of 2 configurations beat the reference. Worse than the reference: distance (+23.0 % in heavy, +10.0 % in "
        "light) light comes nearest to its own reference, with -10.0 % in return."
    )
    assert "They differ in reward.distance (2.0 / 1.0)." in page.text
    assert page.text.index("heavy 1 10") < page.text.index("light 1 10")
    assert page.lines("Validation return", "Reference of light")


def test_a_winner_of_a_comparison_does_not_hide_a_main_figure_that_rose(diesel, tmp_path):
    metrics = reference_of(diesel).metrics
    other = change_best(
        shutil.copytree(diesel, tmp_path / "dirty"), metrics=metrics | {"nox_g": 1.23 * metrics["nox_g"]}
    )
    config = other / "config.toml"
    config.write_text(config.read_text().replace("every = 5", "every = 6"))
    text = Page([diesel, other], tmp_path / "both.html").text
    assert text.startswith("2 of 2 configurations beat the reference. Worse than the reference: NOx (+23.0 % in dirty)")


def test_seeds_go_by_what_their_names_share_unless_another_run_shares_it(slider):
    rates = {"fast-0": 0.1, "fast-1": 0.1, "run-0": 0.2, "run-1": 0.2, "run-2": 0.3}
    runs = [slider(name, {"algorithm.lr": lr, "seed": int(name[-1])}) for name, lr in rates.items()]
    names = {trace["name"] for trace in Page(runs).panel("Training return")}
    assert names == {"fast-*", "run-0 and run-1", "run-2"}


def test_a_shorter_validation_does_not_win_by_collecting_less_cost(slider):
    page = Page([slider("long", {"episodes.steps": 20}), slider("short", {"episodes.steps": 5})])
    assert "returns do not compare" in page.text
    assert "episodes.steps (20 / 5)" in page.text
    assert page.text.index("long 1 10") < page.text.index("short 1 10")


def test_one_seed_from_two_parents_is_a_comparison_of_the_parents(slider):
    children = [slider(f"from-{name}", parent=slider(name)) for name in "ab"]
    assert re.search(r"from-a 1 10 .* a@10 from-b 1 10 .* b@10 Medians", Page(children).text)


def test_a_run_without_a_valid_result_says_so(slider):
    run = slider("run")
    last, history = find_checkpoint(run)[1], History(Run(run))
    failed = last.validation.replace(problem="failed after 2 s: it fell off")
    history.add(last.replace(progress=last.progress.replace(best=None, best_cycle=None), validation=failed), 1)
    text = Page(run).text
    assert text.startswith("No agent has completed a validation")
    assert "it fell off" in text
    shutil.rmtree(run / "checkpoints")
    assert Page(run).text.startswith("No agent has completed a validation")
    assert "1 of 2 configurations beats" in Page([run, slider("other", {"algorithm.lr": 0.1})]).text


def test_a_damaged_drive_or_half_a_row_costs_only_itself(slider):
    run = slider("run")
    (run / "drives" / "reference.safetensors").write_bytes(b"x")
    with (run / "metrics.csv").open("a") as file:
        file.write("11,1")
    page = Page(run)
    assert "reference.safetensors is damaged" in page.text
    assert page.lines("Training return", "Agent, in simulation")[0][0][-1] == 10


@pytest.mark.parametrize("name", ["v1-ppo", "v1-td3"])
def test_a_run_of_the_first_format_has_a_report(tmp_path, name):
    page = Page(ROOT / "tests" / "runs" / "stored" / name, tmp_path / "report.html")
    assert "No drive is stored" in page.text
    assert page.panel("Training return")


def test_mistakes_are_named_and_no_file_of_the_user_is_lost(slider, diesel, tmp_path):
    run, notes = slider("run"), tmp_path / "notes.html"
    notes.write_text("mine")
    for runs, out, complaint in (
        ([], None, "at least one run"),
        ([run, tmp_path], None, "is not a run folder"),
        ([run, diesel], None, "different reward terms"),
        (run, notes, "is not a report of xilrl"),
        (run, tmp_path, "name an HTML file"),
        (run, notes / "report.html", "cannot write"),
    ):
        with pytest.raises(XilrlError, match=complaint):
            xilrl.report(runs, out=out)
    assert notes.read_text() == "mine"
    (run / "metrics.csv").write_text("cycle;steps\n1;100\n")
    with pytest.raises(XilrlError, match=r"metrics\.csv is damaged"):
        xilrl.report(run)


@pytest.mark.parametrize("stored", [{}, {"factors": {}}])
def test_every_weighted_term_is_shown_and_a_worse_one_is_in_the_verdict(diesel, tmp_path, stored):
    nox, soot, boost, safety, failure = reference_of(diesel).terms
    terms = (0.9 * nox, 0.9 * soot, 1.18 * boost, safety + 5, failure)
    run = change_best(shutil.copytree(diesel, tmp_path / "run"), terms=terms, **stored)
    text = Page(run).text
    assert text.startswith("The agent's return beats the reference's, but it is worse in: boost; safety The best")
    assert re.search(r"boost, integrated \[kPa·s\] [^%]* \+18.0 %", text)
    assert all(f"{name}, integrated" in text for name in ("nox", "soot", "safety", "failure"))


def test_a_term_that_got_worse_is_named_in_any_seed_and_in_a_ranking(slider):
    runs = [slider(f"{seed}", {"seed": seed}) for seed in range(3)]
    change_best(runs[0], terms=(0.9 * reference_of(runs[0]).terms[0], 0.25))
    assert "but it is worse in: failure (1 of 3 seeds)" in Page(runs).text
    assert "0.02500 +0.0250 worse" in Page(runs[0]).text
    text = Page([runs[0], slider("other", {"algorithm.lr": 0.1}, share=1.0)]).text
    assert "Worse than the reference: failure (in 0)" in text
    assert "failure, integrated [s]" in text


def test_stored_metrics_with_our_names_stand_beside_our_figures(slider):
    metrics = {"Seeds": 7001.0, "return": 7002.0, "reward_distance": 7003.0}
    run = change_best(slider("run"), metrics=metrics, factors={})
    text = Page(run).text
    assert all(part in text for part in ("return +10.0 %", "metric_return 7,002", "metric_reward_distance 7,003"))
    text = Page([run, slider("other", {"algorithm.lr": 0.1})]).text
    assert "Seeds Cycles Validation return distance, integrated [m·s] metric_Seeds" in text


def test_an_outlier_and_a_huge_metric_are_shown(slider):
    text = Page(change_best(slider("run"), outlier="it was 1e+07", metrics={"peak": 1e308})).text
    assert "One step decides the agent's return: it was 1e+07." in text
    assert "peak 1e+308" in text


@pytest.mark.filterwarnings("error")
def test_a_figure_that_no_plot_can_hold_is_left_out_of_its_curve(slider):
    rows = read_rows(path := (run := slider("run")) / "metrics.csv")
    path.unlink()
    for row in rows:
        append_row(path, row | {"entropy": 1e308} if row["cycle"] == "9" else row)
    [(cycles, _)] = Page(run).lines("Entropy of the exploration [nat]", "Agent, in simulation")
    assert list(cycles) == [1, 2, 3, 4, 5, 6, 7, 8, 10]


@pytest.mark.parametrize(
    ("rig", "place"),
    [
        (VIRTUAL, "on the virtual rig (worn), not hardware"),
        (BENCH, "on the rig 'bench 3'"),
        (None, "on an unidentified rig, perhaps a virtual one"),
    ],
)
def test_the_rig_is_named_wherever_the_page_speaks_of_it(slider, rig, place):
    page = Page(slider("run", HIL, rig=rig))
    for before in ("validated on 4 episodes,", "until this agent", "of 4 validation episodes,", "It was spent"):
        assert f"{before} {place}" in page.text
    assert page.lines("Validation return", f"Agent, {place}")
    assert ("not hardware" in page.text, "no evidence of hardware" in page.text) == (rig == VIRTUAL, rig is None)


def test_runs_from_different_rigs_are_neither_pooled_nor_ranked(slider):
    rigs = [VIRTUAL, BENCH, BENCH, BENCH.replace(serial="b"), None]
    runs = [slider(f"{seed}", HIL | {"seed": seed}, rig=rig, share=0.9 - seed / 10) for seed, rig in enumerate(rigs)]
    page = Page(runs)
    assert page.text.startswith("4 of 4 configurations beat the reference 4 is furthest ahead of its own reference")
    assert "The rigs differ, so no figure compares between them." in page.text
    assert re.search(r"0 1 10 [^a-z]* the virtual rig \(worn\), not hardware 1 and 2 2 10 ", page.text)
    assert "Effect of each setting" not in page.text
    assert Page(runs[1:3]).text.startswith("The agent is better than the reference in 2 of 2 seeds")


def test_a_reference_from_another_rig_is_no_yardstick(slider):
    text = Page(change_best(slider("run", HIL, rig=VIRTUAL), rig=BENCH)).text
    assert text.startswith("There is no reference to compare the agent with")
    assert "The reference drove on the virtual rig (worn), not hardware" in text
