"""Replace each loop marked `vectorize` with its body on vectors.

What does not depend on the counter stays scalar. A branch that does runs both ways under masks.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import arith
from xdsl.dialects.builtin import IntegerAttr, ModuleOp, i1
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from stepwell.dialects import tir
from stepwell.dialects.locations import describe, stamp
from stepwell.dialects.tir.copying import Copier
from stepwell.dialects.types import is_scalar_type, lanes_of, with_lanes
from stepwell.passes.rewriting import rewrite
from stepwell.support.errors import ScheduleError
from stepwell.support.index import Index, variable, variables_of


class _Vectorizer(Copier):
    def __init__(self, loop: tir.ForOp, lanes: int) -> None:
        super().__init__({loop.counter: loop.indices[0] + variable(tir.LANE)})
        self._lanes = lanes
        self._mask: SSAValue | None = None

    def value(self, value: SSAValue, block: Block) -> SSAValue:
        if value in self.indices:
            return _append(block, tir.IndexOp(self.indices[value], self._lanes))
        return super().value(value, block)

    def _wide(self, value: SSAValue, block: Block) -> SSAValue:
        return (
            value if lanes_of(value.type) else _append(block, tir.BroadcastOp(value, self._lanes))
        )

    def _varies(self, value: SSAValue) -> bool:
        return value in self.indices or lanes_of(self.values.get(value, value).type) is not None

    def copy_op(self, op: Operation, into: Block) -> Sequence[SSAValue]:
        if any(lanes_of(type_) for type_ in (*op.operand_types, *op.result_types)):
            raise _refusal(op, "is already a vector")
        if isinstance(op, tir.IfOp):
            return self._branch(op, into)
        if isinstance(op, tir.CheckOp):
            return self._check(op, into)
        varies = any(map(self._varies, op.operands))
        computes = op.results and all(map(is_scalar_type, op.result_types))
        if isinstance(op, tir.CallExternOp) and not all(map(is_scalar_type, op.operand_types)):
            raise _refusal(op, "takes a pointer")
        if isinstance(op, tir.ForOp | tir.ViewOp | tir.PrefetchOp) and not varies:
            return super().copy_op(op, into)
        if not computes and not isinstance(op, tir.StoreOp):
            raise _refusal(op, "cannot run once for each lane")
        if not varies and (self._mask is None or not isinstance(op, tir.AccessOp)):
            return super().copy_op(op, into)
        new = self._widen(op, into)
        stamp(new, op.location)
        into.add_op(new)
        return new.results

    def _widen(self, op: Operation, into: Block) -> Operation:
        types = [with_lanes(type_, self._lanes) for type_ in op.result_types]
        if not isinstance(op, tir.IndexedOp):
            operands = [self._wide(self.value(operand, into), into) for operand in op.operands]
            return op.create(operands=operands, result_types=types, properties=op.properties)
        indices = self.indices_of(op)
        if not isinstance(op, tir.AccessOp):
            return op.assemble([], indices, types)
        buffer, mask = self.value(op.accessed, into), [] if self._mask is None else [self._mask]
        if not isinstance(op, tir.StoreOp):
            return (tir.MaskedLoadOp if mask else tir.LoadOp).assemble(
                [buffer, *mask], indices, types
            )
        # Under a mask that leaves one lane on, the index may have simplified to that lane's.
        if self._varies(op.value) and not mask and not _differs_by_lane(indices):
            raise _refusal(op, "would write every lane to one element")
        value = self._wide(self.value(op.value, into), into)
        return (tir.MaskedStoreOp if mask else tir.StoreOp).assemble(
            [buffer, value, *mask], indices
        )

    def _check(self, op: tir.CheckOp, into: Block) -> Sequence[SSAValue]:
        holds = self.value(op.condition, into)
        if self._mask is not None:
            holds = _append(
                into, arith.OrIOp(self._wide(holds, into), self._negated(self._mask, into))
            )
        into.add_op(tir.CheckOp(holds, op.message.data))
        return []

    def _negated(self, mask: SSAValue, into: Block) -> SSAValue:
        ones = self._wide(_append(into, arith.ConstantOp(IntegerAttr(1, i1))), into)
        return _append(into, arith.XOrIOp(mask, ones))

    def _arm(self, block: Block, into: Block) -> list[SSAValue]:
        """Copy one side of a branch, and return what it yields."""
        if isinstance(block.last_op, tir.YieldOp):
            return self.copy_yielding(block, into)
        self.copy(block.ops, into)
        return []

    def _branch(self, op: tir.IfOp, into: Block) -> Sequence[SSAValue]:
        condition = self.value(op.condition, into)
        if lanes_of(condition.type):
            return self._masked_branch(op, condition, into)
        blocks = Block(), Block()
        arms = [self._arm(r.block, block) for r, block in zip(op.regions, blocks, strict=True)]
        wide = [bool(lanes_of(a.type) or lanes_of(b.type)) for a, b in zip(*arms, strict=True)]
        for arm, block in zip(arms, blocks, strict=True):
            arm[:] = [self._wide(v, block) if w else v for v, w in zip(arm, wide, strict=True)]
            block.add_ops([tir.YieldOp(*arm)] if arm else [])
        into.add_op(new := tir.IfOp(condition, *blocks, [value.type for value in arms[0]]))
        return new.results

    def _masked_branch(self, op: tir.IfOp, condition: SSAValue, into: Block) -> Sequence[SSAValue]:
        outside, arms = self._mask, []
        for region in op.regions:
            mask = condition
            if region is op.else_region and region.block.first_op is not None:
                mask = self._negated(condition, into)
            self._mask = mask if outside is None else _append(into, arith.AndIOp(outside, mask))
            arms.append([self._wide(value, into) for value in self._arm(region.block, into)])
        self._mask = outside
        return [_append(into, tir.SelectOp(condition, a, b)) for a, b in zip(*arms, strict=True)]


def _append(block: Block, op: Operation) -> SSAValue:
    block.add_op(op)
    return op.results[0]


def _differs_by_lane(indices: Sequence[Index]) -> bool:
    keys = variables_of(*indices)
    return tir.LANE in keys or any(isinstance(k, SSAValue) and lanes_of(k.type) for k in keys)


def _refusal(op: Operation, reason: str) -> ScheduleError:
    return ScheduleError(f"{describe(op)}: {reason}, so the loop around it cannot be vectorised")


class VectorizeLoop(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: tir.ForOp, rewriter: PatternRewriter) -> None:
        if op.kind is not tir.LoopKind.VECTORIZE:
            return
        for inner in op.body.walk():
            if isinstance(inner, tir.ForOp) and inner.kind in (op.kind, tir.LoopKind.PARALLEL):
                raise _refusal(inner, f"is marked {inner.kind}")
        (begin, end), body = op.indices, Block()
        if isinstance(lanes := end - begin, int) and lanes > 0:
            _Vectorizer(op, lanes).copy(op.body.block.ops, body)
        rewriter.replace(op, [body.detach_op(inner) for inner in list(body.ops)], [])


@dataclass(frozen=True)
class VectorizePass(ModulePass):
    """Turn the loops marked `vectorize` into operations on vectors."""

    name = "tir-vectorize"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite(op, VectorizeLoop(), repeat=False)
