"""What a converter sees of an ONNX node, and the table of converters."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeAlias, TypeVar

import numpy as np
import onnx
from xdsl.ir import Block, Operation
from xdsl.rewriter import InsertPoint

from stepwell.dialects import relay
from stepwell.dialects.relay.builder import Tensor
from stepwell.dialects.relay.requirements import RequireOp
from stepwell.dialects.relay.sizes import SizesOp
from stepwell.dialects.types import Array, format_shape
from stepwell.frontend.onnx.scope import Scope
from stepwell.frontend.onnx.size_arithmetic import as_tensor, depends_on_data, is_small_integer
from stepwell.support.errors import ModelError
from stepwell.support.index import Expr, Facts, Index
from stepwell.support.index.cases import proves_by_cases, simplify_by_cases


class Node:
    """One node. It remembers which attributes were read, because an ignored one is an error."""

    def __init__(self, proto: onnx.NodeProto, schema: onnx.defs.OpSchema, scope: Scope) -> None:
        self.op_type = proto.op_type
        self.version = schema.since_version
        """The opset in which this definition of the operator appeared."""
        self.outputs = list(proto.output)
        self._schema, self.scope = schema, scope
        self._given = {attribute.name: attribute for attribute in proto.attribute}
        self.unread = set(self._given)

    def get(self, name: str, default: Any = None) -> Any:
        """An attribute; else this version's default for it; else `default`."""
        self.unread.discard(name)
        attribute = self._given.get(name)
        if attribute is None and name in self._schema.attributes:
            attribute = self._schema.attributes[name].default_value
        if attribute is None or attribute.type == onnx.AttributeProto.UNDEFINED:
            return default
        value = onnx.helper.get_attribute_value(attribute)
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    def choice(self, name: str, choices: Sequence[str], default: str | None = None) -> str:
        value: str = self.get(name, default)
        if value not in choices:
            self.refuse(f"{name} '{value}' is not supported; use one of {', '.join(choices)}")
        return value

    def ignore(self, *names: str) -> None:
        """Declare that these attributes cannot change the result here."""
        self.unread -= set(names)

    def known(self, tensor: Tensor) -> Array | None:
        """The value of an input, unless it depends on the model's input."""
        return self.scope.values.known(tensor.value)

    def static(self, tensor: Tensor, role: str) -> Array:
        """The value of an input that must be known at compile time."""
        if (array := self.scope.values.assumed(tensor.value)) is None:
            self.refuse(f"'{role}' depends on the model's input, but must be known when compiling")
        return array

    def integers(self, name: str, tensor: Tensor | None) -> list[int] | None:
        """A list that is an input in newer opsets and an attribute in older ones."""
        if tensor is None:
            listed: list[int] | None = self.get(name)
            return listed
        if tensor.dtype.kind not in "iu":
            self.refuse(f"'{name}' must hold integers, not {tensor.dtype}")
        return [int(number) for number in self.static(tensor, name).ravel()]

    def sizes(self, name: str, tensor: Tensor | None) -> list[Index]:
        """Like `integers`, with symbols. What is computed from data must go through `bound`."""
        if tensor is None or tensor.dtype.kind not in "iu":
            return [*(self.integers(name, tensor) or [])]
        if tensor.type.symbols:
            self.refuse(f"'{name}' must have a fixed length, not {tensor.type.size}")
        return self.scope.values.assumed_sizes.elements_of(tensor.value)

    def extents(self, name: str, tensor: Tensor | None) -> list[Index]:
        """A list of sizes that are ready for a shape."""
        extents = list(map(self.bound, self.sizes(name, tensor)))
        self.require([e for e in extents if isinstance(e, Expr)], f"'{name}' has a negative size")
        return extents

    @property
    def block(self) -> Block:
        return self.scope.builder.insertion_point.block

    def proves(self, condition: Index) -> bool:
        """Whether `condition >= 0` in any run that gets here."""
        return proves_by_cases(self.scope.values.facts_in(self.block), condition)

    def simplify(self, size: Index) -> Index:
        return simplify_by_cases(self.scope.values.facts_in(self.block), size)

    def bound(self, size: Index) -> Index:
        """`size`, or if it depends on data a new symbol, which fails the run if it is negative."""
        if not depends_on_data(size := self.simplify(size)):
            return size
        if (key := (self.block, size)) not in self.scope.values.bound:
            count = as_tensor(size, self.constant(np.zeros((), np.int64)))
            self.scope.values.bound[key] = self.scope.bind_size(count, "size")
        return self.scope.values.bound[key]

    def require(
        self, conditions: Sequence[Index], message: str, before: Operation | None = None
    ) -> None:
        """Each must be at least 0. What cannot be told now is checked by every run."""
        if any(Facts().decide(condition) is False for condition in conditions):
            self.refuse(message)
        if unproven := [c for c in dict.fromkeys(conditions) if not self.proves(c)]:
            place = None if before is None else InsertPoint.before(before)
            self.scope.builder.insert(RequireOp(unproven, message), place)
            self.scope.values.learn(self.block, unproven)

    def tensor_of(self, sizes: Sequence[Index], shape: Sequence[int]) -> Tensor:
        """An i64 tensor, which is a constant unless a size has symbols."""
        if all(isinstance(size, int) for size in sizes):
            return self.constant(np.array(sizes, np.int64).reshape(shape))
        return Tensor.of(self.scope.builder, SizesOp(sizes, shape))

    def axis(self, axis: int, rank: int) -> int:
        if not -rank <= axis < rank:
            self.refuse(f"axis {axis} does not exist in a tensor of rank {rank}")
        return axis % rank

    def axes(self, axes: Sequence[int], rank: int) -> list[int]:
        normal = [self.axis(axis, rank) for axis in axes]
        if len(set(normal)) != len(normal):
            self.refuse(f"axes {list(axes)} name an axis twice")
        return normal

    def constant(self, array: Array) -> Tensor:
        return Tensor.of(self.scope.builder, relay.ConstantOp(array))

    def refuse(self, reason: str) -> NoReturn:
        raise ModelError(reason)


Converter: TypeAlias = Callable[..., Tensor | Sequence[Tensor]]
"""Takes the node and its inputs, with None for an omitted one, and returns its outputs."""

ConverterT = TypeVar("ConverterT", bound=Converter)
CONVERTERS: dict[str, dict[int, Converter]] = {}
PreparerT = TypeVar("PreparerT", bound=Callable[..., Sequence[Tensor]])
_PREPARERS: dict[str, Callable[..., Sequence[Tensor]]] = {}
FOREIGN_SCHEMAS: dict[tuple[str, str], onnx.defs.OpSchema] = {}
"""By domain and name, those of the operators from outside the standard that have converters."""


def converts(*op_types: str, since: int = 1) -> Callable[[ConverterT], ConverterT]:
    """Register a converter for opset `since` and later, until a newer converter takes over."""

    def register(converter: ConverterT) -> ConverterT:
        for op_type in op_types:
            CONVERTERS.setdefault(op_type, {})[since] = converter
        return converter

    return register


def prepares(*op_types: str) -> Callable[[PreparerT], PreparerT]:
    """Register what makes the inputs' symbolic shapes agree, before the converter sees them."""

    def register(preparer: PreparerT) -> PreparerT:
        _PREPARERS.update(dict.fromkeys(op_types, preparer))
        return preparer

    return register


def find_converter(op_type: str, opset: int) -> Converter | None:
    by_version = CONVERTERS.get(op_type, {})
    found = by_version.get(max((since for since in by_version if since <= opset), default=0))
    return found and functools.partial(_convert, found)


def _convert(converter: Converter, node: Node, *inputs: Tensor | None) -> Sequence[Tensor]:
    if node.op_type in _PREPARERS and any(x.type.symbols for x in inputs if x):
        inputs = tuple(_PREPARERS[node.op_type](node, *inputs))
    earlier = node.block.last_op
    result = converter(node, *inputs)
    _require_windows_fit(node, earlier)
    outputs = [result] if isinstance(result, Tensor) else result
    if any(_lists_sizes(x) for x in inputs if x):
        return [_folded(node, output) for output in outputs]
    return outputs


def _require_windows_fit(node: Node, earlier: Operation | None) -> None:
    """An image smaller than a window would give a negative size."""
    added = itertools.takewhile(lambda op: op is not earlier, reversed(node.block.ops))
    for op in [op for op in added if isinstance(op, relay.WindowOp)]:
        sizes = [size - 1 for size in op.type.shape[2:] if isinstance(size, Expr)]
        shape = format_shape(op.input_types[0].shape)
        node.require(sizes, f"its window does not fit in an input of {shape}", before=op)


def _lists_sizes(x: Tensor) -> bool:
    op = x.value.owner
    return isinstance(op.input.owner if isinstance(op, relay.CastOp) else op, SizesOp)


def _folded(node: Node, x: Tensor) -> Tensor:
    """Arithmetic on shapes is done at once, so that a fixed size among them is a constant."""
    if not is_small_integer(x.type) or _lists_sizes(x):
        return x
    sizes = node.scope.values.known_sizes.elements_of(x.value)
    if depends_on_data(*sizes) or any(abs(s) >= 2**63 for s in sizes if isinstance(s, int)):
        return x
    return node.tensor_of(sizes, x.dims).astype(x.dtype)
