"""Operators with no converter, expanded through the function body in their schema."""

from collections.abc import Sequence
from typing import Any

import onnx

from stepwell.frontend.onnx.node import FOREIGN_SCHEMAS, find_converter

STANDARD_DOMAINS = ("", "ai.onnx")


def find_schema(node: onnx.NodeProto, opset: int) -> onnx.defs.OpSchema | None:
    if node.domain in STANDARD_DOMAINS and onnx.defs.has(node.op_type, opset):
        return onnx.defs.get_schema(node.op_type, opset)
    return FOREIGN_SCHEMAS.get((node.domain, node.op_type))


def _version_for(opset: int, versions: Sequence[int]) -> int:
    """The body that the model's opset has; failing that, the first to be written."""
    return max((version for version in versions if version <= opset), default=min(versions))


def function_body(
    node: onnx.NodeProto, schema: onnx.defs.OpSchema, types: Sequence[onnx.TypeProto], opset: int
) -> tuple[onnx.FunctionProto, int] | None:
    """The body with the node's attributes filled in, and the opset that it is written in."""
    attributes = {name: a.default_value for name, a in schema.attributes.items()}
    attributes |= {attribute.name: attribute for attribute in node.attribute}
    attributes = {n: a for n, a in attributes.items() if a.type != onnx.AttributeProto.UNDEFINED}
    native: Any = schema  # these members are missing from onnx's stubs
    if versions := native.context_dependent_function_opset_versions:
        completed = onnx.helper.make_node(node.op_type, node.input, node.output)
        completed.attribute.extend(attributes.values())
        content = native.get_context_dependent_function_with_opset_version(
            _version_for(opset, versions),
            completed.SerializeToString(),
            [t.SerializeToString() for t in types],
        )
    elif versions := native.function_opset_versions:
        content = native.get_function_with_opset_version(_version_for(opset, versions))
    else:
        return None
    body = onnx.FunctionProto.FromString(content)
    for inner in body.node:
        for attribute in [a for a in inner.attribute if a.ref_attr_name]:
            if (source := attributes.get(attribute.ref_attr_name)) is None:
                inner.attribute.remove(attribute)
            else:
                name = attribute.name
                attribute.CopyFrom(source)
                attribute.name = name
    opsets = [entry.version for entry in body.opset_import if entry.domain in STANDARD_DOMAINS]
    return (body, opsets[0] if opsets else _version_for(opset, versions)) if body.node else None


def is_supported(node: onnx.NodeProto, opset: int) -> bool:
    """Whether the operator can be imported at all, judged before its inputs' types are known."""
    if (schema := find_schema(node, opset)) is None:
        return False
    if find_converter(node.op_type, opset):
        return True
    float_tensor = onnx.helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, [1, 1, 1, 1])
    try:
        expansion = function_body(node, schema, [float_tensor] * len(node.input), opset)
    except (RuntimeError, ValueError, onnx.shape_inference.InferenceError):
        return False
    return expansion is not None and all(is_supported(n, expansion[1]) for n in expansion[0].node)
