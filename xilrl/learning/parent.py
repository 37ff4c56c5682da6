"""The agent that a new stage starts from, and whether its critic comes along."""

from collections.abc import Mapping
from typing import Protocol

from xilrl.config.schema import Config, OffPolicy
from xilrl.protocol.policy import Policy
from xilrl.protocol.record import Floats32


class Parent(Protocol):
    """What a learner needs of a checkpoint."""

    @property
    def algorithm(self) -> str: ...

    @property
    def policy(self) -> Policy: ...

    @property
    def learner(self) -> Mapping[str, Floats32]: ...


def critic_fits(parent: Parent, config: Config) -> bool:
    settings = config.algorithm
    if isinstance(settings, OffPolicy):
        return list(parent.learner.get("critic_shape", [])) == [settings.critics, *settings.critic_hidden]
    return parent.algorithm == "ppo"


def critic_only_cycles(parent: Parent, config: Config) -> int:
    """Unless the config says otherwise, the actor waits only for a critic that is new."""
    cycles = config.algorithm.critic_first_cycles
    return (0 if critic_fits(parent, config) else 5) if cycles is None else cycles
