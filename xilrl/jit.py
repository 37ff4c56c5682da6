"""How numeric kernels are compiled."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

_Function = TypeVar("_Function", bound=Callable[..., Any])

# Without the GIL a minion's heartbeats go on during a rollout. There is no fastmath, so that one seed
# gives one result on every processor.
_OPTIONS = {"nogil": True, "error_model": "numpy"}


def kernel(function: _Function) -> _Function:
    """Compile a function that only other kernels call."""
    return cast(_Function, numba.njit(no_cfunc_wrapper=True, **_OPTIONS)(function))


def entry_point(*sources: str, signature: Any = None) -> Callable[[_Function], _Function]:
    """Compile a function that Python calls, and keep the machine code on disk.

    numba renews its cache only when the function's own file changes. `sources` are glob patterns, from the
    package's root, for the other files that are compiled into it.
    """

    def compile_cached(function: _Function) -> _Function:
        files = sorted(file for pattern in sources for file in _matches(pattern))
        digest = hashlib.sha256(b"".join([function.__module__.encode(), *map(Path.read_bytes, files)])).hexdigest()
        function.__qualname__ += f"_{digest[:12]}"  # The cache file is named after the function.
        return cast(_Function, numba.njit(signature, cache=True, **_OPTIONS)(function))

    return compile_cached


def _matches(pattern: str) -> list[Path]:
    if not (files := list(Path(__file__).parent.glob(pattern))):
        raise FileNotFoundError(f"no source file matches '{pattern}', so stale machine code could be served")
    return files
