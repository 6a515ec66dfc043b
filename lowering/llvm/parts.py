"""Cutting a long entry into functions, since LLVM allocates a block's registers in square time."""

from typing import NamedTuple

from xdsl.dialects import func
from xdsl.ir import Operation, SSAValue

from stepwell.dialects import tir
from stepwell.dialects.module import is_private

CALLS_PER_PART = 64


class Part(NamedTuple):
    buffers: list[SSAValue]
    """The entry's own, of which the ops make views."""
    ops: list[Operation]


def split_calls(function: func.FuncOp) -> list[Part]:
    """No parts unless it is an entry that does nothing but make many calls on buffers."""
    ops = list(function.body.block.ops)
    calls = [op for op in ops if isinstance(op, func.CallOp)]
    if is_private(function) or len(calls) <= CALLS_PER_PART:
        return []
    if not all(isinstance(op, tir.ViewOp | tir.AllocOp | func.CallOp) for op in ops[:-1]):
        return []
    return [_part(calls[k : k + CALLS_PER_PART]) for k in range(0, len(calls), CALLS_PER_PART)]


def _part(calls: list[func.CallOp]) -> Part:
    buffers: dict[SSAValue, None] = {}
    ops: dict[Operation, None] = {}

    def add(op: Operation) -> None:
        for operand in op.operands:
            if isinstance(operand.owner, tir.ViewOp):
                add(operand.owner)
            else:
                buffers[operand] = None
        ops.setdefault(op)

    for call in calls:
        add(call)
    return Part(list(buffers), list(ops))
