"""Merge external kernels of one back end where one reads the other, without making a cycle.

Ops form groups, at first one each, and the graph of groups stays acyclic: two merge only if no
path leads from one to the other through a third. That third may be a region itself, which joins
ops that no path of single ops does. The block is then reordered to make each group contiguous.
"""

import heapq
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from stepwell.dialects import relay
from stepwell.dialects.external import is_external
from stepwell.dialects.module import BACKEND, functions, public_functions, string_attribute
from stepwell.dialects.relay.graphs import blocks_in, erase_unused
from stepwell.passes.relay.external_kernels import ExternalOutliner


@dataclass(eq=False)
class _Group:
    ops: list[Operation]
    backend: str | None
    position: int
    """That of its last op."""
    sources: set["_Group"] = field(default_factory=set)
    readers: set["_Group"] = field(default_factory=set)

    def has_detour_to(self, reader: "_Group") -> bool:
        pending = list(seen := self.readers - {reader})
        while pending:
            pending += (new := pending.pop().readers - seen)
            seen |= new
        return reader in seen

    def absorb(self, source: "_Group") -> None:
        self.ops[:0] = source.ops
        for other in source.sources:
            other.readers = other.readers - {source} | {self}
        for other in source.readers - {self}:
            other.sources = other.sources - {source} | {self}
        self.sources = (self.sources | source.sources) - {source}
        self.readers = (self.readers | source.readers) - {self}


def _grouped(ops: Sequence[Operation], backends: Mapping[Operation, str | None]) -> set[_Group]:
    """Later ops cannot lead back to earlier ones, so a search need see only those so far."""
    group_of: dict[object, _Group] = {}
    for position, op in enumerate(ops):
        group = group_of[op] = _Group([op], backends.get(op), position)
        group.sources = {group_of[x.owner] for x in op.operands if x.owner in group_of}
        for source in group.sources:
            source.readers.add(group)
        # The nearest comes first, since it may be the detour of one that is farther.
        for source in sorted(group.sources, key=lambda source: -source.position):
            if group.backend and source.backend == group.backend:
                if not source.has_detour_to(group):
                    group.absorb(source)
                    group_of |= dict.fromkeys(source.ops, group)
    return set(group_of.values())


def _in_order(groups: set[_Group]) -> Iterator[_Group]:
    """Each after those that it reads, and otherwise where it was."""
    waiting = {group: len(group.sources) for group in groups}
    ready = sorted((group.position, group) for group in groups if not group.sources)
    while ready:
        yield (group := heapq.heappop(ready)[1])
        for reader in group.readers:
            waiting[reader] -= 1
            if not waiting[reader]:
                heapq.heappush(ready, (reader.position, reader))


def _movable_runs(block: Block) -> list[list[Operation]]:
    """Nothing may cross an op that binds or checks a size, or a branch or loop, which can."""
    runs = itertools.groupby(block.ops, lambda op: isinstance(op, relay.RelayOp | relay.CallOp))
    return [list(ops) for movable, ops in runs if movable]


def _inline(call: Operation, kernel: FuncOp) -> list[Operation]:
    copies: dict[SSAValue, SSAValue] = dict(zip(kernel.args, call.operands, strict=True))
    *body, terminator = kernel.body.block.ops
    ops = [op.clone(copies) for op in body]
    Rewriter.replace_op(call, ops, [copies[value] for value in terminator.operands])
    return ops


class _Merger:
    def __init__(self, module: ModuleOp) -> None:
        self.kernels = {f.sym_name.data: f for f in functions(module) if is_external(f)}
        self.merged: set[FuncOp] = set()
        self._outliner = ExternalOutliner(module)

    def merge(self, run: list[Operation], block: Block, graph: FuncOp) -> None:
        callees: dict[Operation, FuncOp] = {
            op: kernel
            for op in run
            if isinstance(op, relay.CallOp)
            and (kernel := self.kernels.get(op.callee.string_value()))
        }
        backends = {op: string_attribute(kernel, BACKEND) for op, kernel in callees.items()}
        groups, end = list(_in_order(_grouped(run, backends))), run[-1].next_op
        if len(groups) == len(run) or end is None:
            return
        positions = {op: position for position, op in enumerate(run)}
        for group in groups:
            group.ops.sort(key=positions.__getitem__)
            block.insert_ops_before(list(map(block.detach_op, group.ops)), end)
        for group in groups:
            if group.backend and len(group.ops) > 1:
                ops = [op for call in group.ops for op in _inline(call, callees[call])]
                self._outliner.outline(group.backend, ops, graph)
                self.merged.update(callees[call] for call in group.ops)


@dataclass(frozen=True)
class MergeRegionsPass(ModulePass):
    """Merge adjacent external kernels of one back end, unless that would make a cycle."""

    name = "relay-merge-regions"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if not (merger := _Merger(op)).kernels:
            return
        for graph in public_functions(op):
            erase_unused(graph.body.block)
            for block in blocks_in(graph.body.block):
                for run in _movable_runs(block):
                    merger.merge(run, block, graph)
        named = (i for i in op.walk() if isinstance(i, relay.CallOp | relay.ClosureOp))
        called = {inner.callee.string_value() for inner in named}
        for kernel in merger.merged:
            if kernel.sym_name.data not in called:
                Rewriter.erase_op(kernel)
