"""Several controllers in one program."""

import shutil

import pytest

from tests.deploy import cortex_m4
from tests.deploy.random_policies import mixed_policy
from tests.deploy.runtimes import STRICT, compile_c, run_c
from tests.deploy.specimens import POLICIES
from tests.windows.wine import COMPILER as MINGW
from xilrl.deploy.export import export_policy
from xilrl.errors import XilrlError
from xilrl.policies.coverage import Coverage

BARE = POLICIES["bare"]
SOURCES = ["main.c", "egr.c", "egr_selftest.c", "Boost.c", "Boost_selftest.c", "rig.c", "rig_selftest.c"]
SOURCES += ["rig_watchdog.c"]
OPTIONS = ["-O1", "-DEGR_NO_MAIN", "-DBOOST_NO_MAIN", "-DRIG_NO_MAIN", "-DRIG_CAPACITY=8u"]
MAIN = """
#include <stdio.h>
#include "egr.h"
#include "Boost.h"
#include "rig.h"
#include "rig_watchdog.h"

int egr_selftest(void), Boost_selftest(void), rig_selftest(void);

int main(void)
{
    static float state[EGR_STATE_SIZE], action[EGR_ACTION_COUNT];
    static const float BROKEN[EGR_MEASURED_COUNT] = {[EGR_IN_BOOST] = 65535.0f};
    const int flags = (int)egr_step(state, BROKEN, action);
    const int failures = egr_selftest() + Boost_selftest() + rig_selftest();
    printf("%d %d %d %d", EGR_STATE_SIZE, BOOST_STATE_SIZE > EGR_STATE_SIZE, flags, failures);
    return 0;
}
"""
PRINTED = "16 1 1 0"


@pytest.fixture(scope="module")
def three(tmp_path_factory):
    """Two frozen controllers and a trainable block, in one folder."""
    folder = tmp_path_factory.mktemp("named")
    for name, policy in {"egr": POLICIES["egr-ppo"], "Boost": mixed_policy(1), "rig": BARE}.items():
        export_policy(policy, "c", folder, name=name, trainable=name == "rig", coverage=Coverage())
    (folder / "main.c").write_text(MAIN)
    return folder


def installed(program):
    return [program] if shutil.which(program) else pytest.skip(f"{program} is not installed")


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_they_share_a_program(three, compiler):
    assert run_c(three, SOURCES, OPTIONS, installed(compiler)).stdout == PRINTED


def test_they_share_a_program_for_windows(three, windows):
    assert compile_c(three, SOURCES, OPTIONS, installed(MINGW)) is None
    assert windows.run(three / "program.exe") == PRINTED


@pytest.mark.long
@pytest.mark.skipif(bool(cortex_m4.missing_programs()), reason="needs the ARM compiler and QEMU")
def test_they_share_a_program_on_a_cortex_m4(three):
    assert cortex_m4.run_on_target(three, SOURCES, [*STRICT, *OPTIONS]) == PRINTED


def test_nothing_keeps_our_prefix_and_two_files_are_enough(three, tmp_path):
    assert [path.name for path in three.glob("*.[ch]") if "xilrl_" in path.read_text().lower()] == []
    for name in ("egr.h", "egr.c"):
        shutil.copy(three / name, tmp_path)
    assert compile_c(tmp_path, ["egr.c"], ["-c"]) is None


@pytest.mark.parametrize(("name", "header"), [(None, "xilrl_block.h"), ("egr", "egr.h")])
def test_two_exports_with_the_same_names_do_not_compile_together(tmp_path, name, header):
    export_policy(BARE, "c", tmp_path / "a", name=name)
    export_policy(POLICIES["odd"], "c", tmp_path / "b", name=name)
    for other in "ab":
        (tmp_path / f"with_{other}.c").write_text(f'#include "a/{header}"\n#include "{other}/{header}"\n')
    assert compile_c(tmp_path, ["with_a.c"], ["-c"]) is None
    assert "Give each its own, with --name" in compile_c(tmp_path, ["with_b.c"], ["-c"])


def test_an_unnamed_export_has_only_its_three_functions_as_symbols(tmp_path):
    export_policy(BARE, "c", tmp_path)
    renaming = [f"-Dxilrl_{function}=egr_{function}" for function in ("step", "reset", "take_over")]
    assert compile_c(tmp_path, ["xilrl_block.c"], ["-c", *renaming]) is None
    (tmp_path / "program").rename(tmp_path / "renamed.o")
    assert run_c(tmp_path, ["renamed.o", "xilrl_block.c", "xilrl_selftest.c"]).returncode == 0


@pytest.mark.parametrize(
    "name", ["", "1st", "a-b", "a__b", "a_", "öl", "x" * 25, "egr\n", "../up", "Math", "int", "xilrl"]
)
def test_a_name_that_cannot_work_is_refused(tmp_path, name):
    with pytest.raises(XilrlError, match="the name"):
        export_policy(BARE, "c", tmp_path, name=name)


@pytest.mark.parametrize("format", ["simulink", "onnx", "tflite"])
def test_every_file_has_the_name(tmp_path, format):
    pytest.importorskip({"tflite": "ai_edge_litert", "onnx": "onnx"}.get(format, "xilrl"))
    assert all(path.name.startswith("egr") for path in export_policy(BARE, format, tmp_path, name="egr"))
