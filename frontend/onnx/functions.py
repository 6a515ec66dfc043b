"""Operators with no converter, expanded through a function of their schema or of the model."""

import copy
import graphlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import onnx

from stepwell.frontend.onnx.node import FOREIGN_SCHEMAS, find_converter
from stepwell.support.errors import ModelError

STANDARD_DOMAINS = ("", "ai.onnx")


def find_schema(node: onnx.NodeProto, opset: int) -> onnx.defs.OpSchema | None:
    if node.domain in STANDARD_DOMAINS and onnx.defs.has(node.op_type, opset):
        return onnx.defs.get_schema(node.op_type, opset)
    return FOREIGN_SCHEMAS.get((node.domain, node.op_type))


def _version_for(opset: int, versions: Sequence[int]) -> int:
    """The body that the model's opset has; failing that, the first to be written."""
    return max((version for version in versions if version <= opset), default=min(versions))


def _fill_in(
    nodes: Iterable[onnx.NodeProto], attributes: Mapping[str, onnx.AttributeProto]
) -> None:
    """Replace references to the function's attributes."""
    for node in nodes:
        for attribute in list(node.attribute):
            if not attribute.ref_attr_name:
                _fill_in(attribute.g.node, attributes)
            elif (source := attributes.get(attribute.ref_attr_name)) is None:
                node.attribute.remove(attribute)
            else:
                name = attribute.name
                attribute.CopyFrom(source)
                attribute.name = name


class LocalFunctions:
    """The functions that a model defines for itself."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self._functions = {(f.domain, f.name, f.overload): f for f in model.functions}
        calls = {key: self._called_by(f.node) for key, f in self._functions.items()}
        try:
            graphlib.TopologicalSorter(calls).prepare()
        except graphlib.CycleError as error:
            raise ModelError(f"function '{error.args[1][0][1]}' calls itself") from None

    def _called_by(self, nodes: Sequence[onnx.NodeProto]) -> set[tuple[str, str, str]]:
        inner = (self._called_by(a.g.node) for node in nodes for a in node.attribute)
        return set(filter(None, map(self.key_of, nodes))).union(*inner)

    def key_of(self, node: onnx.NodeProto) -> tuple[str, str, str] | None:
        key = node.domain, node.op_type, node.overload
        return key if key in self._functions else None

    def body_for(self, node: onnx.NodeProto, opset: int) -> tuple[onnx.FunctionProto, int] | None:
        """Like `function_body`. None if the node calls none of these."""
        if (key := self.key_of(node)) is None:
            return None
        body = copy.deepcopy(self._functions[key])
        if len(node.input) > len(body.input) or not 0 < len(node.output) <= len(body.output):
            raise ModelError(
                f"function '{body.name}' takes {len(body.input)} inputs and gives "
                f"{len(body.output)} outputs, not {len(node.input)} and {len(node.output)}"
            )
        _fill_in(body.node, {a.name: a for a in (*body.attribute_proto, *node.attribute)})
        own = (entry.version for entry in body.opset_import if entry.domain in STANDARD_DOMAINS)
        return body, next(own, opset)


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
    _fill_in(body.node, attributes)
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
