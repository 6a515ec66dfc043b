"""What each op on scalars and vectors computes. Integers are held as signed, and i1 as bool."""

import numpy as np
from xdsl.dialects import arith, math
from xdsl.dialects.builtin import IndexType
from xdsl.ir import Attribute, Operation

from stepwell.dialects import tir
from stepwell.dialects.types import FLOAT16, Array, DType, dtype_of, element_of
from stepwell.simulator.gpu import maths
from stepwell.simulator.gpu.batch import Fault
from stepwell.simulator.gpu.maths import Function, in_float64, unsigned


def held_as(type_: Attribute) -> DType:
    element = element_of(type_)
    return np.dtype("int64") if element == IndexType() else dtype_of(element)


_FLOAT: dict[type[Operation], Function] = {
    arith.AddfOp: np.add,
    arith.SubfOp: np.subtract,
    arith.MulfOp: np.multiply,
    arith.DivfOp: np.divide,
    arith.NegfOp: np.negative,
    arith.MaximumfOp: maths.maximum,
    arith.MinimumfOp: maths.minimum,
    tir.MulAddOp: maths.multiply_add,
    math.AbsFOp: np.abs,
    math.SqrtOp: np.sqrt,
    math.FloorOp: np.floor,
    math.CeilOp: np.ceil,
    math.TruncOp: np.trunc,
    math.RoundEvenOp: np.rint,
    math.ExpOp: in_float64("exp"),
    math.LogOp: in_float64("log"),
    math.TanhOp: in_float64("tanh"),
    math.ErfOp: in_float64("erf"),
    math.PowFOp: in_float64("pow"),
}
_BITWISE: dict[type[Operation], Function] = {
    arith.AndIOp: np.bitwise_and,
    arith.OrIOp: np.bitwise_or,
    arith.XOrIOp: np.bitwise_xor,
}
_SIGNED: dict[type[Operation], Function] = {
    arith.AddiOp: np.add,
    arith.SubiOp: np.subtract,
    arith.MuliOp: np.multiply,
    arith.DivSIOp: lambda a, b: (a - np.fmod(a, b)) // b,
    arith.RemSIOp: np.fmod,
    arith.ShRSIOp: np.right_shift,
    arith.MaxSIOp: np.maximum,
    arith.MinSIOp: np.minimum,
}
_UNSIGNED: dict[type[Operation], Function] = {
    arith.DivUIOp: np.floor_divide,
    arith.RemUIOp: np.remainder,
    arith.ShLIOp: np.left_shift,
    arith.ShRUIOp: np.right_shift,
    arith.MaxUIOp: np.maximum,
    arith.MinUIOp: np.minimum,
}
_COMPARISONS: dict[str, Function] = {
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
}


def _signed(values: Array) -> Array:
    """As a signed integer of one bit, true is -1."""
    return -values.astype(np.int8) if values.dtype == bool else values


def _on_integers(function: Function, read: Function, dtype: DType) -> Function:
    if dtype.kind == "b":
        return lambda a, b: (function(read(a), read(b)) & 1).astype(bool)
    return lambda a, b: function(read(a), read(b)).view(dtype)


def _on_halves(function: Function) -> Function:
    return lambda *xs: function(*(x.astype(np.float32) for x in xs)).astype(FLOAT16)


def _cast(op: tir.CastOp) -> Function:
    source, target = held_as(op.input.type), held_as(op.result.type)
    if source.kind != "f":
        read: Function = _signed if op.unsigned is None else unsigned
        return lambda x: read(x).astype(target)
    if target.kind == "f":
        return lambda x: x.astype(target)
    limited = target if op.unsigned is None else np.dtype(f"u{target.itemsize}")
    return lambda x: maths.saturated(x, limited).view(target)


def _comparison(predicate: str) -> Function:
    compare = _COMPARISONS[predicate.removeprefix("u")]
    read: Function = unsigned if predicate[0] == "u" else _signed
    return lambda a, b: compare(read(a), read(b))


def _external(op: tir.CallExternOp) -> Function:
    types, function = (*op.operand_types, *op.result_types), None
    if op.results and not any(isinstance(type_, tir.BufferType) for type_ in types):
        *arguments, result = map(held_as, types)
        function = maths.c_function(op.symbol.data, arguments, result)
    if function is None:
        raise Fault(
            f"the emulator cannot call {op.symbol.data}({', '.join(map(str, op.operand_types))}); "
            "it has only the common functions of C's maths library, with their own types"
        )
    return function


def function_of(op: Operation) -> Function | None:
    """From the op's operands to its result; None if it is not arithmetic."""
    kind = type(op)
    if isinstance(op, tir.CallExternOp):
        return _external(op)
    if isinstance(op, tir.CastOp):
        return _cast(op)
    if isinstance(op, tir.CmpOp):
        return _comparison(op.predicate.data)
    if isinstance(op, arith.BitcastOp):
        dtype = held_as(op.result.type)
        return lambda x: x.view(dtype)
    if kind in _FLOAT:
        halves = held_as(op.result_types[0]) == FLOAT16
        return _on_halves(_FLOAT[kind]) if halves else _FLOAT[kind]
    if kind in _SIGNED:
        return _on_integers(_SIGNED[kind], _signed, held_as(op.result_types[0]))
    if kind in _UNSIGNED:
        return _on_integers(_UNSIGNED[kind], unsigned, held_as(op.result_types[0]))
    return _BITWISE.get(kind)
