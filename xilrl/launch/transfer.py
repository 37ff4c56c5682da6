"""Starting a stage from another run's checkpoint."""

from collections.abc import Mapping
from typing import NamedTuple

from xilrl.config.loading import Overrides
from xilrl.config.schema import Config, Ppo
from xilrl.errors import XilrlError
from xilrl.master.memory import newest_answers
from xilrl.protocol.signature import Signature
from xilrl.runs.checkpoint import Checkpoint
from xilrl.runs.episodes import EpisodeStore
from xilrl.runs.folder import Run
from xilrl.runs.inheritance import Inheritance, describe_inheritance
from xilrl.runs.lineage import bequest


class Transfer(NamedTuple):
    start: Checkpoint
    """The parent's, with the exploration that the new stage begins with."""
    inheritance: Inheritance
    files: dict[str, bytes]
    """For the new run's folder."""


def plan_transfer(
    origin: Run, parent: Checkpoint, config: Config, signature: Signature, overrides: Overrides
) -> Transfer:
    _check_network(config, parent)
    before, start = origin.config(), parent
    if std := _new_std(before, config, overrides):
        from xilrl.policies.conversion import with_exploration

        start = parent.replace(policy=with_exploration(parent.policy, std))
    episodes = _episodes(origin, config) if _reusable(before, parent.policy.signature, config, signature) else {}
    inheritance = describe_inheritance(
        parent, before, config, signature, explores_anew=bool(std), episodes=len(episodes)
    )
    return Transfer(start, inheritance, bequest(origin, parent) | episodes)


def sets_initial_std(overrides: Overrides) -> bool:
    """By its dotted key, or within a table."""
    return any(
        sets_initial_std(value) if isinstance(value, Mapping) else key.rpartition(".")[2] == "initial_std"
        for key, value in overrides.items()
    )


def _check_network(config: Config, parent: Checkpoint) -> None:
    theirs = {
        "hidden": [len(layer.bias) for layer in parent.policy.layers[:-1]],
        "activation": parent.policy.activation,
    }
    for key, value in theirs.items():
        if getattr(config.algorithm, key) != value:
            raise XilrlError(f"the checkpoint in --from needs algorithm.{key} = {value!r}")


def _new_std(before: Config, after: Config, overrides: Overrides) -> float | None:
    """What the parent has learned about exploring is kept, unless the user asks for an `initial_std` of their own."""
    old, new = before.algorithm, after.algorithm
    if not (isinstance(old, Ppo) and isinstance(new, Ppo)):
        return None
    edited = "initial_std" in new.model_fields_set and new.initial_std != old.initial_std
    return new.initial_std if edited or sets_initial_std(overrides) else None


def _reusable(before: Config, old: Signature, after: Config, new: Signature) -> bool:
    """Whether a twin of the new stage can learn from the parent's episodes."""

    def columns(signature: Signature) -> list[list[str]]:
        parts = signature.measured, signature.actions, signature.of_plant.rewards
        return [[item.name for item in part] for part in parts]

    return after.uses_twin and after.twin.inherit and before.stage == after.stage and columns(old) == columns(new)


def _episodes(origin: Run, config: Config) -> dict[str, bytes]:
    """Copies, so that the parent's folder may go. Their names count arrivals, as in any store."""
    stores = EpisodeStore(origin.episode_folder), EpisodeStore(origin.inherited_folder)
    paths = [path for path, _ in newest_answers(stores, config.twin.memory_steps)]
    return {
        f"{origin.inherited_folder.name}/{arrival:08d}_{path.name.partition('_')[2]}": path.read_bytes()
        for arrival, path in enumerate(reversed(paths), 1)
    }
