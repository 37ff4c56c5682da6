"""A checkpoint's agent beside the reference controller, under one condition or many."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from xilrl.config.loading import Overrides
from xilrl.config.schema import Config
from xilrl.errors import XilrlError
from xilrl.minion.rigs.bridges import describe_rig, open_bridge
from xilrl.minion.rigs.rig_file import RigFile
from xilrl.protocol.job import Task
from xilrl.protocol.policy import Policy
from xilrl.runs.checkpoint import Checkpoint
from xilrl.runs.history import find_checkpoint
from xilrl.runs.matrix import Matrix, plan_cases
from xilrl.runs.score import Comparison
from xilrl.workflows.bench import Bench, simulated, with_cycle
from xilrl.workflows.experiment import plan_schedule, require_match
from xilrl.workflows.rigs import hardware_of, require_usable, rig_signature
from xilrl.workflows.transfer import carried_policy

if TYPE_CHECKING:
    from xilrl.runs.trace_files import TraceFolder, TraceFormat


def evaluate(
    run: str | Path,
    *,
    cycle: str | Path | None = None,
    speed_unit: str | None = None,
    overrides: Overrides | None = None,
    rig: str | Path | None = None,
    traces: str | Path | None = None,
    trace_format: "TraceFormat" = "csv",
) -> Comparison:
    """A checkpoint's agent beside the reference controller, on the run's validation or on `cycle`.

    With `rig`, a rig file or a plant class that is hardware, both drive there. `traces` is a folder for the signals.
    """
    matrix = evaluate_matrix(
        run,
        cycles=[cycle] if cycle else [],
        speed_unit=speed_unit,
        overrides=overrides,
        rig=rig,
        traces=traces,
        trace_format=trace_format,
    )
    return matrix.cases[0].comparison


def evaluate_matrix(
    run: str | Path,
    *,
    cycles: Sequence[str | Path] = (),
    vary: Mapping[str, Sequence[Any]] | None = None,
    speed_unit: str | None = None,
    overrides: Overrides | None = None,
    rig: str | Path | None = None,
    traces: str | Path | None = None,
    trace_format: "TraceFormat" = "csv",
) -> Matrix:
    """`evaluate` on each of `cycles`, with each combination of the config values in `vary`.

    Every case is checked before the first is driven.
    """
    folder, checkpoint = find_checkpoint(run)
    policy, overrides = checkpoint.policy, overrides or {}
    cases = plan_cases(cycles, vary or {}, overrides)
    configs = [folder.config(with_cycle({**overrides, **c.settings}, c.drive_cycle, speed_unit)) for c in cases]
    if rig := rig or hardware_of(configs[0]):
        settled = folder.config().plant if isinstance(describe_rig(rig), RigFile) else configs[0].plant
        if any(config.plant != settled for config in configs):
            raise XilrlError("the plant's settings do not reach a rig: set the conditions on the rig itself")
        policy = carried_policy(policy, rig_signature(rig, configs[0]), f"the checkpoint does not suit {rig}")
    for config in configs:
        policy.signature.reward_factors(config.reward)
        if rig:
            require_usable(rig, config, policy.signature, trained=checkpoint.trained)
            plan_schedule(config, policy.signature, "evaluation")
        elif len(configs) > 1:
            with _bench_for(config, policy) as bench:
                plan_schedule(bench.config, policy.signature, "evaluation")
    files = _trace_folder(Path(traces), trace_format, configs[0], policy) if traces else None

    driven = []
    with closing(_rig_benches(rig, configs, checkpoint) if rig else _plant_benches(configs, policy)) as benches:
        for case, bench in zip(cases, benches, strict=True):
            comparison = bench.compare(policy, partial(files.add, case) if files else None)
            driven.append(case.replace(comparison=comparison.replace(cycle=checkpoint.progress.cycle)))
    return Matrix(cases=tuple(driven))


def _rig_benches(rig: str | Path, configs: Sequence[Config], checkpoint: Checkpoint) -> Generator[Bench, None, None]:
    """The rig is held from the first case to the last."""
    signature, parameters = checkpoint.policy.signature, configs[0].plant.parameters
    task = Task(
        run="evaluation",
        stage="hil",
        signature=signature,
        plant=None,
        parameters=parameters,
        trained=checkpoint.trained,
    )
    with closing(open_bridge(rig, task)) as bridge:
        for config in configs:
            yield Bench(config, bridge.signature, bridge.has_reference, bridge.run)


def _plant_benches(configs: Sequence[Config], policy: Policy) -> Generator[Bench, None, None]:
    for config in configs:
        with _bench_for(config, policy) as bench:
            yield bench


def _trace_folder(folder: Path, format: "TraceFormat", config: Config, policy: Policy) -> "TraceFolder":
    from xilrl.runs.trace_files import TraceFolder
    from xilrl.workflows.plant_views import view_of

    return TraceFolder(folder, format, policy, view_of(config, policy.signature).trace_units)


@contextmanager
def _bench_for(config: Config, policy: Policy) -> Iterator[Bench]:
    with simulated(config) as bench:
        require_match(policy.signature, bench.signature, "the plant no longer suits this checkpoint")
        yield bench
