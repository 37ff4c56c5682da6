"""The package as users get it: built or fetched, in a fresh environment, away from the checkout."""

import json
import shutil
import subprocess
import sys
import sysconfig

import pytest

from tests.samples import ROOT, free_address


def run(*command, cwd):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def fresh_python(folder):
    run(sys.executable, "-m", "venv", "--without-pip", folder, cwd=folder.parent)
    return folder / "bin" / "python"


def install(python, requirement, *options):
    pip = (sys.executable, "-m", "pip", "--python", python, "install", "--quiet", "--no-compile")
    run(*pip, "--constraint", ROOT / "constraints.txt", *options, requirement, cwd=python.parent)


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sources")
    repository = folder / "repository"
    shutil.copytree(ROOT / "xilrl", repository / "xilrl", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", "NOTICE", ".gitignore"):
        shutil.copy(ROOT / name, repository)
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    for command in (("init",), ("add", "."), (*identity, "commit", "-m", "Release")):
        run("git", *command, cwd=repository)
    run(sys.executable, "-m", "build", "--wheel", "--outdir", folder, cwd=repository)
    return {"wheel": next(folder.glob("*.whl")).as_uri(), "git": f"git+file://localhost{repository}"}


@pytest.mark.long
def test_the_base_install_serves_a_master_install(sources, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    minion, master = fresh_python(tmp_path / "minion"), fresh_python(tmp_path / "master")
    install(minion, f"xilrl @ {sources['git']}")
    # The master borrows torch and Ray from this environment, which spares gigabytes. pip still resolves the extra.
    libraries = next((tmp_path / "master").glob("lib/*/site-packages"))
    (libraries / "zz-borrowed.pth").write_text(sysconfig.get_path("purelib"))
    install(master, f"xilrl @ {sources['wheel']}", "--no-deps", "--ignore-installed")
    run(master, "-m", "pip", "install", "--no-index", "xilrl[master]", cwd=tmp_path)
    assert str(libraries) in run(master, "-c", "import xilrl; print(xilrl.__file__)", cwd=tmp_path)
    heavy = "from importlib.util import find_spec; print(find_spec('torch'), find_spec('ray'))"
    assert run(minion, "-c", heavy, cwd=tmp_path) == "None None\n"

    master, minion, address = master.with_name("xilrl"), minion.with_name("xilrl"), free_address()
    run(master, "invite", "pc", "--address", address, "--out", "pc.ticket", cwd=tmp_path)
    with subprocess.Popen([minion, "minion", "pc.ticket"], cwd=tmp_path) as serving:
        try:
            run(master, "master", "egr", "--out", "run", "--listen", address, "--set", "stop.cycles=1", cwd=tmp_path)
        finally:
            serving.terminate()
    assert json.loads(run(minion, "evaluate", "run", "--json", cwd=tmp_path))["agent"]["duration_s"] == 1800
    assert ".h" in run(minion, "export", "run", "--format", "c", "--out", "ecu", cwd=tmp_path)
    refused = subprocess.run([minion, "train", "egr", "--out", "x"], cwd=tmp_path, capture_output=True, check=False)
    assert (refused.returncode, b"xilrl[master]" in refused.stderr) == (2, True)


def test_the_minion_uses_nothing_that_windows_lacks(tmp_path):
    """By the standard library's type stubs, which say what exists on each system."""
    parts = ("xilrl/minion", "xilrl/workflows/fleet.py", "xilrl/cli")
    run(sys.executable, "-m", "mypy", "--platform", "win32", "--cache-dir", tmp_path, *parts, cwd=ROOT)
