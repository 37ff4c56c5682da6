"""The `tflite` export, written with the schema alone."""

from typing import Any

import flatbuffers
from ai_edge_litert import schema_py_generated as schema

from xilrl.deploy.graph import describe_graph, step_graph
from xilrl.deploy.package import Package
from xilrl.deploy.tensors import Graph, Operator, Tensor

_SCHEMA_VERSION = 3
_BUFFER_ALIGNMENT = 16

# The builtin operator, and the table of its options.
_OPERATORS: dict[Operator, tuple[str, str | None]] = {
    "abs": ("ABS", None),
    "add": ("ADD", "AddOptions"),
    "concat": ("CONCATENATION", "ConcatenationOptions"),
    "dense": ("FULLY_CONNECTED", "FullyConnectedOptions"),
    "floor": ("FLOOR", None),
    "gather": ("GATHER", "GatherOptions"),
    "less": ("LESS", None),
    "max": ("MAXIMUM", None),
    "min": ("MINIMUM", None),
    "mul": ("MUL", "MulOptions"),
    "relu": ("RELU", None),
    "sub": ("SUB", "SubOptions"),
    "tanh": ("TANH", None),
    "where": ("SELECT_V2", None),
}


def tflite_files(package: Package) -> dict[str, bytes]:
    description = describe_graph(package)
    model = encode_tflite(step_graph(package), description)
    return {f"{package.model}.tflite": model, f"{package.model}.tflite.json": description.encode()}


def encode_tflite(graph: Graph, description: str) -> bytes:
    tensors = [*graph.constants, *graph.inputs, *(node.output for node in graph.nodes)]
    index = {tensor: number for number, tensor in enumerate(tensors)}
    kinds = sorted({node.operator for node in graph.nodes})
    subgraph = schema.SubGraphT(
        name="xilrl_policy",
        tensors=[_tensor(tensor, index[tensor]) for tensor in tensors],
        inputs=[index[tensor] for tensor in graph.inputs],
        outputs=[index[tensor] for tensor in graph.outputs],
        operators=[
            schema.OperatorT(
                opcodeIndex=kinds.index(operator),
                inputs=[index[tensor] for tensor in inputs],
                outputs=[index[output]],
                **_options(operator),
            )
            for operator, inputs, output in graph.nodes
        ],
    )
    inputs, outputs = (
        [schema.TensorMapT(name=tensor.name, tensorIndex=index[tensor]) for tensor in group]
        for group in (graph.inputs, graph.outputs)
    )
    values = [each.value for each in graph.constants if each.value is not None]
    contents = [*(value.astype(value.dtype.newbyteorder("<")).tobytes() for value in values), description.encode()]
    model = schema.ModelT(
        version=_SCHEMA_VERSION,
        description="xilrl",
        operatorCodes=[_operator_code(operator) for operator in kinds],
        subgraphs=[subgraph],
        # Buffer 0 is empty by convention, and belongs to all tensors that are not constant.
        buffers=[schema.BufferT(), *map(_AlignedBuffer, contents)],
        metadata=[schema.MetadataT(name="xilrl", buffer=len(contents))],
        signatureDefs=[schema.SignatureDefT(inputs=inputs, outputs=outputs, signatureKey="serving_default")],
    )
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


def _tensor(tensor: Tensor, number: int) -> Any:
    return schema.TensorT(
        name=tensor.name,
        shape=list(tensor.shape),
        type=getattr(schema.TensorType, tensor.dtype.upper()),
        buffer=0 if tensor.value is None else number + 1,
    )


def _operator_code(operator: Operator) -> Any:
    code = getattr(schema.BuiltinOperator, _OPERATORS[operator][0])
    return schema.OperatorCodeT(builtinCode=code, deprecatedBuiltinCode=code)


def _options(operator: Operator) -> dict[str, Any]:
    name = _OPERATORS[operator][1]
    if name is None:
        return {}
    settings = {"axis": 1} if operator in ("concat", "gather") else {}
    return {
        "builtinOptionsType": getattr(schema.BuiltinOptions, name),
        "builtinOptions": getattr(schema, f"{name}T")(**settings),
    }


class _AlignedBuffer:
    """`BufferT` with the alignment that the schema asks for and its Python code leaves out."""

    def __init__(self, content: bytes) -> None:
        self._content = content

    def Pack(self, builder: Any) -> Any:  # noqa: N802  # The name that `ModelT` calls.
        builder.Prep(_BUFFER_ALIGNMENT, len(self._content))
        data = builder.CreateByteVector(self._content)
        schema.BufferStart(builder)
        schema.BufferAddData(builder, data)
        return schema.BufferEnd(builder)
