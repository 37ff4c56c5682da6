from hypothesis import given, settings
from hypothesis import strategies as st

from tests.samples import slider_episode
from tests.slider import SIGNATURE
from xilrl.learning.batch import Batch
from xilrl.master.memory import TwinMemory, newest_answers
from xilrl.runs.episodes import EpisodeStore, StoredEpisode
from xilrl.runs.folder import Launch, Run, RunInfo


@given(st.permutations(["2-train-10", "2-train-9", "2-validate-0", "10-train-0", "1-validate-0"]))
@settings(max_examples=10)
def test_the_newest_episodes_are_the_same_whichever_arrived_first(tmp_path_factory, arrivals):
    store = EpisodeStore(tmp_path_factory.mktemp("episodes"))
    for job in ["parent-99-train-0", *(f"child-{place}" for place in arrivals)]:
        store.add(StoredEpisode(id=job, job=job, minion="m", policy_hash=None, episode=slider_episode()))
    newest = [stored.job for _, stored in newest_answers([store], steps=9)]
    assert newest == ["child-10-train-0", "child-2-validate-0", "child-2-train-10"]


def test_the_twin_is_handed_the_newest_episodes_before_its_cycles_validation_and_each_is_read_once(tmp_path):
    def store(folder, job, mark):
        episode = slider_episode([mark] * 3)
        EpisodeStore(folder).add(StoredEpisode(id=job, job=job, minion="m", policy_hash=None, episode=episode))

    def handed(cycle):
        batch = memory.add(Batch([], []), cycle)
        return [[episode.terms[0, 0] for episode in part] for part in (batch.episodes, batch.inherited)]

    (run := Run(tmp_path)).write_info(RunInfo(id="child", signature=SIGNATURE, launch=Launch()))
    store(run.inherited_folder, "parent-7-train-0", 7)
    for mark, place in enumerate(["0-validate-0", "1-train-0", "1-validate-0"]):
        store(run.episode_folder, f"child-{place}", mark)
    memory = TwinMemory(run, steps=12)
    assert handed(1) == [[0, 1], [7]]
    for path in sorted(run.episode_folder.iterdir())[:2]:
        path.write_bytes(b"")
    store(run.episode_folder, "child-2-train-0", 3)
    assert handed(2) == [[0, 1, 2, 3], []]
