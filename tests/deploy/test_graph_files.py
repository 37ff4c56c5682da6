import json

import pytest

from tests.deploy.specimens import POLICIES
from xilrl.deploy.export import export_policy

POLICY = POLICIES["odd"]


def test_the_onnx_model_is_valid_and_describes_its_signals(tmp_path):
    onnx = pytest.importorskip("onnx")
    path, description = export_policy(POLICY, "onnx", tmp_path)
    model = onnx.load(path)
    onnx.checker.check_model(model, full_check=True)
    assert [(entry.key, entry.value) for entry in model.metadata_props] == [("xilrl", description.read_text())]
    signals = json.loads(description.read_text())
    assert signals["policy_hash"] == POLICY.hash
    assert [signal["name"] for signal in signals["measured"]] == [s.name for s in POLICY.signature.measured]
    assert signals["state_size"] == model.graph.input[1].type.tensor_type.shape.dim[1].dim_value


def test_the_tflite_model_has_aligned_buffers_and_describes_its_signals(tmp_path):
    schema = pytest.importorskip("ai_edge_litert.schema_py_generated")
    path, description = export_policy(POLICY, "tflite", tmp_path)
    model = schema.Model.GetRootAs(path.read_bytes())
    assert model.Buffers(model.Metadata(0).Buffer()).DataAsNumpy().tobytes() == description.read_bytes()
    for index in range(1, model.BuffersLength()):
        table = model.Buffers(index)._tab
        assert table.Vector(table.Offset(4)) % 16 == 0
