"""What a new stage takes over from the checkpoint that it starts from."""

from collections.abc import Iterator, Sequence
from typing import Any

from xilrl.config.schema import Config, OffPolicy
from xilrl.learning.parent import critic_fits
from xilrl.protocol.record import Record
from xilrl.protocol.signals import Action, Observation
from xilrl.protocol.signature import Signature
from xilrl.runs.checkpoint import Checkpoint

_NOT_ABOUT_LEARNING = {
    "signature": True,
    "pretrain": True,
    "checkpoints": True,
    "fleet": True,
    "algorithm": {"compile", "autotune"},
}


class Inheritance(Record):
    """In words, for people."""

    kept: tuple[str, ...]
    reset: tuple[str, ...]
    changed: tuple[str, ...]


def describe_inheritance(
    parent: Checkpoint, before: Config, after: Config, signature: Signature, *, explores_anew: bool, episodes: int
) -> Inheritance:
    """`episodes` is how many of the parent's come along."""
    parts = {
        "actor": True,
        "critic": critic_fits(parent, after),
        "exploration": parent.algorithm == after.algorithm.name == "ppo" and not (explores_anew or after.uses_twin),
        "optimiser": False,
        "counters and best return": False,
    }
    if episodes:
        parts[f"{episodes} stored episodes"] = True
    if isinstance(after.algorithm, OffPolicy):
        parts["replay buffer"] = False
    return Inheritance(
        kept=tuple(part for part, kept in parts.items() if kept),
        reset=tuple(part for part, kept in parts.items() if not kept),
        changed=(*_signature_changes(parent.policy.signature, signature), *_config_changes(before, after)),
    )


def _signature_changes(old: Signature, new: Signature) -> Iterator[str]:
    yield from _signal_changes("observations", old.observations, new.observations)
    yield from _signal_changes("actions", old.actions, new.actions)
    if any(bound not in new.bounds for bound in old.bounds) or any(bound not in old.bounds for bound in new.bounds):
        yield "the bounds on the actions"


def _signal_changes(
    kind: str, old: Sequence[Observation | Action], new: Sequence[Observation | Action]
) -> Iterator[str]:
    before = {signal.name: dict(signal) for signal in old}
    if list(before) != [signal.name for signal in new]:
        yield f"the order of the {kind}"
    for signal in new:
        yield from _differences(before[signal.name] | {"span": None}, dict(signal) | {"span": None}, signal.name)


def _config_changes(before: Config, after: Config) -> Iterator[str]:
    old, new = (config.model_dump(exclude=_NOT_ABOUT_LEARNING) for config in (before, after))  # type: ignore[arg-type]
    for tree, config in ((old, before), (new, after)):
        tree["twin"] = {"enabled": config.uses_twin}
        tree["algorithm"].pop("initial_std", None)  # Where it counts, the exploration is named as reset.
    if before.algorithm.name != after.algorithm.name:  # Their other keys have little in common.
        old["algorithm"] = new["algorithm"] | {"name": before.algorithm.name}
    yield from _differences(old, new, "")


def _differences(old: Any, new: Any, key: str) -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for name in old | new:
            yield from _differences(old.get(name), new.get(name), f"{key}.{name}" if key else name)
    elif _shown(old) != _shown(new):
        yield f"{key} {_shown(old)} -> {_shown(new)}"


def _shown(value: object) -> str:
    return "unset" if value in (None, []) else str(value).lower() if isinstance(value, bool) else str(value)
