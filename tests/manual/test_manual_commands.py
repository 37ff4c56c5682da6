"""Follows the manual: the README and then every page, in one folder that starts empty.

| Block | Is |
|---|---|
| With a file's name before it | Written to that file |
| `sh` | Run command by command |
| `python` | Executed |
| `c` | Compiled against the page's last export |
| `toml` | Parsed |

Anything else has to be in `NOT_RUN` with a reason. All commands and calls, run or not, are checked against the
command line and the API.

What differs from a reader's session:

- Trainings are small: `small_settings` is appended as `--set` options, or in Python as `overrides`.
- Every address is a free port on 127.0.0.1.
- `xilrl` runs in this process, which imports torch only once. Commands that need a terminal of their own get a
  process. It ends with its page, except for the README's rig, which later pages use.
"""

import ast
import glob
import importlib.util
import inspect
import re
import shlex
import shutil
import signal
import subprocess
import tomllib
from contextlib import ExitStack
from pathlib import Path

import pytest
import typer.main
from typer.testing import CliRunner

import xilrl
from tests.manual.markdown import PAGES, blocks, name, xilrl_arguments
from tests.samples import ROOT, XILRL, column, free_address, wait_until
from xilrl.cli.app import app
from xilrl.config.loading import load_config, parse_override, presets

NOT_RUN = {
    r"^make ": "CI is itself `make test`, and the demo is the README's first training",
    r"^pip install ": "test_installation.py installs the package",
    r"^tensorboard ": "a server of another project; the report's tests read the files with its reader",
    r"^python -m benchmarks": "benchmarks take minutes",
    r"xilrl[ .]sweep|--ray |runs/lr\b": "Ray may run only in a namespace, where tests/workflows runs the same",
    r"node\.sh|^unshare |^ip link |^exit$": "test_two_nodes.py sets this cluster up",
    r"xilrl_watchdog_step|CompiledBlock": "a fragment of the reader's own program",
    r"^fuel power |--->": "equations and diagrams",
}
OWN_TERMINAL = (["minion"], ["rig", "virtual"])


def small_settings(command, config):
    if command == "pretrain":
        return {"pretrain.steps": 600, "pretrain.updates": 20, "pretrain.corrections": 1}
    settings = {"stop.cycles": 1, "algorithm.steps_per_cycle": 200, "episodes.steps": 100, "validation.episodes": 1}
    settings |= {"twin.fit_updates": 20, "twin.rounds": 2, "validation.varied": 1}
    if config == "egr.toml":  # The rig takes only an agent that sets no trouble code.
        settings |= {"stop.cycles": 6, "algorithm.steps_per_cycle": 12000, "validation.unseen": 1}
    return settings | ({"episodes.drive_cycles": ["us06"]} if config == "egr-hil" else {})


def reason_not_to_run(text):
    return next((reason for pattern, reason in NOT_RUN.items() if re.search(pattern, text)), None)


class Reader:
    def __init__(self, terminals):
        self._terminals, self._has_rig = terminals, False
        self._address, self._export = free_address(), None

    def follow(self, page):
        with ExitStack() as self._page_terminals:
            for block in blocks(page):
                if block.file:
                    Path(block.file).write_text(block.text, encoding="utf-8")
                for text in block.commands() if block.language == "sh" else [block.text]:
                    if not (block.file or block.language == "toml" or reason_not_to_run(text)):
                        print(f"{name(page)}: {text}")  # So that a failure shows its place.
                        {"sh": self._type, "python": self._execute, "c": self._compile}[block.language](text)

    def _type(self, command):
        arguments = xilrl_arguments(re.sub(r"(--listen|--address)[ =]\S+", rf"\1 {self._address}", command))
        if arguments is None:
            assert command.startswith("cc "), "run it here, or give the reason in NOT_RUN"
            subprocess.run(command, shell=True, check=True)
            return
        arguments = [match for word in arguments for match in (sorted(glob.glob(word)) if "*" in word else [word])]  # noqa: PTH207
        if any(arguments[: len(words)] == words for words in OWN_TERMINAL):
            self._open_terminal(arguments)
            return
        if arguments[0] in ("train", "master", "pretrain"):
            arguments += [f"--set={key}={value}" for key, value in small_settings(*arguments[:2]).items()]
        if arguments[0] == "train" and "--rig" not in arguments:
            arguments += ["--minions=1"]
        if arguments[0] == "export":
            self._export = arguments[arguments.index("--out") + 1]
        # Not through CliRunner: pyxcp closes all log handlers, and absl's then closes a stream that is swapped out.
        status = app(arguments, standalone_mode=False)
        # An agent of one cycle need not pass, nor meet its requirements.
        assert not status or (arguments[0], status) in (("verify", 1), ("train", 3))

    def _open_terminal(self, arguments):
        is_rig, log = arguments[0] == "rig", Path(f"{arguments[0]}-{arguments[-1]}.log".replace("/", "-"))
        terminals = self._terminals if is_rig and not self._has_rig else self._page_terminals
        with log.open("w") as file:
            process = terminals.enter_context(subprocess.Popen([*XILRL, *arguments], stdout=file, stderr=file))
        terminals.callback(process.terminate)
        greeting = "The virtual rig runs" if is_rig else "No master at"
        wait_until(lambda: greeting in log.read_text() or process.poll() is not None)
        assert process.poll() is None, log.read_text()
        self._has_rig |= is_rig

    def _execute(self, code):
        def small_train(config, out, *, overrides=None, **options):
            overrides = {**(overrides or {}), **small_settings("train", config)}
            return train(config, out, overrides=overrides, **{"minions": 1, **options})

        train = xilrl.train
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(xilrl, "train", small_train)
            exec(code, {"__name__": "manual"})

    def _compile(self, code):
        """The reader's own functions are not declared."""
        command = ["cc", "-std=c99", "-Wno-implicit-function-declaration", "-fsyntax-only", f"-I{self._export}"]
        subprocess.run([*command, "-xc", "-"], input=code, text=True, check=True)


@pytest.fixture
def no_hanging():
    """A master whose minion has died would wait for ever."""
    before = signal.signal(signal.SIGALRM, lambda *_: pytest.fail("gave up waiting"))
    signal.alarm(900)
    yield
    signal.alarm(0)
    signal.signal(signal.SIGALRM, before)


@pytest.mark.usefixtures("no_hanging")
@pytest.mark.skipif(not shutil.which("cc"), reason="the virtual rig and the exported C need a compiler")
@pytest.mark.long
def test_a_reader_can_follow_the_manual(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    with ExitStack() as terminals:
        reader = Reader(terminals)
        for page in PAGES:
            reader.follow(page)
    for run in ("hil", "bench"):
        assert int(column(tmp_path / "runs" / run, "twin_steps")[0]) > 0
        assert (tmp_path / "runs" / run / "report.html").exists()
    assert float(column(tmp_path / "runs" / "hil", "rig_training_s")[0]) > 0
    for run, warned in (("runs/bench", True), ("runs/mine", False)):
        assert ("not the rig's" in CliRunner().invoke(app, ["evaluate", run]).stderr) is warned
    assert "passed" in subprocess.run("tank/selftest", capture_output=True, text=True, check=True).stdout


def check_command(text):
    subprocess.run(["sh", "-n", "-c", text], check=True)
    words = shlex.split(text)
    if words[0] == "make":
        assert f"\n{words[1]}:" in (ROOT / "Makefile").read_text()
    if words[:2] == ["python", "-m"]:
        assert importlib.util.find_spec(words[2])
    if words[0] == "pip":
        extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
        assert {extra for found in re.findall(r"\[(.*)]", text) for extra in found.split(",")} <= set(extras)
    if (arguments := xilrl_arguments(text)) in (None, ["--version"]):
        return
    command = typer.main.get_command(app)
    while hasattr(command, "commands"):
        command = command.commands[arguments.pop(0)]
    given = command.make_context(command.name, arguments).params
    if given.get("config") in presets():
        load_config(given["config"], dict(map(parse_override, given.get("set_") or [])))
        for variation in given.get("vary") or []:
            load_config(given["config"], dict([parse_override(re.split(r",|\.\.", variation)[0])]))


def check_python(code):
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("xilrl"):
            assert all(hasattr(importlib.import_module(node.module), alias.name) for alias in node.names)
        if isinstance(node, ast.Call) and re.fullmatch(r"xilrl\.\w+", ast.unparse(node.func)):
            keywords = {keyword.arg: None for keyword in node.keywords}
            inspect.signature(getattr(xilrl, node.func.attr)).bind(*node.args, **keywords)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=name)
def test_every_block_fits_the_command_line_and_the_api(page):
    for block in blocks(page):
        assert block.language in ("sh", "python", "c", "toml") or block.file or reason_not_to_run(block.text)
        if block.language == "sh":
            for command in block.commands():
                check_command(command)
        elif block.language == "python":
            check_python(block.text)
        elif block.language == "toml":
            assert tomllib.loads(block.text)


@pytest.mark.parametrize(
    "command",
    ["xilrl sweep egr --out x --seed 2", "xilrl sweep egr", "xilrl sweep egr --out x --vary algorithm.rate=1,2"],
)
def test_a_command_that_is_not_run_cannot_go_stale(command):
    with pytest.raises(Exception, match=r"No such option|Missing|unknown key"):
        check_command(command)
