"""What a converter sees of an ONNX node, and the table of converters."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeAlias, TypeVar

import onnx

from stepwell.dialects import relay
from stepwell.dialects.relay.builder import Tensor
from stepwell.dialects.types import Array
from stepwell.frontend.onnx.scope import Scope
from stepwell.support.errors import ModelError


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
FOREIGN_SCHEMAS: dict[tuple[str, str], onnx.defs.OpSchema] = {}
"""By domain and name, those of the operators from outside the standard that have converters."""


def converts(*op_types: str, since: int = 1) -> Callable[[ConverterT], ConverterT]:
    """Register a converter for opset `since` and later, until a newer converter takes over."""

    def register(converter: ConverterT) -> ConverterT:
        for op_type in op_types:
            CONVERTERS.setdefault(op_type, {})[since] = converter
        return converter

    return register


def find_converter(op_type: str, opset: int) -> Converter | None:
    by_version = CONVERTERS.get(op_type, {})
    return by_version.get(max((since for since in by_version if since <= opset), default=0))
