from importlib.metadata import version

import pytest
from typer.testing import CliRunner

from xilrl.cli.app import app
from xilrl.cli.display import Training
from xilrl.runs.checkpoint import Progress
from xilrl.runs.score import Score
from xilrl.runs.status import Status


def test_the_version_is_the_installed_one():
    assert CliRunner().invoke(app, ["--version"]).stdout == f"xilrl {version('xilrl')}\n"


@pytest.mark.parametrize(("cycle", "best_cycle", "said"), [(3, 0, True), (3, 2, False), (0, 0, False)])
def test_a_stage_that_gained_nothing_says_so(tmp_path, capsys, cycle, best_cycle, said):
    progress = Progress(cycle=cycle, best_cycle=best_cycle, best=Score(mean_return=-1.0, metrics={}))
    Training(tmp_path).end(Status(state="finished", progress=progress))
    assert ("No validation beat" in capsys.readouterr().out) is said
