"""The twin: recorded episodes in, made-up episodes of any policy out."""

from collections.abc import Mapping, Sequence
from itertools import chain

import numpy as np
import torch

from xilrl.config.schema import TwinSettings
from xilrl.learning.batch import Batch
from xilrl.learning.screening import screen
from xilrl.learning.twin.features import describe_all, log_of, width
from xilrl.learning.twin.regression import fit_ensemble
from xilrl.learning.twin.rollout import GOES_ON, Model, Rollout, drive_again
from xilrl.policies.controller import Controller, Decisions, plan_controller, plan_decisions
from xilrl.policies.inputs import all_observations
from xilrl.policies.smoothing import shaped
from xilrl.policies.terms import episode_of
from xilrl.protocol.episode import Ending, Episode
from xilrl.protocol.job import Exploration
from xilrl.protocol.policy import Policy
from xilrl.protocol.record import Floats, Floats32
from xilrl.protocol.signature import Signature

_REPEATS = 2  # Of each rollout, so that PPO can tell the agent's effect from the scenario's.
_BLAMED_STEPS = 10  # An early end is laid to this many steps before it, or there would be too few examples.


class Twin:
    def __init__(
        self,
        signature: Signature,
        settings: TwinSettings,
        own: Sequence[Episode],
        inherited: Sequence[Episode],
        generator: torch.Generator,
        weights: Mapping[str, float] = {},
    ) -> None:
        """`inherited` episodes may be of a plant that differs. They help the fit, and are never driven again."""
        self._signature, self._settings = signature, settings
        # The twin fits every term, also one that has no weight.
        factors = signature.reward_factors(
            {term.name: weights.get(term.name, term.weight) or 1.0 for term in signature.rewards}
        )
        # The stage before may have lacked the travel term, which comes last and is not fitted.
        inherited = [
            e.replace(terms=np.pad(e.terms, [(0, 0), (0, len(factors) - e.terms.shape[1])])) for e in inherited
        ]
        pieces = screen([*own, *inherited], signature, factors).pieces
        own, inherited = ([*chain(*part)] for part in (pieces[: len(own)], pieces[len(own) :]))
        episodes, history = [*own, *inherited], settings.history
        self._logs = [log_of(episode, history) for episode in own]
        self._own, self._observed = own, [all_observations(signature, episode) for episode in own]
        self._starts = np.cumsum([0, *(episode.steps for episode in own)])
        # A term of an observation follows from the predicted signals. Its fit only tells where those are in doubt.
        signals = {signal.name for signal in signature.observations}
        self._fitted = np.array([term.source == "plant" or term.of in signals for term in signature.rewards])
        self._reported = np.array([term.source == "plant" for term in signature.rewards])[self._fitted]
        self._signs = np.array([1.0 if term.kind == "cost" else -1.0 for term in signature.rewards])[self._fitted]
        self._endings: list[Ending] = sorted({episode.ending for episode in episodes if episode.terminal})

        logs = chain(self._logs, (log_of(episode, history) for episode in inherited))
        features = np.concatenate([self._features(log, inherited=n >= len(own)) for n, log in enumerate(logs)])
        observations = np.concatenate([episode.observations for episode in episodes])
        responses = [i for i, s in enumerate(signature.measured) if s.name not in (settings.disturbances or ())]
        answers = features.shape[1] - 1 - len(signature.measured) + np.array(responses)
        questions = features.copy()
        questions[:, answers] = 0
        costs = np.concatenate([episode.terms[:, self._fitted] for episode in episodes]) * self._signs
        typical_cost = np.maximum(np.abs(costs).mean(axis=0), np.finfo(float).tiny)
        # Far above its typical size a cost is fitted by its logarithm, so that its residuals are factors.
        levels = np.arcsinh(costs / typical_cost).astype(np.float32)
        chances = np.concatenate([self._chances(episode) for episode in episodes])

        updates = settings.fit_updates
        dynamics = fit_ensemble(questions, features[:, answers], chances[:, :0], updates, generator, whiten=False)
        reward_heads = fit_ensemble(features, levels, chances, updates, generator, whiten=True)
        self._dynamics = dynamics
        self._cost_residuals = np.ascontiguousarray(reward_heads.residuals.transpose(1, 0, 2))
        self._model = Model(
            responses=np.array(responses, np.int64),
            low=observations.min(axis=0),
            high=observations.max(axis=0),
            reward_heads=reward_heads.members,
            typical_cost=typical_cost,
            least_cost=costs.min(axis=0),
            uncertainty_penalty=settings.caution,
        )
        self.steps = len(features)
        left, whole = reward_heads.residuals.var(axis=1).mean(axis=0).sum(), levels.var(axis=0).sum()
        self.unexplained = float(left / max(whole, 1e-12))
        """The share of the reward terms' variance that the fit leaves."""

    def batch(self, policy: Policy, steps: int, rng: np.random.Generator, pairs: Exploration | None = None) -> Batch:
        """Exploring episodes of `policy`, each from a random recorded moment. With `pairs`, repeats are mirrored."""
        batch, controller = Batch([], []), plan_controller(self._signature, policy)
        while steps > 0:
            start = int(rng.integers(self._starts[-1]))
            seed = rng.integers(2**32) if pairs else None
            for repeat in range(_REPEATS):
                noise = pairs.replace(mirrored=bool(repeat % 2)) if pairs else Exploration()
                draws = np.random.default_rng(seed) if pairs else rng
                batch.episodes.append(self._episode(policy, controller, start, draws, noise))
                batch.scenarios.append(start)
                steps -= batch.episodes[-1].steps
        return batch

    def rehearsal(self, policy: Policy, steps: int) -> list[Episode]:
        """About `steps` steps without exploration, from starts and with draws that are the same for every policy."""
        controller, count = plan_controller(self._signature, policy), -(-steps // self._settings.horizon)
        starts = np.linspace(0, self._starts[-1], count, endpoint=False, dtype=int).tolist()
        return [self._episode(policy, controller, s, np.random.default_rng(s), None) for s in starts]

    def _episode(
        self, policy: Policy, controller: Controller, start: int, rng: np.random.Generator, noise: Exploration | None
    ) -> Episode:
        """`start` counts through the steps of all own episodes."""
        number, history = int(np.searchsorted(self._starts, start, side="right")) - 1, self._settings.history
        first, end = start - self._starts[number], min(start + self._settings.horizon, self._starts[number + 1])
        # Each rollout follows one member, so that the agent cannot rely on the errors of any.
        member = start % len(self._dynamics.members)
        rollout = Rollout(
            log=self._logs[number][first : first + end - start + history].copy(),
            dynamics=self._dynamics.members[member],
            residuals=self._dynamics.residuals[member, start:end],
            cost_residuals=self._cost_residuals[start:end],
            uniform_draws=rng.random(end - start),
            costs=np.empty((end - start, len(self._signs))),
            penalties=np.empty((end - start, len(self._signs))),
        )
        draws = rng.standard_normal((end - start, len(controller.action)))
        decisions = plan_decisions(policy, shaped(draws, noise) if noise else np.zeros_like(draws))
        sums = np.empty((2, len(self._signs) + len(self._endings)))
        # The controller goes on from what it would have remembered there.
        recorded = self._own[number]
        present = recorded.applied[first - 1] if first else recorded.present
        memory = self._observed[number][first - 1] if first else recorded.memory
        controller.action[:] = present = recorded.applied[0] if present is None else present
        controller.observed[1] = 0 if memory is None else memory
        controller = controller._replace(resumes=memory is not None)
        steps, ended = drive_again(self._model, rollout, controller, decisions, sums)
        ending = "truncated" if ended == GOES_ON else self._endings[ended]
        decisions = Decisions(*(table[:steps] for table in decisions))
        episode = episode_of(
            self._signature,
            rollout.log[history - 1 : history + steps, : len(self._model.low)],
            (rollout.costs[:steps] * self._signs)[:, self._reported],
            decisions,
            present=present,
            memory=memory,
            ending=ending,
            plant_s=0,
            wall_s=0,
        )
        episode.terms[:, self._fitted] += rollout.penalties[:steps] * self._signs
        return episode

    def _features(self, log: Floats, *, inherited: bool) -> Floats32:
        """The last column tells inherited steps apart. A rollout never writes it, so there it is 0."""
        observations, history = len(self._signature.measured), self._settings.history
        columns = width(observations, len(self._signature.actions), history) + 1
        features = np.empty((len(log) - history, columns), np.float32)
        describe_all(log, observations, features)
        features[:, -1] = inherited
        return features

    def _chances(self, episode: Episode) -> Floats32:
        chances = np.zeros((episode.steps, len(self._endings)), np.float32)
        if episode.terminal:
            chances[-_BLAMED_STEPS:, self._endings.index(episode.ending)] = 1 / _BLAMED_STEPS
        return chances
