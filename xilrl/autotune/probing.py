"""What a plant shows when its reference controller is disturbed."""

import logging
from typing import NamedTuple

import numpy as np

from xilrl.autotune.errors import ControlError
from xilrl.autotune.experiments import Experimenter, Trial, Trials
from xilrl.autotune.response import Response, pulse_response
from xilrl.autotune.trials import errors_in
from xilrl.learning.shaping import travel_of
from xilrl.protocol.record import Floats
from xilrl.protocol.signature import Signature

log = logging.getLogger(__name__)

_FIRST_NOISE, _LEAST_NOISE, _MOST_NOISE = 0.05, 0.003, 0.15
_NOISE_LOSS = 0.1
"""Exploration may add this share to what the reference loses against its own best steps."""
_USUAL_RESPONSE = Response(rise_steps=1, steps=30)
_NOISE_PACE = 4.0
"""The noise changes this many times as fast as the response rises. Slower noise misleads where a loop is lively."""
_SWITCHING_SHARE = 0.8
_SLOW_NOISE = 0.95


class Habits(NamedTuple):
    """Of the reference controller."""

    noise: float
    """What it tolerates, in halves of each action's range."""
    travel: float
    """How far it moves its continuous actions in a step, in per cent of their ranges."""
    switches: bool
    """Whether it only switches between fixed values, as a thermostat does."""


class Findings(NamedTuple):
    response_steps: int
    """Three quarters of the plant's answer to a pulse have passed by then."""
    ends: bool
    """Whether episodes end by themselves, in success or in failure."""
    smoothing: float
    """To explore with: the correlation of one step's noise with the next one's."""
    errors: list[ControlError]
    regret: float
    """What a step loses against the best steps, on average."""
    reference: Habits | None
    trials: list[Trial]
    """Calm ones and noisy ones."""


def probe(experimenter: Experimenter, signature: Signature, factors: Floats) -> Findings:
    def drive_calmly() -> tuple[Floats, Trials]:
        """With nothing to start from, the plant is tried all over its range."""
        base = np.tanh(experimenter.noise(_SLOW_NOISE)) * (not experimenter.has_reference)
        return base, experimenter.run(base)

    base, calm = drive_calmly()
    if experimenter.make_up_for(calm):
        base, calm = drive_calmly()
    rewards = _rewards(calm, factors)
    regret = float(np.mean((np.quantile(rewards, 0.99) - rewards).clip(min=0)))
    response = pulse_response(experimenter, signature, factors, base, calm)
    rise_steps, response_steps = response or _USUAL_RESPONSE
    if not (repeats := response is not None):
        log.warning(
            "The plant gave two different episodes for one seed, so xilrl cannot measure how it responds, and it will "
            "learn more slowly. Draw all of its randomness from `np.random.default_rng(scenario.seed)` in `reset`."
        )
    if experimenter.has_reference:
        if period := _switching_period(calm, signature):  # A pulse shifts its phase for good.
            rise_steps, response_steps = min(rise_steps, max(period // 4, 1)), min(response_steps, period)
        # A slow plant hardly answers white noise, and an agent would learn to dither from it.
        smoothing = max(1 - _NOISE_PACE / rise_steps, 0.0)
        if repeats:
            noise, noisy = _affordable_noise(experimenter, smoothing, calm, factors, regret, _most_noise(signature))
        else:
            noise = min(_FIRST_NOISE, _most_noise(signature))
            noisy = experimenter.run(noise * experimenter.noise(smoothing))
        habits = Habits(noise, _travel(calm, signature), bool(period))
    else:
        habits, noisy = None, experimenter.run(np.tanh(experimenter.noise(0.0)))
        smoothing = _SLOW_NOISE if _finds_more(rewards, _rewards(noisy, factors)) else 0.0
    trials = [*calm.values(), *noisy.values()]
    return Findings(
        response_steps=response_steps,
        ends=any(trial.episode.terminal for trial in trials),
        smoothing=smoothing,
        errors=errors_in(signature, factors, calm, noisy, repeats=repeats),
        regret=regret,
        reference=habits,
        trials=trials,
    )


def _most_noise(signature: Signature) -> float:
    """Noise that a rate limit cuts off costs little, and teaches an agent to run along that limit."""
    rates = [a.rate_limit * signature.sample_time_s / (a.high - a.low) for a in signature.actions if a.rate_limit]
    return min([_MOST_NOISE, *rates])


def _affordable_noise(
    experimenter: Experimenter, smoothing: float, calm: Trials, factors: Floats, regret: float, most: float
) -> tuple[float, Trials]:
    noise, usual = min(_FIRST_NOISE, most), _rewards(calm, factors).mean()
    for _ in range(3):
        noisy = experimenter.run(noise * experimenter.noise(smoothing))
        excess = (usual - _rewards(noisy, factors).mean()) / (_NOISE_LOSS * regret or 1e-300)
        # The loss grows about with the square of the noise.
        factor = 0.4 if _failures(noisy) > _failures(calm) else np.clip(max(excess, 1e-3) ** -0.55, 0.3, 2.5)
        tried, noise = noise, min(max(noise * float(factor), _LEAST_NOISE), most)
        if 0.75 < noise / tried < 1.33:
            break
    return noise, noisy


def _finds_more(slow: Floats, white: Floats) -> bool:
    """Whether slow noise earns rewards that white noise all but never does, as where momentum has to be built up."""
    beyond = np.quantile(white, 0.99) + 2 * np.ptp(np.quantile(white, [0.01, 0.99]))
    return bool(np.mean(slow > beyond) > 2 * np.mean(white > beyond))


def _rewards(trials: Trials, factors: Floats) -> Floats:
    """Of all steps but failures, which are counted apart."""
    rewards = [(e.terms @ factors)[: max(e.steps - (e.ending == "failed"), 1)] for e, _ in trials.values()]
    return np.concatenate(rewards)


def _failures(trials: Trials) -> int:
    return sum(trial.episode.ending == "failed" for trial in trials.values())


def _switching_period(trials: Trials, signature: Signature) -> int | None:
    """In steps, if the reference is a relay: one whose actions are discrete, or nearly always at an end."""
    columns = np.concatenate([trial.advice for trial in trials.values()]).T
    for action, advice in zip(signature.actions, columns, strict=True):
        if not action.discrete and np.isin(advice, (action.low, action.high)).mean() < _SWITCHING_SHARE:
            return None
    switched = np.concatenate([np.diff(trial.advice, axis=0).any(axis=1) for trial in trials.values()])
    return round(2 / switched.mean()) if switched.any() else None


def _travel(trials: Trials, signature: Signature) -> float:
    episodes = [episode for episode, _ in trials.values()]
    return sum(travel_of(episode, signature) for episode in episodes) / sum(episode.steps for episode in episodes)
