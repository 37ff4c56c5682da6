"""xilrl's defaults on one plant: train, and score what the runs kept."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np

from benchmarks.study import percent, trained
from benchmarks.suite.catalogue import config_of, open_plant
from benchmarks.suite.peer_results import PeerResult
from benchmarks.suite.scoring import Score, on_plant, score
from xilrl import Plant
from xilrl.runs.checkpoint import Checkpoint
from xilrl.runs.folder import Run
from xilrl.runs.history import History


class PlantResult(NamedTuple):
    name: str
    noise: float
    error_unit: str
    reference: Score
    agents: list[Score]
    peer_returns: dict[str, list[float]]
    """By algorithm, for those that have results."""
    steps_to_peer: list[float]
    """For each agent, until it passed the better peer's median. Empty without a peer."""

    @property
    def gains_percent(self) -> list[float]:
        return [percent(agent.mean_return, self.reference.mean_return) for agent in self.agents]


def study_plant(name: str, folder: Path, steps: int, seeds: Sequence[int], peers: Sequence[PeerResult]) -> PlantResult:
    settings = {
        "stop.steps": steps - round(10 * steps**0.5),
        "checkpoints.every": 1,
    }  # The last cycle passes its limit.
    runs = [trained(str(config_of(name)), folder / f"{name}-{steps}-{seed}", seed, **settings) for seed in seeds]
    histories = [History(Run.open(run)) for run in runs]
    assert all(history.find("last").progress.steps <= steps for history in histories)
    peer_returns: dict[str, list[float]] = {}
    for peer in peers:
        if peer.plant == name:
            peer_returns.setdefault(peer.algorithm, []).append(peer.mean_return)
    target = max(map(median, peer_returns.values()), default=None)
    with closing(open_plant(name)) as plant:
        return PlantResult(
            name=name,
            noise=plant.noise,
            error_unit=plant.error_unit,
            reference=score(on_plant(plant)),
            agents=[score(on_plant(plant, final_choice(history).policy)) for history in histories],
            peer_returns=peer_returns,
            steps_to_peer=[] if target is None else [steps_to(target, plant, history) for history in histories],
        )


def final_choice(history: History) -> Checkpoint:
    """A run in which every validation failed has no best checkpoint. It counts with its last."""
    last = history.find("last")
    return last if last.progress.best_cycle is None else history.find("best")


def best_so_far(history: History) -> Iterator[Checkpoint]:
    """Each checkpoint that the run's own validations made its best. The test starts choose nothing."""
    checkpoints = (history.find(str(cycle)) for cycle in history.cycles)
    return (one for one in checkpoints if one.progress.best_cycle == one.progress.cycle)


def steps_to(target: float, plant: Plant, history: History) -> float:
    passed = (one for one in best_so_far(history) if score(on_plant(plant, one.policy)).mean_return >= target)
    return next((one.progress.steps for one in passed), np.inf)
