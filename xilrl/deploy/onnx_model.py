"""The `onnx` export."""

from typing import Any

import numpy as np
from onnx import ValueInfoProto, helper, numpy_helper

from xilrl.deploy.graph import describe_graph, step_graph
from xilrl.deploy.package import Package
from xilrl.deploy.tensors import Operator, Tensor

# Old enough for the importers in embedded tool chains.
_OPSET, _IR_VERSION = 13, 7

# The other operators have the same name in ONNX, and no attributes.
_SPECIAL: dict[Operator, tuple[str, dict[str, Any]]] = {
    "concat": ("Concat", {"axis": 1}),
    "dense": ("Gemm", {"transB": 1}),
    "gather": ("Gather", {"axis": 1}),
}


def onnx_files(package: Package) -> dict[str, bytes]:
    graph, description = step_graph(package), describe_graph(package)
    nodes = []
    for operator, inputs, output in graph.nodes:
        kind, attributes = _SPECIAL.get(operator, (operator.capitalize(), {}))
        nodes.append(helper.make_node(kind, [tensor.name for tensor in inputs], [output.name], **attributes))
    body = helper.make_graph(
        nodes,
        "xilrl_policy",
        inputs=[_declaration(tensor) for tensor in graph.inputs],
        outputs=[_declaration(tensor) for tensor in graph.outputs],
        initializer=[numpy_helper.from_array(np.asarray(each.value), each.name) for each in graph.constants],
    )
    model = helper.make_model(
        body, producer_name="xilrl", ir_version=_IR_VERSION, opset_imports=[helper.make_opsetid("", _OPSET)]
    )
    helper.set_model_props(model, {"xilrl": description})
    return {f"{package.model}.onnx": model.SerializeToString(), f"{package.model}.onnx.json": description.encode()}


def _declaration(tensor: Tensor) -> ValueInfoProto:
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(tensor.dtype))
    return helper.make_tensor_value_info(tensor.name, kind, tensor.shape)
