"""What `--data` names, as recordings: loggers' files, folders of them, and runs' own episodes."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from pathlib import Path

from xilrl.config.pretraining import ChannelMapping, Pretraining
from xilrl.errors import XilrlError, suggest
from xilrl.launch.signatures import require_match
from xilrl.measurements.recordings.channels import Wanted
from xilrl.measurements.recordings.reader import SUFFIXES, read_recording
from xilrl.measurements.recordings.recording import MAX_STEPS, Recording
from xilrl.measurements.units import Linear
from xilrl.protocol.signature import Signature
from xilrl.runs.episodes import StoredEpisode
from xilrl.runs.folder import Run
from xilrl.runs.replay import ReplayChunk

Data = str | Path | Sequence[str | Path]

_OURS = ".safetensors"
_MOST_FAULTY_FILES = 5


def read_recordings(data: Data, signature: Signature, settings: Pretraining) -> tuple[list[Recording], list[str]]:
    """Also returns notes for the user."""
    wanted = _wanted(signature, settings)
    time = Wanted("time", "s", "pretrain.time", settings.time.name or "", settings.time.unit)
    recordings: dict[bytes, Recording] = {}
    notes: list[str] = []
    problems: dict[str, None] = {}
    steps = 0
    for path in _files(data):
        try:
            if path.suffix == _OURS:
                found = _own_recordings(path, signature)
            else:
                recording, remarks = read_recording(path, signature, wanted, time)
                found, notes = [recording], notes + remarks
        except XilrlError as error:
            problems[str(error)] = None
            if len(problems) == _MOST_FAULTY_FILES:
                break
            continue
        for recording in found:
            # A copy could be held out while its original is fitted. Runs on rigs keep each episode twice.
            if (first := recordings.setdefault(_fingerprint(recording), recording)) is recording:
                steps += recording.steps
            elif path.suffix != _OURS:
                notes.append(f"{path} was left out, because it repeats {first.name}")
        if steps > MAX_STEPS:
            raise XilrlError(f"with {path} the recordings pass the limit of {MAX_STEPS:,} steps: give fewer")
    if problems:
        raise XilrlError("\n".join(problems))
    if not recordings:
        raise XilrlError("--data holds no recorded steps: name other files, or leave it out to clone the reference")
    return list(recordings.values()), notes


def _wanted(signature: Signature, settings: Pretraining) -> list[Wanted]:
    units = {signal.name: signal.unit for signal in signature.measured}
    units |= {action.name: action.unit for action in signature.actions}
    derived = {signal.name for signal in signature.observations if signal.derived}
    if problems := [
        f"pretrain.channels.{name}: "
        + ("it is derived from others, so leave it out" if name in derived else f"unknown: {suggest(name, units)}")
        for name in settings.channels
        if name not in units
    ]:
        raise XilrlError("\n  ".join(["the config maps signals that are not read from recordings:", *problems]))
    wanted = []
    for name, unit in units.items():
        mapping = settings.channels.get(name, ChannelMapping())
        scaled = (mapping.factor, mapping.offset) != (None, None)
        wanted.append(
            Wanted(
                signal=name,
                signal_unit=unit,
                key=f"pretrain.channels.{name}",
                name=mapping.name or name,
                unit=mapping.unit,
                scaling=Linear(mapping.factor or 1.0, mapping.offset or 0.0) if scaled else None,
                group=mapping.group,
                texts=mapping.texts,
                invalid=mapping.invalid,
                max_gap_s=math.inf if mapping.on_change else mapping.max_gap_s or settings.max_gap_s,
            )
        )
    return wanted


def _files(data: Data) -> list[Path]:
    """In an order of their own, so that the held-out recordings do not depend on how a shell sorts."""
    files = [file for name in ([data] if isinstance(data, str | Path) else data) for file in _expand(Path(name))]
    return [file for _, file in sorted({file.resolve(): file for file in files}.items())]


def _expand(path: Path) -> Iterator[Path]:
    if path.is_file():
        yield path
    elif path.is_dir():
        yield from _in_folder(path)
    # Windows' shells leave wildcards to the program.
    elif matches := list(Path(path.anchor).glob(str(path.relative_to(path.anchor)))):
        for match in matches:
            yield from _expand(match)
    else:
        raise XilrlError(f"--data {path}: there is no such file or folder")


def _in_folder(folder: Path) -> list[Path]:
    if (folder / "run.json").is_file():
        run = Run(folder)
        files = [*run.episode_folder.glob(f"*{_OURS}"), *run.replay_folder.glob(f"*{_OURS}")]
        lack = "this run has stored no episodes, as only runs on rigs and DDPG or TD3 runs do"
    else:
        suffixes = (*SUFFIXES, _OURS)
        # Excel and macOS leave files of their own beside the user's.
        files = [f for f in folder.iterdir() if f.suffix.lower() in suffixes and not f.name.startswith((".", "~$"))]
        lack = f"the folder has no file that ends in {', '.join(suffixes)}"
    if not files:
        raise XilrlError(f"--data {folder}: {lack}")
    return files


def _own_recordings(path: Path, signature: Signature) -> list[Recording]:
    folder = path.resolve().parent
    run = Run(folder.parent)
    if folder not in (run.episode_folder, run.replay_folder):
        raise XilrlError(f"{path} is not in a run's episodes or replay folder: only its run says what its signals are")
    # Episodes are in physical units, so the ranges that a run scaled them with do not matter.
    theirs = Run.open(run.folder).info().signature
    unranged = [signal.replace(low=None, high=None) for signal in theirs.observations]
    require_match(signature, theirs.replace(observations=unranged), f"the run {run.folder} has other signals")
    if folder == run.episode_folder:
        named = {str(path): StoredEpisode.read(path).episode}
    else:
        named = {f"{path} #{number}": episode for number, episode in enumerate(ReplayChunk.read(path).episodes, 1)}
    if not all(episode.fits(signature) for episode in named.values()):
        raise XilrlError(f"{path} does not have the signals of the run that it lies in: move it back to its own")
    return [Recording(name, [episode]) for name, episode in named.items() if episode.steps and episode.has_actions]


def _fingerprint(recording: Recording) -> bytes:
    digest = hashlib.sha256()
    for episode in recording.episodes:
        digest.update(episode.observations.data)
        digest.update(episode.applied.data)
    return digest.digest()
