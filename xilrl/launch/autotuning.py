"""Filling in what a config leaves to xilrl, and starting from the reference controller."""

import logging
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from xilrl.config.schema import Config, Ppo
from xilrl.launch.evaluator import drive
from xilrl.launch.plant import opened_plant
from xilrl.launch.spec import RunSpec
from xilrl.plants.plant import Plant
from xilrl.protocol.signature import Signature
from xilrl.runs.checkpoint import Checkpoint, Progress

if TYPE_CHECKING:
    from xilrl.autotune.experiments import Experimenter

log = logging.getLogger(__name__)

_PROBE_STEPS, _CLONE_STEPS = 1500, 12_000
_PROBE_SHARE, _CLONE_SHARE = 0.015, 0.08  # Of a smaller budget. A probe is driven three to five times.
_LEAST_LENGTH = 400  # A long episode is cut, but to no fewer steps.
_NOT_INHERITED = {"autotune", "compile", "critic_first_cycles", "residual"}


class Tuned(NamedTuple):
    spec: RunSpec
    steps: int = 0
    """That it took on the plant."""


def autotuned(spec: RunSpec, model: Plant | None) -> Tuned:
    """For a run without a parent. The findings do not depend on the seed, so runs that differ in that compare."""
    if not (model and spec.config.autotunes):
        return Tuned(spec)
    from xilrl.autotune.memory import with_memory  # Only now, so that a mistake is reported without waiting for numba.
    from xilrl.autotune.probing import probe
    from xilrl.autotune.robustness import perturbations
    from xilrl.autotune.settings import budget_steps, tuned, with_defaults
    from xilrl.learning.ranges import with_measured_ranges

    config, signature = spec.config, spec.signature.of_plant.priced_by(spec.config.reward)
    experimenter = _experimenter(spec, model, signature, _PROBE_STEPS, _PROBE_SHARE, seed=0)
    findings = probe(experimenter, signature, factors := signature.reward_factors(config.reward))
    if findings.reference and "perturb" not in config.algorithm.model_fields_set:
        budget = budget_steps(config, signature.sample_time_s)
        ranges = perturbations(experimenter, signature, factors, budget, switches=findings.reference.switches)
        config = config.replace(algorithm=with_defaults(config.algorithm, {"perturb": ranges}))
    memory = with_memory(signature, findings)
    signature = with_measured_ranges(memory.signature, [trial.episode for trial in findings.trials])
    if config.algorithm.residual:
        signature = signature.with_residual(config.algorithm.residual)
    return Tuned(RunSpec.of(tuned(config, memory, findings), signature)._replace(view=spec.view), experimenter.steps)


def announce_findings(spec: RunSpec) -> None:
    """Whoever knows the plant can tell at once if an error was missed."""
    signature, settings = spec.signature, spec.config.algorithm
    if not (isinstance(settings, Ppo) and settings.autotune):
        return
    rules = {signal.name: signal.derived for signal in signature.observations if signal.derived}
    errors = [str(rule.of[0]) for rule in rules.values() if rule.operation == "integral"]
    sides = [rules[name].of if name in rules and rules[name].operation == "difference" else (name,) for name in errors]
    terms = [" - ".join(side if isinstance(side, str) else f"{side:g}" for side in pair if side) for pair in sides]
    ahead = f"{1 / (1 - settings.gamma):.0f} steps ahead"
    if terms:
        log.warning("The agent looks %s, and integrates the error `%s`.", ahead, "` and `".join(terms))
    else:
        log.warning(
            "The agent looks %s. No control error was found, so it has no integral. If it is to hold a set point, "
            "give the plant an observation with the `integral` of the error.",
            ahead,
        )


def inherited(config: Config, parents: Config) -> Config:
    """A stage that follows an autotuned one has its settings, where it gives none of its own."""
    old, new = parents.algorithm, config.algorithm
    if not (isinstance(old, Ppo) and (old.autotune or old.adaptive_lr)):
        return config
    from xilrl.autotune.settings import with_defaults

    keys = (
        old.model_dump(exclude=_NOT_INHERITED)
        if old.name == new.name
        else old.model_dump(include={"hidden", "activation"})
    )
    validation = parents.validation.model_dump(include={"every", "episodes"}) if config.stage == "mil" else {}
    return config.replace(algorithm=with_defaults(new, keys), validation=with_defaults(config.validation, validation))


def cloned_reference(spec: RunSpec) -> Checkpoint | None:
    """What an autotuned run starts from, unless it is a correction or has no reference."""
    config, signature = spec.config, spec.signature
    if (
        not (isinstance(config.algorithm, Ppo) and config.algorithm.autotune and config.plant.name)
        or signature.is_residual
    ):
        return None
    with opened_plant(config) as plant:
        if not plant.has_reference or plant.stage != "mil":
            return None
        from xilrl.autotune.start import imitation

        experimenter = _experimenter(spec, plant, signature, _CLONE_STEPS, _CLONE_SHARE, config.seed + 1)
        policy, met = imitation(experimenter, config, signature)
    progress = Progress(steps=experimenter.steps)
    return Checkpoint(progress=progress, policy=policy, validation=None, algorithm="clone", learner={}, coverage=met)


def _experimenter(
    spec: RunSpec, plant: Plant, signature: Signature, most_steps: int, share: float, seed: int
) -> "Experimenter":
    from xilrl.autotune.experiments import Experimenter
    from xilrl.autotune.settings import budget_steps

    steps = min(most_steps, share * budget_steps(spec.config, signature.sample_time_s))
    schedule = spec.schedule._replace(seed=seed, repeats=1, paired=False)
    length = min(schedule.episode_steps, max(round(steps / 2), _LEAST_LENGTH))
    return Experimenter(
        plant,
        lambda number: schedule.training_job(None, 0, number, length),
        max(round(steps / length), 2),
        partial(drive, signature=signature),
    )
