"""The LLVM intrinsics for `tir.dot`."""

from collections.abc import Sequence

from llvmlite import ir

from stepwell.dialects import tir
from stepwell.dialects.locations import describe
from stepwell.lowering.llvm.values import INT32, broadcast, call_external, constant
from stepwell.support.errors import TargetError
from stepwell.targets.dots import dots_of, instruction_lanes
from stepwell.targets.target import CpuTarget

_PMADDWD = {4: "sse2.pmadd.wd", 8: "avx2.pmadd.wd", 16: "avx512.pmaddw.d.512"}
_PMADDUBSW = {4: "ssse3.pmadd.ub.sw.128", 8: "avx2.pmadd.ub.sw", 16: "avx512.pmaddubs.w.512"}


def emit_dot(builder: ir.IRBuilder, op: tir.DotOp, operands: Sequence[ir.Value]) -> ir.Value:
    _check_target(op, builder.module.target)
    (sums, data, weights), width = operands, op.width.data
    group = data.type.count
    repeated = broadcast(
        builder, builder.bitcast(data, ir.IntType(group * data.type.element.width)), width
    )
    data = builder.bitcast(repeated, ir.VectorType(data.type.element, width * group))
    parts = [
        _issue(
            builder,
            op.instruction.data,
            _lanes(builder, sums, sums, first, width),
            data,
            _lanes(builder, weights, weights, first * group, width * group),
        )
        for first in range(0, sums.type.count, width)
    ]
    while len(parts) > 1:
        pairs = zip(parts[::2], parts[1::2], strict=True)
        parts = [_lanes(builder, a, b, 0, 2 * a.type.count) for a, b in pairs]
    return parts[0]


def _check_target(op: tir.DotOp, target: CpuTarget) -> None:
    """LLVM aborts on an instruction that the target lacks."""
    known = any(dot.instruction == op.instruction.data for dot in dots_of(target))
    if not known or op.width.data > instruction_lanes(target):
        raise TargetError(
            f"{describe(op)}: '{target.text}' has no {op.instruction.data} on {op.width.data} "
            "lanes; schedule the model again for this target"
        )


def _lanes(builder: ir.IRBuilder, a: ir.Value, b: ir.Value, first: int, count: int) -> ir.Value:
    """A run of the lanes of `a` followed by `b`."""
    chosen = [INT32(lane) for lane in range(first, first + count)]
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(INT32, count), chosen))


def _issue(
    builder: ir.IRBuilder, instruction: str, sums: ir.Value, data: ir.Value, weights: ir.Value
) -> ir.Value:
    width = sums.type.count
    if instruction == "sdot":
        name = "llvm.aarch64.neon.sdot.v4i32.v16i8"
        return call_external(builder, name, sums.type, [sums, data, weights])
    if instruction == "vmlal":
        name = "llvm.arm.neon.vmulls.v4i32"
        return builder.add(sums, call_external(builder, name, sums.type, [data, weights]))
    if instruction in ("vpdpbusd", "vpdpwssd"):  # AVX-VNNI shares these names
        name = f"llvm.x86.avx512.{instruction}.{32 * width}"
        return call_external(builder, name, sums.type, [sums, data, weights])
    if instruction == "pmaddubsw":
        halves = ir.VectorType(ir.IntType(16), 2 * width)
        data = call_external(builder, f"llvm.x86.{_PMADDUBSW[width]}", halves, [data, weights])
        weights = constant(halves, 1)
    terms = call_external(builder, f"llvm.x86.{_PMADDWD[width]}", sums.type, [data, weights])
    return _fenced(builder, builder.add(sums, terms))


def _fenced(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    """The same value, which LLVM cannot look through or move. It emits no instruction.

    LLVM would otherwise regroup a chain of sums as a tree, whose terms do not fit in registers.
    """
    identity = ir.FunctionType(value.type, [value.type])
    return builder.asm(identity, "", "=v,0", [value], side_effect=True)
