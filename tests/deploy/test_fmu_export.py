import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pytest

from tests.deploy.runtimes import STRICT, Fmu, need_compiler, run
from tests.deploy.specimens import EGR, POLICIES, fallbacks
from xilrl.deploy.export import export_policy
from xilrl.deploy.vectors import probing_inputs
from xilrl.errors import XilrlError
from xilrl.policies.controller import replay

fmpy = pytest.importorskip("fmpy")
validate_fmu = pytest.importorskip("fmpy.validation").validate_fmu
FMICallException = pytest.importorskip("fmpy.fmi1").FMICallException

POLICY = POLICIES["egr-ppo"]
MEASURED = probing_inputs(EGR, 40)
EXPECTED = replay(POLICY, MEASURED).applied


@pytest.mark.parametrize("name", ["egr-ppo", "busy-ppo", "bare", "odd"])
def test_passes_the_validator(exported, name):
    assert validate_fmu(str(exported(Fmu, POLICIES[name]).path)) == []


def test_names_and_units_stay_text(exported):
    units = {v.name: v.unit for v in exported(Fmu, POLICIES["odd"]).description.modelVariables}
    for text in ('"<&>%s', "温度", "two<U+000A>lines", "flags"):
        assert units[text] == text
    assert units["flags_2"] is None


def test_a_simulation_shows_each_action_at_the_end_of_its_step(exported):
    names = [signal.name for signal in EGR.measured]
    signals = np.rec.fromarrays([np.arange(40) * 0.2, *MEASURED.T.astype(float)], names=["time", *names])
    result = fmpy.simulate_fmu(str(exported(Fmu, POLICY).path), stop_time=8, input=signals)
    assert result["valve_velocity"] == pytest.approx([*fallbacks(POLICY), *EXPECTED[:, 0]], abs=1e-3)


def test_short_steps_hold_the_action_between_samples(exported):
    fmu = exported(Fmu, POLICY)
    fmu.reset(start=1234.5)
    for row, expected in zip(MEASURED, EXPECTED, strict=True):
        for tenth in range(10):
            assert fmu.step(row + tenth, samples=0.1)[0] == pytest.approx(expected, abs=1e-3)


def test_a_long_step_runs_every_sample_in_it(exported):
    policy = POLICIES["busy-td3"]
    row = probing_inputs(policy.signature, 1)
    action, _ = exported(Fmu, policy).step(row[0], samples=5)
    assert action == pytest.approx(replay(policy, row.repeat(5, axis=0)).applied[-1], rel=1e-5)


def test_a_saved_state_repeats_the_steps(exported):
    runtime = exported(Fmu, POLICY)
    run(runtime, MEASURED[:10])
    time, state = runtime.time, runtime.fmu.getFMUstate()
    copy = runtime.fmu.deSerializeFMUstate(runtime.fmu.serializeFMUstate(state))
    runtime.fmu.freeFMUstate(state)
    run(runtime, MEASURED[20:])
    runtime.fmu.setFMUstate(copy)
    runtime.fmu.freeFMUstate(copy)
    runtime.time = time
    assert run(runtime, MEASURED[10:])[0] == pytest.approx(EXPECTED[10:], abs=1e-3)


@pytest.mark.parametrize(
    ("call", "arguments"),
    [
        ("getReal", ([10],)),
        ("setReal", ([8], [0.0])),
        ("getInteger", ([1],)),
        ("getBoolean", ([1],)),
        ("doStep", (0, float("nan"))),
        ("doStep", (0, -1)),
        ("doStep", (50, 0.2)),
    ],
)
def test_a_wrong_call_is_an_error(exported, call, arguments):
    with pytest.raises(FMICallException):
        getattr(exported(Fmu, POLICY).fmu, call)(*arguments)


def test_without_a_compiler_it_holds_sources_that_build_cleanly(tmp_path, monkeypatch):
    compiler = need_compiler()
    with monkeypatch.context() as patch:
        patch.setenv("PATH", str(tmp_path))
        patch.delenv("CC", raising=False)
        with pytest.warns(UserWarning, match="holds only sources"):
            (path,) = export_policy(POLICY, "fmu", tmp_path)
    assert validate_fmu(str(path)) == []
    with zipfile.ZipFile(path) as archive:
        archive.extractall(tmp_path)
    assert not (tmp_path / "binaries").exists()
    sources = fmpy.read_model_description(path).buildConfigurations[0].sourceFileSets[0].sourceFiles
    options = ["-isystem", Path(fmpy.__file__).parent / "c-code", "-shared", "-fPIC", "-Wl,--no-undefined"]
    subprocess.run([*compiler, *STRICT, *options, *sources, "-lm"], cwd=tmp_path / "sources", check=True)


@pytest.mark.parametrize(("compiler", "complaint"), [("no-such-cc", "cannot run"), ("false", "failed")])
def test_a_broken_compiler_is_named(tmp_path, monkeypatch, compiler, complaint):
    monkeypatch.setenv("CC", compiler)
    with pytest.raises(XilrlError, match=f"{complaint}.*variable CC"):
        export_policy(POLICY, "fmu", tmp_path)
