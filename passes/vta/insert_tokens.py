"""Order VTA's modules with dependency tokens, and no more strictly than their buffers demand.

Data is handed over twice: from load to compute, and from compute to store. Each run of statements
that reads it waits for the writer's work so far, and then tells the writer that it is done. Those
four tokens balance whatever loops and branches surround them.

The writer waits for that answer. If it starts with `n` answers in hand, it may be `n` hand-overs
ahead, which is safe when each buffer that it reuses has `n + 1` copies.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint

from stepwell.dialects import tir, vta
from stepwell.dialects.module import ancestors
from stepwell.dialects.tir.ranges import extremes
from stepwell.passes.rewriting import rewrite
from stepwell.targets.vta.config import Queue


def _instructions(*statements: Operation) -> Iterator[vta.InstructionOp]:
    return (op for s in statements for op in s.walk() if isinstance(op, vta.InstructionOp))


def _stream_before(sync: vta.SyncOp) -> list[Operation]:
    """The statements whose instructions this sync runs."""
    statements: list[Operation] = []
    op = sync.prev_op
    while op is not None and not any(isinstance(inner, vta.SyncOp) for inner in op.walk()):
        statements.insert(0, op)
        op = op.prev_op
    while statements and not any(_instructions(statements[0])):
        del statements[0]
    return statements


class _HandOver:
    """The buffers that one module writes and the next reads, within one stream."""

    def __init__(self, stream: Sequence[Operation], writer: Queue, reader: Queue) -> None:
        self._stream, self._writer, self._reader = stream, writer, reader
        ops = list(_instructions(*stream))
        read = {buffer for op in ops if op.queue is reader for buffer in op.reads}
        self._buffers = {op.written for op in ops if op.queue is writer} & read
        self._runs = list(self._reading_runs(stream))

    def _reads(self, statement: Operation, buffers: set[SSAValue]) -> bool:
        ops = _instructions(statement)
        return any(op.queue is self._reader and buffers & set(op.reads) for op in ops)

    def _reading_runs(self, statements: Sequence[Operation]) -> Iterator[list[Operation]]:
        """The largest runs of statements that read, with no work of the writer among them."""
        run: list[Operation] = []
        for statement in statements:
            if any(op.queue is self._writer for op in _instructions(statement)):
                yield from [run] if run else ()
                run = []
                for region in statement.regions:
                    yield from self._reading_runs(list(region.block.ops))
            elif self._reads(statement, self._buffers):
                run.append(statement)
        yield from [run] if run else ()

    def _always_hands_over(self, statements: Sequence[Operation]) -> bool:
        for op in statements:
            if any(op is run[0] for run in self._runs):
                return True
            if isinstance(op, tir.ForOp) and op.parent is not None:
                runs = extremes(op.indices[1] - op.indices[0], op.parent)[0] >= 1
                if runs and self._always_hands_over(list(op.body.ops)):
                    return True
        return False

    def _lead(self, buffer: SSAValue) -> int | None:
        """How far ahead this buffer lets the writer be; None if it is never overwritten."""
        sram = vta.sram_of(buffer)
        outside = self._stream[0].parent
        assert outside is not None and sram.parent is not None
        nested = sram.parent is not outside and outside.is_ancestor(sram)
        life = list(sram.parent.ops) if nested else self._stream
        first_read = next(k for k, op in enumerate(life) if self._reads(op, {buffer}))
        if any(op.written is buffer for op in _instructions(*life[first_read:])):
            return 0
        loops = (op for op in ancestors(sram) if isinstance(op, tir.ForOp))
        if not nested or not any(map(outside.is_ancestor, loops)):
            return None
        return sram.count - 1 if self._always_hands_over(life) else 0

    def insert(self, sync: vta.SyncOp, rewriter: PatternRewriter) -> None:
        lead = min((n for n in map(self._lead, self._buffers) if n is not None), default=None)
        forth, back = (self._writer, self._reader), (self._reader, self._writer)
        for _ in range(lead or 0):
            rewriter.insert(vta.PushOp(*back), InsertPoint.before(self._stream[0]))
            rewriter.insert(vta.PopOp(*back), InsertPoint.before(sync))
        for run in self._runs:
            rewriter.insert([vta.PushOp(*forth), vta.PopOp(*forth)], InsertPoint.before(run[0]))
            if lead is not None:
                rewriter.insert([vta.PushOp(*back), vta.PopOp(*back)], InsertPoint.after(run[-1]))


class OrderStream(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: vta.SyncOp, rewriter: PatternRewriter) -> None:
        stream = _stream_before(op)
        if not any(isinstance(inner, vta.TokenOp) for s in stream for inner in s.walk()):
            for ends in ((Queue.LOAD, Queue.COMPUTE), (Queue.COMPUTE, Queue.STORE)):
                _HandOver(stream, *ends).insert(op, rewriter)


@dataclass(frozen=True)
class InsertTokensPass(ModulePass):
    """Add the tokens that keep each module from reading too early or overwriting too soon."""

    name = "vta-insert-tokens"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite(op, OrderStream(), repeat=False)
