import subprocess
import sys
from pathlib import Path

import pytest

from tests.deploy.specimens import BARE, POLICIES, derived, make_policy
from xilrl.deploy.export import export_policy
from xilrl.errors import XilrlError
from xilrl.protocol.signals import Action, Bound, Observation

POLICY = POLICIES["bare"]


def test_returns_exactly_the_files_it_wrote_and_always_the_same(tmp_path):
    first, second = (export_policy(POLICY, "c", tmp_path / "new" / name) for name in "ab")
    assert sorted(first) == sorted((tmp_path / "new" / "a").iterdir())
    assert [path.read_bytes() for path in first] == [path.read_bytes() for path in second]


def test_overwrites_nothing_and_adds_nothing(tmp_path):
    (tmp_path / "xilrl_vectors.h").write_text("mine")
    with pytest.raises(XilrlError, match=r"already holds xilrl_vectors\.h"):
        export_policy(POLICY, "c", tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_failed_write_leaves_no_part_behind(tmp_path, monkeypatch):
    really_open = Path.open

    def fill_disk(path, *arguments, **options):
        if path == tmp_path / "xilrl_block.c":
            raise OSError(28, "No space left on device")
        return really_open(path, *arguments, **options)

    monkeypatch.setattr(Path, "open", fill_disk)
    with pytest.raises(XilrlError, match="No space left"):
        export_policy(POLICY, "c", tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_file_in_place_of_the_folder(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(XilrlError, match="cannot export to"):
        export_policy(POLICY, "c", tmp_path / "file")


def test_wrong_options(tmp_path):
    with pytest.raises(XilrlError, match="did you mean 'onnx'"):
        export_policy(POLICY, "onxx", tmp_path)
    with pytest.raises(XilrlError, match="export 'onnx' without that option"):
        export_policy(POLICY, "onnx", tmp_path, trainable=True)
    for format, version in (("c", 3), ("fmu", 1)):
        with pytest.raises(XilrlError, match="--fmi goes with"):
            export_policy(POLICY, format, tmp_path, fmi=version)


@pytest.mark.parametrize(
    ("format", "module", "library"),
    [("fmu", "fmu", "fmpy"), ("onnx", "onnx_model", "onnx"), ("tflite", "tflite_model", "ai_edge_litert")],
)
def test_a_missing_library_names_its_extra(tmp_path, monkeypatch, format, module, library):
    for name in (module, "fmu_binaries"):
        monkeypatch.delitem(sys.modules, f"xilrl.deploy.{name}", raising=False)
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(XilrlError, match=rf"pip install 'xilrl\[{format}\]'"):
        export_policy(POLICY, format, tmp_path)


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"observations": (Observation(name="x", unit="", low=0, high=1e60),)}, "range of 'x'"),
        ({"observations": (Observation(name="x", unit="", low=0, high=1e-60),)}, "range of 'x'"),
        ({"actions": (Action(name="u", unit="", low=1, high=1 + 1e-9),)}, "range of 'u'"),
        ({"actions": (Action(name="u", unit="", low=1e7, high=1e7 + 1, discrete=True),)}, "range of 'u'"),
        ({"observations": (*BARE.observations, derived("e", "difference", 1e40, "x", span=1))}, "derivation of 'e'"),
        ({"observations": (derived("last", "previous", "u", span=1),)}, "measures nothing"),
        ({"bounds": (Bound(action="u", side="upper", offset=0, gains={"x": 1e40}),)}, "bound of 'u'"),
    ],
)
def test_refuses_what_single_precision_cannot_hold(tmp_path, change, complaint):
    with pytest.raises(XilrlError, match=complaint):
        export_policy(make_policy(BARE.replace(**change), ()), "c", tmp_path)


def test_needs_neither_torch_nor_ray_nor_another_formats_library(tmp_path):
    for library in ("fmpy", "onnx", "ai_edge_litert"):
        pytest.importorskip(library)
    script = """
import pathlib, sys
sys.modules.update(ziglang=None, torch=None, ray=None, tensorflow=None, onnxruntime=None, tflite_micro=None)
from tests.deploy.specimens import POLICIES
from xilrl.deploy.export import export_policy
for format, library in {"c": "", "fmu": "fmpy", "onnx": "onnx", "tflite": "ai_edge_litert"}.items():
    assert library not in sys.modules
    export_policy(POLICIES["bare"], format, pathlib.Path(sys.argv[1]))
"""
    subprocess.run([sys.executable, "-c", script, tmp_path], cwd=Path(__file__).parents[2], check=True)
