"""cppcheck finds nothing but the deviations that ship with the export."""

import re
import shlex
import shutil
import subprocess

import pytest

from tests.deploy.random_policies import mixed_policy
from tests.deploy.specimens import BARE, POLICIES, make_policy
from xilrl.deploy.export import export_policy
from xilrl.policies.coverage import Coverage
from xilrl.protocol.signals import Action

pytestmark = pytest.mark.skipif(not shutil.which("cppcheck"), reason="cppcheck is not installed")

SWITCH = make_policy(BARE.replace(actions=[Action(name="on", unit="", low=0, high=1, discrete=True)]), ())


@pytest.mark.long
@pytest.mark.parametrize(
    ("policy", "details"),
    [
        (POLICIES["egr-ppo"], {}),
        (mixed_policy(3), {"name": "egr"}),
        *((policy, {"trainable": True}) for policy in (mixed_policy(3), POLICIES["bare"], SWITCH)),
    ],
    ids=["plain", "everything with an A2L", "trainable", "trainable and continuous", "trainable and discrete"],
)
def test_the_command_in_the_list_of_deviations_finds_nothing_else(tmp_path, policy, details):
    export_policy(policy, "c", tmp_path, coverage=Coverage(), **details)
    deviations = next(tmp_path.glob("*_misra.txt")).read_text()
    assert re.findall(r"^misra-c2012-(.*)", deviations, re.M) == ["2.5", "8.9", "19.2"]
    command = shlex.split(re.search(r"cppcheck --.*", deviations)[0])
    command += [path.name for path in tmp_path.glob("*_watchdog.c")]
    # This shows that the add-on has run.
    (tmp_path / "control.c").write_text("int f(int a);\nint f(int a) { if (a > 0) a = 1; return 0; }\n")
    result = subprocess.run(
        [*command, "control.c", "-q", "--template={file}"], cwd=tmp_path, capture_output=True, text=True
    )
    assert (result.returncode, set(result.stderr.split())) == (1, {"control.c"}), result.stderr
