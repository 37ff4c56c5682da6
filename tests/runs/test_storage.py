import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.samples import random_policy, slider_episode
from tests.slider import SIGNATURE
from xilrl import XilrlError
from xilrl.runs.checkpoint import Checkpoint, Progress
from xilrl.runs.episodes import EpisodeStore, StoredEpisode
from xilrl.runs.folder import Run
from xilrl.runs.history import History
from xilrl.runs.metrics import append_row, keep_rows, read_rows
from xilrl.runs.score import Score

FACTORS = np.array([-1.0, -0.5])


def checkpoint(cycle=0, best=None):
    return Checkpoint(
        progress=Progress(cycle=cycle, best_cycle=best),
        policy=random_policy(),
        validation=None,
        algorithm="ppo",
        learner={"parameters": np.arange(3)},
    )


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("archive") / "good.safetensors"
    checkpoint().write(path)
    return path


def test_a_checkpoint_comes_back_whole(saved):
    np.testing.assert_equal(Checkpoint.read(saved).model_dump(), checkpoint().model_dump())


@given(st.data())
def test_any_damage_to_a_checkpoint_is_noticed(saved, data):
    content = bytearray(saved.read_bytes())
    at = data.draw(st.integers(0, len(content) - 1))
    if data.draw(st.booleans()):
        del content[at:]
    else:
        content[at] ^= 1 << data.draw(st.integers(0, 7))
    (damaged := saved.with_name("damaged.safetensors")).write_bytes(content)
    with pytest.raises(XilrlError, match=r"damaged\.safetensors"):
        Checkpoint.read(damaged)


def test_a_newer_format_asks_for_an_upgrade(saved, tmp_path):
    (tmp_path / "new").write_bytes(saved.read_bytes().replace(b'"version":"1"', b'"version":"2"'))
    with pytest.raises(XilrlError, match=r"version 2.*upgrade"):
        Checkpoint.read(tmp_path / "new")


@given(st.lists(st.tuples(st.booleans(), st.booleans()), min_size=2, max_size=25))
def test_history_keeps_what_it_promises_and_no_more_across_restarts(tmp_path_factory, steps):
    run = Run(tmp_path_factory.mktemp("run"))
    (run.folder / "checkpoints").mkdir()
    history, bests = History(run), [None]
    for cycle, (improved, restart) in enumerate(steps):
        if restart:
            history = History(run)
        bests.append(cycle if improved else bests[-1])
        history.add(checkpoint(cycle, bests[-1]), keep_every=5)
    promised = {*range(0, len(steps), 5), cycle, cycle - 1, *bests[-2:]} - {None}
    assert set(History(run).cycles) == promised


def test_an_episode_is_stored_once_and_the_first_answers_its_job(tmp_path):
    store = EpisodeStore(tmp_path)
    assert store.plant_s == 0
    for result, steps in (("z", 3), ("z", 3), ("a", 5)):
        store.add(StoredEpisode(id=result, job="j", minion="m", policy_hash=None, episode=slider_episode([1] * steps)))
    for view in (store, EpisodeStore(tmp_path)):
        assert (len(view), view.answer("j").steps, view.plant_s) == (2, 3, pytest.approx(0.8))


@pytest.mark.parametrize(("ending", "trained"), [(None, False), ("failed", False), ("truncated", True)])
@pytest.mark.parametrize(("cycle", "algorithm"), [(0, "clone"), (0, "ppo"), (7, "ppo")])
def test_only_a_complete_validation_makes_a_policy_trained(cycle, algorithm, ending, trained):
    validation = ending and Score.of([slider_episode(ending=ending)], FACTORS, SIGNATURE)
    assert checkpoint(cycle, None).replace(algorithm=algorithm, validation=validation).trained is trained


def test_rows_without_a_checkpoint_are_dropped(tmp_path):
    path = tmp_path / "metrics.csv"
    for cycle in (1, 2, 3):
        append_row(path, {"cycle": cycle, "a,\nb": None})
    path.write_bytes(path.read_bytes() + b"4")
    keep_rows(path, 2)
    assert read_rows(path) == [{"cycle": "1", "a,\nb": ""}, {"cycle": "2", "a,\nb": ""}]


@pytest.mark.parametrize("spoiler", [slider_episode([0.1], "failed"), slider_episode([0.1], "interrupted"), None])
def test_a_validation_that_ends_early_never_beats_a_complete_one(spoiler):
    complete, early = Score.of([slider_episode()], FACTORS, SIGNATURE), Score.of([spoiler], FACTORS, SIGNATURE)
    assert early.mean_return > complete.mean_return == -6
    assert not early.beats(complete)
    assert not early.beats(None)
    assert complete.beats(None)
