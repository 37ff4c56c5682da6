"""Scoring a policy beside the reference controller: in a validation, and at the end on scenarios that are new."""

import logging
from collections.abc import Sequence

from xilrl.config.requirements import Requirement
from xilrl.config.schema import Config, Ppo
from xilrl.errors import XilrlError, suggest
from xilrl.learning.shaping import TRAVEL_TOLERANCE, travel_price
from xilrl.master.collector import Collector
from xilrl.master.schedule import Schedule
from xilrl.protocol.episode import Episode
from xilrl.protocol.job import Job
from xilrl.protocol.policy import Policy
from xilrl.protocol.signature import Signature
from xilrl.runs.checkpoint import Checkpoint
from xilrl.runs.score import Comparison, Score

log = logging.getLogger(__name__)

_EASED_TRAVEL = 0.5
_MOST_UNSEEN, _UNSEEN_SHARE = 100, 0.1


class Judge:
    def __init__(self, config: Config, signature: Signature, schedule: Schedule, collector: Collector) -> None:
        self._config, self._signature, self._schedule, self._collector = config, signature, schedule, collector
        self._factors, self._requirements = signature.reward_factors(config.reward), config.requirements

    def validate(
        self, policy: Policy | None, cycle: int, reference: Score | None
    ) -> tuple[Score, list[Job], list[Episode | None]]:
        """None stands for the reference controller."""
        stated, varied = self._schedule.validation_jobs(policy, cycle), self._schedule.varied_jobs(policy, cycle)
        episodes = self._collector.validate(jobs := stated + varied)
        score = self._score(stated, episodes[: len(stated)])
        score = score.replace(varied=self._score(varied, episodes[len(stated) :]) if varied else None)
        if policy:
            score = score.judged(self._requirements, reference).replace(handicap=self._handicap(score, reference))
        return score, jobs, episodes

    def require_figures(self, reference: Score | None) -> None:
        """What the master could not check on a model shows in the reference's drive, before any training."""
        for one in self._requirements:
            if reference is None and one.bound == "reference":
                raise XilrlError(f"{one}: the plant has no reference controller, so give a number")
            if reference and (remark := _reversal(one, reference)):
                log.warning("%s", remark)
            if reference is None or reference.problem or one.figure in reference.samples:
                continue
            if one.figure not in reference.figures:
                raise XilrlError(f"{one}: the plant gives no such figure: {suggest(one.figure, reference.figures)}")
            if one.bound == "reference":
                raise XilrlError(
                    f"{one}: the rig does not show what its own controller does. Give each action a `reference` or a "
                    "`readback`, or require a number"
                )

    def travel_to_steer_by(self, score: Score, reference: Score | None) -> float | None:
        """A requirement is the user's, and the aim for the travel only ours. So that gives way."""
        ratio = self._travel_ratio(score, reference)
        pressed = any(one.excess(margins=1) > 0 for one in score.tightest if one.requirement.figure in score.factors)
        return min(ratio, _EASED_TRAVEL) if ratio and pressed else ratio

    def _travel_ratio(self, score: Score, reference: Score | None) -> float | None:
        """To what the reference's travel allows, where training watches over it."""
        settings = self._config.algorithm
        if not isinstance(settings, Ppo) or score.problem or reference is None or reference.problem:
            return None
        if not (travel_price(self._config, self._signature) and score.travel and reference.travel):
            return None
        return score.travel / (settings.travel_room * reference.travel)

    def unseen(self, best: Checkpoint, trained_steps: int) -> Comparison | None:
        """A rig's hours are too dear for this. A scenario that neither controller can finish is left out."""
        if (count := self._config.validation.unseen) is None:
            count = min(max(int(_UNSEEN_SHARE * trained_steps / self._schedule.episode_steps), 1), _MOST_UNSEEN)
        if self._config.stage != "mil" or not count:
            return None
        jobs = self._schedule.unseen_jobs(best.policy, count)
        ours, reference = self._collector.validate(jobs), None
        if best.progress.reference:
            theirs = self._collector.validate(self._schedule.unseen_jobs(None, count))
            fair = [n for n in range(count) if any(e and e.complete for e in (ours[n], theirs[n]))] or range(count)
            jobs, ours = [jobs[n] for n in fair], [ours[n] for n in fair]
            theirs = [theirs[n] for n in fair]
            reference = self._score(_as_driven(jobs, theirs), theirs)
        agent = self._score(_as_driven(jobs, ours), ours).judged(self._requirements, reference)
        return Comparison(agent=agent, reference=reference, cycle=best.progress.cycle, unseen=len(jobs))

    def _score(self, jobs: Sequence[Job], episodes: Sequence[Episode | None]) -> Score:
        return Score.of(episodes, self._factors, self._signature, jobs, [one.figure for one in self._requirements])

    def _handicap(self, score: Score, reference: Score | None) -> float:
        """No agent can beat a sluggish reference without moving more, so half of a gain always counts."""
        if not (reference and score.travel and (ratio := self._travel_ratio(score, reference))):
            return 0.0
        cost = travel_price(self._config, self._signature) * score.travel * (1 - TRAVEL_TOLERANCE / ratio)
        return max(min(cost, (score.mean_return - reference.mean_return) / 2), 0.0)


def _as_driven(jobs: Sequence[Job], episodes: Sequence[Episode | None]) -> list[Job]:
    """The steps that a failure has cut off would otherwise count as free of cost, and so help to meet a limit."""
    return [
        job.replace(max_steps=max(episode.steps, 1)) if episode and not episode.complete else job
        for job, episode in zip(jobs, episodes, strict=True)
    ]


def _reversal(one: Requirement, reference: Score) -> str | None:
    """`return >= 1.1 * reference` reads as a tenth better, and allows a tenth worse where returns are costs."""
    theirs = reference.figures.get(one.figure, 0.0)
    if one.bound != "reference" or theirs >= 0 or one.sign * (one.factor - 1) >= 0:
        return None
    return (
        f"{one} lets the agent be worse than the reference, whose {one.figure} is negative: the limit is "
        f"{one.factor * theirs:.4g} against its {theirs:.4g}. A factor on the other side of 1 asks for better."
    )
