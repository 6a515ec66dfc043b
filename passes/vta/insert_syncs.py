"""Cut a function's instructions into streams, each of which ends in a `vta.sync`.

A stream ends before the CPU touches memory, and before a load from a buffer that the stream has
stored to, or the reverse. Within one, tokens then need to guard only the SRAMs.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint

from stepwell.dialects import tir, vta
from stepwell.dialects.locations import describe
from stepwell.dialects.tir.memory import root_of
from stepwell.passes.rewriting import rewrite
from stepwell.passes.tir.scopes import is_in_parallel_loop
from stepwell.support.errors import ScheduleError


@dataclass
class _Effects:
    issues: bool = False
    on_cpu: bool = False
    loaded: set[SSAValue] = field(default_factory=set)
    stored: set[SSAValue] = field(default_factory=set)

    @staticmethod
    def of(statement: Operation) -> _Effects:
        ops = list(statement.walk())
        return _Effects(
            any(isinstance(op, vta.InstructionOp | vta.TokenOp) for op in ops),
            any(isinstance(op, tir.AccessOp | tir.CallExternOp | func.CallOp) for op in ops),
            {root_of(op.dram)[0] for op in ops if isinstance(op, vta.LoadOp)},
            {root_of(op.dram)[0] for op in ops if isinstance(op, vta.StoreOp)},
        )

    def __or__(self, other: _Effects) -> _Effects:
        return _Effects(
            self.issues or other.issues,
            self.on_cpu or other.on_cpu,
            self.loaded | other.loaded,
            self.stored | other.stored,
        )

    @property
    def fit_one_stream(self) -> bool:
        return not self.on_cpu and self.loaded.isdisjoint(self.stored)


def _cut(block: Block, rewriter: PatternRewriter) -> None:
    stream, last = _Effects(), None
    for op in list(block.ops):
        own = _Effects.of(op)
        if last is not None and not (stream | own).fit_one_stream:
            rewriter.insert(vta.SyncOp(), InsertPoint.after(last))
            stream, last = _Effects(), None
        if own.issues and own.fit_one_stream:
            stream, last = stream | own, op
        elif own.issues:
            for region in op.regions:
                _cut(region.block, rewriter)
    if last is not None:
        rewriter.insert(vta.SyncOp(), InsertPoint.after(last))


class CutFunction(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: func.FuncOp, rewriter: PatternRewriter) -> None:
        for inner in op.walk():
            if isinstance(inner, vta.InstructionOp) and is_in_parallel_loop(inner):
                raise ScheduleError(
                    f"{describe(inner)}: VTA has one queue of instructions, so the loop around "
                    'this cannot be parallel; bind it to thread_axis("cthread") instead'
                )
        if not op.is_declaration and not any(isinstance(x, vta.SyncOp) for x in op.walk()):
            _cut(op.body.block, rewriter)


@dataclass(frozen=True)
class InsertSyncsPass(ModulePass):
    """Wait for the accelerator wherever the CPU, or a later load, needs what it stores."""

    name = "vta-insert-syncs"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite(op, CutFunction(), repeat=False)
