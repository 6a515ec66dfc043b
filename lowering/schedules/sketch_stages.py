"""The stages that a sketch adds to a kernel: partial reductions, accumulators and packed copies."""

from collections.abc import Sequence

from xdsl.builder import Builder
from xdsl.dialects import func
from xdsl.dialects.builtin import IndexType
from xdsl.ir import Block, Region
from xdsl.rewriter import InsertPoint, Rewriter

from stepwell.dialects import te
from stepwell.dialects.locations import hint_name, stamp
from stepwell.dialects.tir.builder import Scalar
from stepwell.dialects.tir.copying import Copier
from stepwell.lowering.loops import add_stages
from stepwell.lowering.operators.stages import Point, Stages, Tensor
from stepwell.lowering.schedules.builder import Stage
from stepwell.lowering.schedules.sketch_knobs import PARTS, Factor, Tiling, refusal
from stepwell.lowering.schedules.sketch_nests import computes_of, covered_stages, sizes_of
from stepwell.support.index import Index, ceildiv, substitute, variable, variables_of


def schedule_of(kernel: func.FuncOp) -> te.ScheduleOp:
    """A kernel that has none gets an empty one."""
    *_, last = ops = kernel.body.block.ops
    if (schedule := next((op for op in ops if isinstance(op, te.ScheduleOp)), None)) is None:
        Rewriter.insert_op(schedule := te.ScheduleOp(), InsertPoint.before(last))
        schedule.location = kernel.location
    return schedule


def factor_reductions(kernel: func.FuncOp, factors: Sequence[Factor]) -> dict[str, te.ComputeOp]:
    """Returns the stages by label. Strands are taken from the parts, if there are both."""
    stages = {f"s{number}": op for number, op in enumerate(computes_of(kernel))}
    for number, kind, axis, length in factors:
        label = f"p{number}" if f"p{number}" in stages else f"s{number}"
        op = stages.get(label)
        if op is None or op not in covered_stages(kernel) or axis >= len(op.reduce_extents):
            expected = f"a reduced axis of s{number}, which must have one result and fixed sizes"
            raise refusal(f"s{number}.{kind}", (axis, length), expected)
        stage = Stage(op, schedule := schedule_of(kernel))
        outer, inner = stage.split(stage.reduced[axis], length)
        letter, loop, place = ("p", outer, 0) if kind == PARTS else ("v", inner, len(op.shape))
        schedule.body.block.add_op(primitive := te.RfactorOp(loop.handle, axis=place))
        primitive.location = op.location
        stages[f"{letter}{number}"], stages[label] = add_stages.rfactor(primitive)
    return stages


def accumulate_apart(op: te.ComputeOp, layout: Sequence[int]) -> tuple[te.ComputeOp, te.ComputeOp]:
    """A cache write whose spatial axes are in this order. Returns the cache, and the copy of it.

    Accumulators stay in vector registers only if their lanes are adjacent in the cache.
    """
    rank, name = len(layout), op.results[0].name_hint or "stage"
    axes = [*(op.axes[k] for k in layout), *op.axes[rank:]]
    body = Block(arg_types=[IndexType()] * len(axes))
    for old, new in zip(axes, body.args, strict=True):
        new.name_hint = old.name_hint
    Copier(values=dict(zip(axes, body.args, strict=True))).copy(op.body.block.ops, body)
    type_ = op.tensors[0].type.with_shape([op.shape[k] for k in layout])
    cache = te.ComputeOp(
        [type_], Region(body), op.reduce_extents, op.identity.data, op.combiner.clone()
    )
    stages = Stages(Builder(InsertPoint.before(op)))
    hint_name(stages.builder.insert(cache).results[0], f"{name}.cache")
    sums, names = Tensor(stages, cache.results[0]), op.axis_names[:rank]
    copy = stages.compute(name, op.shape, lambda at: sums[(at[k] for k in layout)], axes=names)
    for stage in (cache, te.stage_of_tensor(copy.value)):
        stamp(stage, op.location)
    Rewriter.replace_op(op, [], [copy.value])
    assert isinstance(copy.value.owner, te.ComputeOp)
    return cache, copy.value.owner


def pack(op: te.ComputeOp, position: int, tiling: Tiling) -> tuple[te.ComputeOp, int, bool]:
    """Put a copy behind one read, `[*tiles, *terms, *register tile]`, so that it is one stream.

    Returns the copy, the rank of its register tile, and whether that ends in the vector's axis.
    """
    read, extents, rank = op.reads[position], sizes_of(op.extents), len(op.shape)
    keys = variables_of(*read.indices)
    used = [k for k, axis in enumerate(op.axes) if axis in keys]
    lengths = {k: min(tiling.lengths[k], extents[k]) if k < rank else 1 for k in used}
    outer = [k for k in used if lengths[k] < extents[k]]
    inner = sorted((k for k in used if lengths[k] > 1), key=lambda k: k == tiling.vector[0])
    stages = Stages(Builder(InsertPoint.before(op)))
    source = Tensor(stages, read.tensor)

    def element(at: Point) -> Scalar:
        point = dict.fromkeys(used, 0) | {
            k: i * lengths[k] for k, i in zip(outer, at, strict=False)
        }
        for k, index in zip(inner, at[len(outer) :], strict=True):
            point[k] += index
        values = {op.axes[k]: index for k, index in point.items()}
        return stages.when(
            [extents[k] - 1 - point[k] for k in used if extents[k] % lengths[k]],
            lambda: source[(substitute(index, values) for index in read.indices)],
            lambda: stages.constant(0, source.dtype),
        )

    shape = [*(ceildiv(extents[k], lengths[k]) for k in outer), *(lengths[k] for k in inner)]
    names = [op.axis_names[k] + ".o" * (k in inner) for k in outer]
    names += [op.axis_names[k] + ".i" for k in inner]
    copy = stages.compute(f"{read.tensor.name_hint or 'input'}.packed", shape, element, axes=names)
    place: list[Index] = [variable(op.axes[k]) // lengths[k] for k in outer]
    place += [variable(op.axes[k]) % lengths[k] for k in inner]
    new = te.ReadOp(copy.value, list(map(op.axis_facts().simplify, place)))
    new.location = read.location
    Rewriter.replace_op(read, new)
    assert isinstance(copy.value.owner, te.ComputeOp)
    stamp(copy.value.owner, op.location)
    return copy.value.owner, len(inner), tiling.vector[0] in inner
