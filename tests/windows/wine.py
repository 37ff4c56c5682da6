"""A Windows PC for tests: conda-forge's Python for Windows, with a minion's packages, under wine.

`python -m tests.windows.wine` installs it in the virtual environment. Tests get it as the fixture `windows`.
"""

import os
import shutil
import subprocess
import sys
import tomllib
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).parents[2]
HOME = Path(sys.prefix, "windows")
COMPILER = "x86_64-w64-mingw32-gcc"
PYTHON = "3.11.16"
_EXTRAS = ("can", "fmu", "xcp")
_ONLY_ON_WINDOWS = ("colorama",)  # pip reads the markers of requirements as on Linux.
# wine 8 lacks this library, which everything written in Rust imports.
_RANDOM_BYTES = """
int __stdcall SystemFunction036(void *, unsigned long);
__declspec(dllexport) int __stdcall ProcessPrng(void *to, unsigned long long n) { return SystemFunction036(to, n); }
"""


def on_windows(argument):
    """wine shows the root folder as drive Z."""
    return "Z:" + str(argument.absolute()).replace("/", "\\") if isinstance(argument, Path) else str(argument)


class Windows:
    """A `Path` in a command is given in Windows' spelling. Python finds `xilrl` and `tests` in this checkout."""

    python = HOME / "python" / "python.exe"

    def __init__(self, user_folder):
        self.user_folder = user_folder
        self._started = []

    def start(self, *command, **options):
        """It ends with the test. `options` are those of `Popen`, but Python does not start with a file as a stream."""
        variables = {
            "WIN_PD_OVERRIDE_LOCAL_APPDATA": on_windows(self.user_folder),  # For platformdirs.
            "PYTHONPATH": f"{on_windows(ROOT)};{on_windows(HOME / 'packages')}",
            "PYTHONPYCACHEPREFIX": on_windows(HOME / "bytecode"),
            "NUMBA_CACHE_DIR": on_windows(HOME / "numba"),
            "WINEPATH": on_windows(HOME / "python" / "Library" / "bin"),
        }
        options = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL) | options
        process = subprocess.Popen(
            ["wine", *map(on_windows, command)], env=_environment() | variables, start_new_session=True, **options
        )
        self._started.append(process)
        return process

    def run(self, *command, status=0, timeout_s=120, **options):
        """What the command has printed, on both streams."""
        process = self.start(*command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options)
        printed = process.communicate(timeout=timeout_s)[0].decode(errors="replace").replace("\r\n", "\n")
        assert process.returncode == status, printed
        return printed

    def close(self):
        for process in self._started:
            with process:
                process.kill()


def missing():
    """Why there is no Windows here, if there is none."""
    if not (shutil.which("wine") and (HOME / "installed").exists()):
        return "needs wine, and the Python that `make test-windows` installs"
    return None


@contextmanager
def booted():
    """Otherwise the first command starts wine's services, which keep its output open. They end after the last user."""
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(["wine", "cmd"], stdin=subprocess.PIPE, env=_environment(), **quiet):
        subprocess.run(["wine", "cmd", "/c", "exit"], env=_environment(), check=True, **quiet)
        yield


def _environment():
    # Without Mono, Gecko and a debugger, which would open dialogues. wine's own ucrtbase lacks functions of numpy's.
    overrides = "mscoree=;mshtml=;winedbg.exe=;winemenubuilder.exe=;ucrtbase=n,b"
    ours = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON") and name != "DISPLAY"}
    return ours | {"WINEPREFIX": str(HOME / "wine"), "WINEDEBUG": "-all", "WINEDLLOVERRIDES": overrides}


def install():
    if absent := [program for program in ("wine", "micromamba", COMPILER) if not shutil.which(program)]:
        sys.exit(f"The Windows tests need {' and '.join(absent)}. See 'Working on xilrl' in docs/architecture.md.")
    shutil.rmtree(HOME, ignore_errors=True)
    HOME.mkdir()
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    wanted = project["dependencies"] + [name for extra in _EXTRAS for name in project["optional-dependencies"][extra]]
    wanted = [name for name in wanted if not name.startswith("ziglang")]  # It takes 400 MB, and fails under wine 8.
    conda = ["micromamba", "create", "--quiet", "--yes", "--override-channels", "--channel", "conda-forge"]
    conda += ["--platform", "win-64", "--prefix", HOME / "python", f"python={PYTHON}"]
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--constraint", ROOT / "constraints.txt", "--no-compile"]
    pip += ["--platform", "win_amd64", "--python-version", PYTHON, "--only-binary=:all:", "--target", HOME / "packages"]
    library = [COMPILER, "-shared", "-o", HOME / "python" / "bcryptprimitives.dll", "-xc", "-", "-ladvapi32"]
    subprocess.run(conda, env=os.environ | {"CONDA_OVERRIDE_WIN": "10"}, check=True)
    subprocess.run([*pip, *wanted, *_ONLY_ON_WINDOWS], check=True)
    subprocess.run(library, input=_RANDOM_BYTES, text=True, check=True)
    subprocess.run(["wine", "winecfg", "-v", "win10"], env=_environment(), check=True)
    (HOME / "installed").touch()


if __name__ == "__main__":
    install()
