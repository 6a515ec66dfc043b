"""Apply the primitives that add a stage: `te.cache_read`, `te.cache_write` and `te.rfactor`."""

# Each function takes the primitive away, and returns the stages that it made. The Python API calls
# them at once, so that the new stages can be scheduled in turn.

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import arith
from xdsl.dialects.builtin import FloatAttr, IndexType, IntegerAttr, ModuleOp
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from stepwell.dialects import relay, te, tir
from stepwell.dialects.locations import describe, hint_name, stamp
from stepwell.dialects.tir.copying import Copier
from stepwell.lowering.loops.replay import Loop, Replayer, Stage
from stepwell.support.errors import ScheduleError
from stepwell.support.index import Index, substitute, variable


def _axes(names: Sequence[str]) -> Block:
    block = Block(arg_types=[IndexType()] * len(names))
    for axis, name in zip(block.args, names, strict=True):
        hint_name(axis, name)
    return block


def _reading(
    tensors: Sequence[SSAValue], names: Sequence[str], order: Sequence[int] | None = None
) -> Region:
    """A body that yields an element of each tensor, indexed by its axes in this order."""
    block = _axes(names)
    point = [variable(block.args[k]) for k in (range(len(names)) if order is None else order)]
    block.add_ops(reads := [te.ReadOp(tensor, point) for tensor in tensors])
    block.add_op(te.YieldOp(*(read.result for read in reads)))
    return Region(block)


def _insert(
    stage: te.ComputeOp, where: InsertPoint, primitive: Operation, names: Sequence[str]
) -> te.ComputeOp:
    Rewriter.insert_op(stage, where)
    stamp(stage, primitive.location)
    for result, name in zip(stage.results, names, strict=True):
        hint_name(result, name)
    return stage


def _names(stage: te.StageOp, suffix: str = "") -> list[str]:
    return [(result.name_hint or "stage") + suffix for result in stage.results]


def _hand_over(old: te.StageOp, new: te.ComputeOp) -> None:
    """Everything but the old stage's loops now refers to the new stage."""
    for before, after in zip(old.results, new.results, strict=True):
        before.replace_uses_with_if(
            after,
            lambda use: (
                not isinstance(use.operation, te.AxesOp) and not new.is_ancestor(use.operation)
            ),
        )


def cache_read(op: te.CacheReadOp) -> te.ComputeOp:
    source, readers = op.tensor, {reader.owner for reader in op.readers}
    block = te.stage_of_tensor(op.readers[0]).parent
    assert block is not None
    names = [f"ax{axis}" for axis in range(relay.tensor_type(source).rank)]
    where = InsertPoint.before(next(stage for stage in block.ops if stage in readers))
    copy = te.ComputeOp([source.type], _reading([source], names))
    _insert(copy, where, op, [f"{source.name_hint or 'input'}.cache"])
    source.replace_uses_with_if(
        copy.results[0], lambda use: any(r.is_ancestor(use.operation) for r in readers)
    )
    Rewriter.erase_op(op)
    return copy


def _primitives_on(loops: Sequence[SSAValue]) -> set[Operation]:
    """The primitives that use these loops, or loops made from them."""
    users = {use.operation for loop in loops for use in loop.uses}
    return users | _primitives_on([r for user in users for r in user.results]) if users else users


def _axes_ops(stage: te.StageOp) -> list[te.AxesOp]:
    return [
        u.operation for r in stage.results for u in r.uses if isinstance(u.operation, te.AxesOp)
    ]


def cache_write(op: te.CacheWriteOp) -> te.ComputeOp:
    """The stage itself becomes the cache. Returns the copy, which takes over its spatial loops."""
    stage = te.stage_of_tensor(op.tensor)
    rank, names = len(stage.shape), _names(stage)
    for axes in _axes_ops(stage):
        spatial = _primitives_on(axes.results[:rank])
        if spatial & _primitives_on(axes.results[rank:]) or any(
            isinstance(p, te.TensorizeOp | te.PrefetchOp) for p in spatial
        ):
            raise ScheduleError(
                f"{describe(op)}: another primitive schedules the body of {stage.label}, which "
                "moves "
                "to the cache; apply cache_write first, and then schedule the new stage"
            )
    copy = te.ComputeOp(stage.result_types, _reading(stage.results, stage.axis_names[:rank]))
    _insert(copy, InsertPoint.after(stage), op, names)
    Rewriter.erase_op(op)
    _hand_over(stage, copy)
    for axes in _axes_ops(stage):
        Rewriter.insert_op(moved := te.AxesOp(copy.results[0]), InsertPoint.before(axes))
        for old, new in zip(axes.results, moved.results, strict=False):
            old.replace_all_uses_with(new)
    for result, name in zip(stage.results, names, strict=True):
        hint_name(result, f"{name}.cache")
    return copy


def rfactor(op: te.RfactorOp) -> tuple[te.ComputeOp, te.ComputeOp]:
    """Returns the partial reduction, and the stage that finishes it in place of the old one."""
    old = te.stage_of(op.loop)
    assert isinstance(old, te.ComputeOp) and old.parent is not None and op.parent is not None
    replayer, rank, position = Replayer(old.parent, until=op), len(old.shape), op.axis.data
    stage, factored = replayer.stages[old], replayer.live_loop(op.loop, op)
    stage.set_extents(old.extents)
    axes = _axes_ops(old)
    obsolete = _primitives_on([loop for a in axes for loop in a.results]) | {*axes}
    for primitive in obsolete:
        shapes_loops = isinstance(primitive, te.SplitOp | te.FuseOp) and te.is_reduced(
            primitive.operands[0]
        )
        if (
            not shapes_loops
            and not isinstance(primitive, te.AxesOp | te.ReorderOp)
            and primitive is not op
        ):
            raise ScheduleError(
                f"{describe(op)}: {old.label} already has a {primitive.name}, which would be lost; "
                "before rfactor, only split and fuse its reduced loops"
            )

    partial = _partial_reduction(stage, factored, position)
    _insert(partial, InsertPoint.before(old), op, _names(old, ".rf"))
    order = [*range(position), rank, *range(position, rank)]
    body = _reading(partial.results, [*old.axis_names[:rank], factored.name], order)
    final = te.ComputeOp(
        old.result_types, body, [factored.extent], old.identity.data, old.combiner.clone()
    )
    _insert(final, InsertPoint.before(old), op, _names(old))
    for primitive in [p for p in reversed(op.parent.ops) if p in obsolete]:
        Rewriter.erase_op(primitive)
    Rewriter.replace_op(old, [], final.results)
    return partial, final


def _partial_reduction(stage: Stage, factored: Loop, position: int) -> te.ComputeOp:
    old = stage.compute
    spatial = [axis for axis in stage.axes if not axis.reduced]
    spatial.insert(position, factored)
    reduced = [loop for loop in stage.loops if loop.reduced and loop is not factored]
    block = _axes([loop.name for loop in spatial + reduced])
    counters = dict(zip(spatial + reduced, map(variable, block.args), strict=True))

    def translate(index: Index) -> Index:
        return substitute(stage.expand(index), counters)

    copier = Copier({axis: translate(value) for axis, value in stage.axis_values().items()})
    if guards := list(map(translate, stage.excess_guards())):
        within, beyond, test = Block(), Block(), tir.TestOp(guards)
        within.add_op(tir.YieldOp(*copier.copy_yielding(old.body.block, within)))
        numbers = [
            arith.ConstantOp(a) for a in old.identity if isinstance(a, FloatAttr | IntegerAttr)
        ]
        beyond.add_ops([*numbers, tir.YieldOp(*(number.result for number in numbers))])
        branch = tir.IfOp(test.result, within, beyond, [number.result.type for number in numbers])
        block.add_ops([test, branch, te.YieldOp(*branch.results)])
    else:
        block.add_op(te.YieldOp(*copier.copy_yielding(old.body.block, block)))
    types = [result.type.with_shape(loop.extent for loop in spatial) for result in old.tensors]
    if not reduced:
        return te.ComputeOp(types, Region(block))
    extents = [loop.extent for loop in reduced]
    return te.ComputeOp(types, Region(block), extents, old.identity.data, old.combiner.clone())


@dataclass(frozen=True)
class AddStagesPass(ModulePass):
    """Add the stages that `te.cache_read`, `te.cache_write` and `te.rfactor` ask for."""

    name = "te-add-stages"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for primitive in list(op.walk()):
            if isinstance(primitive, te.CacheReadOp):
                cache_read(primitive)
            elif isinstance(primitive, te.CacheWriteOp):
                cache_write(primitive)
            elif isinstance(primitive, te.RfactorOp):
                rfactor(primitive)
