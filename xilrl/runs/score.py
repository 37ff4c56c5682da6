"""How well a controller did, in a form that can be compared."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any, Self

from xilrl.protocol.episode import Episode
from xilrl.protocol.record import Floats, Record
from xilrl.protocol.timing import RigIdentity


def episode_return(episode: Episode, factors: Floats) -> float:
    return float(episode.terms.sum(axis=0) @ factors)


def relative_change(agent: float | None, reference: float | None) -> float | None:
    """Positive where the agent's figure is the higher, whatever their sign."""
    return (agent - reference) / abs(reference) if agent is not None and reference else None


class Score(Record):
    """Means over a set of validation episodes."""

    mean_return: float
    metrics: dict[str, float]
    terms: tuple[float, ...] = ()
    """The sum of each reward term over an episode, unweighted."""
    problem: str | None = None
    """Why the score does not count. An agent that fails at once collects less cost than one that finishes."""
    recorded: str | None = None
    """When it was driven, if it comes from a rig's record."""
    rig: RigIdentity | None = None

    @classmethod
    def of(cls, episodes: Sequence[Episode | None], factors: Floats) -> Self:
        """None stands for an episode that could not be run."""
        run = [episode for episode in episodes if episode]
        problems = [f"{e.ending} after {e.plant_s:g} s: {e.cause or 'no cause given'}" for e in run if not e.complete]
        problems += ["an episode could not be run"] * (len(episodes) - len(run))
        names = [name for episode in run[:1] for name in episode.metrics if all(name in e.metrics for e in run)]
        return cls(
            mean_return=fmean([episode_return(episode, factors) for episode in run] or [0.0]),
            metrics={name: fmean(episode.metrics[name] for episode in run) for name in names},
            terms=tuple(map(fmean, zip(*(episode.terms.sum(axis=0) for episode in run), strict=True))),
            recorded=next((e.timing.recorded for e in run if e.timing and e.timing.recorded), None),
            rig=next((e.timing.rig for e in run if e.timing and e.timing.rig), None),
            problem=problems[0] if problems else None,
        )

    def beats(self, other: "Score | None") -> bool:
        return self.problem is None and (other is None or self.mean_return > other.mean_return)

    def as_dict(self) -> dict[str, Any]:
        problem = {"problem": self.problem} if self.problem else {}
        return self.metrics | {"return": self.mean_return} | problem


class Comparison(Record):
    """An agent beside the plant's reference controller. Either may be missing."""

    agent: Score | None = None
    reference: Score | None = None
    cycle: int | None = None
    """The training cycle that the agent is from."""

    def as_dict(self) -> dict[str, dict[str, Any]]:
        """What `--json` prints."""
        parts = {"agent": self.agent, "reference": self.reference}
        return {name: score.as_dict() for name, score in parts.items() if score}
