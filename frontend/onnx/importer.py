"""Converting an ONNX graph, node by node, into a Relay function."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import onnx
from xdsl.builder import Builder
from xdsl.dialects import func
from xdsl.dialects.builtin import LocationAttr, ModuleOp, UnknownLoc
from xdsl.ir import Block, Operation, Region
from xdsl.rewriter import InsertPoint
from xdsl.utils.exceptions import VerifyException

from stepwell.dialects import locations, relay
from stepwell.dialects.limits import SizeCheck
from stepwell.dialects.module import (
    ENTRY,
    INPUTS,
    OUTPUTS,
    fresh_name,
    new_module,
    set_names_attribute,
)
from stepwell.dialects.relay.builder import Tensor
from stepwell.dialects.relay.graphs import erase_unused
from stepwell.dialects.types import Array, format_shape
from stepwell.frontend.onnx import graph as graph_checks
from stepwell.frontend.onnx.files import OnnxWeights, dtype_of, subgraph_prefix
from stepwell.frontend.onnx.functions import LocalFunctions, find_schema, function_body
from stepwell.frontend.onnx.inputs import input_types
from stepwell.frontend.onnx.limits import check_expansion, check_inputs
from stepwell.frontend.onnx.node import Node, find_converter
from stepwell.frontend.onnx.scope import Scope
from stepwell.frontend.onnx.values import Values
from stepwell.frontend.onnx.widening import widened
from stepwell.support.errors import ModelError, suggest

_INLINE_INTEGERS = 16
"""Integer tensors up to this size, like scalars, are settings rather than weights."""


def import_model(
    model: onnx.ModelProto,
    weights: OnnxWeights,
    shapes: Mapping[str, Sequence[int]] = {},
    *,
    dynamic: bool = False,
    samples: Mapping[str, Array] = {},
) -> ModuleOp:
    """A module whose `relay.weight` ops refer to `weights` by name.

    With `dynamic`, the sizes that `shapes` leaves open stay symbols. Where a shape or a setting
    depends on inputs, their `samples` are read, and the module is right only for those values.
    """
    graph, opset = model.graph, graph_checks.opset_of(model)
    check_expansion(model)
    graph_checks.check_names(graph)
    if not graph.output:
        raise ModelError("the model has no outputs")
    inputs = [info for info in graph.input if info.name not in weights]
    nodes = graph_checks.needed_nodes(graph, {*weights, *(info.name for info in inputs)})
    local_functions = LocalFunctions(model)
    graph_checks.check_operators(nodes, opset, local_functions)
    types = input_types(inputs, shapes, dynamic)
    check_inputs(types)

    block = Block(arg_types=types.values())
    values = Values(weights, dict(zip(block.args, types, strict=True)), samples)
    importer = _Importer(block, weights, values, local_functions, opset)
    for name, argument in zip(types, block.args, strict=True):
        importer.bind(name, Tensor(importer.builder, argument))
    results = [tensor.value for tensor in importer.import_nodes(nodes, graph.output)]
    block.add_op(func.ReturnOp(*results))
    erase_unused(block)  # shape arithmetic that has been evaluated

    main = func.FuncOp(ENTRY, (block.arg_types, [value.type for value in results]), Region(block))
    set_names_attribute(main, INPUTS, list(types))
    set_names_attribute(main, OUTPUTS, [output.name for output in graph.output])
    return new_module([main])


@dataclass
class _Frame:
    """The names of one graph or function body."""

    block: Block
    opset: int
    prefix: str | None = ""
    """What the keys of its weights begin with; None if they are not among the model's."""
    parent: "_Frame | None" = None
    tensors: dict[str, Tensor] = field(default_factory=dict)


class _Importer(Scope):
    def __init__(
        self,
        block: Block,
        weights: OnnxWeights,
        values: Values,
        local_functions: LocalFunctions,
        opset: int,
    ) -> None:
        self.values, self._weights, self._local_functions = values, weights, local_functions
        self.builder = Builder(
            InsertPoint.at_end(block), operation_insertion_handler=[self._locate]
        )
        self._frame, self._node = _Frame(block, opset), onnx.NodeProto()
        self._location: LocationAttr = UnknownLoc()
        self._check_size = SizeCheck(ModelError)
        self._symbols = {s for arg in block.args for s in relay.tensor_type(arg).symbols}

    @property
    def _block(self) -> Block:
        return self.builder.insertion_point.block

    def _locate(self, op: Operation) -> None:
        op.location = self._location
        self._check_size(op)

    def fresh_symbol(self, stem: str) -> str:
        return fresh_name(stem, self._symbols)

    @contextmanager
    def _within(self, frame: _Frame) -> Iterator[None]:
        outer = self._frame, self._location, self._node
        self._frame = frame
        try:
            yield
        finally:
            self._frame, self._location, self._node = outer

    def bind(self, name: str, tensor: Tensor) -> None:
        self._frame.tensors[name] = tensor
        if tensor.value.name_hint is None:
            locations.hint_name(tensor.value, name)

    def _lookup(self, name: str) -> Tensor:
        frame: _Frame | None = self._frame
        while frame is not None:
            if name not in frame.tensors and frame.prefix is not None:
                if frame.prefix + name in self._weights:
                    with self.inside(frame.block):
                        weight = Tensor.of(self.builder, self._weight(frame.prefix + name))
                    locations.hint_name(weight.value, name)
                    frame.tensors[name] = weight
            if name in frame.tensors:
                return frame.tensors[name]
            frame = frame.parent
        raise ModelError(f"'{name}' is an optional output, which is not supported")

    def _is_visible(self, name: str) -> bool:
        frame: _Frame | None = self._frame
        while frame is not None:
            is_weight = frame.prefix is not None and frame.prefix + name in self._weights
            if is_weight or name in frame.tensors:
                return True
            frame = frame.parent
        return False

    def _weight(self, name: str) -> relay.RelayOp:
        proto = self._weights.tensors[name]
        dtype, size = dtype_of(proto.data_type), math.prod(proto.dims)
        if size <= (1 if dtype.kind == "f" else _INLINE_INTEGERS):
            return relay.ConstantOp(self._weights[name])
        self._weights.locate(name)  # report missing external data now, not after compiling
        return relay.WeightOp(name, relay.TensorType(proto.dims, dtype))

    def import_graph(self, attribute: str, inputs: Sequence[Tensor]) -> list[Tensor]:
        (graph,) = (a.g for a in self._node.attribute if a.name == attribute)
        outer, stored = self._frame, {tensor.name: tensor for tensor in graph.initializer}
        names = [info.name for info in graph.input if info.name not in stored]
        if len(names) != len(inputs):
            raise ModelError(f"'{attribute}' must take {len(inputs)} inputs, not {len(names)}")
        prefix = outer.prefix
        prefix = None if prefix is None else subgraph_prefix(prefix, self._node, attribute)
        with self._within(_Frame(self._block, outer.opset, prefix, outer)):
            for name, tensor in zip(names, inputs, strict=True):
                self.bind(name, tensor)
            for name in stored if prefix is None else ():
                constant = relay.ConstantOp(onnx.numpy_helper.to_array(stored[name]))
                self.bind(name, Tensor.of(self.builder, constant))
            made = {name for node in graph.node for name in node.output}
            read = {name for node in graph.node for name in graph_checks.names_read_by(node)}
            read.update(output.name for output in graph.output)
            given = {name for name in read - made if self._is_visible(name)}
            given.update(n for n in made if prefix is not None and prefix + n in self._weights)
            return self.import_nodes(graph_checks.needed_nodes(graph, given), graph.output)

    def import_nodes(
        self, nodes: Sequence[graph_checks.NamedNode], outputs: Sequence[onnx.ValueInfoProto]
    ) -> list[Tensor]:
        for name, proto in nodes:
            self._location = locations.named(name)
            try:
                results = self._convert(proto)
            except (ModelError, VerifyException) as error:
                raise ModelError(f"node '{name}' ({proto.op_type}): {error}") from None
            for output, tensor in _defined(proto, results):
                self.bind(output, tensor)
        return [self._lookup(output.name) for output in outputs]

    def _convert(self, proto: onnx.NodeProto) -> Sequence[Tensor | None]:
        self._node, opset = proto, self._frame.opset
        inputs = [self._lookup(name) if name else None for name in proto.input]
        if (expansion := self._local_functions.body_for(proto, opset)) is not None:
            return self._expand(*expansion, inputs)
        if (schema := find_schema(proto, opset)) is None:
            raise ModelError(f"it needs {proto.op_type}, which is not supported")
        _check_against_schema(proto, schema)
        if (converter := find_converter(proto.op_type, opset)) is None:
            expansion = function_body(proto, schema, list(map(_type_proto, inputs)), opset)
            if expansion is None:
                raise ModelError(
                    f"it needs {proto.op_type}, which is not supported for these inputs"
                )
            return self._expand(*expansion, inputs)
        node = Node(proto, schema, self)
        try:
            outputs = widened(proto.op_type, converter)(node, *inputs)
        except (ValueError, IndexError, OverflowError) as error:
            # Converters rely on the ranks and list lengths that the specification prescribes.
            shapes = ", ".join(format_shape(tensor.shape) for tensor in inputs if tensor)
            raise ModelError(
                f"its attributes do not fit inputs of shape {shapes} ({error})"
            ) from None
        if node.unread:
            raise ModelError(f"attribute '{min(node.unread)}' is not supported")
        return [outputs] if isinstance(outputs, Tensor) else outputs

    def _expand(
        self, body: onnx.FunctionProto, opset: int, inputs: Sequence[Tensor | None]
    ) -> Sequence[Tensor | None]:
        given = {name: tensor for name, tensor in zip(body.input, inputs, strict=False) if tensor}
        _omit(body.node, set(body.input) - set(given))
        with self._within(_Frame(self._block, opset, None, None, given)):
            for inner in body.node:
                given.update(_defined(inner, self._convert(inner)))
            return [given.get(name) for name in body.output]


def _omit(nodes: Sequence[onnx.NodeProto], names: set[str]) -> None:
    """Leave out the optional inputs that a function's caller does, in subgraphs too."""
    for node in nodes:
        node.input[:] = ["" if name in names else name for name in node.input]
        for graph in (attribute.g for attribute in node.attribute):
            _omit(graph.node, names - {own.name for own in (*graph.input, *graph.initializer)})


def _defined(proto: onnx.NodeProto, results: Sequence[Tensor | None]) -> list[tuple[str, Tensor]]:
    """An output may be left undefined, which is an error only if something reads it."""
    pairs = zip(proto.output, results, strict=False)
    return [(name, tensor) for name, tensor in pairs if tensor is not None]


def _type_proto(tensor: Tensor | None) -> onnx.TypeProto:
    if tensor is None:
        return onnx.TypeProto()
    element = onnx.helper.np_dtype_to_tensor_dtype(tensor.dtype)
    shape = [size if isinstance(size, int) else str(size) for size in tensor.shape]
    return onnx.helper.make_tensor_type_proto(element, shape)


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
