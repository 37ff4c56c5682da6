"""An FMU's shared libraries: for Windows and Linux from any machine, with Zig's C compiler from PyPI."""

import os
import platform
import struct
import sys
import warnings
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import fmpy

from xilrl.deploy.compiler import build_library, find_compiler, run_tool
from xilrl.errors import XilrlError

_ZIG, _REMEDY = [sys.executable, "-m", "ziglang"], "install ziglang anew"
# The standard leaves its headers to whoever compiles the sources.
_HEADERS = Path(fmpy.__file__).parent / "c-code"
# Hidden, so that two of these FMUs in one process each call their own block.
_OPTIONS = [f"-I{_HEADERS}", "-DDISABLE_PREFIX", "-DFMI3_OVERRIDE_FUNCTION_PREFIX", "-fvisibility=hidden"]
_FROM_WINDOWS = "calloc free memcpy memset strcmp strlen cosf erfcf expf floorf logf sqrtf"


class Platform(NamedTuple):
    fmi2: str | None
    """None where FMI 2.0 has no name for it, so that it takes that of 3.0."""
    fmi3: str
    extension: str


WINDOWS, LINUX = Platform("win64", "x86_64-windows", ".dll"), Platform("linux64", "x86_64-linux", ".so")
CROSS_COMPILED = (LINUX, WINDOWS)
_BY_MACHINE = {
    ("PE", 0x8664): WINDOWS,
    ("PE", 0x14C): Platform("win32", "x86-windows", ".dll"),
    ("PE", 0xAA64): Platform(None, "aarch64-windows", ".dll"),
    ("ELF", 62): LINUX,
    ("ELF", 3): Platform("linux32", "x86-linux", ".so"),
    ("ELF", 183): Platform(None, "aarch64-linux", ".so"),
    ("Mach-O", 0x1000007): Platform("darwin64", "x86_64-darwin", ".dylib"),
    ("Mach-O", 0x100000C): Platform("darwin64", "aarch64-darwin", ".dylib"),
}


def binaries(sources: dict[str, bytes], model: str, version: int) -> dict[str, bytes]:
    """By their paths in the FMU. The machine's own compiler builds one too, if `CC` names it or Zig leaves a gap."""
    built, problem = dict[Platform, bytes](), "pip install ziglang"
    with TemporaryDirectory() as folder:
        try:
            for target in CROSS_COMPILED if find_spec("ziglang") else ():
                built[target] = _cross_compiled(sources, Path(folder, model + target.extension), target)
        except XilrlError as error:
            problem = str(error)
        runs_here = platform.system() in ("Linux", "Windows") and platform.machine() in ("x86_64", "AMD64")
        covered = runs_here and {LINUX, WINDOWS} <= built.keys()
        if (os.environ.get("CC", "").strip() or not covered) and find_compiler():
            build_library(sources, library := Path(folder, "library.bin"), _OPTIONS)
            built[_platform_of(library.read_bytes())] = library.read_bytes()
    if missing := " or ".join(str(target.fmi2) for target in CROSS_COMPILED if target not in built):
        warnings.warn(f"the FMU holds its sources, but no binary for {missing}: {problem}", stacklevel=1)
    return {
        f"binaries/{target.fmi2 if version == 2 and target.fmi2 else target.fmi3}/{model}{target.extension}": content
        for target, content in built.items()
    }


def _cross_compiled(sources: dict[str, bytes], library: Path, target: Platform) -> bytes:
    options = ["-target", "x86_64-linux-gnu.2.17"]
    if target == WINDOWS:
        # Zig would take a minute to build MinGW's start-up code, and all that the FMU needs is part of Windows 10.
        library.with_name("ucrt.def").write_text("\n".join(["LIBRARY ucrtbase.dll", "EXPORTS", *_FROM_WINDOWS.split()]))
        run_tool([*_ZIG, "dlltool", "-m", "i386:x86-64", "-d", "ucrt.def", "-l", "ucrt.lib"], library.parent, _REMEDY)
        headers = files("ziglang") / "lib" / "libc" / "include" / "any-windows-any"
        options = ["-target", "x86_64-windows-gnu", "-nostdlib", "-rtlib=compiler-rt", f"-isystem{headers}", "ucrt.lib"]
        sources = sources | {"xilrl_entry.c": b"int DllMainCRTStartup(void) { return 1; }\n"}
    build_library(sources, library, [*options, "-s", *_OPTIONS], [*_ZIG, "cc"], _REMEDY)
    return library.read_bytes()


def _platform_of(library: bytes) -> Platform:
    """From the file itself, since the compiler may be a cross compiler."""
    if library.startswith(b"MZ"):
        key = "PE", struct.unpack_from("<H", library, struct.unpack_from("<I", library, 0x3C)[0] + 4)[0]
    elif library.startswith(b"\x7fELF"):
        key = "ELF", struct.unpack_from("<H", library, 18)[0]
    else:
        key = "Mach-O", int.from_bytes(library[4:8], "little")
    if key not in _BY_MACHINE:
        raise XilrlError("the C compiler builds for a platform that FMI has no name for: unset the variable CC")
    return _BY_MACHINE[key]
