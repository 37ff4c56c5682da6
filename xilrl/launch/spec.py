"""The run spec: a config with everything looked up that it names."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import NamedTuple, Self

from pydantic import ValidationError

from xilrl.config.loading import Overrides
from xilrl.config.schema import Config, Episodes, Ppo
from xilrl.errors import XilrlError
from xilrl.launch.plant import declared_view, opened_plant, require_variable
from xilrl.launch.signatures import carried, require_match
from xilrl.master.schedule import Schedule
from xilrl.master.traffic import Traffic
from xilrl.plants.cycles.library import load_cycle
from xilrl.plants.plant import Plant
from xilrl.protocol.drive import Drive
from xilrl.protocol.job import MAX_EPISODE_STEPS
from xilrl.protocol.record import describe
from xilrl.protocol.signature import Signature
from xilrl.protocol.view import PlantView
from xilrl.runs.checkpoint import Checkpoint
from xilrl.runs.folder import Run

_LEAST_VARIED = 8


class RunSpec(NamedTuple):
    config: Config
    """With every default that depends on the plant filled in."""
    signature: Signature
    schedule: Schedule
    view: PlantView | None = None
    """The plant's own, for a new run to store."""

    @classmethod
    def of(cls, config: Config, signature: Signature, run_id: str = "local") -> Self:
        """`run_id` goes into the ids of the jobs, which only a run's master has to tell apart."""
        signature = signature.priced_by(config.named_figures)
        signature.reward_factors(config.reward)
        weights = {term.name: term.weight for term in signature.rewards} | config.reward
        return cls(config.replace(reward=weights), signature, _plan_schedule(config, signature, run_id))

    @classmethod
    def of_plant(cls, config: Config, plant: Plant) -> Self:
        return cls.of(_with_plant_defaults(config, plant), plant.signature)

    @classmethod
    def of_run(cls, run: Run, overrides: Overrides | None = None) -> Self:
        """From the run's folder alone."""
        info = run.info()
        return cls.of(run.config(overrides), info.signature, info.id)


def resolve(config: Config, parent: Checkpoint | None = None) -> RunSpec:
    with resolved(config, parent) as (spec, _):
        return spec


@contextmanager
def resolved(config: Config, parent: Checkpoint | None = None) -> Iterator[tuple[RunSpec, Plant | None]]:
    """The spec, and the plant that was built for it if that is a simulated one.

    The signature comes from the config, the plant or the parent, and all that are there must agree.
    """
    with opened_plant(config) if config.plant.name else nullcontext() as plant:
        if plant is not None:
            config, signature = _with_plant_defaults(config, plant), plant.signature
            if config.stage == plant.stage == "mil":
                require_variable(config, plant)
            if config.signature:
                require_match(config.signature, signature, "the plant does not match the config's [signature]")
        elif known := config.signature or (parent and parent.policy.signature):
            signature = known
        else:
            raise XilrlError("the config needs plant.name, or a [signature] for a plant that only the minions have")
        if parent:
            signature = carried(parent.policy.signature, signature, "the checkpoint in --from does not suit this plant")
        signature = _with_residual(config, signature, plant, parent)
        spec = RunSpec.of(config, signature)._replace(view=None if plant is None else declared_view(plant))
        yield spec, plant if plant is not None and plant.stage == "mil" else None


def require_suitable_plant(spec: RunSpec) -> None:
    """For a spec that was resolved earlier."""
    with opened_plant(spec.config) as plant:
        _require_driver(spec.config, plant)
        require_match(spec.signature, plant.signature, "the plant no longer suits this run")


def _with_residual(config: Config, signature: Signature, plant: Plant | None, parent: Checkpoint | None) -> Signature:
    """A parent's network is a correction of a certain size, or none, and stays that."""
    if (share := config.algorithm.residual) is None:
        return signature
    if plant is not None and not plant.has_reference:
        raise XilrlError(f"algorithm.residual corrects the reference controller, and {config.plant.name} has none")
    if parent is None:
        try:
            return signature.of_plant.with_residual(share)
        except ValidationError as error:
            raise XilrlError(f"algorithm.residual: {describe(error)}") from None
    action = parent.policy.signature.actions[0]
    if not action.base:
        raise XilrlError(
            "the checkpoint in --from stands alone, so it cannot become a correction: remove algorithm.residual"
        )
    if not math.isclose(theirs := action.reach[1] / (action.high - action.low), share):
        raise XilrlError(f"the checkpoint in --from needs algorithm.residual = {theirs:.6g}")
    return signature


def _require_driver(config: Config, plant: Plant) -> None:
    if not plant.default_cycle and (config.episodes.drive_cycles or config.validation.drive_cycles):
        raise XilrlError(f"{config.plant.name} follows no drive cycle: a plant that does sets `default_cycle`")


def _with_plant_defaults(config: Config, plant: Plant) -> Config:
    _require_driver(config, plant)
    training = config.episodes.drive_cycles or ([plant.default_cycle] if plant.default_cycle else [])
    filled = {"steps": config.episodes.steps or plant.episode_steps, "drive_cycles": training}
    return config.replace(episodes=Episodes.model_validate(config.episodes.model_dump(exclude_unset=True) | filled))


def _plan_schedule(config: Config, signature: Signature, run_id: str) -> Schedule:
    def drives(names: list[str] | None) -> list[Drive]:
        return [_drivable(load_cycle(name, config.episodes.speed_unit), signature) for name in names or []]

    if config.episodes.steps is None:
        raise XilrlError("a config without plant.name needs episodes.steps")
    training = drives(config.episodes.drive_cycles)
    segments = -(-config.algorithm.steps_per_cycle // (config.episodes.steps * config.episodes.repeats))
    ppo = config.algorithm if isinstance(config.algorithm, Ppo) else None
    simulated, episodes, validation = config.stage == "mil", config.episodes, config.validation
    varies = bool(config.vary or (training and episodes.generated))
    varied = max(validation.episodes, _LEAST_VARIED) * varies if validation.varied is None else validation.varied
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
        # On a rig no two episodes meet the same disturbances, and the twin pairs its own.
        paired=bool(ppo and ppo.paired and simulated and not config.uses_twin),
        smoothing=ppo.noise_smoothing if ppo else 0.0,
        vary=config.vary if simulated else {},
        perturb=ppo.perturb if ppo and simulated and not config.uses_twin else {},
        traffic=Traffic.beyond(training, episodes.grade_percent) if training and simulated else None,
        generated=episodes.generated,
        varied_episodes=varied if simulated else 0,
    )


def _drivable(drive: Drive, signature: Signature) -> Drive:
    if not 1 <= (steps := drive.steps(signature.sample_time_s)) <= MAX_EPISODE_STEPS:
        raise XilrlError(f"drive cycle {drive.name} lasts {steps} steps; it must last 1 to {MAX_EPISODE_STEPS}")
    return drive
