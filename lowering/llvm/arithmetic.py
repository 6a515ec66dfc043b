"""The LLVM instruction or intrinsic for each op on scalars and vectors."""

from collections.abc import Sequence

from llvmlite import ir
from xdsl.dialects import arith, math
from xdsl.dialects.builtin import f16
from xdsl.ir import Operation

from stepwell.dialects import tir
from stepwell.dialects.locations import describe
from stepwell.dialects.tir.builder import constant_of
from stepwell.dialects.types import element_of, is_float, lanes_of
from stepwell.lowering.llvm.dots import emit_dot
from stepwell.lowering.llvm.halves import half_constant, narrow, widen
from stepwell.lowering.llvm.values import (
    INT32,
    broadcast,
    call_intrinsic,
    lane_by_lane,
    llvm_type,
    vector_of,
)
from stepwell.support.errors import IRError

_INSTRUCTIONS: dict[type[Operation], str] = {
    arith.AddfOp: "fadd",
    arith.SubfOp: "fsub",
    arith.MulfOp: "fmul",
    arith.DivfOp: "fdiv",
    arith.NegfOp: "fneg",
    arith.AddiOp: "add",
    arith.SubiOp: "sub",
    arith.MuliOp: "mul",
    arith.DivSIOp: "sdiv",
    arith.DivUIOp: "udiv",
    arith.RemSIOp: "srem",
    arith.RemUIOp: "urem",
    arith.AndIOp: "and_",
    arith.OrIOp: "or_",
    arith.XOrIOp: "xor",
    arith.ShLIOp: "shl",
    arith.ShRSIOp: "ashr",
    arith.ShRUIOp: "lshr",
    tir.SelectOp: "select",
}
_INTRINSICS: dict[type[Operation], str] = {
    arith.MaximumfOp: "maximum",
    arith.MinimumfOp: "minimum",
    arith.MaxSIOp: "smax",
    arith.MinSIOp: "smin",
    arith.MaxUIOp: "umax",
    arith.MinUIOp: "umin",
    math.AbsFOp: "fabs",
    math.SqrtOp: "sqrt",
    math.FloorOp: "floor",
    math.CeilOp: "ceil",
    math.TruncOp: "trunc",
    math.RoundEvenOp: "rint",  # the rounding mode is never changed, and every libm has rint
}
_LIBM: dict[type[Operation], str] = {
    math.ExpOp: "exp",
    math.LogOp: "log",
    math.TanhOp: "tanh",
    math.ErfOp: "erf",
    math.PowFOp: "pow",
}
_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<="}
_ARITHMETIC = {*_INSTRUCTIONS, *_INTRINSICS, *_LIBM, tir.MulAddOp, tir.CmpOp, tir.CastOp} - {
    tir.SelectOp
}


def emit_arithmetic(
    builder: ir.IRBuilder, op: Operation, operands: Sequence[ir.Value]
) -> ir.Value | None:
    """The op's result, or None if it is not arithmetic that can be emitted."""
    if type(op) in _ARITHMETIC and _involves_halves(op):
        return _on_halves(builder, op, operands)
    return _emit(builder, op, operands)


def _involves_halves(op: Operation) -> bool:
    return f16 in map(element_of, (*op.operand_types, *op.result_types))


def _on_halves(builder: ir.IRBuilder, op: Operation, operands: Sequence[ir.Value]) -> ir.Value:
    """Compute in float32, and round the result."""
    if element_of(op.operand_types[0]) == f16:
        operands = [widen(builder, operand) for operand in operands]
    if element_of(op.result_types[0]) != f16:
        return _emit(builder, op, operands)
    if not isinstance(op, tir.CastOp):
        return narrow(builder, _emit(builder, op, operands))
    if is_float(op.input.type):
        return narrow(builder, operands[0])
    # An integer that float32 must round is beyond float16 anyway, so this rounds only once.
    single = vector_of(ir.FloatType(), lanes_of(op.result.type))
    return narrow(builder, _cast(builder, op, operands[0], single))


def _emit(builder: ir.IRBuilder, op: Operation, operands: Sequence[ir.Value]) -> ir.Value | None:
    if name := _INSTRUCTIONS.get(type(op)):
        return getattr(builder, name)(*operands)
    if name := _INTRINSICS.get(type(op)):
        return call_intrinsic(builder, name, operands)
    if isinstance(op, tir.MulAddOp):
        return call_intrinsic(builder, builder.module.multiply_add, operands)
    if name := _LIBM.get(type(op)):
        single = _width(operands[0].type) == 32
        return call_c(builder, op, name + "f" * single, operands[0].type, operands)
    if isinstance(op, arith.ConstantOp) and (number := constant_of(op.result)) is not None:
        type_ = op.result.type
        return half_constant(number) if type_ == f16 else ir.Constant(llvm_type(type_), number)
    if isinstance(op, arith.BitcastOp):
        return builder.bitcast(operands[0], llvm_type(op.result.type))
    if isinstance(op, tir.BroadcastOp):
        return broadcast(builder, operands[0], lanes_of(op.result.type))
    if isinstance(op, tir.CmpOp):
        return _compare(builder, op, operands)
    if isinstance(op, tir.CastOp):
        return _cast(builder, op, operands[0], llvm_type(op.result.type))
    if isinstance(op, tir.DotOp):
        return emit_dot(builder, op, operands)
    return None


def call_c(
    builder: ir.IRBuilder, op: Operation, name: str, result: ir.Type, operands: Sequence[ir.Value]
) -> ir.Value:
    """Call a C function; on vectors, once for each lane."""
    if isinstance(op, tir.CallExternOp) and _involves_halves(op):
        raise IRError(f"{describe(op)}: {name} cannot take or give float16; cast to float32")
    if isinstance(result, ir.VectorType):

        def element(lane: int) -> ir.Value:
            scalars = [builder.extract_element(vector, INT32(lane)) for vector in operands]
            return call_c(builder, op, name, result.element, scalars)

        return lane_by_lane(builder, result, element)
    signature = ir.FunctionType(result, [operand.type for operand in operands])
    return builder.call(builder.module.c_function(op, name, signature), operands)


def _compare(builder: ir.IRBuilder, op: tir.CmpOp, operands: Sequence[ir.Value]) -> ir.Value:
    predicate = op.predicate.data
    if is_float(op.lhs.type):
        compare = builder.fcmp_unordered if predicate == "ne" else builder.fcmp_ordered
    else:
        compare = builder.icmp_unsigned if predicate[0] == "u" else builder.icmp_signed
    return compare(_COMPARISONS[predicate.removeprefix("u")], *operands)


def _width(type_: ir.Type) -> int:
    element = getattr(type_, "element", type_)
    return int(getattr(element, "width", 32 if element == ir.FloatType() else 64))


def _cast(builder: ir.IRBuilder, op: tir.CastOp, value: ir.Value, type_: ir.Type) -> ir.Value:
    unsigned, widens = op.unsigned is not None, _width(type_) > _width(value.type)
    if is_float(op.input.type) and is_float(op.result.type):
        return (builder.fpext if widens else builder.fptrunc)(value, type_)
    if is_float(op.input.type):
        name = "fptoui.sat" if unsigned else "fptosi.sat"
        return call_intrinsic(builder, name, [value], type_, [type_, value.type])
    if is_float(op.result.type):
        return (builder.uitofp if unsigned else builder.sitofp)(value, type_)
    if widens:
        return (builder.zext if unsigned else builder.sext)(value, type_)
    return builder.trunc(value, type_)
