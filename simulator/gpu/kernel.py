"""One kernel: translated to steps once, and then launched a batch of blocks at a time."""

import contextlib
import math
from collections.abc import Sequence

import numpy as np
from xdsl.dialects import func
from xdsl.ir import Block, Operation

from stepwell.dialects import tir
from stepwell.dialects.locations import describe
from stepwell.dialects.module import SYMBOLS, names_attribute
from stepwell.dialects.tir.gpu import Grid
from stepwell.simulator.gpu import control
from stepwell.simulator.gpu.accesses import Access, copy_step
from stepwell.simulator.gpu.batch import Batch, Fault, Launch, Origin, Step, Stopped, merged
from stepwell.simulator.gpu.buffers import (
    Argument,
    Buffer,
    Usage,
    bind_buffers,
    bytes_of,
    name_buffer,
    scope_of,
)
from stepwell.simulator.gpu.indices import Slots
from stepwell.simulator.gpu.memory import GlobalMemory, LocalMemory, SharedMemory
from stepwell.simulator.gpu.values import value_step
from stepwell.support.errors import RunError
from stepwell.support.index import substitute

BATCH_THREADS = 1 << 13
"""Enough to hide the cost of a call of NumPy, and few enough for a step to stay in the cache."""
BATCH_BYTES = 1 << 24
"""Of shared and local memory."""


class Kernel:
    """A launch changes nothing here, so several can run at once."""

    def __init__(self, function: func.FuncOp, warp_size: int) -> None:
        self._function, self._grid, self._warp_size = function, Grid.of(function), warp_size
        self._threads = math.prod(self._grid.block_shape)
        self._slots = Slots({*function.args, *(x.counter for x in self._grid.loops.values())})
        self._buffers = {
            position: Argument(value, Usage.of(value))
            for position, value in enumerate(function.args)
            if isinstance(value.type, tir.BufferType)
        }
        self._origins: list[Origin] = []
        self._shared: list[int] = []
        self._tags, self._block_bytes = 1, 0
        self._arguments = [self._slots[value] for value in function.args]
        self._counters = {x: self._slots[loop.counter] for x, loop in self._grid.loops.items()}
        self._body = self._block(self._grid.body)

    def _error(self, op: Operation, fault: object, launch: Launch | None = None) -> RunError:
        failure = f" (after a check failed: {launch.failure})" if launch and launch.failure else ""
        return RunError(
            f"{describe(op)} in kernel {self._function.sym_name.data}: {fault}{failure}"
        )

    def _block(self, block: Block) -> Step:
        steps = []
        for op in block.ops:
            try:
                if not isinstance(op, tir.YieldOp | tir.PrefetchOp):
                    steps.append((op, self._step(op)))
            except Fault as fault:
                raise self._error(op, fault) from None

        def run(batch: Batch) -> None:
            for op, step in steps:
                try:
                    step(batch)
                except Fault as fault:
                    raise self._error(op, fault, batch.launch) from None

        return run

    def _step(self, op: Operation) -> Step:
        slots, bodies = self._slots, (self._block(region.block) for region in op.regions)
        match op:
            case tir.ForOp() if op.thread is None and op.kind is not tir.LoopKind.PARALLEL:
                return control.loop_step(slots, op, next(bodies))
            case tir.WhileOp():
                return control.while_step(slots, op, next(bodies))
            case tir.IfOp():
                return control.branch_step(slots, op, list(bodies))
            case tir.CheckOp():
                return control.check_step(slots, op)
            case tir.BarrierOp():
                return control.barrier_step(self._shared)
            case tir.ShuffleOp():
                return control.shuffle_step(slots, op, self._threads, self._warp_size)
            case tir.ReadingOp():
                return Access(slots, op).load
            case tir.WritingOp():
                return Access(slots, op).store
            case tir.CopyOp():
                return copy_step(slots, op)
            case tir.ViewOp():
                return self._view(op)
            case tir.AllocOp() if op.scope and op.scope.data in ("shared", "stack"):
                return self._alloc(op)
        if (step := value_step(slots, op)) is None:
            raise Fault("cannot be in a kernel of low TIR")
        return step

    def _alloc(self, op: tir.AllocOp) -> Step:
        type_, slot, shared = (
            op.result.type,
            self._slots[op.result],
            scope_of(op.result) == "shared",
        )
        if type_.symbols:
            raise Fault(f"needs a fixed size, not {type_}")
        size, cell_bytes, tag = type_.static_bytes, Usage.of(op.result).cell_bytes, self._tags
        count, copies = -(-size // cell_bytes), 1 if shared else self._threads
        self._origins.append(Origin(tag, name_buffer(op.result), cell_bytes, type_.dtype.itemsize))
        self._tags += count + 1
        self._block_bytes += size * copies
        self._shared += [slot] * shared

        def step(batch: Batch) -> None:
            if batch.values[slot] is None:
                kind = SharedMemory if shared else LocalMemory
                memory = kind((count, copies, batch.blocks.size), cell_bytes, tag)
                batch.values[slot] = Buffer(memory, 0, size)
            batch.values[slot].memory.renew(batch)

        return step

    def _view(self, op: tir.ViewOp) -> Step:
        source, result = self._slots[op.source], self._slots[op.result]
        offset, variables = self._slots.index(op.indices[0]), [self._slots[v] for v in op.variables]

        def step(batch: Batch) -> None:
            poison = merged(batch.poisons[slot] for slot in variables)
            batch.require_written(poison, "makes an address from")
            whole, size = batch.values[source], bytes_of(op.result.type, batch.launch.symbols)
            size = whole.size if size is None else size
            batch.values[result] = Buffer(whole.memory, whole.start + offset(batch), size, whole)

        return step

    def _prepare(self, arguments: Sequence[int]) -> tuple[Launch, list[int | Buffer]]:
        function, values = self._function, list[int | Buffer](map(int, arguments))
        if len(arguments) != len(function.args):
            raise Fault(f"takes {len(function.args)} arguments, not {len(arguments)}")
        names = names_attribute(function, SYMBOLS) or []
        symbols = dict(zip(names, map(int, arguments[len(arguments) - len(names) :]), strict=True))
        addresses = [int(arguments[position]) for position in self._buffers]
        buffers = bind_buffers(list(self._buffers.values()), addresses, symbols)
        for position, buffer in zip(self._buffers, buffers, strict=True):
            values[position] = buffer
        given = dict(zip(function.args, map(int, arguments), strict=True))
        sizes = [substitute(self._grid.size(axis), given) for axis in reversed(tir.BLOCK_AXES)]
        shape = [max(size, 0) for size in sizes if isinstance(size, int)]
        if len(shape) < len(sizes):
            raise Fault("its grid depends on a size that nothing binds; run to-low-tir first")
        return Launch(shape, self._grid.block_shape, symbols, self._origins), values

    def _batch(self, launch: Launch, blocks: range, arguments: Sequence[int | Buffer]) -> Batch:
        batch = Batch(launch, blocks, len(self._slots))
        for slot, value in zip(self._arguments, arguments, strict=True):
            batch.values[slot] = value
            if isinstance(value, Buffer) and isinstance(value.memory, GlobalMemory):
                value.memory.begin_batch()
        for axes, shape, numbers in (
            (tir.BLOCK_AXES, launch.grid_shape, batch.blocks),
            (tir.THREAD_AXES, launch.block_shape, batch.threads),
        ):
            for axis, size in zip(reversed(axes), shape, strict=True):
                numbers, position = np.divmod(numbers, size)
                if axis in self._counters:
                    varies = position.min() < position.max()
                    batch.values[self._counters[axis]] = position if varies else position.item(0)
        return batch

    def launch(self, arguments: Sequence[int]) -> str | None:
        try:
            launch, values = self._prepare(arguments)
        except Fault as fault:
            raise self._error(self._function, fault) from None
        if not self._threads:
            return None
        blocks = range(math.prod(launch.grid_shape))
        most = max(min(BATCH_THREADS // self._threads, BATCH_BYTES // (self._block_bytes + 1)), 1)
        with np.errstate(all="ignore"):
            for first in blocks[::most]:
                with contextlib.suppress(Stopped):
                    self._body(self._batch(launch, blocks[first : first + most], values))
        return launch.failure
