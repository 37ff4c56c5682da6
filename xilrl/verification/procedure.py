"""A whole verification, and how much effort each part gets."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np

from xilrl.config.requirements import Requirement
from xilrl.errors import XilrlError
from xilrl.master.schedule import VERIFICATION_SEED
from xilrl.protocol.episode import Episode
from xilrl.protocol.policy import Policy
from xilrl.runs.checkpoint import Checkpoint
from xilrl.verification.criteria import Robustness, checks
from xilrl.verification.estimates import Estimate, Failures
from xilrl.verification.limit_cycles import limit_cycles
from xilrl.verification.margins import Loop
from xilrl.verification.result import Verification
from xilrl.verification.scenarios import RETURN, Conditions, Model, Outcome, Trial
from xilrl.verification.search import search
from xilrl.verification.sensors import RangeFlag, sensor_faults

_MOST_STEPS = 1_000_000
_BEATS_REFERENCE = Requirement(figure=RETURN, side=">=", bound="reference")


class Effort(NamedTuple):
    """In scenarios."""

    drawn: int
    searched: int
    margins: int
    sensors: int

    @classmethod
    def of(cls, model: Model, trained_steps: int, drawn: int | None = None) -> Self:
        """The steps that training was given tell what the plant can afford, and do so on any machine alike."""
        steps = model.schedule.drawn_job(None, VERIFICATION_SEED).max_steps
        episodes, sensors = min(trained_steps, _MOST_STEPS) / steps, len(model.policy.signature.of_plant.measured)

        def share(part: float, least: int, most: int) -> int:
            return min(max(round(part * episodes), least), most)

        margins = share(0.005, 2, 12)
        return cls(drawn or share(0.15, 20, 200), share(0.1, 10, 100), margins, share(0.025 / sensors, 1, margins))


class Exhibits(NamedTuple):
    """Episodes for the page to draw, by "agent" and "reference"."""

    worst: Trial
    delayed: dict[str, dict[float, Episode]]
    """By dead time: none, the longest survived and the next."""
    limit_cycles: dict[str, Episode]


def verified(
    model: Model,
    checkpoint: Checkpoint,
    requirements: Sequence[Requirement],
    effort: Effort,
    *,
    plant: str,
    caveats: Sequence[str],
    tell: Callable[[str], None],
) -> tuple[Verification, Exhibits]:
    """`tell` hears what is about to be done."""
    tell(f"Driving {effort.drawn} new scenarios")
    trials = _drawn_trials(model, effort.drawn)
    tell("Searching for the worst scenario")
    worst = search(model, trials, effort.searched)
    exhibits = Exhibits(model.trial(worst.conditions, traces=True), {}, {})

    tell("Measuring the agent's margins")
    loop, reference = _loop(model, model.policy, effort), None
    agent = _robustness(model, loop, [trial.agent for trial in trials], "agent", exhibits)
    if theirs := [trial.reference for trial in trials if trial.reference]:
        tell("Measuring the reference's margins")
        reference = _robustness(model, _loop(model, None, effort), theirs, "reference", exhibits)

    tell("Trying sensor faults")
    signature, episodes = model.policy.signature, [trial.agent.episode for trial in trials if trial.agent.episode]
    region, estimates = checkpoint.coverage.region(signature), [Estimate.of(one, trials) for one in requirements]
    mean_return = Estimate.of(_BEATS_REFERENCE, trials)
    judged = list(checks(estimates, mean_return, agent, reference, len(trials)))
    result = Verification(
        passed=all(check.passed is not False for check in judged),
        cycle=checkpoint.progress.cycle,
        policy=checkpoint.policy.hash,
        plant=plant,
        delay_margin_steps={"agent": agent.delay.survived, "reference": reference and reference.delay.survived},
        checks=judged,
        caveats=[*caveats, *_caveats(trials)],
        scenarios=len(trials),
        margin_scenarios=effort.margins,
        requirements=estimates,
        mean_return=mean_return,
        worst=worst,
        agent=agent,
        reference=reference,
        sensor_faults=list(sensor_faults(loop, effort.sensors, region, model.factors)),
        range_flag=RangeFlag.of(signature, region, episodes, recorded=bool(checkpoint.coverage.met)),
    )
    return result, exhibits


def _drawn_trials(model: Model, count: int) -> list[Trial]:
    seeds = range(VERIFICATION_SEED, VERIFICATION_SEED + count)
    trials = [model.trial(Conditions.drawn(model.schedule, seed)) for seed in seeds]
    if not any(trial.agent.episode for trial in trials):
        job = trials[0].agent.job
        episode = model.drive(model.variants.plant(job.scenario.variation), job)  # For the plant's own error.
        raise XilrlError(f"the plant's episodes end before their first step: {episode.cause}")
    return trials


def _loop(model: Model, policy: Policy | None, effort: Effort) -> Loop:
    """On the plant as its config states it, so that a margin has one meaning."""
    seeds = range(VERIFICATION_SEED, VERIFICATION_SEED + effort.margins)
    jobs = [Conditions(seed=seed, drive_seed=seed).job(model.schedule, policy) for seed in seeds]
    return Loop(model.variants.plant({}), jobs, model.drive, policy, model.policy.signature, model.factors)


def _robustness(model: Model, loop: Loop, outcomes: Sequence[Outcome], who: str, exhibits: Exhibits) -> Robustness:
    delay, gains = loop.delay_margin(), loop.gain_margins()
    number, delays = (delay.lost.scenario, [delay.lost.value]) if delay.lost else (0, [])
    shown = {steps: loop.episode(number, steps) for steps in sorted({0.0, delay.survived, *delays})}
    exhibits.delayed[who] = {steps: episode for steps, episode in shown.items() if episode}
    cycles = limit_cycles(model, outcomes)
    for job, episode, _ in outcomes if cycles else ():
        if episode and job.scenario.seed == cycles[0].scenario:
            exhibits.limit_cycles[who] = episode
    return Robustness(failures=Failures.of(outcomes), delay=delay, gains=gains, limit_cycles=gains and cycles)


def _caveats(trials: Sequence[Trial]) -> Iterator[str]:
    first, *others = (trial.agent.episode.observations for trial in trials if trial.agent.episode)
    if others and all(np.array_equal(first, other) for other in others):
        yield (
            "All scenarios are one and the same, so training has seen it and the bounds mean nothing. "
            "Let the plant draw from `scenario.seed`, or give the config `[vary]`."
        )
    if not trials[0].reference:
        yield "The plant has no reference controller, so the dead time is measured and not judged."
