"""Making a function's body of ops that were taken from another."""

from xdsl.dialects import arith
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from stepwell.dialects import tir


def _free_values(region: Region) -> list[SSAValue]:
    used = dict.fromkeys(operand for op in region.walk() for operand in op.operands)
    return [value for value in used if not region.is_ancestor(value.owner)]


def _replace_inside(region: Region, old: SSAValue, new: SSAValue) -> None:
    old.replace_uses_with_if(new, lambda use: region.is_ancestor(use.operation))


def capture(region: Region, start: Block, *, remake_scalars: bool = False) -> list[SSAValue]:
    """Give the region an argument for each value from outside it, and return those values.

    Views are made again at the top of `start`: arguments are taken not to overlap, and two views
    might. With `remake_scalars` so are constants and tests, which leaves only buffers and indices.
    """
    kinds = (tir.ViewOp, *[arith.ConstantOp, tir.TestOp] * remake_scalars)
    while values := [v for v in _free_values(region) if isinstance(v.owner, kinds)]:
        op = values[0].owner
        assert isinstance(op, Operation)
        Rewriter.insert_op(copy := op.clone(), InsertPoint.at_start(start))
        _replace_inside(region, values[0], copy.results[0])
    captured, block = _free_values(region), region.block
    for value in captured:
        _replace_inside(region, value, block.insert_arg(value.type, len(block.args)))
    return captured
