"""Buffers in CUDA C, and their loads and stores: 16 bytes at once where that is aligned."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Operation, SSAValue

from stepwell.dialects import tir
from stepwell.dialects.locations import describe
from stepwell.dialects.tir.memory import root_of, users_of
from stepwell.dialects.tir.wide import lanes_per_access
from stepwell.dialects.types import DType, lanes_of
from stepwell.lowering.gpu.analysis import is_private, is_written
from stepwell.lowering.gpu.cuda_arithmetic import lowest_bit
from stepwell.lowering.gpu.cuda_block import CBlock
from stepwell.lowering.gpu.cuda_expressions import (
    BOOL,
    Binding,
    Code,
    Read,
    choice,
    literal,
    type_name,
)
from stepwell.lowering.gpu.cuda_indices import IndexWriter
from stepwell.lowering.gpu.cuda_vectors import Packed, Value, pack, vector_name
from stepwell.support.errors import IRError
from stepwell.support.index import Index, substitute
from stepwell.targets.gpu import VECTOR_BYTES


def _stored_type(buffer: SSAValue) -> DType:
    """In memory a bool is a byte, which C must not assume to be 0 or 1."""
    dtype = tir.buffer_type(buffer).dtype
    return np.dtype("uint8") if dtype == BOOL else dtype


def _only_renames(op: Operation) -> bool:
    return (
        isinstance(op, tir.ViewOp)
        and op.indices == [0]
        and _stored_type(op.source) == _stored_type(op.result)
    )


def pointer_type(buffer: SSAValue) -> str:
    return f"{'' if is_written(buffer) else 'const '}{type_name(_stored_type(buffer))}*"


class MemoryWriter:
    def __init__(self, indices: IndexWriter) -> None:
        self._indices = indices
        self._scalars: set[SSAValue] = set()
        """Buffers of one element that are declared as plain variables."""

    def allocate(self, op: tir.AllocOp, block: CBlock) -> None:
        buffer, size = op.result, op.result.type.size
        if op.scope not in (StringAttr("stack"), StringAttr("shared")) or not isinstance(size, int):
            raise IRError(
                f'{describe(op)}: a kernel\'s own memory must be "stack" or "shared", and of a '
                "fixed size; run to-low-tir first"
            )
        name, aligned = block.names.fresh(buffer.name_hint), f"__align__({VECTOR_BYTES}) "
        variable = f"{type_name(_stored_type(buffer))} {name}"
        if not is_private(buffer):
            block.lines.append(f"__shared__ {aligned}{variable}[{max(size, 1)}];")
        elif not all(isinstance(u, tir.AccessOp) or _only_renames(u) for u in users_of(buffer)):
            block.lines.append(f"{aligned}{variable}[{max(size, 1)}];")
        elif size > 1:
            block.lines.append(f"{variable}[{size}];")
        else:
            block.lines.append(f"{variable};")
            self._scalars.add(buffer)
        block.define(buffer, Code(name, _stored_type(buffer)))

    def view(self, op: tir.ViewOp, block: CBlock) -> None:
        source, (offset,), dtype = block.scalar(op.source), op.indices, _stored_type(op.result)
        if _only_renames(op) or not op.result.uses:
            block.define(op.result, source)
            return
        pointer = pointer_type(op.result)
        if source.dtype == dtype and offset % dtype.itemsize == 0:
            start = f"&{source.text}[{self._indices.value(offset // dtype.itemsize).text}]"
        elif offset == 0:
            start = f"({pointer}){source.text}"
        else:
            bytes_ = self._indices.value(offset).within(Binding.PRODUCT)
            start = f"({pointer})((char*){source.text} + {bytes_})"
        name = block.names.fresh(op.result.name_hint or source.text)
        block.lines.append(f"{pointer} {name} = {start};")
        block.define(op.result, Code(name, dtype))

    def element(self, block: CBlock, buffer: SSAValue, index: Index, lane: int = 0) -> Code:
        text = block.scalar(buffer).text
        if root_of(buffer)[0] not in self._scalars:
            text += f"[{self._indices.value(index, lane).text}]"
        read = Read(buffer, substitute(index, {tir.LANE: lane}))
        return Code(text, _stored_type(buffer), reads=frozenset([read]))

    def _wide(self, op: tir.AccessOp, block: CBlock, lane: int, count: int) -> Code:
        first = self.element(block, op.accessed, op.indices[0], lane)
        pointer = "const " * isinstance(op, tir.ReadingOp) + vector_name(first.dtype, count)
        places = (substitute(op.indices[0], {tir.LANE: lane + k}) for k in range(count))
        reads = frozenset(Read(op.accessed, place) for place in places)
        return replace(
            first, text=f"*({pointer}*)&{first.text}", binding=Binding.PREFIX, reads=reads
        )

    def load(self, op: tir.ReadingOp, block: CBlock) -> Value:
        lanes, step = lanes_of(op.value_type), lanes_at_once(op)
        if step == lanes and step > 1:
            loaded = Packed(self._wide(op, block, 0, step), step)
            if tir.buffer_type(op.accessed).dtype != BOOL:
                return loaded
        codes: list[Code] = []
        for lane in range(0, lanes or 1, step):
            if step == 1:
                codes.append(self.element(block, op.accessed, op.indices[0], lane))
            else:
                codes += block.split(Packed(self._wide(op, block, lane, step), step))
        if tir.buffer_type(op.accessed).dtype == BOOL:
            codes = list(map(lowest_bit, codes))
        if op.MASKED:
            masks, zero = block.lanes(op.plain_operands[-1]), literal(0, codes[0].dtype)
            codes = [choice(mask, code, zero) for mask, code in zip(masks, codes, strict=True)]
        return codes[0] if lanes is None else codes

    def store(self, op: tir.WritingOp, block: CBlock) -> None:
        value, step, dtype = (
            block.take(op.operands[1]),
            lanes_at_once(op),
            _stored_type(op.accessed),
        )
        if isinstance(value, Packed) and value.lanes == step > 1 and value.code.dtype == dtype:
            block.before_writing(op.accessed)
            block.assign(self._wide(op, block, 0, step).text, value.code)
            return
        codes = block.split(value, op.operands[1].name_hint)
        masks = block.lanes(op.plain_operands[-1]) if op.MASKED else []
        codes, masks = (
            block.split(block.named(lanes)) if _sees_earlier_lanes(op, lanes, step) else lanes
            for lanes in (codes, masks)
        )
        block.before_writing(op.accessed)
        for lane in range(0, len(codes), step):
            if step > 1:
                part = codes[lane : lane + step]
                block.assign(self._wide(op, block, lane, step).text, pack(part, dtype).code, part)
            else:
                guard = f"if ({masks[lane].text}) " if masks else ""
                target = self.element(block, op.accessed, op.indices[0], lane)
                block.assign(guard + target.text, codes[lane])


def lanes_at_once(op: tir.AccessOp) -> int:
    """An array stays in registers only if it is not reached through a cast pointer."""
    return 1 if is_private(op.accessed) else lanes_per_access(op)


def _sees_earlier_lanes(op: tir.WritingOp, lanes: Sequence[Code], step: int) -> bool:
    """Whether a lane may read what the store has written by its turn, `step` lanes at a time."""
    root, scatters = root_of(op.accessed)[0], any(lanes_of(v.type) for v in op.variables)
    written = [substitute(op.indices[0], {tir.LANE: lane}) for lane in range(len(lanes))]
    for lane, code in enumerate(lanes):
        for read in code.reads:
            for place in written[: lane - lane % step] if root_of(read.buffer)[0] is root else ():
                apart = isinstance(distance := read.place - place, int) and distance != 0
                if scatters or read.buffer is not op.accessed or not apart:
                    return True
    return False
