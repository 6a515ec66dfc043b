"""Converting an ONNX graph, node by node, into a Relay function."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import onnx
from xdsl.builder import Builder
from xdsl.dialects import func
from xdsl.dialects.builtin import LocationAttr, ModuleOp, UnknownLoc
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.rewriter import InsertPoint
from xdsl.utils.exceptions import VerifyException

from stepwell import reference
from stepwell.dialects import locations, relay
from stepwell.dialects.module import ENTRY, INPUTS, OUTPUTS, new_module, set_names_attribute
from stepwell.dialects.relay.builder import Tensor
from stepwell.dialects.types import Array, format_shape
from stepwell.frontend.onnx import graph as graph_checks
from stepwell.frontend.onnx.files import OnnxWeights, dtype_of
from stepwell.frontend.onnx.functions import find_schema, function_body
from stepwell.frontend.onnx.inputs import input_types
from stepwell.frontend.onnx.node import Node, find_converter
from stepwell.support.errors import ModelError, suggest

_INLINE_INTEGERS = 16
"""Integer tensors up to this size, like scalars, are settings rather than weights."""


def import_model(
    model: onnx.ModelProto, weights: OnnxWeights, shapes: Mapping[str, Sequence[int]] = {}
) -> ModuleOp:
    """A module whose `relay.weight` ops refer to `weights` by name."""
    graph, opset = model.graph, graph_checks.opset_of(model)
    graph_checks.check_names(graph)
    if graph.sparse_initializer:
        raise ModelError("sparse initializers are not supported")
    if not graph.output:
        raise ModelError("the model has no outputs")
    inputs = [info for info in graph.input if info.name not in weights]
    nodes = graph_checks.needed_nodes(graph, {*weights, *(info.name for info in inputs)})
    graph_checks.check_operators(nodes, opset)
    types = input_types(inputs, shapes)

    block = Block(arg_types=types.values())
    importer = _Importer(block, weights)
    for name, argument in zip(types, block.args, strict=True):
        importer.bind(name, Tensor(importer.builder, argument))
    for name, proto in nodes:
        importer.import_node(name, proto, opset)
    results = [importer.lookup(output.name).value for output in graph.output]
    block.add_op(func.ReturnOp(*results))
    for op in list(reversed(block.ops)):  # shape arithmetic that has been evaluated
        if op.results and not op.results[0].uses:
            block.erase_op(op)

    main = func.FuncOp(ENTRY, (block.arg_types, [value.type for value in results]), Region(block))
    set_names_attribute(main, INPUTS, list(types))
    set_names_attribute(main, OUTPUTS, [output.name for output in graph.output])
    return new_module([main])


class _Importer:
    def __init__(self, block: Block, weights: OnnxWeights) -> None:
        self.builder = Builder(
            InsertPoint.at_end(block), operation_insertion_handler=[self._locate]
        )
        self._weights = weights
        self._tensors: dict[str, Tensor] = {}
        self._known: dict[SSAValue, Array] = {}
        self._location: LocationAttr = UnknownLoc()

    def _locate(self, op: Operation) -> None:
        op.location = self._location

    def bind(self, name: str, tensor: Tensor) -> None:
        self._tensors[name] = tensor
        if tensor.value.name_hint is None:
            locations.hint_name(tensor.value, name)

    def lookup(self, name: str) -> Tensor:
        if name not in self._tensors:
            if name not in self._weights:
                raise ModelError(f"'{name}' is an optional output, which is not supported")
            self.bind(name, Tensor.of(self.builder, self._weight(name)))
        return self._tensors[name]

    def _weight(self, name: str) -> relay.RelayOp:
        proto = self._weights.tensors[name]
        dtype, size = dtype_of(proto.data_type), math.prod(proto.dims)
        if size <= (1 if dtype.kind == "f" else _INLINE_INTEGERS):
            return relay.ConstantOp(self._weights[name])
        self._weights.locate(name)  # report missing external data now, not after compiling
        return relay.WeightOp(name, relay.TensorType(proto.dims, dtype))

    def import_node(self, name: str, proto: onnx.NodeProto, opset: int) -> None:
        self._location = locations.named(name)
        try:
            outputs = self._convert(proto, opset, self.lookup)
        except (ModelError, VerifyException) as error:
            raise ModelError(f"node '{name}' ({proto.op_type}): {error}") from None
        for output, tensor in zip(proto.output, outputs, strict=False):
            self.bind(output, tensor)

    def _convert(
        self, proto: onnx.NodeProto, opset: int, lookup: Callable[[str], Tensor]
    ) -> Sequence[Tensor]:
        if (schema := find_schema(proto, opset)) is None:
            raise ModelError(f"it needs {proto.op_type}, which is not supported")
        _check_against_schema(proto, schema)
        inputs = [lookup(name) if name else None for name in proto.input]
        if (converter := find_converter(proto.op_type, opset)) is None:
            return self._expand(proto, schema, inputs, opset)
        node = Node(proto, schema, self.builder, self._evaluate)
        try:
            outputs = converter(node, *inputs)
        except (ValueError, IndexError) as error:
            # Converters rely on the ranks and list lengths that the specification prescribes.
            shapes = ", ".join(format_shape(tensor.shape) for tensor in inputs if tensor)
            raise ModelError(
                f"its attributes do not fit inputs of shape {shapes} ({error})"
            ) from None
        if node.unread:
            raise ModelError(f"attribute '{min(node.unread)}' is not supported")
        return [outputs] if isinstance(outputs, Tensor) else outputs

    def _expand(
        self,
        proto: onnx.NodeProto,
        schema: onnx.defs.OpSchema,
        inputs: Sequence[Tensor | None],
        opset: int,
    ) -> Sequence[Tensor]:
        expansion = function_body(proto, schema, [_type_proto(tensor) for tensor in inputs], opset)
        if expansion is None:
            raise ModelError(f"it needs {proto.op_type}, which is not supported for these inputs")
        body, opset = expansion
        scope = {name: tensor for name, tensor in zip(body.input, inputs, strict=False) if tensor}
        for inner in body.node:
            inner.input[:] = [name if name in scope else "" for name in inner.input]
            scope.update(
                zip(inner.output, self._convert(inner, opset, scope.__getitem__), strict=False)
            )
        # An output that the node does not ask for may be left undefined, so any tensor will do.
        return [scope.get(name, scope[body.output[0]]) for name in body.output]

    def _evaluate(self, tensor: Tensor) -> Array | None:
        """The tensor's value, unless it depends on an input of the model."""
        pending = [tensor.value]
        while pending:
            value = pending[-1]
            if not isinstance(op := value.owner, relay.RelayOp):
                return None
            if missing := [operand for operand in op.operands if operand not in self._known]:
                pending += missing
                continue
            pending.pop()
            if isinstance(op, relay.WeightOp):
                self._known[value] = reference.read_weight(op, self._weights)
            elif value not in self._known:
                self._known[value] = reference.evaluate_op(
                    op, [self._known[o] for o in op.operands]
                )
        return self._known[tensor.value]


def _type_proto(tensor: Tensor | None) -> onnx.TypeProto:
    if tensor is None:
        return onnx.TypeProto()
    element = onnx.helper.np_dtype_to_tensor_dtype(tensor.dtype)
    return onnx.helper.make_tensor_type_proto(element, tensor.dims)


def _check_against_schema(proto: onnx.NodeProto, schema: Any) -> None:
    version = f"{proto.op_type}-{schema.since_version}"
    if not schema.min_input <= len(proto.input) <= schema.max_input:
        raise ModelError(f"{version} does not take {len(proto.input)} inputs")
    for position, name in enumerate(proto.input):
        formal = schema.inputs[min(position, len(schema.inputs) - 1)]
        # Exporters omit Resize-11's roi and scales, which only later versions make optional.
        if not name and formal.option.name != "Optional" and formal.name not in ("roi", "scales"):
            raise ModelError(f"input '{formal.name}' is missing")
    declared = schema.attributes
    for attribute in proto.attribute:
        if attribute.name not in declared:
            hint = suggest(attribute.name, declared)
            raise ModelError(f"{version} has no attribute '{attribute.name}'{hint}")
        if attribute.type != int(expected := declared[attribute.name].type):
            raise ModelError(f"attribute '{attribute.name}' must be of type {expected.name}")
    given = {attribute.name for attribute in proto.attribute}
    for name, definition in declared.items():
        if definition.required and name not in given:
            raise ModelError(f"attribute '{name}' is missing")
