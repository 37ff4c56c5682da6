"""What the trainer needs from a learning algorithm."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

from xilrl.config.schema import Config
from xilrl.learning.batch import Batch
from xilrl.learning.compliance import Compliance
from xilrl.learning.outliers import COST_GAP
from xilrl.learning.parent import Parent
from xilrl.learning.screening import screen
from xilrl.learning.steering import Prices, repriced, surcharges
from xilrl.protocol.episode import Episode
from xilrl.protocol.policy import Policy
from xilrl.protocol.record import Floats, Floats32
from xilrl.protocol.signature import Signature

log = logging.getLogger(__name__)


class Learner(ABC):
    _outlier_gap = COST_GAP

    def __init__(self, config: Config, signature: Signature) -> None:
        self._config, self._seed, self._signature = config, config.seed, signature
        self._stated_factors = self._factors = signature.reward_factors(config.reward)
        self.prices: Prices = {}

    def charge(self, prices: Prices) -> None:
        """Learn from now on with these prices of the requirements."""
        self.prices = prices
        self._factors = self._stated_factors + surcharges(prices, self._config.requirements, self._signature)

    def steer(self, compliance: Sequence[Compliance], sizes: Floats) -> None:
        """`compliance` is that of the present policy, and `sizes` are those of the reward terms in a usual step."""
        self.charge(repriced(self.prices, compliance, sizes, self._signature, self._stated_factors))

    def calibrate(self, policy: Policy, compliance: Sequence[Compliance]) -> None:  # noqa: B027  # Only the twin can.
        """Say how `policy` has done on the plant, to a learner that steers by itself."""

    def weights_found(self) -> dict[str, float]:
        """Columns for `metrics.csv`: the weight that each required term has now."""
        required = {one.figure for one in self._config.requirements}
        factors = self._stated_factors + surcharges(self.prices, self._config.requirements, self._signature)
        terms = zip(self._signature.rewards, factors.tolist(), strict=True)
        return {f"weight_{t.name}": (-f if t.kind == "cost" else f) + 0.0 for t, f in terms if t.name in required}

    def screened(self, batch: Batch, cycle: int) -> tuple[Batch, int]:
        """The batch as it is fit to learn from, and how many outliers it had."""
        pieces, findings = result = screen(batch.episodes, self._signature, self._stated_factors, self._outlier_gap)
        for finding in findings:
            log.warning("Cycle %d: %s.", cycle, finding)
        # An episode that has lost steps is out of step with its repeats.
        rows = zip(batch.episodes, batch.scenarios, pieces, strict=True)
        scenarios = [same if piece.steps == whole.steps else None for whole, same, some in rows for piece in some]
        return Batch(result.episodes, scenarios), sum(finding.steps for finding in findings)

    @abstractmethod
    def policy(self) -> Policy: ...

    def explorer(self) -> Policy:
        """The policy for the training episodes."""
        return self.policy()

    def practise(self, cycle: int) -> None:  # noqa: B027  # Only off-policy learners can.
        """Learn from earlier episodes while the minions collect this cycle's."""

    @abstractmethod
    def learn(self, batch: Batch, cycle: int) -> Mapping[str, float | None]:
        """Improve the policy. Returns columns for `metrics.csv`, `entropy` among them."""

    def travelled(self, ratio: float) -> None:  # noqa: B027  # Only PPO steers its travel.
        """The policy has moved its actuators `ratio` times as far as it should at most, in a validation."""

    @abstractmethod
    def state(self) -> dict[str, Floats32]: ...

    @abstractmethod
    def restore(self, state: dict[str, Floats32]) -> None:
        """Go on exactly where `state` was taken. It holds no episodes."""

    def remember(self, episodes: Sequence[Episode], first_step: int) -> None:  # noqa: B027  # Only off-policy ones do.
        """Take back an earlier cycle's episodes, before which `first_step` steps had been collected."""

    @abstractmethod
    def adopt(self, parent: Parent) -> None:
        """Start a new stage from the parent's networks, with a fresh optimiser. A critic comes along if it fits."""
