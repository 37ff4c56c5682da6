"""The drives of a rig's own controller, kept on the rig's PC so that no later run spends rig time on them."""

import hashlib
import logging
import shutil
from datetime import datetime, timedelta
from pathlib import Path

from xilrl.disk import sealed, unsealed, write_atomically
from xilrl.protocol.episode import Episode
from xilrl.protocol.job import Job
from xilrl.protocol.messages import MalformedMessageError, Result, decode, encode
from xilrl.protocol.timing import RigIdentity, RigTime, Timing

log = logging.getLogger(__name__)

_VALID_FOR = timedelta(days=30)


class References:
    """A drive counts only for the rig file and the scenario that it was made with. Its reward terms are unweighted."""

    def __init__(self, folder: Path, rig_digest: str) -> None:
        self._folder, self._rig_digest = folder, rig_digest

    def recall(self, job: Job, rig: RigIdentity) -> Episode | None:
        if not _is_reference_validation(job):
            return None
        try:
            result = decode(unsealed(self._path(job).read_bytes()))
        except (OSError, ValueError, MalformedMessageError):
            return None
        if isinstance(result, Result) and (timing := result.episode.timing) and timing.recorded and timing.rig == rig:
            return result.episode if datetime.now() - datetime.fromisoformat(timing.recorded) < _VALID_FOR else None
        return None

    def keep(self, job: Job, rig: RigIdentity, episode: Episode) -> None:
        if not (_is_reference_validation(job) and episode.complete and not episode.cause):
            return
        timing = Timing(spent=RigTime(), rig=rig, recorded=f"{datetime.now():%Y-%m-%d %H:%M}")
        free = episode.replace(plant_s=0.0, wall_s=0.0, timing=timing)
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


def _is_reference_validation(job: Job) -> bool:
    return job.policy is None and job.scenario.purpose == "validate"
