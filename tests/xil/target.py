"""The real-time platform behind Server.cs. It runs a model on the wall clock, on threads of this process."""

import re
import socketserver
import threading
import time
from base64 import b64decode, b64encode
from collections import Counter, deque
from contextlib import suppress
from typing import Protocol

import numpy as np

_WORDS = {"f": "eFLOAT", "i": "eINT", "u": "eUINT", "b": "eBOOLEAN", "U": "eSTRING"}
_CAPTURE_DELAY_S = 0.02
"""Servers deliver captured samples in blocks, so later than they answer a read."""


class Model(Protocol):
    step_s: float
    """The wall time from one step to the next. A capture takes a sample after each."""
    paths: dict[str, bool]
    """Every variable, and whether it can be written."""

    def read(self, path: str) -> np.ndarray:
        """Its dtype and shape give the type in XIL."""

    def write(self, path: str, values: np.ndarray) -> None:
        """All elements, as a flat array of doubles."""

    def step(self) -> None: ...


class Target(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, model: Model):
        super().__init__(("127.0.0.1", 0), _Client)
        self.model, self.lock, self.captures, self.calls = model, threading.Lock(), {}, Counter()
        self.loaded, self.running, self.tasks = True, True, ["Periodic Task 1"]
        self.delays_s = {}
        """What a kind of call takes on top of the stand-in's 10 ms."""
        self._closing = threading.Event()
        self._workers = [
            threading.Thread(target=self._run),
            threading.Thread(target=self.serve_forever, args=[0.02]),
        ]
        for thread in self._workers:
            thread.start()

    def close(self):
        self._closing.set()
        self.shutdown()
        for thread in self._workers:
            thread.join()
        self.server_close()

    def value(self, path):
        name, _, indices = (path, "", "") if path in self.model.paths else path.partition("[")
        if name not in self.model.paths:
            raise LookupError(f"unknown variable {path}")
        return np.asarray(self.model.read(name))[tuple(map(int, re.findall(r"\d+", indices)))]

    def _run(self):
        due = time.perf_counter()
        while not self._closing.wait(max(due - time.perf_counter(), 0)):
            # When this process is held up, so is the model: its watchdog must not count that against the minion.
            due = max(due, time.perf_counter() - 2 * self.model.step_s) + self.model.step_s
            with self.lock:
                if self.running:
                    self.model.step()
                    for paths, samples in self.captures.values():
                        with suppress(LookupError):  # The model has been rebuilt without it.
                            samples.append((time.perf_counter(), [self.value(path) for path in paths]))


class _Client(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self):
        target = self.server
        with suppress(OSError):
            for line in self.rfile:
                call, *fields = line.decode().rstrip("\n").split("\t")
                time.sleep(target.delays_s.get(call, 0))
                with target.lock:
                    target.calls[call] += 1
                    try:
                        answer = ["ok", *getattr(self, f"_{call}")(target, *fields)]
                    except (LookupError, ValueError) as error:
                        answer = ["error", error]
                self.wfile.write("\t".join(map(str, answer)).encode() + b"\n")
        with target.lock:
            self._stop(target)

    def _configure(self, target, force):
        if force == "True" or not target.loaded:
            target.calls["download"] += 1
            target.loaded, target.running = True, False
        state = "eSIMULATION_RUNNING" if target.running else "eSIMULATION_STOPPED"
        return state, _encoded(target.model.step_s), ",".join(target.tasks), *target.model.paths

    def _info(self, target, path):
        value = target.value(path)
        return _type(value), target.model.paths.get(path, False), *(*value.shape[::-1], 0, 0)[:2]

    def _read(self, target, path):
        value = target.value(path)
        return _type(value), _encoded(value), (1, *value.shape)[-1]

    def _write(self, target, path, datatype, content):
        present, values = target.value(path), np.frombuffer(b64decode(content))
        if not target.model.paths[path] or (datatype, values.size) != (_type(present), present.size):
            raise ValueError(f"{values.size} values of {datatype} cannot be written to {path}")
        target.model.write(path, values)
        return ()

    def _start(self, target, *paths):
        if any(target.value(path).ndim for path in paths):
            raise ValueError("only single values can be captured")
        target.captures[self] = paths, deque()
        return ()

    def _fetch(self, target):
        samples, due = target.captures[self][1], []
        while samples and samples[0][0] < time.perf_counter() - _CAPTURE_DELAY_S:
            due.append(samples.popleft()[1])
        columns = map(np.array, zip(*due, strict=True))
        return [field for column in columns for field in (_type(column), _encoded(column))]

    def _stop(self, target):
        target.captures.pop(self, None)
        return ()


def _type(value):
    return _WORDS[value.dtype.kind] + ("", "_VECTOR", "_MATRIX")[value.ndim]


def _encoded(values):
    return b64encode(np.asarray(values, np.float64).tobytes()).decode()
