import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from xilrl import XilrlError
from xilrl.config.loading import load_config
from xilrl.config.requirements import Requirement
from xilrl.config.variation import drawn, extremes


@pytest.mark.parametrize(
    "text", ["soot<=0.8*reference", " soot ≤ .8 * Reference ", "soot <= reference*0.80", "soot <= 8e-1 * reference"]
)
def test_spellings_of_one_requirement(text):
    requirement = Requirement.read(text)
    assert str(requirement) == "soot <= 0.8 * reference"
    assert requirement.limit({"soot": 5}) == 4
    assert requirement.is_met({"soot": 4}, {"soot": 5})
    assert not requirement.is_met({"soot": 4.01}, {"soot": 5})
    assert not requirement.is_met({"soot": 0}, {})


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("soot < 1", "NAME <= BOUND"),
        ("0 <= soot <= 1", "NAME <= BOUND"),
        ("<= 1", "NAME <= BOUND"),
        ("soot <= 0,8 * reference", "decimal point"),
        ("soot <= 3 g/s", "no unit"),
        ("soot <= inf", "must be a number"),
        ("soot <= 2 * reference * 3", "must be a number"),
        ("soot <= nox", "must be a number"),
    ],
)
def test_a_config_names_the_requirement_that_it_cannot_read(text, complaint):
    with pytest.raises(XilrlError, match=f"require: .*{text[:6]}.*{complaint}"):
        load_config("egr", {"require": ["nox <= 1", text]})


@given(st.text(max_size=30), st.sampled_from(["<=", ">=", "<", ""]), st.text("0123456789.e-* refnc", max_size=14))
def test_what_is_read_is_written_so_that_it_reads_the_same(name, relation, bound):
    try:
        requirement = Requirement.read(name + relation + bound)
    except XilrlError:
        return
    assert str(Requirement.read(str(requirement))) == str(requirement)


def test_values_are_drawn_within_their_ranges_whatever_the_order_of_the_keys():
    vary = {"plant": {"mass": [1, 3], "gears": [6, 6], "warm": [True, False]}, "actions": {"u": {"gain": [0, 0, 3]}}}
    draws = [drawn(vary, np.random.default_rng(seed)) for seed in range(400)]
    masses, gains = [d["plant"]["mass"] for d in draws], [d["actions"]["u"]["gain"] for d in draws]
    assert 1 <= min(masses) < 1.05 < 2.95 < max(masses) <= 3
    assert np.mean(gains) == pytest.approx(1, abs=0.1)
    assert {(repr(d["plant"]["gears"]), d["plant"]["warm"]) for d in draws} == {("6", True), ("6", False)}
    assert drawn(dict(reversed(vary.items())), np.random.default_rng(0)) == draws[0]
    assert [end["plant"]["mass"] for end in extremes(vary)] == [1.0, 3.0]


@pytest.mark.parametrize("entry", [5, [5], [3, 1], [1, 5, 3], [1, "2"], [], [1, 2, 3, 4], "1 to 2"])
def test_what_is_no_range_is_refused(entry):
    with pytest.raises(XilrlError, match=r"vary: plant.car.mass_kg must be \[low, high\]"):
        load_config("egr", {"vary.plant.car.mass_kg": entry})


def test_a_value_from_the_command_line_is_not_varied():
    ranges = load_config("egr").vary["plant"]
    assert load_config("egr", {"plant.parameters.car.mass_kg": 2500.0}).vary["plant"] == {"ambient": ranges["ambient"]}
    both = {"plant.parameters.car.mass_kg": 2500.0, "vary.plant.car.mass_kg": [2400, 2600]}
    assert load_config("egr", both).vary["plant"]["car"] == {"mass_kg": [2400, 2600]}
    assert load_config("egr", {"vary": {}}).vary == {}
    assert load_config("egr", {"plant.name": "own.py"}).vary == {}


def test_an_empty_table_from_the_command_line_switches_ranges_off():
    assert load_config("egr", {"vary": {}}).vary == {}
    assert "perturb" in load_config("own-plant", {"algorithm.perturb": {}}).algorithm.model_fields_set
    assert load_config("egr", {"reward": {}}) == load_config("egr")


@pytest.mark.parametrize("table", ["stop", "vary", "plant.parameters"])
def test_requirements_below_a_table_are_sent_to_the_top(tmp_path, table):
    (tmp_path / "late.toml").write_text(f'[{table}]\nrequire = ["over <= 0"]')
    with pytest.raises(XilrlError, match=rf"in the table \[{table}]: move it above"):
        load_config(tmp_path / "late.toml")
