"""An evaluation's signals as CSV or MDF 4 files, for calibration tools."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from xilrl.disk import require_empty, write_atomically
from xilrl.errors import XilrlError, suggest
from xilrl.measurements.tables.formulas import spreadsheet_text
from xilrl.protocol.episode import Episode
from xilrl.protocol.job import Job, Scenario
from xilrl.protocol.policy import Policy
from xilrl.protocol.record import Floats

TraceFormat = Literal["csv", "mdf4"]

INDEX_NAME = "traces.json"
VERSION = 1

_SUFFIXES = {"csv": ".csv", "mdf4": ".mf4"}


class Signal(NamedTuple):
    unit: str
    values: Floats
    first: int = 0
    """The sample at which it starts. An action stands at the start of its step, and a reward term at the end."""


SignalsOf = Callable[[Scenario, Episode], Mapping[str, Signal]]


class TraceFolder:
    """Each episode is saved as it ends, so that a fault in a later one costs no rig time."""

    def __init__(self, folder: Path, format: TraceFormat, policy: Policy, signals_of: SignalsOf) -> None:
        """Refuses now what would otherwise be refused after the first drive."""
        if format not in _SUFFIXES:
            raise XilrlError(f"unknown trace format '{format}': {suggest(format, _SUFFIXES)}")
        if format == "mdf4" and not find_spec("asammdf"):
            raise XilrlError("writing MDF files needs asammdf: install xilrl with its extra, as `xilrl[mdf]`")
        require_empty(folder, "--traces")
        self._folder, self._format, self._policy, self._signals_of = folder, format, policy, signals_of
        self._files: list[dict[str, Any]] = []
        with self._writing():
            folder.mkdir(parents=True, exist_ok=True)
            (folder / INDEX_NAME).touch()
            (folder / INDEX_NAME).unlink()

    def add(self, settings: Mapping[str, Any], job: Job, episode: Episode) -> None:
        """`settings` are the config values that set this episode's case apart."""
        controller, drive = "agent" if job.policy else "reference", job.scenario.drive
        number = 1 + sum(file["controller"] == controller for file in self._files)
        named = [f"{key.rpartition('.')[2]}={value}" for key, value in settings.items()]
        conditions = [drive.name, *named] if drive else named
        path = self._folder / (_file_name(number, conditions, controller) + _SUFFIXES[self._format])
        facts = {
            "file": path.name,
            "controller": controller,
            "cycle": drive and drive.name,
            "settings": settings,
            "seed": job.scenario.seed,
            "ending": episode.ending,
            "cause": episode.cause,
            "metrics": episode.metrics,
        }
        head = {"format": "xilrl traces", "version": VERSION, "policy_hash": self._policy.hash}
        time_s = np.round(np.arange(episode.steps + 1) * self._policy.signature.sample_time_s, 9)
        signals = self._signals_of(job.scenario, episode)
        content = _csv(time_s, signals) if self._format == "csv" else _mdf(time_s, signals, head | facts)
        self._files.append(facts)
        with self._writing():
            write_atomically(path, content)
            write_atomically(self._folder / INDEX_NAME, json.dumps(head | {"files": self._files}, indent=1).encode())

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise XilrlError(f"cannot write to {self._folder}: {error.strerror}. Choose another --traces") from None


def _file_name(number: int, conditions: Sequence[str], controller: str) -> str:
    """An agent's file and the reference's have the same number, and stand side by side in a listing."""
    words = re.sub(r"[^A-Za-z0-9.=+-]+", "_", "_".join(conditions))[:120].strip("_")
    return "_".join(filter(None, [f"{number:03d}", words, controller]))


def _csv(time_s: Floats, signals: Mapping[str, Signal]) -> bytes:
    """A cell is empty where a signal has no sample: a reward term in the first row, an action in the last."""
    headings = ["time [s]", *(f"{name} [{signal.unit}]" if signal.unit else name for name, signal in signals.items())]
    columns = [[None] * signal.first + signal.values.tolist() + [None] for signal in signals.values()]
    text = io.StringIO()
    csv.writer(text).writerows([map(spreadsheet_text, headings), *zip(time_s.tolist(), *columns, strict=False)])
    # Without the byte order mark, Excel misreads a unit such as °C.
    return text.getvalue().encode("ascii" if text.getvalue().isascii() else "utf-8-sig", errors="replace")


def _mdf(time_s: Floats, signals: Mapping[str, Signal], facts: Mapping[str, Any]) -> bytes:
    """Signals with the same samples in time form a channel group."""
    import asammdf

    groups: dict[tuple[int, int], list[asammdf.Signal]] = {}
    for name, (unit, values, first) in signals.items():
        samples = values[: len(time_s) - first]
        channel = asammdf.Signal(samples, time_s[first : first + len(samples)], name=name, unit=unit)
        groups.setdefault((first, len(samples)), []).append(channel)
    file = io.BytesIO()
    with asammdf.MDF(version="4.10") as mdf:
        mdf.header.description = json.dumps(facts)
        for channels in groups.values():
            mdf.append(channels, common_timebase=True)
        mdf.save(file)
        return file.getvalue()
