"""Keeping an FMU in a child process, where its crash or hang harms nothing else."""

import math
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from xilrl.errors import XilrlError
from xilrl.plants.fmu import pipe, reaper

_STARTUP_S = 30.0
"""Starting Python on a busy machine does not count against the FMU's timeout."""
_LOG_TAIL_BYTES = 1000

# Ctrl-C is for the parent, which decides when the episode ends.
_APART: dict[str, Any] = {"start_new_session": True}
if sys.platform == "win32":
    _APART = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}


class WorkerLostError(Exception):
    """The FMU crashed or hung. The next request starts a new process."""


class FmuProcess:
    def __init__(self, fmu: Path, working_folder: Path, timeout_s: float) -> None:
        self._working_folder, self._timeout_s = working_folder, timeout_s
        self._worker: subprocess.Popen[bytes] | None = None
        self._deadline, self._hung = math.inf, False
        self._closed = threading.Event()
        self._folder = Path(tempfile.mkdtemp(prefix="xilrl-fmu-")).resolve()
        self._reaper = subprocess.Popen(
            [sys.executable, "-I", "-S", reaper.__file__, self._folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            bufsize=0,
            **_APART,
        )
        try:
            with zipfile.ZipFile(fmu) as archive:
                archive.extractall(self._folder / "fmu")
        except Exception as error:  # Each compression method has its own kind.
            self.close()
            raise XilrlError(
                f"{fmu} cannot be unpacked ({error}); check the file, and the space in {self._folder.parent}"
            ) from None
        # Windows cannot wait on a pipe with a timeout. So reads block, and a thread ends a late worker.
        threading.Thread(target=self._watch, name="FMU watchdog", daemon=True).start()

    @property
    def running(self) -> bool:
        return self._worker is not None

    def request(self, kind: int, body: bytes) -> tuple[int, bytes]:
        allowed_s = self._timeout_s if self._worker else self._timeout_s + _STARTUP_S
        worker = self._worker or self._start()
        assert worker.stdin is not None
        assert worker.stdout is not None
        self._deadline = time.monotonic() + allowed_s
        try:
            pipe.send(worker.stdin, kind, body)
            return pipe.receive(worker.stdout)
        except (EOFError, OSError):
            raise WorkerLostError(self._bury(worker)) from None
        except BaseException:
            self.stop()  # The reply would be taken for that to the next request.
            raise
        finally:
            self._deadline = math.inf

    def with_log(self, cause: str) -> str:
        """`cause`, and the last that the FMU logged or printed in this episode."""
        tail = ""
        with suppress(OSError), (self._folder / "log").open("rb") as log:
            log.seek(max(log.seek(0, os.SEEK_END) - _LOG_TAIL_BYTES, 0))
            tail = log.read().decode(errors="replace").strip()
        return f"{cause}; its last messages:\n{tail}" if tail else cause

    def stop(self) -> None:
        """End the worker. It holds nothing that needs saving."""
        worker, self._worker = self._worker, None
        if worker:
            worker.kill()
            self._tell_reaper(0)
            worker.wait()
            for end in (worker.stdin, worker.stdout):
                assert end is not None
                with suppress(OSError):
                    end.close()

    def close(self) -> None:
        self._closed.set()
        self.stop()
        assert self._reaper.stdin is not None
        self._reaper.stdin.close()
        with suppress(subprocess.TimeoutExpired):  # A forked copy of this process holds the pipe open.
            self._reaper.wait(10)

    def _start(self) -> subprocess.Popen[bytes]:
        # The worker must find the same packages as this process, however those got onto its path.
        path = os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path)
        environment = os.environ | {"PYTHONPATH": path, "PYTHONIOENCODING": "utf-8"}
        folders = self._folder / "fmu", self._working_folder
        self._hung = False
        with (self._folder / "log").open("wb") as log:
            self._worker = subprocess.Popen(
                [sys.executable, "-P", "-m", "xilrl.plants.fmu.worker", *folders],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env=environment,
                **_APART,
            )
        self._tell_reaper(self._worker.pid)
        return self._worker

    def _tell_reaper(self, worker: int) -> None:
        assert self._reaper.stdin is not None
        with suppress(OSError):
            self._reaper.stdin.write(b"%d\n" % worker)

    def _watch(self) -> None:
        while not self._closed.wait(min(self._timeout_s / 4, 1.0)):
            worker = self._worker
            if worker and time.monotonic() > self._deadline:
                self._hung = True
                worker.kill()

    def _bury(self, worker: subprocess.Popen[bytes]) -> str:
        with suppress(subprocess.TimeoutExpired):
            worker.wait(2)
        self.stop()
        if self._hung:
            return self.with_log(f"the FMU hung: it gave no answer within timeout_s = {self._timeout_s:g}")
        code = worker.returncode
        how = signal.strsignal(-code) if code < 0 else f"exit status {code if code < 256 else hex(code)}"
        return self.with_log(f"the FMU crashed ({how})")
