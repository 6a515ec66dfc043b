"""LLVM types and intrinsics, on scalars and vectors alike."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from llvmlite import ir
from xdsl.dialects import builtin
from xdsl.ir import Attribute, Operation

from stepwell.dialects import tir
from stepwell.dialects.locations import describe
from stepwell.dialects.types import element_of, lanes_of
from stepwell.lowering.llvm.platforms import c_integer_attributes, data_layout
from stepwell.support.errors import IRError
from stepwell.targets.target import CpuTarget

POINTER = ir.PointerType()
BIT, BYTE, INT32, INDEX = (ir.IntType(width) for width in (1, 8, 32, 64))
HALF = ir.IntType(16)
"""A float16 is kept as its bits; `halves.py` says why."""


class CodeModule(ir.Module, ABC):  # type: ignore[misc]
    """A module that knows what arithmetic must do differently on its CPU or GPU."""

    converts_halves: bool
    """Whether there are instructions between float16 and float32."""
    multiply_add: str
    """The intrinsic for `tir.muladd`."""

    @abstractmethod
    def c_function(self, op: Operation, name: str, signature: ir.FunctionType) -> ir.Function:
        """The declaration through which `op` calls a function of C's."""


class TargetModule(CodeModule):
    multiply_add = "fmuladd"

    def __init__(self, target: CpuTarget) -> None:
        super().__init__("stepwell")
        self.target, self.triple, self.data_layout = target, target.triple, data_layout(target)
        self.converts_halves = target.architecture == "aarch64" or "f16c" in target.features

    def c_function(self, op: Operation, name: str, signature: ir.FunctionType) -> ir.Function:
        function = self.globals.get(name) or ir.Function(self, signature, name)
        if function.ftype != signature:
            raise IRError(
                f"{describe(op)}: {name} is called both as {function.ftype} and as {signature}"
            )
        for formal in function.args:
            for attribute in c_integer_attributes(self.target, formal.type):
                formal.add_attribute(attribute)
        return function


class VerbatimAttributes(ir.values.FunctionAttributes):  # type: ignore[misc]
    """llvmlite knows no string attributes, and prints only those that it knows."""

    def __init__(self, attributes: list[str]) -> None:
        super().__init__()
        set.update(self, attributes)


def word_type(module: TargetModule) -> ir.IntType:
    """As wide as a pointer, like C's `size_t`."""
    return ir.IntType(8 * module.target.pointer_bytes)


def vector_of(element: ir.Type, lanes: int | None) -> ir.Type:
    return element if lanes is None else ir.VectorType(element, lanes)


def llvm_type(type_: Attribute) -> ir.Type:
    if isinstance(type_, tir.BufferType):
        return POINTER
    element = element_of(type_)
    if isinstance(element, builtin.IntegerType):
        return vector_of(ir.IntType(element.bitwidth), lanes_of(type_))
    known: dict[Attribute, ir.Type] = {
        builtin.IndexType(): INDEX,
        builtin.f16: HALF,
        builtin.f32: ir.FloatType(),
        builtin.f64: ir.DoubleType(),
    }
    return vector_of(known[element], lanes_of(type_))


def stored_type(type_: Attribute) -> ir.Type:
    """In memory a bool takes a byte."""
    return vector_of(BYTE, lanes_of(type_)) if element_of(type_) == builtin.i1 else llvm_type(type_)


def constant(type_: ir.Type, number: float) -> ir.Constant:
    if isinstance(type_, ir.VectorType):
        return ir.Constant(type_, [ir.Constant(type_.element, number)] * type_.count)
    return ir.Constant(type_, number)


def resized(builder: ir.IRBuilder, value: ir.Value, element: ir.IntType) -> ir.Value:
    """A signed integer, or a vector of them, extended or cut to another width."""
    type_ = vector_of(element, getattr(value.type, "count", None))
    widens = getattr(value.type, "element", value.type).width < element.width
    return (builder.sext if widens else builder.trunc)(value, type_)


def broadcast(builder: ir.IRBuilder, value: ir.Value, lanes: int | None) -> ir.Value:
    if lanes is None or isinstance(value.type, ir.VectorType):
        return value
    empty = ir.Constant(ir.VectorType(value.type, lanes), ir.Undefined)
    first = builder.insert_element(empty, value, INT32(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(INT32, lanes), None))


def _mangled(type_: ir.Type) -> str:
    if isinstance(type_, ir.VectorType):
        return f"v{type_.count}{_mangled(type_.element)}"
    return str(type_.intrinsic_name)


def call_external(
    builder: ir.IRBuilder, name: str, result: ir.Type, arguments: Sequence[ir.Value]
) -> ir.Value:
    function = builder.module.globals.get(name) or ir.Function(
        builder.module, ir.FunctionType(result, [argument.type for argument in arguments]), name
    )
    return builder.call(function, arguments)


def call_intrinsic(
    builder: ir.IRBuilder,
    name: str,
    arguments: Sequence[ir.Value],
    result: ir.Type | None = None,
    overloads: Sequence[ir.Type] = (),
) -> ir.Value:
    """By default the result has the first argument's type, which also selects the overload."""
    full_name = ".".join(["llvm", name, *map(_mangled, overloads or [arguments[0].type])])
    return call_external(builder, full_name, result or arguments[0].type, arguments)


def lane_by_lane(
    builder: ir.IRBuilder, type_: ir.VectorType, element: Callable[[int], ir.Value]
) -> ir.Value:
    vector = ir.Constant(type_, ir.Undefined)
    for lane in range(type_.count):
        vector = builder.insert_element(vector, element(lane), INT32(lane))
    return vector
