"""A model's ONNX nodes as text, under the names that locations give them."""

from typing import Any

import onnx

from stepwell.frontend.onnx import load_model
from stepwell.frontend.onnx.graph import needed_nodes
from stepwell.support.files import PathLike

_LONGEST_VALUE = 200


def _value(attribute: onnx.AttributeProto) -> str:
    value = onnx.helper.get_attribute_value(attribute)
    if isinstance(value, onnx.TensorProto):
        return f"tensor {list(value.dims)}"
    if isinstance(value, float):
        return f"{value:.7g}"
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    return text[:_LONGEST_VALUE] + "..." * (len(text) > _LONGEST_VALUE)


def describe_nodes(path: PathLike) -> list[dict[str, Any]]:
    graph = load_model(path).graph
    weights = {tensor.name: f" {list(tensor.dims)}" for tensor in graph.initializer}
    return [
        {
            "name": str(name),  # protobuf gives bytes for a name that is not UTF-8
            "op": node.op_type,
            "fields": [
                *(("in", f"{tensor}{weights.get(tensor, '')}") for tensor in node.input if tensor),
                *(("out", str(tensor)) for tensor in node.output if tensor),
                *((attribute.name, _value(attribute)) for attribute in node.attribute),
            ],
        }
        for name, node in needed_nodes(graph, {*weights, *(info.name for info in graph.input)})
    ]
