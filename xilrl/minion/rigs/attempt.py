"""One job on a rig: its limits, its recording and its time."""

from collections.abc import Callable

from xilrl.minion.rigs.safety import ActionLimits
from xilrl.minion.rigs.take import Take
from xilrl.minion.rigs.watch import Watch
from xilrl.policies.controller import plan_decisions
from xilrl.policies.exploration import white_noise
from xilrl.policies.smoothing import smoothed
from xilrl.protocol.job import Job
from xilrl.protocol.timing import RigTime

Meter = Callable[[RigTime], None]
"""Is told the rig's time that a job has taken so far, as often as once in a step. It must not block.

While a plant's call has not returned, that comes from another thread.
"""


class Attempt:
    def __init__(
        self, job: Job, limits: ActionLimits, watch: Watch, sample_time_s: float, meter: Meter = lambda spent: None
    ) -> None:
        self.job, self.limits, self.spent = job, limits, RigTime()
        self.upkeep_s = 0.0
        """The part of its reset time that the next episode will not need again."""
        self._sample_time_s, self._meter = sample_time_s, meter
        self._purpose = "training_s" if job.scenario.purpose == "train" else "validation_s"
        self._samples = {"reset_s": 0.0, self._purpose: 0.0}
        # Only later samples show whether the last ones came from a frozen sensor. They may cost about 1 % more.
        overtime = min(watch.longest_wait - 1, max(job.max_steps // 100, 2)) * (job.scenario.purpose == "train")
        noise = smoothed(white_noise(job.scenario, job.max_steps + overtime, len(limits.low)), limits.smoothing)
        self.take = Take(watch, plan_decisions(job.policy, noise), self.count_steps)

    def count_steps(self, samples: float) -> None:
        self._count(self._purpose, samples)

    def count_reset(self, samples: float) -> None:
        """For all that brings the rig to an episode's start, or back from its end."""
        self._count("reset_s", samples)

    def book(self, **seconds: float) -> None:
        self.spent = self.spent.model_copy(update=seconds)
        self._meter(self.spent)

    def _count(self, purpose: str, samples: float) -> None:
        self._samples[purpose] += samples
        self.book(**{purpose: self._samples[purpose] * self._sample_time_s})
