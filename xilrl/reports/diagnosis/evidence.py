"""The stored validation drives of agent and reference, as tables."""

from typing import NamedTuple, Self

import numpy as np

from xilrl.policies.inputs import all_observations
from xilrl.protocol.episode import Episode
from xilrl.protocol.record import Floats
from xilrl.protocol.signature import Signature
from xilrl.reports.subject import Subject


class Course(NamedTuple):
    """One controller on all stored drives, one after the other. Every table has a row for each step."""

    before: Floats
    after: Floats
    """All observations, before and after the step."""
    actions: Floats
    moves: Floats
    """How the actions changed. A drive's first step has no move."""
    terms: Floats

    @classmethod
    def of(cls, signature: Signature, episodes: list[Episode], lengths: list[int]) -> Self:
        parts = []
        for episode, steps in zip(episodes, lengths, strict=True):
            seen, actions = all_observations(signature, episode)[: steps + 1], episode.applied[:steps]
            moves = np.diff(actions, axis=0, prepend=actions[:1])
            parts.append((seen[:-1], seen[1:], actions, moves, episode.terms[:steps]))
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class Evidence(NamedTuple):
    """Both drove the same scenarios, so their rows belong together. Each drive is cut to the shorter of the two."""

    signature: Signature
    agent: Course
    reference: Course
    lengths: list[int]
    """The steps of each drive."""
    knows_reference: bool
    """Whether `reference` has that controller's actions, which most rigs cannot tell."""
    agent_is_behind: bool
    """On these drives, which may be only some of the validation's."""

    @classmethod
    def of(cls, run: Subject) -> Self | None:
        pairs = [(agent.episode, reference.episode) for agent, reference in run.drives() if reference]
        if not (pairs and run.last):
            return None
        signature, lengths = run.last.policy.signature, [min(ours.steps, theirs.steps) for ours, theirs in pairs]
        agent, reference = (list(episodes) for episodes in zip(*pairs, strict=True))
        factors = signature.reward_factors(run.config.reward)
        lead = sum(float((ours.terms.sum(axis=0) - theirs.terms.sum(axis=0)) @ factors) for ours, theirs in pairs)
        courses = Course.of(signature, agent, lengths), Course.of(signature, reference, lengths)
        return cls(signature, *courses, lengths, all(episode.has_actions for episode in reference), lead < 0)

    @property
    def steps(self) -> int:
        return sum(self.lengths)

    @property
    def drive(self) -> str:
        return "the drive" if len(self.lengths) == 1 else "the drives"

    def place_of(self, observation: str) -> int:
        return [signal.name for signal in self.signature.observations].index(observation)
