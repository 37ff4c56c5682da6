import numpy as np
import pytest

from tests.samples import slider_episode
from tests.slider import SIGNATURE
from xilrl import RunStoppedError
from xilrl.cli.comparison import show_comparison, show_matrix
from xilrl.protocol.timing import RigIdentity, RigTime, Timing
from xilrl.runs.matrix import Case, Matrix
from xilrl.runs.metrics import validation_cells
from xilrl.runs.score import Comparison, Score

FACTORS = np.array([-2.0, -1.0])
VIRTUAL, BENCH = RigIdentity(name="virtual", virtual=True), RigIdentity(name="bench 3")


def scored(episodes=1, rig=None, **fields):
    timing = rig and Timing(spent=RigTime(), rig=rig)
    return Score.of([slider_episode().replace(timing=timing, **fields)] * episodes, FACTORS, SIGNATURE)


def with_terms(*terms):
    factors = {"error": -1.0, "energy": -0.5, "limit": -1.0, "unweighted": 0.0}
    return Score(mean_return=np.dot(terms, [*factors.values()]), factors=factors, metrics={}, terms=terms)


@pytest.fixture
def shown(capsys):
    def show(comparison, **settings):
        case = Case(drive_cycle="udds", settings=settings, comparison=comparison)
        show_matrix(Matrix(cases=[case])) if settings else show_comparison(comparison)
        return " ".join(capsys.readouterr().out.split())

    return show


@pytest.mark.parametrize("name", ["return", "problem", "terms", "rig", "outlier", "failed", "return_distance"])
def test_a_metric_with_one_of_our_names_stands_beside_our_figure(shown, name):
    score, plain = scored(metrics={name: 7.0, f"metric_{name}": 8.0}), scored()
    theirs = {f"metric_metric_{name}": 7.0, f"metric_{name}": 8.0}
    assert score.as_dict() == plain.as_dict() | theirs
    cells = validation_cells(plain, SIGNATURE, FACTORS) | {f"validation_{key}": value for key, value in theirs.items()}
    assert validation_cells(score, SIGNATURE, FACTORS) == cells
    assert f"return -12 return_distance -12 return_failure 0 metric_metric_{name} 7" in shown(Comparison(agent=score))
    assert Score.model_validate_json(score.model_dump_json()) == score


def test_a_stored_metric_gives_way_too_and_a_harmless_name_stays():
    score = Score.model_validate({"mean_return": -1, "metrics": {"return": 7, "return_temperature": 40}})
    assert score.as_dict() == {"return": -1, "metric_return": 7, "return_temperature": 40}


def test_a_metric_and_a_varied_key_of_one_name_are_told_apart(shown):
    text = shown(Comparison(agent=scored(metrics={"mass": 7.0})), **{"plant.parameters.mass": 5})
    assert text.startswith("cycle mass return return_distance return_failure metric_mass udds 5 -12 -12 0 7")


@pytest.mark.parametrize("stored", [False, True])
def test_every_weighted_term_is_shown_and_the_worse_ones_are_named(shown, stored):
    reference = with_terms(100, 100, 0, 1).replace(**{"factors": {}} if stored else {})
    comparison = Comparison(agent=with_terms(50, 118, 2, 9), reference=reference, cycle=5)
    assert shown(comparison) == (
        "Agent (cycle 5) Reference Change return -111 -150 +26.0 % return_error -50 -100 +50.0 % "
        "return_energy -59 -50 -18.0 % return_limit -2 0 The agent is worse than the reference in: energy, limit."
    )
    assert "udds, 1: the agent is worse than the reference in: energy, limit." in shown(comparison, seed=1)
    assert comparison.as_dict()["reference"] == {"return": -150, "terms": {"error": -100, "energy": -50, "limit": 0}}


def test_a_rounding_error_is_not_worse():
    assert Comparison(agent=with_terms(1, 1.0001, 3e-14, 0), reference=with_terms(1, 1, 1e-14, 0)).worse_terms == []


def test_an_outlier_counts_in_a_validation_and_is_told(shown, caplog):
    episodes = [slider_episode([1.0] * 20), slider_episode([1.0] * 6 + [1e7] + [1.0] * 13)]
    score = Score.of(episodes, FACTORS, SIGNATURE).announced(15)
    said = "the reward term 'distance' was 1e+07 at 0.7 s of episode 2, which adds -1e+07 to the return"
    assert score.as_dict()["return"] == -1e7 - 39
    assert score.as_dict()["outlier"] == said
    assert f"One step decides the reference's return: {said}." in shown(Comparison(agent=scored(), reference=score))
    assert caplog.messages == [f"Cycle 15: one step decides a validation's return: {said}."]


def test_huge_metrics_are_shown_and_terms_that_do_not_add_up_are_named(shown):
    agent, reference = (scored(3, metrics={"peak": value}) for value in (1e308, 1.0))
    assert "peak 1e+308 1 " in shown(Comparison(agent=agent, reference=reference))
    with pytest.raises(RunStoppedError, match=r"'distance' reached 3 with the weight 1e\+308"):
        Score.of([slider_episode()], np.array([-1e308, -1]), SIGNATURE)


@pytest.mark.parametrize("settings", [{}, {"seed": 1}])
def test_the_rig_is_named_and_two_rigs_do_not_compare(shown, settings):
    same = Comparison(agent=scored(rig=VIRTUAL), reference=scored(rig=VIRTUAL))
    assert shown(same, **settings).endswith("Driven on the virtual rig, not hardware.")
    assert "%" in shown(same, **settings)
    assert same.as_dict()["agent"]["rig"] == {"name": "virtual", "serial": "", "virtual": True}
    text = shown(same.replace(reference=scored(rig=BENCH)), **settings)
    assert "%" not in text
    assert text.endswith("The agent drove on the virtual rig, not hardware. The reference drove on the rig 'bench 3'.")
