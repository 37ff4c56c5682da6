"""The `sweep` command, and what `resume` and `status` do with a sweep."""

from pathlib import Path
from typing import Annotated

from typer import Option

import xilrl
from xilrl.cli import options as o
from xilrl.cli.sweep_display import Sweeping
from xilrl.errors import XilrlError


def sweep(
    config: o.ConfigArgument,
    out: Annotated[Path, Option(metavar="SWEEP", help="The new sweep's folder.")],
    vary: Annotated[
        list[str] | None,
        Option(metavar="KEY=VALUES", help="a,b,c or LOW..HIGH or LOW..HIGH:log for a config key. May be repeated."),
    ] = None,
    seeds: Annotated[int | None, Option(metavar="N", help="Trials for each setting. Default: 1.")] = None,
    samples: Annotated[int | None, Option(metavar="N", help="Search with N settings. Default: the grid.")] = None,
    rank_by: Annotated[
        str, Option(metavar="FIGURE", help="The return on CONFIG's reward, the lowest METRIC, or max:METRIC.")
    ] = "return",
    require: Annotated[
        list[str] | None,
        Option(metavar="CONDITION", help="Such as 'soot_g<=0.4' or 'soot_g<=reference'. May be repeated."),
    ] = None,
    early_stop: Annotated[bool, Option(help="Stop settings that are behind the median.")] = True,
    parent: o.Parent = None,
    ray: o.Ray = None,
    parallel: o.Parallel = None,
    minions: Annotated[int, Option(metavar="N", help="Minions, and so CPUs, for each trial.")] = 1,
    as_json: o.Json = False,
    set_: o.Set = None,
) -> None:
    """Train many settings and seeds of a simulated plant, and rank them."""
    with Sweeping(out, as_json=as_json) as shown:
        ranking = xilrl.sweep(
            config,
            out,
            vary=o.variations(vary),
            seeds=seeds,
            samples=samples,
            rank_by=rank_by,
            require=require or (),
            early_stop=early_stop,
            overrides=o.overrides(set_),
            parent=parent,
            ray=ray,
            parallel=parallel,
            minions=minions,
            watch=shown,
        )
    shown.end(ranking)


def is_sweep(folder: Path) -> bool:
    from xilrl.sweeps.folder import Sweep

    return Sweep(folder).exists()


def resume(folder: Path, ray: str | None, parallel: int | None, minions: int | None, *, others: bool) -> None:
    if others:
        raise XilrlError("a sweep goes on with no other options than --ray, --parallel and --minions")
    with Sweeping(folder) as shown:
        ranking = xilrl.resume_sweep(folder, ray=ray, parallel=parallel, minions=minions, watch=shown)
    shown.end(ranking)


def status(folder: Path, as_json: bool) -> None:
    Sweeping(folder, as_json=as_json).end(xilrl.sweep_status(folder))
