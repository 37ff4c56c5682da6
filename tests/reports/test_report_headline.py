import pytest

from tests.made_up_runs import made_up_run
from tests.reports.pages import Page
from tests.samples import slider_config
from xilrl.runs.folder import Run
from xilrl.runs.history import History
from xilrl.runs.metrics import append_row
from xilrl.runs.score import Comparison

REQUIREMENT = "distance <= 0.95 * reference"


def run_with_new_scenarios(folder, share, **changes):
    """Its agent has 0.9 of the reference's cost in the validation, and `share` of it on the new scenarios."""
    run = Run(made_up_run(folder / "run", slider_config(folder, require=[REQUIREMENT])))
    last, requirements = History(run).last(), run.config().requirements
    reference = last.progress.reference.replace(samples={"distance": [1.0]})

    def score(share):
        scaled = {"mean_return": reference.mean_return * share, "terms": [term * share for term in reference.terms]}
        return reference.replace(samples={"distance": [share]}, **scaled).judged(requirements, reference)

    unseen = Comparison(agent=score(share).replace(**changes), reference=reference, cycle=10, unseen=40)
    progress = last.progress.replace(cycle=11, best=score(0.9), reference=reference, unseen=unseen)
    append_row(run.metrics_file, {"cycle": 11, f"reached: {REQUIREMENT}": 0.9, "weight_distance": 2.5})
    History(run).add(last.replace(progress=progress), 1)
    return run.folder


def test_the_headline_is_that_of_the_new_scenarios_and_the_validation_follows(tmp_path):
    first, _, rest = Page(run_with_new_scenarios(tmp_path, 0.93)).text.partition("chosen by these figures")
    assert first.startswith("The agent meets its requirement. It is better than the reference")
    assert "on 40 scenarios that neither training nor the choice of the checkpoint has seen" in first
    assert "Return on new scenarios +7.0 %" in first
    assert f"{REQUIREMENT} 0.9000 * reference 0.9300 * reference met" in first
    assert "+10.0 %" not in first
    assert "+10.0 %" in rest


def test_a_requirement_that_only_the_validation_meets_is_missed_and_is_plotted_with_its_limit(tmp_path):
    page = Page(run_with_new_scenarios(tmp_path, 1.02))
    assert page.text.startswith("The agent misses a requirement. It is not better than the reference")
    assert page.lines(REQUIREMENT, "Limit")[0][1] == pytest.approx([0.95, 0.95])
    assert page.lines(REQUIREMENT, "Agent, in simulation")[0][1] == pytest.approx([0.9])
    assert page.lines("Weight of distance", "Agent, in simulation")[0][1] == pytest.approx([2.5])


def test_an_agent_that_fails_on_a_new_scenario_is_not_credited_with_the_cost_that_it_saved(tmp_path):
    text = Page(run_with_new_scenarios(tmp_path, 0.5, failures=3, problem="failed after 1 s: it fell")).text
    assert text.startswith("The agent fails on new scenarios.")
    assert "did not finish 3 of 40 new scenarios" in text
    assert "+50.0 %" not in text
