"""A config with everything looked up that it names: the plant's signature, the drive cycles, the parent."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from xilrl.config.schema import Config
from xilrl.errors import XilrlError
from xilrl.plants.catalogue import find_plant, plant_file, users_traceback
from xilrl.plants.cycles.library import BUILT_IN_CYCLES, cycle_as_csv, load_cycle
from xilrl.plants.plant import Plant
from xilrl.plants.watchdog import PlantHungError, Watchdog
from xilrl.protocol.drive import Drive
from xilrl.protocol.job import MAX_EPISODE_STEPS, Stage
from xilrl.protocol.signature import Signature
from xilrl.runs.checkpoint import Checkpoint
from xilrl.runs.schedule import Schedule


class Experiment(NamedTuple):
    config: Config
    """With every default that depends on the plant filled in."""
    signature: Signature


def open_plant(config: Config) -> Plant:
    if config.plant.name is None:
        raise XilrlError("the config names no plant: set plant.name")
    return find_plant(config.plant.name)(config.plant.parameters, config.plant.gap)


@contextmanager
def opened_plant(config: Config) -> Iterator[Plant]:
    plant = open_plant(config)
    try:
        yield plant
    finally:
        try:
            with Watchdog(plant.hang_after_s).watching("close"):
                plant.close()
        except PlantHungError:
            raise
        except Exception:
            report = users_traceback()
            raise XilrlError(f"the plant's close(), which may come before any reset, failed:\n{report}") from None


def resolve(config: Config, parent: Checkpoint | None = None) -> Experiment:
    """The signature comes from the config, the plant or the parent, and all that are there must agree."""
    if config.plant.name:
        with opened_plant(config) as plant:
            config, signature = with_plant_defaults(config, plant), plant.signature
        if config.signature:
            require_match(config.signature, signature, "the plant does not match the config's [signature]")
    elif known := config.signature or (parent and parent.policy.signature):
        signature = known
    else:
        raise XilrlError("the config needs plant.name, or a [signature] for a plant that only the minions have")
    if config.episodes.steps is None:
        raise XilrlError("a config without plant.name needs episodes.steps")
    if parent:
        signature = carried(parent.policy.signature, signature, "the checkpoint in --from does not suit this plant")
    signature.reward_factors(config.reward)
    weights = {term.name: term.weight for term in signature.rewards} | config.reward
    return Experiment(config.replace(reward=weights), signature)


def fingerprint_of(name: str | None, stage: Stage) -> str | None:
    """Of the user's own plant, if its file is on this machine. In a HiL stage, only a class that is hardware counts."""
    file = plant_file(name) if name else None
    if not (name and file and file.is_file()) or (stage == "hil" and file.suffix.lower() == ".toml"):
        return None
    maker = find_plant(name)
    return maker.fingerprint() if maker.stage == stage else None


def require_unedited(name: str | None, stage: Stage, fingerprint: str | None, remedy: str) -> None:
    if fingerprint and fingerprint_of(name, stage) not in (None, fingerprint):
        raise XilrlError(
            f"{name}, or a file that belongs to it, has been edited, so new results would not compare with the old. "
            f"Undo the edit, or {remedy}"
        )


def require_match(expected: Signature, offered: Signature, complaint: str) -> None:
    _refuse(expected.mismatches(offered), complaint)


def carried(old: Signature, new: Signature, complaint: str) -> Signature:
    _refuse(old.obstacles(new), complaint)
    return old.carried_to(new)


def _refuse(problems: list[str], complaint: str) -> None:
    if problems:
        raise XilrlError("\n  ".join([f"{complaint}:", *problems[:20]]))


def with_plant_defaults(config: Config, plant: Plant) -> Config:
    training = config.episodes.drive_cycles or ([plant.default_cycle] if plant.default_cycle else [])
    if not plant.default_cycle and (training or config.validation.drive_cycles):
        raise XilrlError(f"{config.plant.name} follows no drive cycle: a plant that does sets `default_cycle`")
    return config.replace(
        episodes=config.episodes.replace(steps=config.episodes.steps or plant.episode_steps, drive_cycles=training)
    )


def plan_schedule(config: Config, signature: Signature, run_id: str) -> Schedule:
    def drives(names: list[str] | None) -> list[Drive]:
        return [_drivable(load_cycle(name, config.episodes.speed_unit), signature) for name in names or []]

    assert config.episodes.steps
    training = drives(config.episodes.drive_cycles)
    segments = -(-config.algorithm.steps_per_cycle // (config.episodes.steps * config.episodes.repeats))
    return Schedule(
        run=run_id,
        seed=config.seed,
        sample_time_s=signature.sample_time_s,
        episode_steps=config.episodes.steps,
        training_drives=training,
        repeats=config.episodes.repeats,
        validation_drives=drives(config.validation.drive_cycles) or training,
        validation_episodes=config.validation.episodes,
        spread_over=segments if config.uses_twin else None,
    )


def with_own_cycles(config: Config) -> tuple[Config, dict[str, bytes]]:
    """A config that names copies of the user's cycle files, and those copies by their path in a run folder."""
    files: dict[str, bytes] = {}
    copies: dict[str, str] = {}
    for name in (*(config.episodes.drive_cycles or []), *(config.validation.drive_cycles or [])):
        if name.lower() not in BUILT_IN_CYCLES and name not in copies:
            copies[name] = f"drive-cycles/{len(copies) + 1}-{Path(name).stem}.csv"
            files[copies[name]] = cycle_as_csv(load_cycle(name, config.episodes.speed_unit))

    def renamed(names: list[str] | None) -> list[str]:
        return [copies.get(name, name) for name in names or []]

    episodes = config.episodes.replace(drive_cycles=renamed(config.episodes.drive_cycles), speed_unit=None)
    validation = config.validation.replace(drive_cycles=renamed(config.validation.drive_cycles))
    return config.replace(episodes=episodes, validation=validation), files


def _drivable(drive: Drive, signature: Signature) -> Drive:
    if not 1 <= (steps := drive.steps(signature.sample_time_s)) <= MAX_EPISODE_STEPS:
        raise XilrlError(f"drive cycle {drive.name} lasts {steps} steps; it must last 1 to {MAX_EPISODE_STEPS}")
    return drive
