"""A stage's body as a formula, for messages."""

from typing import Any

from xdsl.dialects import arith
from xdsl.ir import Operation, SSAValue

from stepwell.dialects import te, tir
from stepwell.dialects.tir.builder import constant_of
from stepwell.dialects.types import format_shape
from stepwell.support.index import format_condition, format_index

_INFIX = {"add": "+", "sub": "-", "mul": "*", "div": "/"}
_DEEPEST = 12


def _name(key: Any) -> str:
    return key if isinstance(key, str) else key.name_hint or "_"


def formula(value: SSAValue, depth: int = _DEEPEST) -> str:
    op = value.owner
    if not isinstance(op, Operation):
        return _name(value)
    if isinstance(op, arith.ConstantOp):
        return str(constant_of(value))
    if isinstance(op, tir.TestOp):
        return " and ".join(format_condition(condition, _name) for condition in op.indices)
    if isinstance(op, tir.IndexedOp):
        indices = ", ".join(format_index(index, _name) for index in op.indices)
        return f"{_name(op.tensor)}[{indices}]" if isinstance(op, te.ReadOp) else indices
    if depth == 0:
        return "..."
    operands = [*op.operands, *(v for region in op.regions for v in te.yielded(region.block))]
    parts, verb = [formula(operand, depth - 1) for operand in operands], op.name.partition(".")[2]
    if verb[:-1] in _INFIX:
        return f"({parts[0]} {_INFIX[verb[:-1]]} {parts[1]})"
    return f"{value.type if isinstance(op, tir.CastOp) else verb}({', '.join(parts)})"


def stage_formula(op: te.ComputeOp) -> str:
    """Such as `c[i]: float32 [16] = reduce (old + new) over k < 64 of (a[k] * b[i, k])`."""
    names, rank = op.axis_names, len(op.shape)
    text = ", ".join(map(formula, te.yielded(op.body.block)))
    if op.is_reduction:
        over = ", ".join(f"{n} < {e}" for n, e in zip(names[rank:], op.reduce_extents, strict=True))
        text = (
            f"reduce {', '.join(map(formula, te.yielded(op.combiner.block)))} over {over} of {text}"
        )
    head = f"{_name(op.results[0])}[{', '.join(names[:rank])}]"
    return f"{head}: {op.tensors[0].type.dtype} {format_shape(op.shape)} = {text}"
