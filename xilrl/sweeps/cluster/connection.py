"""Joining a Ray cluster."""

import logging
import os
import signal
import socket
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from xilrl.errors import XilrlError
from xilrl.protocol.ticket import split_address
from xilrl.sweeps.cluster.working_directory import WorkingDirectory

_KNOCK_S = 5.0


class Cluster(NamedTuple):
    host: str
    """This machine's address, as the other nodes know it."""
    cpus: int


def require_reachable(address: str) -> None:
    """Ray itself would keep trying for minutes."""
    if address == "auto":
        address = os.environ.get("RAY_ADDRESS") or address
    if "://" in address:
        raise XilrlError(f"--ray {address}: give the head's HOST:PORT, and run xilrl on one of the cluster's nodes")
    if address == "auto":
        return
    host, port = split_address(address)
    try:
        socket.create_connection((host.strip("[]"), port), _KNOCK_S).close()
    except (OSError, UnicodeError) as error:
        raise XilrlError(
            f"no Ray cluster answers at {address} ({error}). `ray start --head` prints its address"
        ) from None


@contextmanager
def joined(address: str, directory: WorkingDirectory | None) -> Iterator[Cluster]:
    """Every process that Ray starts for us then works in a copy of `directory`."""
    require_reachable(address)
    with tempfile.TemporaryDirectory() as copy:
        runtime = {"working_dir": str(directory.pack(Path(copy)))} if directory else None
        with connected(address, runtime_env=runtime) as cluster:
            yield cluster


@contextmanager
def connected(address: str, **options: Any) -> Iterator[Cluster]:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    import ray

    if ray.is_initialized():
        raise XilrlError("this process is connected to Ray already: call ray.shutdown() first")
    try:
        with _own_signals():
            ray.init(address, log_to_driver=False, logging_level=logging.ERROR, **options)
    except (ConnectionError, RuntimeError, ValueError) as error:
        ray.shutdown()
        raise XilrlError(
            f"cannot join Ray at {address}: {error}\n"
            "This machine must be a node of the cluster, with its token and its versions of Python and Ray"
        ) from None
    try:
        host = ray.util.get_node_ip_address()
        yield Cluster(f"[{host}]" if ":" in host else host, int(ray.cluster_resources().get("CPU", 0)))
    finally:
        ray.shutdown()


def scratch_folder() -> tempfile.TemporaryDirectory[str]:
    """Among Ray's own files on this node, so that what a kill leaves is cleared away with those."""
    import ray

    context = ray.get_runtime_context()
    return tempfile.TemporaryDirectory(prefix="xilrl-", dir=Path(context.get_temp_dir(), context.get_session_name()))


@contextmanager
def _own_signals() -> Iterator[None]:
    """Ray replaces the handler with which a terminated command ends in good order."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)
