"""Why episodes ended early: each trouble code, trip and fault, from the episodes that a run has stored."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from xilrl.errors import XilrlError
from xilrl.master.schedule import place_of
from xilrl.reports.blocks import Cell, Table, counted, spread
from xilrl.reports.groups import Study
from xilrl.runs.episodes import StoredEpisode

_MOST_ROWS, _MOST_CYCLES, _LONGEST_CAUSE = 30, 8, 200
_READING = re.compile(r"(?<![\w.])-?\d+(\.\d+)?(e[+-]?\d+)?(?![\w.])")
"""A measured value. It differs each time for the same cause, which a hexadecimal code does not."""


class _Incident(NamedTuple):
    cause: str
    ending: str
    during: str
    cycle: int
    steps: int


def incidents_table(study: Study) -> Table:
    """The most frequent first. Failures come before interruptions, which are not the agent's."""
    alike: dict[tuple[str, str, str, str], list[_Incident]] = defaultdict(list)
    for run in study.runs:
        for path in sorted(run.run.episode_folder.glob("[0-9]*.safetensors")):
            if one := _incident(path):
                alike[run.name, _READING.sub("", one.cause), one.ending, one.during].append(one)
    several, step_s = len(study.runs) > 1, {run.name: run.signature.sample_time_s for run in study.runs}
    ranked = sorted(alike.items(), key=lambda item: (item[1][0].ending != "failed", -len(item[1])))
    rows = [
        [
            Cell(found[-1].cause, "the latest of these" * (len({one.cause for one in found}) > 1)),
            *[Cell(name)] * several,
            *(Cell(ending), Cell(during), Cell(str(len(found)), value=len(found))),
            Cell(_listed(one.cycle for one in found)),
            spread([one.steps * step_s[name] for one in found], 3),
        ]
        for (name, _, ending, during), found in ranked[:_MOST_ROWS]
    ]
    headings = ["Trouble code or other cause", *["Run"] * several, "Ending", "During", "Episodes", "Training cycles"]
    caption = "From the stored episodes. A HiL stage stores all, and a simulation without a twin only slow ones."
    caption += f" Not listed: {counted(len(ranked) - len(rows), 'rarer cause')}." * (len(ranked) > len(rows))
    return Table([*headings, "After [s]"], rows, caption)


@lru_cache(maxsize=100_000)
def _incident(path: Path) -> _Incident | None:
    """A stored episode never changes, and a run that trains rewrites its report twice a minute."""
    try:
        stored = StoredEpisode.read(path)
    except XilrlError:
        return None
    episode, place = stored.episode, place_of(stored.job)
    if episode.complete or not place:
        return None
    during = "the reference's drive" if not stored.policy_hash else "validation" if place.validates else "training"
    cause = (episode.cause.strip() or "no cause given").splitlines()[-1][:_LONGEST_CAUSE]
    return _Incident(cause, episode.ending, during, place.cycle, episode.steps)


def _listed(cycles: Iterable[int]) -> str:
    """The latest tell whether it still happens."""
    distinct = sorted(set(cycles))
    if len(distinct) > _MOST_CYCLES:
        return f"{distinct[0]}, …, {', '.join(map(str, distinct[2 - _MOST_CYCLES :]))}"
    return ", ".join(map(str, distinct))
