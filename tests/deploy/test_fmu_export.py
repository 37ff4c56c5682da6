import ctypes
import json
import shutil
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

from tests.deploy.hosted_fmu import HostedFmu, drive
from tests.deploy.random_policies import mixed_policy
from tests.deploy.runtimes import Fmu, Fmu3, assert_same_actions, compile_c, export_fmu, need_compiler, run, shadow
from tests.deploy.specimens import BUSY, EGR, POLICIES, fallbacks
from tests.windows.wine import COMPILER as MINGW
from xilrl.deploy.export import export_policy
from xilrl.deploy.vectors import expected_flags, probing_inputs
from xilrl.errors import XilrlError
from xilrl.policies.controller import replay
from xilrl.policies.coverage import Coverage

fmpy = pytest.importorskip("fmpy")
validate_fmu = pytest.importorskip("fmpy.validation").validate_fmu
FMICallException = pytest.importorskip("fmpy.fmi1").FMICallException

POLICY = POLICIES["egr-ppo"]
MEASURED = probing_inputs(EGR, 40)
EXPECTED = replay(POLICY, MEASURED).applied
both_versions = pytest.mark.parametrize("kind", [Fmu, Fmu3])


@pytest.mark.parametrize(
    ("kind", "name"),
    [(Fmu, "egr-ppo"), (Fmu, "busy-ppo"), (Fmu, "bare"), (Fmu, "odd"), (Fmu3, "egr-ppo"), (Fmu3, "odd")],
)
def test_passes_the_validator(exported, kind, name):
    assert validate_fmu(str(exported(kind, POLICIES[name]).path)) == []


def test_names_and_units_stay_text(exported):
    units = {v.name: v.unit for v in exported(Fmu, POLICIES["odd"]).description.modelVariables}
    for text in ('"<&>%s', "温度", "two<U+000A>lines", "flags"):
        assert units[text] == text
    assert units["flags_2"] is None


@both_versions
def test_a_simulation_shows_each_action_at_the_end_of_its_step(exported, kind):
    names = [signal.name for signal in EGR.measured]
    signals = np.rec.fromarrays([np.arange(40) * 0.2, *MEASURED.T.astype(float)], names=["time", *names])
    result = fmpy.simulate_fmu(str(exported(kind, POLICY).path), stop_time=8, input=signals)
    assert result["valve_velocity"] == pytest.approx([*fallbacks(POLICY), *EXPECTED[:, 0]], abs=1e-3)


@both_versions
def test_short_steps_hold_the_action_between_samples(exported, kind):
    fmu = exported(kind, POLICY)
    fmu.reset(start=1234.5)
    for row, expected in zip(MEASURED, EXPECTED, strict=True):
        for tenth in range(10):
            assert fmu.step(row + tenth, samples=0.1)[0] == pytest.approx(expected, abs=1e-3)


def test_a_long_step_runs_every_sample_in_it(exported):
    policy = POLICIES["busy-td3"]
    row = probing_inputs(policy.signature, 1)
    action, _ = exported(Fmu, policy).step(row[0], samples=5)
    assert action == pytest.approx(replay(policy, row.repeat(5, axis=0)).applied[-1], rel=1e-5)


@both_versions
def test_a_saved_state_repeats_the_steps(exported, kind):
    runtime = exported(kind, POLICY)
    run(runtime, MEASURED[:10])
    time, state = runtime.time, runtime.fmu.getFMUState()
    copy = runtime.fmu.deserializeFMUState(runtime.fmu.serializeFMUState(state))
    runtime.fmu.freeFMUState(state)
    run(runtime, MEASURED[20:])
    runtime.fmu.setFMUState(copy)
    runtime.fmu.freeFMUState(copy)
    runtime.time = time
    assert run(runtime, MEASURED[10:])[0] == pytest.approx(EXPECTED[10:], abs=1e-3)


def test_the_first_sample_starts_from_where_the_actuators_stand(exported):
    runtime = exported(Fmu, POLICIES["busy-td3"])
    runtime.set({"vane_present": 20})
    assert runtime.step(probing_inputs(BUSY, 1)[0])[0][2] == pytest.approx(20, abs=0.0131)


@pytest.mark.parametrize(
    ("kind", "call", "arguments"),
    [
        (Fmu, "getReal", ([9],)),
        (Fmu, "setReal", ([8], [0.0])),
        (Fmu, "getInteger", ([1],)),
        (Fmu, "getBoolean", ([0],)),
        (Fmu, "doStep", (0, float("nan"))),
        (Fmu, "doStep", (0, -1)),
        (Fmu, "doStep", (50, 0.2)),
        (Fmu3, "getFloat64", ([10],)),
        (Fmu3, "getFloat64", ([1, 2], 1)),
        (Fmu3, "setFloat64", ([0], [1.0])),
        (Fmu3, "setFloat64", ([9], [1.0])),
        (Fmu3, "getFloat32", ([1],)),
        (Fmu3, "doStep", (50, 0.2)),
        (Fmu3, "enterEventMode", ()),
    ],
)
def test_a_wrong_call_is_an_error(exported, kind, call, arguments):
    with pytest.raises(FMICallException):
        getattr(exported(kind, POLICY).fmu, call)(*arguments)


def binaries_in(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist() if name.startswith("binaries/")}


@pytest.mark.long
@pytest.mark.parametrize(("version", "platforms"), [(2, "linux64 win64"), (3, "x86_64-linux x86_64-windows")])
def test_it_has_both_binaries_without_a_system_package_and_always_the_same(tmp_path, monkeypatch, version, platforms):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CC", raising=False)
    pytest.importorskip("ziglang")
    (path,), (again,) = (export_policy(POLICY, "fmu", tmp_path / out, fmi=version, name="egr") for out in "ab")
    assert path.read_bytes() == again.read_bytes()
    linux, windows = platforms.split()
    magic = {name: content[:2] for name, content in binaries_in(path).items()}
    assert magic == {f"binaries/{linux}/egr.so": b"\x7fE", f"binaries/{windows}/egr.dll": b"MZ"}
    assert np.array(drive(path, MEASURED.tolist()))[:, :1] == pytest.approx(EXPECTED, abs=1e-3)


def drive_on(windows, path, *arguments):
    (file := path.with_suffix(".json")).write_text(json.dumps(arguments))
    return np.array(json.loads(windows.run(windows.python, "-m", "tests.deploy.hosted_fmu", path, file)))


def test_the_trainable_one_explores_on_windows_as_on_linux(tmp_path, windows):
    policy = mixed_policy(1)
    (path,) = export_policy(policy, "fmu", tmp_path, trainable=True, fmi=3)
    arguments = probing_inputs(policy.signature, 6).tolist(), {"block.max_steps": 9, "block.episode_request": 1}
    calm = drive(path, *arguments)
    arguments[1]["block.explore"] = 1
    exploring = drive(path, *arguments)
    assert exploring != calm
    np.testing.assert_allclose(drive_on(windows, path, *arguments), exploring, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("version", [2, 3])
def test_the_windows_binary_runs_on_windows(tmp_path, windows, version):
    policy = mixed_policy(1)
    measured = probing_inputs(policy.signature, 64)
    (path,) = export_policy(policy, "fmu", tmp_path, fmi=version, coverage=Coverage())
    found = drive_on(windows, path, measured.tolist())
    assert_same_actions(policy, found[:, :-1], shadow(policy, measured, found[:, :-1]).applied)
    assert found[:, -1].tolist() == expected_flags(Coverage().region(policy.signature), measured).tolist()


@pytest.mark.skipif(not shutil.which(MINGW), reason="MinGW is not installed")
def test_a_cross_compilers_library_is_filed_under_its_platform(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "ziglang", None)
    monkeypatch.setenv("CC", MINGW)
    with pytest.warns(UserWarning, match="no binary for linux64:"):
        (path,) = export_policy(POLICIES["bare"], "fmu", tmp_path)
    assert list(binaries_in(path)) == ["binaries/win64/xilrl_policy.dll"]


@pytest.mark.parametrize(("version", "trainable"), [(2, False), (3, True)])
def test_without_any_compiler_it_holds_sources_that_build_cleanly(tmp_path, monkeypatch, version, trainable):
    compiler = need_compiler()
    with monkeypatch.context() as patch:
        patch.setenv("PATH", str(tmp_path))
        patch.delenv("CC", raising=False)
        patch.setitem(sys.modules, "ziglang", None)
        with pytest.warns(UserWarning, match="no binary for linux64 or win64: pip install ziglang"):
            (path,) = export_policy(POLICY, "fmu", tmp_path, fmi=version, trainable=trainable, name="egr")
    assert validate_fmu(str(path)) == []
    assert not binaries_in(path)
    folder = Path(fmpy.extract(path, tmp_path / "unpacked"), "sources")
    sources = fmpy.read_model_description(path).buildConfigurations[0].sourceFileSets[0].sourceFiles
    options = ["-isystem", Path(fmpy.__file__).parent / "c-code", "-shared", "-fPIC", "-Wl,--no-undefined"]
    assert compile_c(folder, sources, options, compiler) is None
    if version == 3:  # FMPy's header for FMI 2.0 ignores the prefix.
        assert ctypes.CDLL(str(folder / "program")).egr_fmi3DoStep


def test_where_zig_fails_the_machines_compiler_builds_its_own_binary(tmp_path, monkeypatch):
    need_compiler(), pytest.importorskip("ziglang")
    (not_a_folder := tmp_path / "cache").touch()
    monkeypatch.setenv("ZIG_GLOBAL_CACHE_DIR", str(not_a_folder))
    with pytest.warns(UserWarning, match="no binary for win64: .*failed"):
        (path,) = export_policy(POLICIES["bare"], "fmu", tmp_path)
    assert list(binaries_in(path)) == ["binaries/linux64/xilrl_policy.so"]


@pytest.mark.parametrize(("compiler", "complaint"), [("no-such-cc", "cannot run"), ("false", "failed")])
def test_a_broken_compiler_is_named(tmp_path, monkeypatch, compiler, complaint):
    monkeypatch.setenv("CC", compiler)
    monkeypatch.setitem(sys.modules, "ziglang", None)
    with pytest.raises(XilrlError, match=f"{complaint}.*variable CC"):
        export_policy(POLICY, "fmu", tmp_path)


@both_versions
def test_a_trainable_one_starts_as_it_is_described_and_takes_only_words_for_words(tmp_path, kind):
    path = export_fmu(POLICIES["odd"], tmp_path, fmi=kind.version, trainable=True, coverage=Coverage())
    assert validate_fmu(str(path)) == []
    fmu = HostedFmu(path, tmp_path / "unpacked")
    for name, variables in fmu.elements.items():
        if variables[0].causality in ("input", "parameter"):
            assert fmu.get([name]) == [float(start) for one in variables for start in one.start.split()], name
    assert fmu.variables["block.load_request"].variability == "tunable"
    assert (fmu.shapes["block.experience"][0], fmu.elements["block.row"][0].causality) == (64, "output")
    fmu.set({"block.seed": 2**32 - 1})
    assert fmu.get(["block.seed"]) == [2**32 - 1]
    for wrong in [{"block.rows": 1}, *[{"block.seed": value} for value in (-1, 0.5, np.nan) if kind is Fmu]]:
        with pytest.raises(FMICallException):
            fmu.set(wrong)
