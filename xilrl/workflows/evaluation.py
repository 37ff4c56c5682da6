"""A checkpoint's agent beside the reference controller, under one condition or many."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from xilrl.config.loading import Overrides
from xilrl.launch.evaluator import on_plants, on_rig, with_cycle
from xilrl.launch.plant import hardware_of
from xilrl.protocol.policy import Policy
from xilrl.runs.folder import Run
from xilrl.runs.history import find_checkpoint
from xilrl.runs.matrix import Matrix, plan_cases
from xilrl.runs.score import Comparison

if TYPE_CHECKING:
    from xilrl.measurements.traces import TraceFolder, TraceFormat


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
    overrides = overrides or {}
    cases = plan_cases(cycles, vary or {}, overrides)
    configs = [folder.config(with_cycle({**overrides, **c.settings}, c.drive_cycle, speed_unit)) for c in cases]
    rig = rig or hardware_of(configs[0])
    policy, evaluators = on_rig(rig, configs, checkpoint, folder) if rig else on_plants(configs, checkpoint.policy)
    files = trace_folder(Path(traces), trace_format, folder, policy) if traces else None

    driven = []
    with closing(evaluators):
        for case, evaluator in zip(cases, evaluators, strict=True):
            comparison = evaluator.compare(policy, partial(files.add, case.settings) if files else None)
            driven.append(case.replace(comparison=comparison.replace(cycle=checkpoint.progress.cycle)))
    return Matrix(cases=tuple(driven))


def trace_folder(folder: Path, format: "TraceFormat", run: Run, policy: Policy) -> "TraceFolder":
    from xilrl.measurements.traces import TraceFolder
    from xilrl.reports.view import view_of
    from xilrl.runs.signals import signals_of

    return TraceFolder(folder, format, policy, partial(signals_of, policy.signature, view_of(run).trace_units))
