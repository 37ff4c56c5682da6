"""Building C sources into a shared library with this machine's compiler."""

import ctypes
import os
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path
from tempfile import mkdtemp

from xilrl.errors import XilrlError


def find_compiler() -> list[str] | None:
    """The command in `CC`, or else the first compiler on the path that takes GCC's options."""
    if chosen := os.environ.get("CC", "").strip():
        return [chosen] if shutil.which(chosen) else shlex.split(chosen, posix=os.name == "posix")
    return next(([path] for name in ("cc", "gcc", "clang") if (path := shutil.which(name))), None)


def load_library(sources: dict[str, bytes], folder: Path, name: str, options: Sequence[str] = ()) -> ctypes.CDLL:
    """Build `sources` in `folder`, which has to outlive the library, and load it."""
    folder.mkdir(parents=True, exist_ok=True)
    # A folder for each build: a process knows a library by its path, and may still be running it.
    path = Path(mkdtemp(dir=folder.resolve()), f"{name}.dll" if os.name == "nt" else f"{name}.so")
    build_library(sources, path, options)
    return ctypes.CDLL(str(path))


def build_library(
    sources: dict[str, bytes],
    library: Path,
    options: Sequence[str] = (),
    compiler: Sequence[str] | None = None,
    remedy: str = "name a working GCC or Clang in the variable CC",
) -> None:
    """Write `sources` beside `library`, and compile them into it."""
    compiler = compiler or find_compiler()
    if compiler is None:
        raise XilrlError("no C compiler was found: install GCC or Clang, or name one in the variable CC")
    for name, content in sources.items():
        library.with_name(name).write_bytes(content)
    # Without fused multiply-adds, the results do not depend on whether the processor has them.
    command = [*compiler, "-std=c99", "-O2", "-ffp-contract=off", "-shared", "-fPIC", *options]
    command += [*(name for name in sources if name.endswith(".c")), "-o", library.name]
    run_tool(command + ["-lm"] * ("-nostdlib" not in options), library.parent, remedy)


def run_tool(command: Sequence[str], folder: Path, remedy: str) -> None:
    try:
        result = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    except OSError as error:
        raise XilrlError(f"cannot run the C compiler '{command[0]}' ({error.strerror}): {remedy}") from None
    if result.returncode:
        raise XilrlError(f"the C compiler '{command[0]}' failed: {remedy}\n{result.stderr[-2000:]}".strip())
