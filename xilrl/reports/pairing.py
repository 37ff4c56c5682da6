"""The agent's validation episodes beside the reference's of the same scenarios."""

from collections.abc import Sequence
from typing import NamedTuple

from xilrl.protocol.record import Floats
from xilrl.runs.drives import Driven
from xilrl.runs.score import episode_return


class PairedDrive(NamedTuple):
    agent: Driven
    reference: Driven | None


def worst_first(agent: Sequence[Driven], reference: Sequence[Driven], factors: Floats) -> list[list[PairedDrive]]:
    """For each drive cycle. A hard scenario costs both controllers, so the lead counts where each has a reference."""
    ours, theirs = _by_drive_cycle(agent), _by_drive_cycle(reference)
    ranked = []
    for episodes, others in zip(ours, theirs if len(theirs) == len(ours) else [{}] * len(ours), strict=True):
        # A run that was resumed may have the reference from only the first start.
        pairs = [PairedDrive(one, others.get(seed)) for seed, one in episodes.items() if seed in others or not others]
        ranked.append(sorted(pairs, key=lambda pair: _lead(pair, factors)))
    return [pairs for pairs in ranked if pairs]


def _lead(pair: PairedDrive, factors: Floats) -> tuple[bool, float]:
    """A reference that failed has collected less cost, which is no fault of the agent's."""
    agent, reference = pair
    theirs = episode_return(reference.episode, factors) if reference else 0.0
    return bool(reference and not reference.episode.complete), episode_return(agent.episode, factors) - theirs


def _by_drive_cycle(drives: Sequence[Driven]) -> list[dict[int, Driven]]:
    """Each by seed. Every drive cycle has the same seeds, and two may have the same name."""
    cycles: list[dict[int, Driven]] = []
    for one in drives:
        if not cycles or one.scenario.seed in cycles[-1]:
            cycles.append({})
        cycles[-1][one.scenario.seed] = one
    return cycles
