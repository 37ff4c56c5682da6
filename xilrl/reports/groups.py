"""Which runs are seeds of one experiment, and what tells the experiments apart."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from xilrl.config.schema import Ppo
from xilrl.protocol.signals import RewardTerm
from xilrl.reports.subject import UNKNOWN_RIG, Subject

Settings = dict[str, Any]
"""A config by dotted key."""

_ORIGIN, _RIG = "from", "rig"
_TELLING_KEYS = ("stage", _RIG, _ORIGIN, "algorithm.name")
_TASK_KEYS = ("stage", _RIG, "plant.", "reward.", "validation.drive_cycles", "validation.episodes")


class Group(NamedTuple):
    label: str
    settings: Settings
    runs: Sequence[Subject]

    @property
    def median_return(self) -> float:
        """A seed without a valid result counts as the worst."""
        return median(map(_best_return, self.runs))

    @property
    def typical(self) -> Subject:
        """The run with the median result, or the worse of the middle two."""
        valid = sorted([run for run in self.runs if run.agent] or self.runs, key=_best_return)
        return valid[(len(valid) - 1) // 2]

    def on_new_scenarios(self) -> "Group | None":
        """Only if every seed that has an agent has them, so that no median mixes two kinds of figure."""
        runs = [run.on_new_scenarios() or run for run in self.runs]
        valid = [run for run in runs if run.agent]
        return self._replace(runs=runs) if valid and all(run.unseen for run in valid) else None


class Study(NamedTuple):
    groups: Sequence[Group]
    keys: Sequence[str]
    """In which the groups differ."""
    task_keys: Sequence[str]
    """Those of `keys` that change what a return means."""

    @property
    def ranked(self) -> bool:
        """Whether all had the same task, so that their returns compare and the best comes first."""
        return not self.task_keys

    @property
    def runs(self) -> list[Subject]:
        return [run for group in self.groups for run in group.runs]

    @property
    def compares(self) -> bool:
        return len(self.groups) > 1

    @property
    def headline_groups(self) -> Sequence[Group]:
        """Configurations are compared by their validations, because each run has its own number of new scenarios."""
        return self.groups if self.compares else [self.groups[0].on_new_scenarios() or self.groups[0]]

    @property
    def rigs_differ(self) -> bool:
        return len({group.settings[_RIG] for group in self.groups if group.settings["stage"] == "hil"}) > 1

    @property
    def weighted_terms(self) -> list[RewardTerm]:
        """Those that have a weight in any run."""
        weights = [run.legs[-1].reward for run in self.runs]
        return [term for term in self.runs[0].signature.rewards if any(own.get(term.name) for own in weights)]


def study_of(runs: Sequence[Subject]) -> Study:
    groups = [
        Group("", settings_of(seeds[0]) | ({_ORIGIN: origin_of(seeds[0])} if len(parts) > 1 else {}), seeds)
        for alike in _partition(runs, lambda run: repr(sorted(settings_of(run).items())))
        for parts in [_by_parent(alike)]
        for seeds in parts
    ]
    keys = _differing_keys(groups)
    # Without a drive cycle, a validation is as long as a training episode.
    lengths = () if groups[0].settings["validation.drive_cycles"] else ("episodes.steps",)
    task_keys = [key for key in keys if key.startswith((*_TASK_KEYS, *lengths))]
    if not task_keys:
        groups.sort(key=lambda group: -group.median_return)
    if _RIG in keys:
        groups = [group._replace(settings={_RIG: "none"} | group.settings) for group in groups]
    labelled = [group._replace(label=_label(group.runs, runs)) for group in groups]
    return Study(labelled, list(dict.fromkeys([*task_keys, *keys])), task_keys)


def settings_of(run: Subject) -> Settings:
    """Without the seed, and without what depends on where the folder lies."""
    tree = run.config.model_dump(exclude={"seed", "signature", "pretrain"}, exclude_none=True)
    tree["validation"]["drive_cycles"] = run.config.validation.drive_cycles or run.config.episodes.drive_cycles
    for section in ("episodes", "validation"):
        tree[section]["drive_cycles"] = [Path(name).name for name in tree[section].get("drive_cycles") or []]
    if run.config.stage == "hil":
        tree[_RIG] = str(run.rig() or UNKNOWN_RIG)
    return dict(flattened(tree)) | {_ORIGIN: "checkpoint" if run.info.parent else origin_of(run)}


def origin_of(run: Subject) -> str:
    if run.info.parent:
        return Path(run.info.parent).name
    algorithm = run.config.algorithm
    cloned = isinstance(algorithm, Ppo) and algorithm.autotune and run.reference
    return "the reference" if cloned or run.signature.is_residual else "scratch"


def setting_text(value: Any, *, exact: bool = False) -> str:
    if isinstance(value, list):
        return f"[{', '.join(setting_text(item, exact=exact) for item in value)}]"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and not exact:
        return f"{value:.4g}"
    return "default" if value is None else str(value)


def _best_return(run: Subject) -> float:
    return run.agent.mean_return if run.agent else float("-inf")


def _by_parent(runs: Sequence[Subject]) -> list[list[Subject]]:
    """Seeds may each have a parent of their own. One seed from several parents is a study of the parents."""
    repeated = len({run.config.seed for run in runs}) < len(runs)
    return _partition(runs, lambda run: run.info.parent if repeated else None)


def _partition(runs: Sequence[Subject], key: Callable[[Subject], object]) -> list[list[Subject]]:
    parts = defaultdict(list)
    for run in runs:
        parts[key(run)].append(run)
    return list(parts.values())


def _differing_keys(groups: Sequence[Group]) -> list[str]:
    """Settings that merely come with the choice of an algorithm are left out."""

    def differs(key: str) -> bool:
        within = "algorithm.name" if key.startswith("algorithm.") and key != "algorithm.name" else ""
        pairs = {(group.settings.get(within), repr(group.settings.get(key))) for group in groups}
        return len(pairs) > len({group.settings.get(within) for group in groups})

    keys = dict.fromkeys([*_TELLING_KEYS, *(key for group in groups for key in group.settings)])
    return [key for key in keys if differs(key)]


def _label(seeds: Sequence[Subject], everyone: Sequence[Subject]) -> str:
    """The run's name. Seeds go by what their names begin with, if no other run's does."""
    names = [run.name for run in seeds]
    if len(names) == 1:
        return names[0]
    stem = os.path.commonprefix(names)  # noqa: RUF071  # Of names.
    if stem and sum(run.name.startswith(stem) for run in everyone) == len(names):
        return f"{stem}*"
    return f"{names[0]} and {names[1] if len(names) == 2 else f'{len(names) - 1} more'}"


def flattened(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        if isinstance(value, dict):
            yield from flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
