import numpy as np
import pytest

from xilrl.config.loading import load_config
from xilrl.launch.spec import RunSpec
from xilrl.master.stopping import StoppingCriteria
from xilrl.plants.egr.signature import SIGNATURE
from xilrl.runs.checkpoint import Progress
from xilrl.runs.episodes import Usage
from xilrl.runs.score import Score


def criteria_for(preset="egr-hil", **overrides):
    config, _, schedule, _ = RunSpec.of(load_config(preset, overrides), SIGNATURE)
    return StoppingCriteria(config, schedule, lambda: Usage(longest_reset_s=10.0))


def score(value, problem=None):
    return Score(mean_return=value, metrics={}, problem=problem)


@pytest.mark.parametrize("opening_s", [1810, 3620])
@pytest.mark.parametrize("hours", [2, 2.95, 3, 4.4, 10, 33.3])
def test_a_budget_is_used_and_never_passed_and_ends_with_a_validation(hours, opening_s):
    criteria, progress = criteria_for(**{"stop.plant_hours": hours}), Progress(plant_s=opening_s)
    while criteria.reason_to_stop(progress) is None:
        progress = progress.replace(cycle=progress.cycle + 1, plant_s=progress.plant_s + 1242)
        if validated := criteria.validation_due(progress):
            progress = progress.replace(plant_s=progress.plant_s + 1810)
    assert validated
    assert hours * 3600 - 1242 - 1810 - 60 < progress.plant_s <= hours * 3600


def test_the_half_hour_of_a_recorded_reference_goes_to_a_fifth_cycle():
    assert not criteria_for().validation_due(Progress(cycle=4, plant_s=1810 + 4 * 1242))
    assert criteria_for().validation_due(Progress(cycle=4, plant_s=3620 + 4 * 1242))


def test_a_plateau_counts_validations_without_a_clear_gain_and_failures_too():
    criteria, progress, seen = criteria_for(), Progress(), []
    for cycle, result in enumerate([score(-30), score(-29.9), score(-25), score(-1, "stalled"), score(-24.95)]):
        progress = criteria.after_validation(progress.replace(cycle=cycle), result)
        seen.append((progress.stale_validations, progress.best_cycle, criteria.reason_to_stop(progress) is not None))
    assert seen == [(0, 0, False), (1, 1, False), (0, 2, False), (1, 2, False), (2, 4, True)]


@pytest.mark.parametrize(
    ("preset", "latest", "best", "falls_back"),
    [
        ("egr-hil", score(-20.9), score(-20), False),
        ("egr-hil", score(-21.1), score(-20), True),
        ("egr-hil", score(18.9), score(20), True),
        ("egr-hil", score(-1, "stalled"), score(-20), True),
        ("egr-hil", score(-1, "stalled"), None, False),
        ("egr-hil", None, score(-20), False),
        ("egr", score(-99), score(-20), False),
    ],
)
def test_a_rig_stage_falls_back_from_what_is_clearly_worse(preset, latest, best, falls_back):
    assert criteria_for(preset).falls_back(latest, best) is falls_back


@pytest.mark.parametrize("seed", range(5))
def test_the_few_segments_of_a_rig_stage_leave_no_part_of_the_cycle_out(seed):
    schedule, seen = RunSpec.of(load_config("egr-hil", {"seed": seed}), SIGNATURE).schedule, np.zeros(1800)
    for cycle in (1, 2, 3):
        for index in range(4):
            start = int(schedule.training_job(None, cycle, index, 1500).scenario.drive.offset_s)
            seen[start : start + 300] += 1
    assert seen[100:1700].min() >= 1
    assert seen.max() <= 4
