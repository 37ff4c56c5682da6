"""The extra dead time and the gain error that a loop survives. docs/verify.md says what that means."""

from collections.abc import Callable, Sequence
from functools import cached_property
from statistics import fmean
from typing import Literal

import numpy as np

from xilrl.errors import XilrlError
from xilrl.plants.gap import ActionGap, Gap
from xilrl.plants.plant import Plant
from xilrl.plants.watchdog import PlantHungError
from xilrl.protocol.episode import Episode
from xilrl.protocol.job import Job
from xilrl.protocol.policy import Policy
from xilrl.protocol.record import Floats, Record
from xilrl.protocol.signature import Signature
from xilrl.runs.score import episode_return
from xilrl.verification.manual_mode import in_manual
from xilrl.verification.oscillation import oscillating_steps

DELAYS = (
    0.1,
    0.2,
    0.3,
    0.4,
    0.5,
    0.6,
    0.8,
    1,
    1.25,
    1.5,
    2,
    2.5,
    3,
    4,
    5,
    6,
    8,
    10,
    12,
    14,
    16,
    20,
    25,
    32,
    40,
    50,
    64,
)
"""In steps."""
HIGHER_GAINS, LOWER_GAINS = (1.1, 1.2, 1.35, 1.5, 1.75, 2, 2.5, 3), (0.9, 0.8, 0.65, 0.5)
OSCILLATING_SHARE = 0.1
"""Of the time, from which on a loop counts as oscillating."""

_DELAYS_IN_AN_EPISODE = 8  # A longer dead time leaves an oscillation no time to show.

Drive = Callable[[Plant, Job], Episode]
Loss = Literal["fails", "oscillates", "loses half its benefit"]


class Probe(Record):
    """The loop with one dead time, or one gain."""

    value: float
    mean_return: float | None
    """None where an episode that it otherwise finishes has failed."""
    oscillating: float
    """The share of the time."""
    loss: Loss | None = None
    scenario: int = 0
    """The number of the job that shows it best."""


class Margin(Record):
    survived: float
    """The furthest value up to which all that were tried were survived."""
    lost: Probe | None
    """The next one. None where the search came to its end, so that the true margin is larger."""
    probes: tuple[Probe, ...]


class Loop:
    """A plant under a policy or, for None, under its reference. Each job is driven first as it is."""

    def __init__(
        self,
        plant: Plant,
        jobs: Sequence[Job],
        drive: Drive,
        policy: Policy | None,
        signature: Signature,
        factors: Floats,
    ) -> None:
        """`signature` is that of the episodes which `drive` gives, and `factors` weigh its reward terms."""
        self.plant, self.signature, self._drive, self._factors = plant, signature, drive, factors
        self.jobs = [job.replace(policy=policy) for job in jobs]
        self.steps = 0
        """That all measurements have taken so far."""
        self.nominal = [self.driven(plant, job) for job in self.jobs]

    def delay_margin(self) -> Margin:
        """In steps, on all actions at once."""
        longest = fmean([episode.steps for episode in self.nominal if episode] or [0]) / _DELAYS_IN_AN_EPISODE
        whole = any(action.discrete for action in self.signature.actions)
        delays = [delay for delay in DELAYS if delay <= max(longest, 1) and not (whole and delay % 1)]
        return _search(0.0, delays, lambda delay: self._probe(delay, self.episodes(delay_steps=delay)))

    def gain_margins(self) -> tuple[Margin, Margin] | None:
        """The lowest and the highest factor on all continuous actions at once. None without any."""
        if all(action.discrete for action in self.signature.actions):
            return None
        low, high = (
            _search(1.0, gains, lambda gain: self._probe(gain, self.episodes(gain=gain)))
            for gains in (LOWER_GAINS, HIGHER_GAINS)
        )
        return low, high

    def episodes(self, delay_steps: float = 0.0, gain: float = 1.0) -> list[Episode | None]:
        return [self.episode(number, delay_steps, gain) for number in range(len(self.jobs))]

    def episode(self, number: int, delay_steps: float = 0.0, gain: float = 1.0) -> Episode | None:
        """The gain scales an action's movement around its operating point, which is its median."""
        from xilrl.plants.imperfect import Imperfect  # Reading a result must not wait for numba.

        if (nominal := self.nominal[number]) is None:
            return None
        delayed = ActionGap(dead_time_s=delay_steps * self.signature.sample_time_s)
        actions = {
            action.name: delayed if action.discrete else delayed.replace(gain=gain, pivot=point)
            for action, point in zip(self.signature.actions, np.median(nominal.applied, axis=0).tolist(), strict=True)
        }
        return self.driven(Imperfect(self.plant, Gap(actions=actions)), self.jobs[number])

    def driven(self, plant: Plant, job: Job) -> Episode | None:
        episode = attempt(self._drive, plant, job)
        self.steps += episode.steps if episode else 0
        return episode

    def mean_return(self, episodes: Sequence[Episode | None]) -> float | None:
        """Over the jobs that the nominal loop finishes. None if one of those has failed."""
        counted = [episode for episode, nominal in zip(episodes, self.nominal, strict=True) if finished(nominal)]
        returns = [episode_return(episode, self._factors) for episode in counted if episode and episode.complete]
        return fmean(returns) if returns and len(returns) == len(counted) else None

    @cached_property
    def least_return(self) -> float | None:
        """Half way to that with the actuators left where they start, if the plant bears that and it is worse.

        At their operating point they would know the scenario, and do nearly as well as a slow controller.
        """
        episodes = [
            self.driven(in_manual(self.plant, one.present[None]), job) if one and one.present is not None else None
            for job, one in zip(self.jobs, self.nominal, strict=True)
        ]
        held, own = self.mean_return(episodes), self.mean_return(self.nominal)
        return (held + own) / 2 if held is not None and own is not None and held < own else None

    def _probe(self, value: float, episodes: Sequence[Episode | None]) -> Probe:
        pairs = list(zip(episodes, self.nominal, strict=True))
        counts = [
            oscillating_steps(self.signature, ours.applied, nominal.applied) if ours and nominal else 0
            for ours, nominal in pairs
        ]
        share, result = sum(counts) / max(sum(one.steps for one in episodes if one), 1), self.mean_return(episodes)
        probe = Probe(value=value, mean_return=result, oscillating=share, scenario=int(np.argmax(counts)))
        if sum(map(finished, episodes)) < max(sum(map(finished, self.nominal)), 1):
            new = [finished(nominal) and not finished(ours) for ours, nominal in pairs]
            return probe.replace(loss="fails", scenario=int(np.argmax(new)))
        if share >= OSCILLATING_SHARE:
            return probe.replace(loss="oscillates")
        if result is not None and self.least_return is not None and result < self.least_return:
            return probe.replace(loss="loses half its benefit")
        return probe


def attempt(drive: Drive, plant: Plant, job: Job) -> Episode | None:
    """None where the plant raises, as a solver may when the loop has left the model's range."""
    try:
        episode = drive(plant, job)
    except PlantHungError:
        raise
    except XilrlError:
        return None
    return episode if episode.steps else None


def finished(episode: Episode | None) -> bool:
    return episode is not None and episode.complete


def _search(start: float, values: Sequence[float], probe: Callable[[float], Probe]) -> Margin:
    """Outwards, because a loop may be stable again further on: in strides, and then by bisection."""
    probes: dict[int, Probe] = {}
    survived, lost, stride = -1, len(values), 4 if len(values) > 8 else 2
    while lost - survived > 1:
        place = min(survived + stride, lost - 1) if lost == len(values) else (survived + lost) // 2
        probes[place] = probe(values[place])
        survived, lost = (survived, place) if probes[place].loss else (place, lost)
    tried = [probes[place] for place in sorted(probes)]
    return Margin(survived=values[survived] if survived >= 0 else start, lost=probes.get(lost), probes=tried)
