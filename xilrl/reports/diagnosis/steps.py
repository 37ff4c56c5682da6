"""The next steps that several findings share, as commands that work for this very run."""

import json
import math
import os
import re
import shlex
import subprocess
from collections.abc import Mapping
from itertools import chain, count

from xilrl.reports.diagnosis.findings import Step, amount, rounded
from xilrl.reports.subject import Subject

_SPENT_LR = 0.1
"""Once the learning rate has decayed to this share, a resumed run would hardly move."""


def command(*words: object) -> str:
    texts = ["xilrl", *map(str, words)]
    return subprocess.list2cmdline(texts) if os.name == "nt" else shlex.join(texts)


def new_run(run: Subject, settings: Mapping[str, float], *, keeps_agent: bool) -> str:
    """With this run's config and minions, in a free folder beside it that is named after what changes."""
    folder, launch = run.run.folder, run.info.launch
    named = folder if folder.name not in ("", "..") else folder.resolve()
    stem = "-".join([named.name, *(re.sub(r".*\.|\W", "", key) for key in settings)])
    names = chain([stem], (f"{stem}-{number}" for number in count(2)))
    out = next(path for name in names if not (path := named.with_name(name)).exists())
    words: list[object] = ["master" if launch.listen else "train", folder / "config.toml", "--out", out]
    words += ["--from", folder if run.agent else f"{folder}@last"] if keeps_agent else []
    options = {"--listen": launch.listen, "--keys": launch.keys, "--rig": launch.rig, "--ray": launch.ray}
    words += [word for option in options.items() if option[1] for word in option]
    return command(*words, *_assignments(settings))


def from_scratch(run: Subject, advice: str, settings: Mapping[str, float]) -> Step:
    """For a change that the present network does not survive. `advice` has no full stop."""
    if run.config.stage == "mil":
        return Step(f"{advice}:", new_run(run, settings, keeps_agent=False))
    options = " ".join(_assignments(settings))
    return Step(
        f"{advice}. That takes a new simulated stage{f' with `{options}`' * bool(options)}, and a new transfer."
    )


def longer(run: Subject, times: int = 2) -> Step:
    """Until the run is `times` as long. Every limit that it has must move, or the nearest would stop it."""
    stop, progress, folder = run.config.stop, run.progress, run.run.folder
    if run.status.state != "finished":
        return Step("Let it go on:", command("resume", folder))
    if run.config.algorithm.lr_decay(progress.cycle) < _SPENT_LR:
        return Step("Its learning rate has decayed, so go on in a new run:", new_run(run, {}, keeps_agent=True))
    limits: dict[str, tuple[float | None, float]] = {
        "stop.cycles": (stop.cycles, times * progress.cycle),
        "stop.steps": (stop.steps, round(rounded(times * progress.steps))),
        "stop.plant_hours": (stop.plant_hours, rounded(times * progress.plant_s / 3600)),
        "stop.plateau": (stop.plateau, times * progress.stale_validations),
    }
    raised = {key: wanted for key, (limit, wanted) in limits.items() if limit and wanted > limit}
    if run.config.stage == "hil":
        takes = f"{amount(rounded((times - 1) * progress.plant_s / 3600), 'h')} more on the rig"
    else:
        takes = f"{amount(math.ceil((times - 1) * progress.wall_s / 60), 'min')} more"
    advice = f"Train {'twice' if times == 2 else f'{times} times'} as long, which takes about {takes}:"
    return Step(advice, command("resume", folder, *_assignments(raised)))


def traces(run: Subject) -> str:
    checkpoint = run.run.folder if run.agent else f"{run.run.folder}@last"
    rig = ["--rig", run.info.launch.rig] if run.info.launch.rig else []
    return command("evaluate", checkpoint, *rig, "--traces", run.run.folder / "traces")


def integral_entry(run: Subject, signal: str, unit: str, limit: float) -> str | None:
    """The observation as the plant's file would have it. None where users have no such file."""
    plant, name, of = run.config.plant.name or "", _quoted(f"{signal}_integral"), _quoted(signal)
    if plant.endswith(".toml"):
        derived = f'{{ operation = "integral", of = [{of}], limit = {limit:g} }}'
        return f"{{ name = {name}, low = {-limit:g}, high = {limit:g}, derived = {derived} }}"
    if ".py" in plant:
        derived = f'Derivation(operation="integral", of=({of},), limit={limit:g})'
        return f"Observation(name={name}, unit={_quoted(unit)}, low={-limit:g}, high={limit:g}, derived={derived})"
    return None


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _assignments(settings: Mapping[str, float]) -> list[str]:
    return [word for key, value in settings.items() for word in ("--set", f"{key}={value:.12g}")]
