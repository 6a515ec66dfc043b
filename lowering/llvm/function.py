"""Emitting one function for a CPU: calls, the thread pool and the heap."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager

from llvmlite import ir
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from stepwell.dialects import tir
from stepwell.dialects.locations import describe
from stepwell.dialects.module import is_private, target_of
from stepwell.dialects.tir.gpu import Grid, gpu_kernels
from stepwell.lowering.llvm.body import BodyEmitter, check_bound
from stepwell.lowering.llvm.memory import static_memory
from stepwell.lowering.llvm.parts import Part, split_calls
from stepwell.lowering.llvm.ranges import IndexRanges
from stepwell.lowering.llvm.runtime_calls import as_record, call_pool, callback, fail, trampoline
from stepwell.lowering.llvm.slots import allocate, move_bytes, reserve
from stepwell.lowering.llvm.values import INDEX, INT32, POINTER, call_external
from stepwell.support.errors import IRError
from stepwell.support.gpu_abi import LONGEST_GRID
from stepwell.support.index import ceildiv, maximum, substitute, variable
from stepwell.support.memory import ALIGNMENT


class FunctionEmitter(BodyEmitter):
    """Each function takes the thread pool after its own arguments."""

    def __init__(
        self,
        source: func.FuncOp,
        functions: Mapping[str, ir.Function],
        failures: list[str],
        ranges: IndexRanges | None,
        into: ir.Function | None = None,
    ) -> None:
        super().__init__(into or functions[source.sym_name.data], ranges)
        self._source, self._functions, self._ranges = source, functions, ranges
        self._pool, self._failures = self._function.args[-1], failures
        self._calls = itertools.count()
        self._heap: list[ir.Value] = []
        self._records: dict[str, ir.Value] = {}

    def emit(self) -> None:
        self._bind(self._source.args, self._function.args[:-1])
        if parts := split_calls(self._source):
            self._call_parts(parts)
        else:
            self._block(self._source.body.block)
        self._finish()

    def _call_parts(self, parts: Sequence[Part]) -> None:
        for op in self._source.body.block.ops:
            if isinstance(op, tir.AllocOp):
                self._bind(op.results, self._op(op))
        for number, part in enumerate(parts):
            arguments = [*(self._values[buffer] for buffer in part.buffers), self._pool]
            signature = ir.FunctionType(ir.VoidType(), [value.type for value in arguments])
            function = ir.Function(self._function.module, signature, f"stepwell_part{number}")
            function.linkage, function.attributes = "internal", self._function.attributes
            inner = FunctionEmitter(
                self._source, self._functions, self._failures, self._ranges, function
            )
            inner._calls = self._calls
            inner._bind(part.buffers, function.args[:-1])
            for op in part.ops:
                inner._bind(op.results, inner._op(op))
            inner._finish()
            self._builder.call(function, arguments)

    def _statement(self, op: Operation, scopes: ExitStack) -> None:
        if not isinstance(op, tir.HeapAllocOp):
            super()._statement(op, scopes)
        elif op.parent is not None and isinstance(op.parent.last_op, tir.YieldOp):
            raise IRError(f"{describe(op)}: cannot be in a branch that yields")
        else:
            scopes.enter_context(self._heap_memory(op))

    def _plain(self, op: Operation, operands: Sequence[ir.Value]) -> Sequence[ir.Value]:
        if isinstance(op, tir.StaticOp):
            return [static_memory(self._builder.module, op.result.type.static_bytes)]
        if isinstance(op, tir.CallbackOp):
            return [callback(self._functions[op.callee.string_value()])]
        if isinstance(op, func.CallOp) and op.callee.string_value() in self._functions:
            self._call(op, operands)
        elif isinstance(op, tir.LaunchOp):
            self._launch(op, operands)
        elif isinstance(op, tir.LaunchGridOp):
            self._launch_grid(op, operands)
        else:
            return super()._plain(op, operands)
        return []

    def _indexed(self, op: tir.IndexedOp, operands: Sequence[ir.Value]) -> Sequence[ir.Value]:
        builder, indices = self._builder, op.indices
        if isinstance(op, tir.ForOp) and op.thread is not None:
            raise IRError(
                f"{describe(op)}: a CPU has no thread axis {op.thread}; build for a GPU, "
                'such as "cuda", or use parallel in place of bind, or on VTA "cthread"'
            )
        if isinstance(op, tir.ReserveOp):
            return [self._reserve(op, operands[0], *map(self._indices.emit, indices))]
        if isinstance(op, tir.CallOp) and op.callee.string_value() in self._functions:
            self._call(op, [*operands, *map(self._indices.emit, indices)])
        elif isinstance(op, tir.CopyOp):
            move_bytes(builder, operands[1], operands[0], self._indices.emit(indices[0]))
        else:
            return super()._indexed(op, operands)
        return []

    def _stored(self, record: ir.Value) -> ir.Value:
        """A record is dead before the next is stored, and LLVM is slow with thousands of slots."""
        if (type_ := str(record.type)) not in self._records:
            self._records[type_] = self._alloca(record.type)
        self._builder.store(record, self._records[type_])
        return self._records[type_]

    def _launch(self, op: tir.LaunchOp, operands: Sequence[ir.Value]) -> None:
        begin, end, *captured = operands
        record = as_record(self._builder, captured)
        task = trampoline(self._functions[op.callee.string_value()], record.type)
        call_pool(self._builder, "launch", self._pool, task, self._stored(record), begin, end)

    def _launch_grid(self, op: tir.LaunchGridOp, operands: Sequence[ir.Value]) -> None:
        """See `support/gpu_abi.py`."""
        kernel, module = op.kernel, self._source.parent_op()
        assert isinstance(module, ModuleOp)
        if target_of(module).gpu is None:
            raise IRError(f"{describe(op)}: needs a GPU as the target, such as nvptx")
        actual = {formal: variable(v) for formal, v in zip(kernel.args, op.operands, strict=True)}
        grid = [substitute(Grid.of(kernel).size(axis), actual) for axis in LONGEST_GRID]
        record = self._stored(as_record(self._builder, [*map(self._indices.emit, grid), *operands]))
        event = INDEX(~gpu_kernels(module).index(kernel))
        call_pool(self._builder, "notify", self._pool, event, record)

    def _access(self, op: tir.AccessOp, operands: Sequence[ir.Value]) -> ir.Value | None:
        if self._builder.module.target.gpu is not None:
            raise IRError(f"{describe(op)}: is on the host, which cannot reach a GPU's memory")
        return super()._access(op, operands)

    def _call(self, op: func.CallOp | tir.CallOp, operands: Sequence[ir.Value]) -> None:
        """An entry tells the pool's observer before and after each of its calls."""
        builder, callee = self._builder, self._functions[op.callee.string_value()]
        if len(operands) + 1 != len(callee.args):
            raise IRError(f"{describe(op)}: must give each size that {op.callee} takes")
        if is_private(self._source):
            builder.call(callee, [*operands, self._pool])
            return
        arguments, number = self._stored(as_record(builder, operands)), next(self._calls)
        call_pool(builder, "notify", self._pool, INDEX(2 * number), arguments)
        builder.call(callee, [*operands, self._pool])
        call_pool(builder, "notify", self._pool, INDEX(2 * number + 1), arguments)

    def _check(self, op: tir.CheckOp, holds: ir.Value) -> None:
        with self._builder.if_then(self._builder.not_(holds), likely=False):
            fail(self._builder, self._pool, self._failures, op.message.data)
        if op.stop is not None:
            status = call_pool(self._builder, "status", self._pool, result=INT32)
            with self._builder.if_then(self._builder.icmp_signed("!=", status, INT32(0)), False):
                self._leave()

    def _leave(self) -> None:
        for memory in self._heap:
            call_external(self._builder, "free", ir.VoidType(), [memory])
        self._builder.ret_void()

    def _reserve(
        self, op: tir.ReserveOp, slots: ir.Value, word: ir.Value, *shape: ir.Value
    ) -> ir.Value:
        builder = self._builder
        slot = builder.gep(slots, [word], source_etype=INDEX)
        memory = reserve(builder, slot, shape, op.result.type.dtype.itemsize)
        with builder.if_then(builder.icmp_unsigned("==", memory, POINTER(None)), likely=False):
            reason = "a size of its result is negative, or there is not enough memory for it"
            fail(builder, self._pool, self._failures, f"{describe(op)}: {reason}")
            self._leave()
        return memory

    @contextmanager
    def _heap_memory(self, op: tir.HeapAllocOp) -> Iterator[None]:
        builder = self._builder
        check_bound(op, op.indices)
        size = ceildiv(maximum(op.indices[0], 1), ALIGNMENT) * ALIGNMENT
        memory = allocate(builder, self._indices.emit(size))
        self._bind([op.result], [memory])
        with builder.if_else(builder.icmp_unsigned("==", memory, POINTER(None))) as (
            missing,
            present,
        ):
            with missing:
                fail(builder, self._pool, self._failures, f"{describe(op)}: out of memory")
            with present:
                self._heap.append(memory)
                yield
                call_external(builder, "free", ir.VoidType(), [self._heap.pop()])
