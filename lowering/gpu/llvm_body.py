"""Emitting one kernel as LLVM IR: the code that each thread of its grid runs."""

from collections.abc import Sequence

from llvmlite import ir
from xdsl.dialects import func
from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Operation

from stepwell.dialects import tir
from stepwell.dialects.locations import describe
from stepwell.dialects.tir.gpu import Grid
from stepwell.lowering.gpu.analysis import (
    GridRanges,
    has_barrier,
    is_reached_together,
    unshared_arguments,
)
from stepwell.lowering.gpu.kernels import failure_number, kernel_symbol
from stepwell.lowering.gpu.llvm_accesses import KernelAccess
from stepwell.lowering.gpu.llvm_devices import GLOBAL, SHARED, DeviceModule
from stepwell.lowering.gpu.llvm_indices import KernelIndices
from stepwell.lowering.gpu.unrolling import unrolled_loops, varies_in_length
from stepwell.lowering.llvm.body import BodyEmitter
from stepwell.lowering.llvm.values import (
    BIT,
    BYTE,
    INDEX,
    INT32,
    VerbatimAttributes,
    call_intrinsic,
    lane_by_lane,
    resized,
)
from stepwell.support.errors import IRError
from stepwell.targets.gpu import VECTOR_BYTES


class _Alloca(ir.AllocaInstr):  # type: ignore[misc]
    """llvmlite's own names no address space."""

    def descr(self, buf: list[str]) -> None:
        space = self.type.addrspace
        buf.append(f"alloca {self.allocated_type}, align {VECTOR_BYTES}, addrspace({space})\n")


def _declare(module: DeviceModule, kernel: func.FuncOp) -> ir.Function:
    types = [GLOBAL if isinstance(arg.type, tir.BufferType) else INDEX for arg in kernel.args]
    signature = ir.FunctionType(ir.VoidType(), [*types, GLOBAL])
    function = ir.Function(module, signature, kernel_symbol(kernel))
    function.calling_convention = module.calling_convention
    bounds = module.launch_bounds(Grid.of(kernel).block_shape)
    # Without `no-builtins` a loop may become a memset, which a GPU does a byte at a time.
    function.attributes = VerbatimAttributes(["convergent", "nounwind", '"no-builtins"', *bounds])
    unshared = unshared_arguments(kernel)
    for argument, formal in zip(kernel.args, function.args, strict=False):
        formal.name = argument.name_hint or "arg"
        if formal.type == GLOBAL:
            formal.attributes.align = VECTOR_BYTES
        if argument in unshared:
            formal.add_attribute("noalias")
    function.args[-1].name = "status"
    return function


class KernelEmitter(BodyEmitter):
    def __init__(
        self, module: DeviceModule, kernel: func.FuncOp, failures: list[str], ranges: GridRanges
    ) -> None:
        super().__init__(_declare(module, kernel), ranges, KernelIndices)
        self._module, self._kernel, self._grid = module, kernel, Grid.of(kernel)
        self._failures, self._ranges = failures, ranges
        self._unrolled = {loop.counter for loop in unrolled_loops(kernel, ranges)}

    def emit(self) -> None:
        self._bind(self._kernel.args, self._function.args[:-1])
        for axis, loop in self._grid.loops.items():
            position = self._module.position(self._builder, axis, self._ranges.of_loop(loop).high)
            self._bind([loop.counter], [resized(self._builder, position, INDEX)])
        self._block(self._grid.body)
        self._finish()

    def _plain(self, op: Operation, operands: Sequence[ir.Value]) -> Sequence[ir.Value]:
        if isinstance(op, tir.BarrierOp):
            self._module.barrier(self._builder)
            return []
        if isinstance(op, tir.ShuffleOp):
            return [self._shuffle(op, operands[0])]
        if isinstance(op, tir.AllocOp) and op.scope == StringAttr("shared"):
            return [self._shared(op)]
        takes_buffers = isinstance(op, tir.CallExternOp) and any(
            isinstance(type_, tir.BufferType) for type_ in (*op.operand_types, *op.result_types)
        )
        if takes_buffers:
            raise IRError(f"{describe(op)}: a kernel cannot pass a buffer to or from C")
        if isinstance(op, tir.DotOp):
            raise self._refusal(op)
        return super()._plain(op, operands)

    def _indexed(self, op: tir.IndexedOp, operands: Sequence[ir.Value]) -> Sequence[ir.Value]:
        if isinstance(op, tir.CopyOp):
            (source, to), size = operands, self._indices.emit(op.indices[0])
            arguments, types = [to, source, size, BIT(0)], [to.type, source.type, INDEX]
            call_intrinsic(self._builder, "memmove", arguments, ir.VoidType(), types)
            return []
        return super()._indexed(op, operands)

    def _refusal(self, op: Operation) -> IRError:
        return IRError(f"{describe(op)}: cannot be in a kernel for {self._module.gpu.kind}")

    def _access(self, op: tir.AccessOp, operands: Sequence[ir.Value]) -> ir.Value | None:
        if isinstance(op, tir.PrefetchOp):  # only a hint, and other warps hide the wait
            return None
        access = KernelAccess(self._builder, self._indices, self._unrolled, op, operands)
        if isinstance(op, tir.ReadingOp):
            return access.load()
        access.store(operands[1])
        return None

    def _alloca(self, type_: ir.Type) -> ir.Value:
        memory = _Alloca(self._allocas.block, type_, None, "")
        memory.type = self._module.private
        self._allocas._insert(memory)
        return memory

    def _shared(self, op: tir.AllocOp) -> ir.Value:
        if op.result.type.symbols:
            raise IRError(f"{describe(op)}: shared memory needs a fixed size, not {op.result.type}")
        type_ = ir.ArrayType(BYTE, max(op.result.type.static_bytes, 1))
        name = f"shared{len(self._module.globals)}"
        memory = ir.GlobalVariable(self._module, type_, name, SHARED.addrspace)
        memory.initializer = ir.Constant(type_, ir.Undefined)
        memory.linkage, memory.align = "internal", VECTOR_BYTES
        return ir.FormattedConstant(SHARED, memory.get_reference())

    def _is_guarded(self, op: tir.ForOp) -> bool:
        return op.counter in self._unrolled and varies_in_length(op)

    def _loop(self, op: tir.ForOp, begin: ir.Value, end: ir.Value) -> None:
        bounds = map(INDEX, self._ranges.of_loop(op)) if self._is_guarded(op) else (begin, end)
        super()._loop(op, *bounds)
        if op.parent is self._grid.body and has_barrier(op):
            self._find_position_again()

    def _find_position_again(self) -> None:
        """What is derived from it after the main loop then takes no registers in the loop."""
        for axis, loop in self._grid.loops.items():
            end = self._ranges.of_loop(loop).high
            position = self._module.position_again(self._builder, axis, end)
            self._values[loop.counter] = resized(self._builder, position, INDEX)

    def _iteration(self, op: tir.ForOp) -> None:
        if not self._is_guarded(op):
            super()._iteration(op)
            return
        builder, counter = self._builder, self._values[op.counter]
        begin, end = map(self._indices.emit, op.indices)
        within = (builder.icmp_signed(">=", counter, begin), builder.icmp_signed("<", counter, end))
        with builder.if_then(builder.and_(*within)):
            super()._iteration(op)

    def _unrolling(self, op: tir.ForOp) -> str | None:
        if op.counter in self._unrolled:
            return "full"
        return "disable" if has_barrier(op) else None

    def _shuffle(self, op: tir.ShuffleOp, value: ir.Value) -> ir.Value:
        builder, together = self._builder, is_reached_together(op, self._grid)

        def exchange(word: ir.Value) -> ir.Value:
            return self._module.shuffle(builder, word, op.bits.data, together)

        if value.type in (INDEX, ir.DoubleType()):
            words = builder.bitcast(value, ir.VectorType(INT32, 2))
            exchanged = lane_by_lane(
                builder, words.type, lambda k: exchange(builder.extract_element(words, INT32(k)))
            )
            return builder.bitcast(exchanged, value.type)
        if value.type == ir.FloatType():
            return builder.bitcast(exchange(builder.bitcast(value, INT32)), value.type)
        return builder.trunc(exchange(builder.zext(value, INT32)), value.type)

    def _check(self, op: tir.CheckOp, holds: ir.Value) -> None:
        builder, status = self._builder, self._function.args[-1]
        number = INT32(failure_number(self._failures, op.message.data))
        with builder.if_then(builder.not_(holds), likely=False):
            builder.cmpxchg(status, INT32(0), number, "monotonic")
        if op.stop is not None:
            failure = builder.load_atomic(status, "monotonic", 4, typ=INT32)
            with builder.if_then(builder.icmp_signed("!=", failure, INT32(0)), likely=False):
                builder.ret_void()
