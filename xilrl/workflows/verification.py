"""The evidence on which a checkpoint's agent is signed off."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from xilrl.config.schema import Config
from xilrl.disk import write_atomically
from xilrl.errors import XilrlError
from xilrl.launch.evaluator import drive
from xilrl.launch.plant import fingerprint_of, hardware_of, opened_plant, variants_of, with_plant
from xilrl.launch.signatures import carried_policy
from xilrl.launch.spec import RunSpec
from xilrl.reports.writer import page_writer, require_report_extra
from xilrl.runs.checkpoint import Checkpoint
from xilrl.runs.folder import Run
from xilrl.runs.history import History, find_checkpoint
from xilrl.runs.lineage import ancestors
from xilrl.runs.score import Comparison, Score
from xilrl.verification.procedure import Effort, Exhibits, verified
from xilrl.verification.result import JSON_NAME, Verification
from xilrl.verification.scenarios import Conditions, Model
from xilrl.workflows.evaluation import trace_folder

if TYPE_CHECKING:
    from xilrl.measurements.traces import TraceFormat

log = logging.getLogger(__name__)

_SCENARIOS = range(10, 10_001)


def verify(
    run: str | Path,
    *,
    plant: str | Path | None = None,
    scenarios: int | None = None,
    watch: Callable[[str], None] = lambda activity: None,
) -> Verification:
    """Put a checkpoint's agent and the reference to the test on a model, and write `verify.json` and `verify.html`.

    `plant` names the model, for a run whose config has none. `scenarios` is how many new ones are drawn.
    """
    if scenarios is not None and scenarios not in _SCENARIOS:
        raise XilrlError(f"--scenarios must be {_SCENARIOS[0]} to {_SCENARIOS[-1]}, not {scenarios}")
    folder, checkpoint = find_checkpoint(run)
    config = _simulated(folder, plant)
    last = History(folder).last() or checkpoint
    trained_steps = last.progress.steps + sum(leg.progress.steps for leg in ancestors(folder))
    with _model(config, checkpoint) as model:
        result, exhibits = verified(
            model,
            checkpoint,
            config.requirements,
            Effort.of(model, trained_steps, scenarios),
            plant=str(config.plant.name),
            caveats=list(_caveats(folder, config)),
            tell=watch,
        )
    write_atomically(folder.folder / JSON_NAME, result.model_dump_json(indent=1).encode())
    try:
        _write_pages(folder, model, result, exhibits)
    except XilrlError as error:
        log.warning("A page was not written: %s", error)
    return result


def replay(
    run: str | Path,
    scenario: int | str | Path = "worst",
    *,
    plant: str | Path | None = None,
    traces: str | Path | None = None,
    trace_format: "TraceFormat" = "csv",
) -> Comparison:
    """One scenario of a verification again: by its number, the run's `worst`, or the worst of any `verify.json`."""
    folder, checkpoint = find_checkpoint(run)
    config = _simulated(folder, plant)
    with _model(config, checkpoint) as model:
        conditions, signature, scores = _conditions(folder, model, str(scenario)), model.policy.signature, []
        files = trace_folder(Path(traces), trace_format, folder, model.policy) if traces else None
        for policy in model.controllers:
            job = conditions.job(model.schedule, policy).replace(traces=bool(files))
            episode = model.drive(model.variants.plant(conditions.variation), job)
            if files:
                files.add({}, job, episode)
            scores.append(Score.of([episode], model.factors, signature, [job], config.named_figures))
    reference = scores[1] if len(scores) > 1 else None
    agent = scores[0].judged(config.requirements, reference)
    return Comparison(agent=agent, reference=reference, cycle=checkpoint.progress.cycle)


def _simulated(run: Run, plant: str | Path | None) -> Config:
    config = with_plant(run.config(), plant) if plant else run.config()
    if config.plant.name is None or hardware_of(config):
        what = f"{config.plant.name} is hardware" if config.plant.name else "the run's config names no plant"
        raise XilrlError(f"verify drives only a model, and {what}: name a model of it with --plant")
    return config.replace(stage="mil")


@contextmanager
def _model(config: Config, checkpoint: Checkpoint) -> Iterator[Model]:
    with opened_plant(config) as plant, variants_of(config, plant) as variants:
        policy = carried_policy(checkpoint.policy, plant.signature, f"the checkpoint does not suit {config.plant.name}")
        signature = policy.signature.priced_by(config.named_figures)
        schedule, factors = RunSpec.of_plant(config, plant).schedule, signature.reward_factors(config.reward)
        yield Model(
            variants, schedule, partial(drive, signature=signature), policy.replace(signature=signature), factors
        )


def _caveats(run: Run, config: Config) -> Iterator[str]:
    own, fingerprint = run.config(), run.info().fingerprint
    if own.stage == "hil":
        yield (
            f"This agent was adapted to a rig, and all figures are those of the model {config.plant.name}. "
            "No hardware was driven. Where the two differ, the agent may do worse on the model than on its rig."
        )
    elif own.plant.name != config.plant.name:
        yield f"The figures are those of {config.plant.name}, on which the agent was not trained."
    elif fingerprint and fingerprint_of(config.plant.name, "mil") not in (None, fingerprint):
        yield "The plant has been edited since the agent was trained."


def _conditions(run: Run, model: Model, scenario: str) -> Conditions:
    if scenario.isdecimal() and len(scenario) < 10:
        return Conditions.drawn(model.schedule, int(scenario))
    if not (path := run.folder / JSON_NAME if scenario == "worst" else Path(scenario)).is_file():
        raise XilrlError(f"there is no {path}: replay a scenario's number, or after `xilrl verify` its `worst`")
    return Verification.read(path).worst.conditions


def _write_pages(run: Run, model: Model, result: Verification, exhibits: Exhibits) -> None:
    """The run's report tells of the result too."""
    require_report_extra()
    from xilrl.reports.verification.page import write_verification

    write_verification(run, model.policy.signature, result, exhibits)
    page_writer([run], run.report_file)()
