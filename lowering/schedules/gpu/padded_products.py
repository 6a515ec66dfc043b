"""Redefining a contraction as a product of matrices whose sizes are multiples of its tiles.

The operands are filled out with zeros as they are copied, so the inner loops test nothing.
"""

from typing import NamedTuple

from xdsl.builder import Builder
from xdsl.rewriter import InsertPoint, Rewriter

from stepwell.dialects import te
from stepwell.dialects.locations import stamp
from stepwell.dialects.tir.builder import Scalar
from stepwell.dialects.tir.copying import Copier
from stepwell.lowering.operators.stages import Point, Stages, Tensor
from stepwell.lowering.schedules.gpu.contractions import Contraction, Factor, digits_at, size_of
from stepwell.support.index import Index, ceildiv
from stepwell.targets.gpu_tiles import QUAD, Tiling


class PaddedProduct(NamedTuple):
    tiles: list[te.ComputeOp]
    """The two operands, as `[batch, depth, rows or columns]`."""
    fragments: list[te.ComputeOp]
    """A copy of each."""
    sums: te.ComputeOp
    """`[parts * batch, rows, columns]`."""
    partial: te.ComputeOp | None
    """A copy of the sums, if they are to be stored."""
    result: te.ComputeOp
    """What stands in for the contraction."""


def _within(index: Index, size: int, padded: Index) -> list[Index]:
    """Where it can, the test is of whole quads, and so is the same for all of a vector's lanes."""
    unit = QUAD if size % QUAD == 0 else 1
    return [] if size == padded else [size // unit - 1 - index // unit]


def _stage(tensor: Tensor) -> te.ComputeOp:
    assert isinstance(tensor.value.owner, te.ComputeOp)
    return tensor.value.owner


def pad_product(contraction: Contraction, tiling: Tiling, *, stored: bool) -> PaddedProduct:
    old, product = contraction.stage, contraction.product
    located = [lambda op: stamp(op, old.location)]
    stages = Stages(Builder(InsertPoint.before(old), operation_insertion_handler=located))
    dtype, part = old.tensors[0].type.dtype, tiling.steps(product) * tiling.step

    def operand(name: str, letter: str, factor: Factor, tile: int) -> Tensor:
        shape = [product.batch, part * tiling.parts, ceildiv(size_of(factor.own), tile) * tile]

        def real(at: Point) -> Scalar:
            groups = zip((contraction.batch, contraction.depth, factor.own), at, strict=True)
            digits = {d: value for group, i in groups for d, value in digits_at(group, i).items()}
            copier, block = (
                Copier(contraction.digits.axes_at(digits)),
                stages.builder.insertion_point.block,
            )
            copier.copy(factor.ops, block)
            return Scalar(stages, copier.value(factor.value, block), dtype)

        def element(at: Point) -> Scalar:
            inside = _within(at[1], product.depth, shape[1])
            inside += _within(at[2], size_of(factor.own), shape[2])
            return stages.when(inside, lambda: real(at), lambda: stages.constant(0, dtype))

        return stages.compute(name, shape, element, axes=["b", "k", letter])

    tiles = [
        operand("lhs", "m", contraction.lhs, tiling.tile.rows),
        operand("rhs", "n", contraction.rhs, tiling.tile.columns),
    ]
    lhs, rhs = (stages.compute(f"{t.value.name_hint}.local", t.shape, t.__getitem__) for t in tiles)

    def term(at: Point, k: Point) -> Scalar:
        matrix, start = (
            (at[0], 0)
            if tiling.parts == 1
            else (at[0] % product.batch, at[0] // product.batch * part)
        )
        return lhs[matrix, start + k[0], at[1]] * rhs[matrix, start + k[0], at[2]]

    shape = [tiling.parts * product.batch, lhs.shape[2], rhs.shape[2]]
    source = sums = stages.reduce("sums", shape, [part], term, axes=["b", "m", "n", "k"])
    if stored:
        source = stages.compute("partial", shape, sums.__getitem__)

    def element(at: Point, k: Point) -> Scalar:
        matrix, row, column = contraction.position(at)
        return source[k[0] * product.batch + matrix, row, column]

    name, axes = old.results[0].name_hint or "product", old.axis_names[: len(old.shape)]
    if tiling.parts == 1:
        result = stages.compute(name, old.shape, lambda at: element(at, [0]), axes=axes)
    else:
        result = stages.reduce(name, old.shape, [tiling.parts], element, axes=[*axes, "part"])
    Rewriter.replace_op(old, [], [result.value])
    return PaddedProduct(
        list(map(_stage, tiles)),
        [_stage(lhs), _stage(rhs)],
        _stage(sums),
        _stage(source) if stored else None,
        _stage(result),
    )
