"""What lies behind the first screen's means: the terms, the worst episode, the trouble codes and the twin."""

import re

import numpy as np
import pytest

from tests.made_up_runs import made_up_run
from tests.reports.pages import Page
from tests.reports.test_report_content import BENCH, HIL, change_best, reference_of
from tests.samples import SLIDER, slider_config
from xilrl.runs.drives import DriveStore, StoredDrives
from xilrl.runs.episodes import EpisodeStore, StoredEpisode
from xilrl.runs.metrics import append_row, read_rows


@pytest.fixture
def run(tmp_path):
    return made_up_run(tmp_path / "run", slider_config(tmp_path), HIL, rig=BENCH)


def store_costs(run, name, costs):
    """Each episode gets its cost in every step."""
    path = run / "drives" / f"{name}.safetensors"
    drives = [
        one.replace(episode=one.episode.replace(terms=np.full_like(one.episode.terms, cost) * [1, 0]))
        for one, cost in zip(StoredDrives.read(path).drives, costs, strict=False)
    ]
    StoredDrives(drives=drives).write(path)


def test_the_parts_of_the_terms_add_up_to_the_change_in_return(tmp_path):
    weights = {"plant.name": SLIDER + "WithEffort", "reward.distance": 2, "reward.effort": 0.5}
    run = made_up_run(tmp_path / "run", slider_config(tmp_path), weights)
    reference = reference_of(run)
    more = {"distance": 0.3, "effort": -0.1, "failure": 0}  # Cost, as a share of the reference's return.
    terms = [
        total + more[name] * reference.mean_return / reference.factors[name] for name, total in reference.totals.items()
    ]
    text = Page(change_best(run, terms=terms, mean_return=1.2 * reference.mean_return)).text
    assert "Validation return -20.0 %" in text
    assert re.search(r"change distance 2 [^%]* -30.0 % .* effort 0.5 [^%]* \+10.0 % Return [^%]* -20.0 %", text)


def test_the_drive_is_the_one_that_falls_furthest_short_of_the_reference(run):
    store_costs(run, "000010", [1, 9, 5, 2])
    store_costs(run, "reference", [1, 10, 2, 4])
    page = Page(run)
    assert "on the worst of 4 validation episodes" in page.text
    shown = [
        page.lines("Reward term: distance [m]", who, tab)[0][1][0] for tab in (0, 1) for who in ("Agent", "Reference")
    ]
    assert shown == [5, 2, 9, 10]
    (run / "drives" / "reference.safetensors").unlink()
    assert Page(run).lines("Reward term: distance [m]", "Agent")[0][1][0] == 9


@pytest.mark.parametrize("agent", [[1], [1, 9, 5, 2]])
def test_a_run_that_stored_only_the_first_episode_does_not_call_it_the_worst(run, agent):
    store_costs(run, "000010", agent)
    store_costs(run, "reference", [3])
    page = Page(run)
    assert "on the first of 4 validation episodes" in page.text
    assert [page.lines("Reward term: distance [m]", who)[0][1][0] for who in ("Agent", "Reference")] == [1, 3]


def test_each_trouble_code_and_trip_is_listed_with_its_cycles(run):
    store, episode = EpisodeStore(run / "episodes"), DriveStore(run / "drives").read(10)[0].episode
    endings = [
        ("1-train", "interrupted", "the link was lost"),
        ("2-train", "failed", "the ECU set trouble code 0x0402"),
        ("3-train", "truncated", ""),
        ("5-validate", "failed", "the ECU set trouble code 0x0299"),
        ("7-train", "failed", "the ECU set trouble code 0x0402"),
        ("8-train", "failed", "p2 left its envelope at 321.5"),
        ("9-train", "failed", "p2 left its envelope at 330"),
    ]
    for n, (place, ending, cause) in enumerate(endings):
        ended = episode.replace(ending=ending, cause=cause)
        store.add(StoredEpisode(id=f"e{n}", job=f"run-{place}-0-ab", minion="m", policy_hash="ab", episode=ended))
    (run / "episodes" / "00000099_a_b.safetensors").write_bytes(b"damaged")
    rows = [
        "the ECU set trouble code 0x0402 failed training 2 2, 7",
        "p2 left its envelope at 330 the latest of these failed training 2 8, 9",
        "the ECU set trouble code 0x0299 failed validation 1 5",
        "the link was lost interrupted training 1 1",
    ]
    assert f" {episode.steps / 10:g} ".join(rows) in Page(run).text


def test_the_first_screen_says_that_the_agent_learned_in_a_twin(run):
    assert "in a twin" not in Page(run).text
    rows = read_rows(run / "metrics.csv")
    (run / "metrics.csv").unlink()
    for row in rows:
        append_row(run / "metrics.csv", row | {"twin_steps": 100 * int(row["cycle"]), "twin_unexplained": 0.02})
    text = Page(run).text
    assert "It learned in a twin, which is a model fitted to the rig's episodes." in text.partition("Rig time")[0]
    assert "1,000 recorded steps" in text
