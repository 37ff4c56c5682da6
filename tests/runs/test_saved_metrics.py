"""A `metrics.csv` that someone has opened and saved."""

import csv
import io
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import xilrl
from tests.samples import column, random_policy, slider_config, slider_episode
from xilrl.config.loading import load_config
from xilrl.runs.checkpoint import Checkpoint, Progress
from xilrl.runs.folder import Run
from xilrl.runs.journal import Journal
from xilrl.runs.metrics import append_row, keep_rows, read_columns, read_rows, validation_cells
from xilrl.runs.score import Score

QUICK = settings(derandomize=True, max_examples=60, deadline=None, database=None)
HEADINGS = "cycle,steps,wall_s,policy_hash,validation_return,corrected_share"
LINES = ["1,800,1.125,1234567890123456,,0.5", "2,1600,2.25,12ab,-25.75,0.25", "3,2400,3.5,12e4,,0.125"]
COLUMNS = {
    "cycle": [1, 2, 3],
    "steps": [800, 1600, 2400],
    "wall_s": [1.125, 2.25, 3.5],
    "validation_return": [None, -25.75, None],
    "corrected_share": [0.5, 0.25, 0.125],
}


def text(*lines):
    return "".join(f"{line}\r\n" for line in lines)


OURS = text(HEADINGS, *LINES)
GERMAN = OURS.translate(str.maketrans(",.", ";,"))
SAVED = {
    "semicolons": OURS.replace(",", ";"),
    "decimal commas": GERMAN,
    "thousands": GERMAN.replace("1600", "1.600").replace("2400", "2.400"),
    "quoted decimal commas": text(*('"' + line.replace(";", '","') + '"' for line in GERMAN.split())),
    "byte order mark": "\ufeff" + OURS,
    "sorted": text(HEADINGS, *reversed(LINES)),
    "title": text("Run 7,,,,,", ",,,,,") + OURS,
    "total": OURS + text("Total,4800,,,,"),
    "remarks": text(f"remark,{HEADINGS}", *(f"good,{line}" for line in LINES)),
    "percentages": OURS.replace(",0.5", ",50%").replace(",0.25", ",25%").replace(",0.125", ",12.5%"),
    "hash as a number": GERMAN.replace("1234567890123456", "1,23457E+15").replace("12e4", "120000"),
    "no last line end": OURS.rstrip(),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "metrics.csv"


@pytest.mark.parametrize(
    "content", [*map(str.encode, SAVED.values()), f"Läufe\r\n{GERMAN}".encode("cp1252"), OURS.encode("utf-16")]
)
def test_the_rows_go_on_and_the_users_file_is_kept(path, content, caplog):
    path.write_bytes(content)
    assert read_columns(path, 3) == COLUMNS
    keep_rows(path, 3)
    append_row(path, {"cycle": 4, "steps": 3200})
    assert [row["steps"] for row in csv.DictReader(io.StringIO(path.read_text()))] == ["800", "1600", "2400", "3200"]
    assert read_columns(path, 3) == COLUMNS
    assert path.with_name("metrics-saved-1.csv").read_bytes() == content
    assert "kept as metrics-saved-1.csv. The run goes on with its rows" in caplog.text


def test_a_cell_that_is_no_number_is_named(path, caplog):
    path.write_bytes(OURS.replace("-25.75", "(25.75)").encode())
    assert read_columns(path, 3)["steps"] == COLUMNS["steps"]
    assert "line 3: '(25.75)' under 'validation_return' is not a number" in caplog.text


def test_rows_count_by_their_cycle_and_not_by_their_place(path):
    path.write_bytes(text(HEADINGS, LINES[0], LINES[2]).encode())
    keep_rows(path, 2)
    assert read_columns(path, 3)["cycle"] == [1]


@pytest.mark.parametrize(
    "content",
    [
        OURS.encode("utf-16-be"),  # Without a byte order mark.
        OURS.replace("cycle", "Zyklus").encode(),
        OURS.replace(",", ";").replace("-25.75", "-25.750.000.000").encode(),
    ],
)
def test_what_cannot_be_read_is_kept_each_time(path, content, caplog):
    for number in (1, 2):
        path.write_bytes(content)
        keep_rows(path, 3)
        assert path.with_name(f"metrics-saved-{number}.csv").read_bytes() == content
    assert read_rows(path) == []
    assert "goes on without its rows" in caplog.text


def test_rows_of_checkpoints_that_were_removed_are_kept(path):
    path.write_bytes(OURS.encode())
    keep_rows(path, 0)
    assert path.with_name("metrics-saved-1.csv").read_bytes() == OURS.encode()


@pytest.mark.parametrize("cycles", [0, 2])
def test_a_crash_anywhere_in_a_row_costs_that_row_and_sets_nothing_aside(path, cycles):
    for length in range(len(LINES[cycles]) + 3):
        path.write_bytes((text(HEADINGS, *LINES[:cycles]) + text(LINES[cycles])[:length]).encode())
        keep_rows(path, cycles)
        assert read_columns(path, 9).get("steps", []) == COLUMNS["steps"][:cycles]
        assert list(path.parent.iterdir()) == [path]


@QUICK
@given(st.integers(0, len(OURS)), st.integers(0, 9), st.binary(max_size=4) | st.sampled_from([b";", b'"', b"\n", b","]))
def test_no_edit_loses_a_byte_or_stops_the_run(tmp_path_factory, at, removed, added):
    path = tmp_path_factory.mktemp("run") / "metrics.csv"
    path.write_bytes(content := OURS.encode()[:at] + added + OURS.encode()[at + removed :])
    keep_rows(path, 999)
    assert content in [file.read_bytes() for file in path.parent.iterdir()]
    append_row(path, {"cycle": 1000, "steps": 7})
    assert read_rows(path)[-1]["steps"] == "7"


def test_a_file_that_is_saved_between_two_cycles(tmp_path):
    run, policy = Run(tmp_path), random_policy()
    (tmp_path / "checkpoints").mkdir()
    journal = Journal(run, load_config(slider_config(tmp_path)), policy.signature)
    for cycle in (1, 2, 3):
        state = Checkpoint(progress=Progress(cycle=cycle), policy=policy, validation=None, algorithm="ppo", learner={})
        journal.add(state, {"entropy": cycle / 2})
        run.metrics_file.write_bytes(run.metrics_file.read_bytes().rstrip())
    assert column(tmp_path, "entropy") == ["0.5", "1.0", "1.5"]


def test_resume_after_a_spreadsheet_has_saved_the_metrics(tmp_path):
    xilrl.train(slider_config(tmp_path, stop={"cycles": 2}), run := tmp_path / "run", minions=1)
    before, path = read_columns(run / "metrics.csv", 2), run / "metrics.csv"
    headings, *lines = path.read_text().translate(str.maketrans(",.", ";,")).split()
    path.write_text("\n".join(["My run", headings, *reversed(lines)]), encoding="utf-8-sig")
    xilrl.resume(run, overrides={"stop.cycles": 3}, minions=1)
    assert column(run, "cycle") == ["1", "2", "3"]
    assert read_columns(path, 2) == before


def test_a_metric_takes_no_column_of_ours():
    signature = random_policy().signature
    term, factors = signature.rewards[0].name, signature.reward_factors({})
    plain = slider_episode()
    metrics = {"return": 7.0, "failed": 8.0, f"return_{term}": 9.0}
    ours, cells = (
        validation_cells(Score.of([plain.replace(metrics=given)], factors, signature), signature, factors)
        for given in ({}, metrics)
    )
    assert cells == ours | {f"validation_metric_{name}": value for name, value in metrics.items()}


@QUICK
@given(st.text("=+-@;\t\n '\"a,", max_size=6))
def test_a_name_comes_back_and_never_starts_a_formula(tmp_path_factory, name):
    path, heading = tmp_path_factory.mktemp("run") / "metrics.csv", f"validation_{name}"
    for cycle in (1, 2):
        append_row(path, {"cycle": cycle, heading: 0.5})
    assert [row[heading] for row in read_rows(path)] == ["0.5", "0.5"]
    assert not re.search(r'[;\t\n]["\s]*[=+\-@]', path.read_text())
