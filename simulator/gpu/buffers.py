"""A kernel's buffers: what it does with each, and the memory that a launch gives them."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from xdsl.ir import SSAValue

from stepwell.dialects import tir
from stepwell.dialects.tir.memory import root_of, users_of
from stepwell.simulator.gpu.batch import Fault
from stepwell.simulator.gpu.indices import Number
from stepwell.simulator.gpu.memory import GlobalMemory, Memory
from stepwell.support.index import substitute
from stepwell.targets.gpu import VECTOR_BYTES


class Buffer(NamedTuple):
    """The value of an argument, an allocation or a view. Its places are bytes of `memory`."""

    memory: Memory
    start: Number
    size: int
    """In bytes."""
    parent: "Buffer | None" = None


class Usage(NamedTuple):
    """Of a buffer and its views."""

    cell_bytes: int
    is_read: bool
    is_written: bool

    @classmethod
    def of(cls, buffer: SSAValue) -> "Usage":
        sizes, is_read, is_written = [], False, False
        for op in users_of(buffer):
            if isinstance(op, tir.ReadingOp | tir.WritingOp):
                sizes.append(tir.buffer_type(op.accessed).dtype.itemsize)
                is_read |= isinstance(op, tir.ReadingOp)
                is_written |= isinstance(op, tir.WritingOp)
            elif isinstance(op, tir.CopyOp | tir.WhileOp):
                sizes.append(1)
                is_read |= root_of(op.operands[0])[0] is buffer
                is_written |= isinstance(op, tir.CopyOp) and root_of(op.destination)[0] is buffer
        return cls(min(sizes, default=8), is_read, is_written)


def scope_of(buffer: SSAValue) -> str:
    alloc = root_of(buffer)[0].owner
    if not isinstance(alloc, tir.AllocOp):
        return "global"
    return "shared" if alloc.scope is not None and alloc.scope.data == "shared" else "local"


def name_buffer(buffer: SSAValue) -> str:
    name = buffer.name_hint or root_of(buffer)[0].name_hint
    return f"{scope_of(buffer)} buffer " + (f"%{name}" if name else str(buffer.type))


def bytes_of(type_: tir.BufferType, symbols: Mapping[str, int]) -> int | None:
    """None if it depends on a size that the kernel is not given."""
    size = substitute(type_.size, symbols)
    return size * type_.dtype.itemsize if isinstance(size, int) else None


class Argument(NamedTuple):
    value: SSAValue
    usage: Usage

    def span(self, address: int, symbols: Mapping[str, int]) -> range:
        if (size := bytes_of(tir.buffer_type(self.value), symbols)) is None:
            raise Fault(
                f"is not given every size in {self.value.type}, so the emulator cannot check "
                f"{name_buffer(self.value)}"
            )
        return range(address, address + size)


def bind_buffers(
    arguments: Sequence[Argument], addresses: Sequence[int], symbols: Mapping[str, int]
) -> list[Buffer]:
    """Arguments that overlap share one memory, so that a race between them is seen."""
    spans = [a.span(address, symbols) for a, address in zip(arguments, addresses, strict=True)]
    groups: list[list[int]] = []
    for k in sorted(range(len(spans)), key=addresses.__getitem__):
        if not groups or all(spans[k].start >= spans[other].stop for other in groups[-1]):
            groups.append([])
        groups[-1].append(k)
    buffers: dict[int, Buffer] = {}
    for group in groups:
        whole = range(spans[group[0]].start, max(spans[k].stop for k in group))
        cell_sizes, reads, writes = zip(*(arguments[k].usage for k in group), strict=True)
        cell_bytes = math.gcd(VECTOR_BYTES, *cell_sizes, *(addresses[k] for k in group))
        memory = GlobalMemory(whole, cell_bytes, any(reads), any(writes))
        buffers |= {k: Buffer(memory, addresses[k] - whole.start, len(spans[k])) for k in group}
    return [buffers[k] for k in range(len(spans))]
