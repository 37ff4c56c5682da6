"""The episodes of earlier cycles, for the learners that use them. The run's folder has them for a resume."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

from xilrl.config.schema import Config, OffPolicy
from xilrl.learning.batch import Batch
from xilrl.master.schedule import Place, follows_learning, is_unseen, place_of
from xilrl.runs.episodes import EpisodeStore, StoredEpisode
from xilrl.runs.folder import Run
from xilrl.runs.replay import ReplayChunk, ReplayLog


class Memory:
    """Plain PPO's, which keeps nothing."""

    def add(self, batch: Batch, cycle: int) -> Batch:
        """Returns what the learner is to learn from in this cycle."""
        return batch

    def recall(self, cycle: int) -> Iterable[ReplayChunk]:
        """What a learner held in its own buffer after `cycle`, oldest first."""
        return ()


class ReplayMemory(Memory):
    def __init__(self, log: ReplayLog) -> None:
        self._log = log

    def add(self, batch: Batch, cycle: int) -> Batch:
        self._log.add(cycle, batch.episodes)
        return batch

    def recall(self, cycle: int) -> Iterable[ReplayChunk]:
        return self._log.read(cycle)


class TwinMemory(Memory):
    """The newest stored episodes, validations and the parent's among them. Each is read once."""

    def __init__(self, run: Run, steps: int) -> None:
        self._folder, self._run_id, self._steps = run.episode_folder, run.info().id, steps
        self._inherited = EpisodeStore(run.inherited_folder)
        self._held: dict[Path, StoredEpisode] = {}

    def add(self, batch: Batch, cycle: int) -> Batch:
        """The fleet has stored `batch`. The order does not depend on who delivered first.

        A run that was stopped in this cycle's validation has stored some of that. With it, the twin would teach
        another policy than before, and the rig would have to validate all over.
        """
        before, self._held = self._held, {}

        def read(path: Path) -> StoredEpisode:
            self._held[path] = before.get(path) or StoredEpisode.read(path)
            return self._held[path]

        too_new = partial(follows_learning, run=self._run_id, cycle=cycle)
        newest = newest_answers((EpisodeStore(self._folder), self._inherited), self._steps, too_new, read)
        found = sorted(newest, key=lambda pair: pair[1].job)
        own = [stored.episode for path, stored in found if path.parent == self._folder]
        return Batch(own, [None] * len(own), [stored.episode for path, stored in found if path.parent != self._folder])


def memory_for(config: Config, run: Run) -> Memory:
    if isinstance(config.algorithm, OffPolicy):
        return ReplayMemory(ReplayLog(run.replay_folder, config.algorithm.replay_steps))
    return TwinMemory(run, config.twin.memory_steps) if config.uses_twin else Memory()


def newest_answers(
    stores: Iterable[EpisodeStore],
    steps: int,
    skips: Callable[[str], bool] = lambda job: False,
    read: Callable[[Path], StoredEpisode] = StoredEpisode.read,
) -> Iterator[tuple[Path, StoredEpisode]]:
    """Those whose actions are known, newest first and store by store, until they have `steps` steps."""
    files = (store.answers for store in stores)
    for path in (
        paths[job] for paths in files for job in _as_scheduled(paths)[::-1] if not (is_unseen(job) or skips(job))
    ):
        stored = read(path)
        if stored.episode.steps and stored.episode.has_actions:
            yield path, stored
            if (steps := steps - stored.episode.steps) <= 0:
                return


def _as_scheduled(jobs: Iterable[str]) -> list[str]:
    """Run by run and in each as it asked for them, so that no race between minions matters."""
    places = {job: place_of(job) or Place(job, 0, False, 0) for job in jobs}
    runs = {run: order for order, run in enumerate(dict.fromkeys(place.run for place in places.values()))}
    return sorted(places, key=lambda job: (runs[places[job].run], places[job], job))
