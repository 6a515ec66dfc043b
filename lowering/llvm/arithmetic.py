"""The LLVM instruction or intrinsic for each op on scalars and vectors."""

from collections.abc import Sequence

from llvmlite import ir
from xdsl.dialects import arith, math
from xdsl.ir import Operation

from stepwell.dialects import tir
from stepwell.dialects.tir.builder import constant_of
from stepwell.dialects.types import is_float, lanes_of
from stepwell.lowering.llvm.values import (
    INT32,
    broadcast,
    call_external,
    call_intrinsic,
    lane_by_lane,
    llvm_type,
)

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
    tir.MulAddOp: "fmuladd",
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


def emit_arithmetic(
    builder: ir.IRBuilder, op: Operation, operands: Sequence[ir.Value]
) -> ir.Value | None:
    """The op's result, or None if it is not arithmetic that can be emitted."""
    if name := _INSTRUCTIONS.get(type(op)):
        return getattr(builder, name)(*operands)
    if name := _INTRINSICS.get(type(op)):
        return call_intrinsic(builder, name, operands)
    if name := _LIBM.get(type(op)):
        return _call_libm(builder, name, operands)
    if isinstance(op, arith.ConstantOp) and (number := constant_of(op.result)) is not None:
        return ir.Constant(llvm_type(op.result.type), number)
    if isinstance(op, arith.BitcastOp):
        return builder.bitcast(operands[0], llvm_type(op.result.type))
    if isinstance(op, tir.BroadcastOp):
        return broadcast(builder, operands[0], lanes_of(op.result.type))
    if isinstance(op, tir.CmpOp):
        return _compare(builder, op, operands)
    if isinstance(op, tir.CastOp):
        return _cast(builder, op, operands[0])
    return None


def _call_libm(builder: ir.IRBuilder, name: str, operands: Sequence[ir.Value]) -> ir.Value:
    type_ = operands[0].type
    if not isinstance(type_, ir.VectorType):
        return call_external(builder, name + "f" * (type_ == ir.FloatType()), type_, operands)

    def element(lane: int) -> ir.Value:
        return _call_libm(
            builder, name, [builder.extract_element(v, INT32(lane)) for v in operands]
        )

    return lane_by_lane(builder, type_, element)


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


def _cast(builder: ir.IRBuilder, op: tir.CastOp, value: ir.Value) -> ir.Value:
    type_, unsigned = llvm_type(op.result.type), op.unsigned is not None
    widens = _width(type_) > _width(value.type)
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
