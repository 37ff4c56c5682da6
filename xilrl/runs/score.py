"""How well a controller did, in a form that can be compared."""

import logging
from collections.abc import Collection, Iterable, Mapping, Sequence
from statistics import fmean, mean
from typing import Any, Self

import numpy as np
from pydantic import Field, ValidationInfo, field_validator

from xilrl.config.requirements import Requirement
from xilrl.learning.compliance import Compliance
from xilrl.learning.outliers import require_rewards_below, reward_outliers
from xilrl.learning.shaping import travel_of
from xilrl.protocol.episode import Episode
from xilrl.protocol.job import Job
from xilrl.protocol.record import Floats, Record
from xilrl.protocol.signature import Signature
from xilrl.protocol.timing import ActuatorLimits, RigIdentity

log = logging.getLogger(__name__)

_OUR_NAMES = ("return", "problem", "terms", "rig", "outlier", "failed", "unscored", "requirements", "varied_return")
"""The keys of `--json`, and what follows `validation_` in `metrics.csv`."""
NEGLIGIBLE = 0.0005
"""A change that rounds to 0.0 % is neither good nor bad."""
_ROUNDING = 1e-9
"""A controller that runs along a limit is corrected in the last digit."""


def episode_return(episode: Episode, factors: Floats) -> float:
    return float(episode.terms.sum(axis=0) @ factors)


def episode_figures(episode: Episode, factors: Floats, signature: Signature, steps: float) -> dict[str, float]:
    """All that a requirement can name, in one episode that was allowed `steps`."""
    names, sums = [term.name for term in signature.rewards], episode.terms.sum(axis=0).tolist()
    totals = {name: total * (abs(total) > _ROUNDING) for name, total in zip(names, sums, strict=True)}
    unknown = _of_unknown_actions([episode], signature)
    totals = {name: totals[name] for name, gone in zip(names, unknown, strict=True) if not gone}
    return _figures(totals, steps, set_apart(episode.metrics, names), episode_return(episode, factors))


def _figures(
    totals: Mapping[str, float], steps: float, metrics: Mapping[str, float], result: float
) -> dict[str, float]:
    """A term counts with its mean over the steps, so that a limit has the term's unit and suits any length."""
    return {**{name: total / steps for name, total in totals.items() if steps}, **metrics, "return": result}


def named_factors(signature: Signature, factors: Floats) -> dict[str, float]:
    return {term.name: factor for term, factor in zip(signature.rewards, factors.tolist(), strict=True)}


def relative_change(agent: float | None, reference: float | None) -> float | None:
    """Positive where the agent's figure is the higher, whatever their sign."""
    return (agent - reference) / abs(reference) if agent is not None and reference else None


def distinct_name(metric: str, taken: Collection[str]) -> str:
    """What a plant's metric is called beside figures with the `taken` names."""
    return distinct_name(f"metric_{metric}", taken) if metric in taken else metric


def set_apart(metrics: Mapping[str, float], terms: Iterable[str]) -> dict[str, float]:
    """`metrics`, under names that none of our own figures has for a plant with these reward terms."""
    ours = {*_OUR_NAMES, *(f"{prefix}_{term}" for term in terms for prefix in ("return", "reward"))}
    taken, renamed = {*ours, *metrics}, {}
    for name, value in metrics.items():
        taken.add(new := distinct_name(name, taken) if name in ours else name)
        renamed[new] = value
    return renamed


class Score(Record):
    """Means over a set of validation episodes."""

    mean_return: float
    factors: dict[str, float] = Field(default_factory=dict)
    """By name, what each of `terms` is multiplied with in the return: its weight, negative for a cost."""
    metrics: dict[str, float]
    terms: tuple[float, ...] = ()
    """The sum of each reward term over an episode, unweighted."""
    problem: str | None = None
    """Why the score does not count. An agent that fails at once collects less cost than one that finishes."""
    recorded: str | None = None
    """When it was driven, if it comes from a rig's record."""
    rig: RigIdentity | None = None
    limits: tuple[ActuatorLimits, ...] = ()
    unwatched: tuple[str, ...] = ()
    """Both as that rig has told them."""
    unscored: tuple[str, ...] = ()
    """The weighted terms that count as 0, because they follow from actions that the rig did not show."""
    outlier: str | None = None
    """The step, if any, that dwarfs all others. It happened, so it counts."""

    travel: float | None = None
    """Of the continuous actions in an episode, in per cent of their ranges. None where they are not known."""
    handicap: float = 0.0
    """What the choice of the best checkpoint takes off the return, for travel far above the reference's."""

    steps: float = 0.0
    """That an episode was allowed. 0 where that was not kept."""
    failures: int = 0
    """The episodes that did not come to their end."""
    samples: dict[str, tuple[float, ...]] = Field(default_factory=dict)
    """Each required figure, in each episode."""
    varied: "Score | None" = None
    """Of the validation's further episodes, which are drawn as training's are."""
    compliance: tuple[Compliance, ...] = ()

    @field_validator("metrics")
    @classmethod
    def _set_apart(cls, metrics: dict[str, float], info: ValidationInfo) -> dict[str, float]:
        return set_apart(metrics, info.data.get("factors", ()))

    @classmethod
    def of(
        cls,
        episodes: Sequence[Episode | None],
        factors: Floats,
        signature: Signature,
        jobs: Sequence[Job] = (),
        required: Collection[str] = (),
    ) -> Self:
        """None stands for an episode that could not be run. Of the `required` figures, each episode's is kept."""
        run = [episode for episode in episodes if episode]
        unscored = _of_unknown_actions(run, signature)
        run = (
            [episode.replace(terms=np.where(unscored, 0.0, episode.terms)) for episode in run] if any(unscored) else run
        )
        require_rewards_below(run, signature, factors)
        problems = [
            f"{e.ending} after {e.steps * signature.sample_time_s:g} s: {e.cause or 'no cause given'}"
            for e in run
            if not e.complete
        ]
        timings = [episode.timing for episode in run if episode.timing]
        problems += ["an episode could not be run"] * (len(episodes) - len(run))
        names = [name for episode in run[:1] for name in episode.metrics if all(name in e.metrics for e in run)]
        steps = fmean(job.max_steps for job in jobs) if jobs else 0.0
        each = [episode_figures(episode, factors, signature, steps) for episode in run] if required else []
        return cls(
            steps=steps,
            failures=len(problems),
            samples={name: [one[name] for one in each] for name in required if all(name in one for one in each)},
            mean_return=fmean([episode_return(episode, factors) for episode in run] or [0.0]),
            factors=named_factors(signature, factors),
            metrics={name: _mean([episode.metrics[name] for episode in run]) for name in names},
            terms=tuple(map(fmean, zip(*(episode.terms.sum(axis=0) for episode in run), strict=True))),
            recorded=next((timing.recorded for timing in timings if timing.recorded), None),
            rig=next((timing.rig for timing in timings if timing.rig), None),
            limits=timings[-1].limits if timings else (),
            unwatched=timings[-1].unwatched if timings else (),
            unscored=tuple(
                t.name for t, gone, f in zip(signature.rewards, unscored, factors, strict=True) if gone and f
            ),
            problem=problems[0] if problems else None,
            outlier=_outlier(run, factors, signature),
            travel=fmean(travel_of(e, signature) for e in run) if run and all(e.has_actions for e in run) else None,
        )

    def announced(self, cycle: int) -> Self:
        """The same score, after a warning if it has an outlier. One that loses by it appears in no table."""
        if self.outlier:
            log.warning("Cycle %d: one step decides a validation's return: %s.", cycle, self.outlier)
        return self

    @property
    def totals(self) -> dict[str, float]:
        """`terms` by name, with 0 for what is only a rounding error."""
        return {
            name: total if abs(total) > _ROUNDING or abs(total * factor) > _ROUNDING * abs(self.mean_return) else 0.0
            for (name, factor), total in zip(self.factors.items(), self.terms, strict=False)
        }

    @property
    def figures(self) -> dict[str, float]:
        """All that a requirement can name."""
        return _figures(self.totals, self.steps, self.metrics, self.mean_return)

    def judged(self, requirements: Sequence[Requirement], reference: "Score | None") -> Self:
        """With its `compliance`, and that of its varied episodes."""
        theirs = reference.samples if reference else {}
        return self.replace(
            compliance=[Compliance.of(r, self.samples.get(r.figure), theirs.get(r.figure)) for r in requirements],
            varied=self.varied and self.varied.judged(requirements, reference and reference.varied),
        )

    @property
    def tightest(self) -> list[Compliance]:
        """For each requirement, that part of the validation which leaves the least room."""
        parts = zip(self.compliance, (self.varied or self).compliance, strict=True)
        return [max(pair, key=lambda one: (not one.met, one.excess(margins=1))) for pair in parts]

    @property
    def misses(self) -> list[Compliance]:
        return [one for one in self.tightest if not one.met]

    @property
    def parts(self) -> dict[str, float]:
        """What each reward term that has a weight adds to the return."""
        scored = (pair for pair in self.totals.items() if pair[0] not in self.unscored)
        return {name: total * self.factors[name] + 0.0 for name, total in scored if self.factors[name]}

    @property
    def omission(self) -> str | None:
        """What has to be said of a reference whose return is incomplete."""
        if not self.unscored:
            return None
        return (
            f"the reference's return lacks {', '.join(self.unscored)} and does not compare with the agent's, because "
            "the rig does not show what its own controller does: give each action a `reference` or a `readback`"
        )

    @property
    def merit(self) -> float:
        """The varied episodes count as much as the others, step for step."""
        varied = self.varied.mean_return * self.steps / self.varied.steps if self.varied else self.mean_return
        return (self.mean_return + varied) / 2 - self.handicap

    @property
    def flaws(self) -> tuple[float, ...]:
        """What decides before the merit: failures, then requirements missed, then those met without a margin."""
        failures = self.varied.failures if self.varied else 0
        missed = [one.excess() for one in self.misses]
        near = sum(max(one.excess(margins=1), 0.0) for one in self.tightest)
        # All misses of a limit of 0 have the same excess, so the smallest such value is the nearest.
        return failures, sum(missed), sum(abs(one.value or 0) for one in self.misses if one.limit == 0), near

    def beats(self, other: "Score | None") -> bool:
        return self.problem is None and (other is None or (self.flaws, -self.merit) < (other.flaws, -other.merit))

    def as_dict(self) -> dict[str, Any]:
        rig = self.rig and self.rig.model_dump()
        more: dict[str, Any] = {"terms": self.parts, "rig": rig, "outlier": self.outlier, "problem": self.problem}
        more["unscored"] = list(self.unscored)
        more["requirements"] = {
            str(one.requirement): {"value": one.value, "limit": one.limit, "met": one.met} for one in self.compliance
        }
        return self.metrics | {"return": self.mean_return} | {key: value for key, value in more.items() if value}


class Comparison(Record):
    """An agent beside the plant's reference controller. Either may be missing."""

    agent: Score | None = None
    reference: Score | None = None
    cycle: int | None = None
    """The training cycle that the agent is from."""
    unseen: int = 0
    """The number of scenarios, if neither training nor the choice of the checkpoint has seen them."""

    @property
    def scores(self) -> dict[str, Score]:
        """Those that there are. A stored one may not name its terms, which are the same as the other's."""
        scores = {who: score for who, score in (("agent", self.agent), ("reference", self.reference)) if score}
        factors = next((score.factors for score in scores.values() if score.factors), {})
        return {who: score.replace(factors=score.factors or factors) for who, score in scores.items()}

    @property
    def rigs_differ(self) -> bool:
        return len({score.rig for score in self.scores.values() if score.rig}) > 1

    @property
    def compares(self) -> bool:
        """Whether both finished, and on the same rig if on any."""
        return sum(not score.problem for score in self.scores.values()) == 2 and not self.rigs_differ

    @property
    def worse_terms(self) -> list[str]:
        """The weighted reward terms in which the agent did worse than the reference."""
        if not self.compares:
            return []
        ours, theirs = (score.parts for score in self.scores.values())
        return [name for name, part in theirs.items() if ours.get(name, part) < part - NEGLIGIBLE * abs(part)]

    def as_dict(self) -> dict[str, dict[str, Any]]:
        """What `--json` prints."""
        return {who: score.as_dict() for who, score in self.scores.items()}


def _of_unknown_actions(episodes: Sequence[Episode], signature: Signature) -> list[bool]:
    """For each reward term, whether it follows from an action of a rig's own controller that the rig did not show."""
    shown = [episode.timing.shown for episode in episodes if episode.timing and not episode.has_actions]
    unknown = {action.name for action in signature.actions for names in shown if action.name not in names}
    for signal in signature.observations:
        if signal.derived and unknown.intersection(signal.derived.names):
            unknown.add(signal.name)
    return [term.of in unknown if term.of else term.source == "travel" and bool(unknown) for term in signature.rewards]


def _mean(values: Sequence[float]) -> float:
    try:
        return fmean(values)
    except OverflowError:
        return mean(values)  # In exact fractions.


def _outlier(episodes: Sequence[Episode], factors: Floats, signature: Signature) -> str | None:
    if not (outliers := reward_outliers(episodes, signature, factors)):
        return None
    number, step, column, _ = outliers[0]
    value, time_s = episodes[number].terms[step, column], (step + 1) * signature.sample_time_s
    return (
        f"the reward term '{signature.rewards[column].name}' was {value:.4g} at {time_s:g} s of episode {number + 1}, "
        f"which adds {value * factors[column] / len(episodes):.4g} to the return"
    )
