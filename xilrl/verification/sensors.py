"""Each sensor stuck, offset and noisy, and what the range flag makes of that and of sound sensors."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal, Self, cast, get_args

import numpy as np

from xilrl.plants.plant import Plant, Step, Values
from xilrl.plants.values import checked
from xilrl.policies.coverage import Region
from xilrl.protocol.episode import Episode
from xilrl.protocol.job import Scenario
from xilrl.protocol.record import Floats, Record
from xilrl.protocol.signature import Signature
from xilrl.runs.score import episode_return
from xilrl.verification.margins import Loop, finished

OFFSET, NOISE = 0.1, 0.02
"""Of the signal's range. The noise is a standard deviation."""
ONSET = 0.25
"""Of the episode."""

Kind = Literal["stuck", "reads high", "reads low", "noisy"]


class SensorFault(Record):
    sensor: str
    kind: Kind
    scenarios: int
    failures: int
    mean_return: float | None
    sound_return: float | None
    """Both over the scenarios that finished with the fault."""
    caught: int
    """The scenarios in which it took an input out of the trained region that was inside with sound sensors."""


class RangeFlag(Record):
    """With sound sensors, under the agent."""

    recorded: bool
    """Whether the run has recorded what it covered. If not, the declared ranges stand in."""
    share: float
    """Of the steps."""
    scenarios: int
    """That raise it at all."""
    by_signal: dict[str, float]
    """The share of the steps, for those that ever raise it."""

    @classmethod
    def of(cls, signature: Signature, region: Region, episodes: Sequence[Episode], *, recorded: bool) -> Self:
        each = [region.outside(episode.observations[:-1]) for episode in episodes]
        outside = np.concatenate(each)
        shares = zip(signature.measured, outside.mean(axis=0), strict=True)
        return cls(
            recorded=recorded,
            share=outside.any(axis=1).mean(),
            scenarios=sum(bool(cells.any()) for cells in each),
            by_signal={signal.name: share for signal, share in shares if share},
        )


def sensor_faults(loop: Loop, count: int, region: Region, factors: Floats) -> Iterator[SensorFault]:
    """On the first `count` of the jobs that `loop` finishes."""
    sound = [(job, one) for job, one in zip(loop.jobs, loop.nominal, strict=True) if one and one.complete][:count]
    for column, signal in enumerate(loop.signature.of_plant.measured if sound else ()):
        for kind in get_args(Kind):
            returns, caught = [], 0
            for job, nominal in sound:
                faulty = _Faulty(loop.plant, column, kind, float(np.ptp(signal.range)), int(ONSET * nominal.steps))
                episode = loop.driven(cast(Plant, faulty), job)
                if episode:
                    ours, theirs = (region.outside(one.observations[:-1]) for one in (episode, nominal))
                    caught += bool((ours[: len(theirs)] & ~theirs[: len(ours)]).any())
                if episode and finished(episode):
                    judged = _truly(loop.signature, episode, np.array(faulty.true), column)
                    returns.append([episode_return(one, factors) for one in (judged, nominal)])
            with_fault, without = np.mean(returns, axis=0) if returns else (None, None)
            yield SensorFault(
                sensor=signal.name,
                kind=kind,
                scenarios=len(sound),
                failures=len(sound) - len(returns),
                mean_return=with_fault,
                sound_return=without,
                caught=caught,
            )


def _truly(signature: Signature, episode: Episode, true: Floats, column: int) -> Episode:
    """A reward term that is taken of an observation would believe the sensor."""
    from xilrl.policies.controller import Decisions  # Reading a result must not wait for numba.
    from xilrl.policies.terms import episode_of

    observations, sources = episode.observations.copy(), np.array([term.source for term in signature.rewards])
    observations[:, column] = true
    applied, rest = episode.applied, episode.model_dump(include={"present", "ending", "plant_s", "wall_s"})
    decisions = Decisions(applied, episode.distribution, episode.sampled, applied, applied)
    anew = episode_of(signature, observations, episode.terms[:, sources == "plant"], decisions, **rest)
    return episode.replace(terms=np.where(sources == "correction", episode.terms, anew.terms))


class _Faulty:
    """A plant with one sensor that goes wrong at step `onset`."""

    def __init__(self, plant: Plant, column: int, kind: Kind, size: float, onset: int) -> None:
        self._plant, self._column, self._kind, self._size, self._onset = plant, column, kind, size, onset
        self.true: list[float] = []

    def __getattr__(self, name: str) -> Any:
        return getattr(self._plant, name)

    def reset(self, scenario: Scenario) -> Values:
        self._noise = np.random.default_rng([scenario.seed, 9])
        self.true.clear()
        return self._read(self._plant.reset(scenario))

    def step(self, action: Floats) -> Step:
        step = Step(*self._plant.step(action))
        return step if step.ending == "interrupted" else step._replace(observations=self._read(step.observations))

    def _read(self, observations: Values) -> Floats:
        values = checked(observations, self._plant.signature.measured, "observation").copy()
        self.true.append(values[self._column])
        if len(self.true) > self._onset:
            if self._kind == "stuck":
                values[self._column] = self.true[self._onset]
            elif self._kind == "noisy":
                values[self._column] += NOISE * self._size * self._noise.standard_normal()
            else:
                values[self._column] += OFFSET * self._size * (1 if self._kind == "reads high" else -1)
        return values
