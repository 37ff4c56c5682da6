"""The drives of a rig's own controller, kept on the rig's PC so that no later run spends rig time on them."""

import hashlib
import logging
import shutil
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np

from xilrl.disk import sealed, unsealed, write_atomically
from xilrl.protocol.episode import Episode
from xilrl.protocol.job import Job
from xilrl.protocol.messages import MalformedMessageError, Result, decode, encode
from xilrl.protocol.signature import Signature
from xilrl.protocol.timing import RigIdentity, RigTime, Timing

log = logging.getLogger(__name__)

_VALID_FOR = timedelta(days=30)


class References:
    """A drive counts only for the rig file and the scenario that it was made with.

    It is kept with the plant's own signals and reward terms alone, so that it serves whatever a run adds to them.
    """

    def __init__(self, folder: Path, rig_digest: str) -> None:
        self._folder, self._rig_digest = folder, rig_digest

    def recall(self, job: Job, rig: RigIdentity, signature: Signature) -> Episode | None:
        if not _is_reference_validation(job):
            return None
        try:
            result = decode(unsealed(self._path(job).read_bytes()))
        except (OSError, ValueError, MalformedMessageError):
            return None
        if isinstance(result, Result) and (timing := result.episode.timing) and timing.recorded and timing.rig == rig:
            is_valid = datetime.now() - datetime.fromisoformat(timing.recorded) < _VALID_FOR
            return _with_additions(result.episode, signature) if is_valid else None
        return None

    def keep(self, job: Job, rig: RigIdentity, signature: Signature, episode: Episode) -> None:
        if not (_is_reference_validation(job) and episode.complete and not episode.cause):
            return
        shown = episode.timing.shown if episode.timing else ()
        free = episode.replace(
            observations=episode.observations[:, [not signal.added for signal in signature.measured]],
            terms=episode.terms[:, [term.source == "plant" for term in signature.rewards]],
            plant_s=0.0,
            wall_s=0.0,
            timing=Timing(spent=RigTime(), rig=rig, shown=shown, recorded=f"{datetime.now():%Y-%m-%d %H:%M}"),
        )
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            result = Result(id="reference", job=job.id, policy_hash=None, spooled=False, episode=free)
            write_atomically(self._path(job), sealed(encode(result)))
        except OSError as error:
            log.warning("The reference will be driven again: cannot write to %s: %s", self._folder, error.strerror)

    def forget(self) -> None:
        if self._folder.exists():
            shutil.rmtree(self._folder)

    def _path(self, job: Job) -> Path:
        drive = job.scenario.drive
        road = (drive.offset_s, drive.time_s.tobytes(), drive.speed_kmh.tobytes(), drive.name) if drive else None
        key = repr((self._rig_digest, job.scenario.seed, job.max_steps, road))
        return self._folder / f"{hashlib.sha256(key.encode()).hexdigest()[:24]}.msgpack"


def _with_additions(kept: Episode, signature: Signature) -> Episode:
    """What the controller asked for is taken to be what it did."""
    # Only now, so that a mistake is reported without waiting for numba.
    from xilrl.policies.controller import plan_decisions
    from xilrl.policies.terms import episode_of

    decisions = plan_decisions(None, np.zeros_like(kept.applied))._replace(wanted=kept.applied, applied=kept.applied)
    outputs = np.vstack([kept.applied, kept.applied[-1:]])
    columns = {
        signal.name: values for signal, values in zip(signature.of_plant.measured, kept.observations.T, strict=True)
    }
    columns |= {action.base: values for action, values in zip(signature.actions, outputs.T, strict=True) if action.base}
    measured = np.column_stack([columns[signal.name] for signal in signature.measured])
    rest = {name: getattr(kept, name) for name in ("present", "ending", "metrics", "plant_s", "wall_s", "timing")}
    return episode_of(signature, measured, kept.terms, decisions, **rest)


def _is_reference_validation(job: Job) -> bool:
    return job.policy is None and job.scenario.purpose == "validate"
