"""VTA's instructions and micro-ops, and their bits.

Fields have the hardware's names, except that `tokens` holds the four dependency flags.
"""

import enum
import functools
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeAlias

from stepwell.support.errors import StepwellError
from stepwell.targets.vta import layout
from stepwell.targets.vta.config import Memory, Queue, VtaConfig

MAX_PAD = (1 << layout.PAD_BITS) - 1
MAX_SIZE = (1 << layout.SIZE_BITS) - 1
"""The most rows, row length and row stride of a transfer."""
MAX_ITERATIONS = (1 << layout.ITERATION_BITS) - 1
MIN_IMMEDIATE = -(1 << layout.IMMEDIATE_BITS - 1)
MAX_IMMEDIATE = -MIN_IMMEDIATE - 1
HAZARD_DISTANCE = 2
"""A step must not write the same ACC element as any of this many steps before it."""
INSTRUCTION_BYTES = layout.INSTRUCTION_BITS // 8

POP_PREV, POP_NEXT, PUSH_PREV, PUSH_NEXT = 1, 2, 4, 8
"""The bits of `tokens`."""


class Opcode(enum.IntEnum):
    LOAD = 0
    STORE = 1
    GEMM = 2
    FINISH = 3
    ALU = 4


class Channel(NamedTuple):
    """A queue of dependency tokens, and the flags with which its two ends use it."""

    name: str
    sender: Queue
    receiver: Queue
    push: int
    pop: int


CHANNELS = (
    Channel("l2c", Queue.LOAD, Queue.COMPUTE, PUSH_NEXT, POP_PREV),
    Channel("s2c", Queue.STORE, Queue.COMPUTE, PUSH_PREV, POP_NEXT),
    Channel("c2l", Queue.COMPUTE, Queue.LOAD, PUSH_PREV, POP_NEXT),
    Channel("c2s", Queue.COMPUTE, Queue.STORE, PUSH_NEXT, POP_PREV),
)


class Transfer(NamedTuple):
    """A LOAD or a STORE. Addresses and sizes count elements."""

    opcode: int = Opcode.LOAD
    tokens: int = 0
    memory_type: int = 0
    sram_base: int = 0
    dram_base: int = 0
    y_size: int = 0
    x_size: int = 0
    x_stride: int = 0
    y_pad_0: int = 0
    y_pad_1: int = 0
    x_pad_0: int = 0
    x_pad_1: int = 0

    @property
    def memory(self) -> Memory:
        """The type of its elements in DRAM."""
        return Memory.OUT if self.opcode == Opcode.STORE else Memory(self.memory_type)

    @property
    def padded_shape(self) -> tuple[int, int]:
        return self.y_pad_0 + self.y_size + self.y_pad_1, self.x_pad_0 + self.x_size + self.x_pad_1

    @property
    def dram_span(self) -> int:
        """How many elements lie from the first that it touches in DRAM to the last."""
        return (self.y_size - 1) * self.x_stride + self.x_size if self.y_size and self.x_size else 0


class Gemm(NamedTuple):
    opcode: int = Opcode.GEMM
    tokens: int = 0
    reset_reg: int = 0
    uop_bgn: int = 0
    uop_end: int = 0
    iter_out: int = 1
    iter_in: int = 1
    dst_factor_out: int = 0
    dst_factor_in: int = 0
    src_factor_out: int = 0
    src_factor_in: int = 0
    wgt_factor_out: int = 0
    wgt_factor_in: int = 0


class Alu(NamedTuple):
    opcode: int = Opcode.ALU
    tokens: int = 0
    reset_reg: int = 0
    uop_bgn: int = 0
    uop_end: int = 0
    iter_out: int = 1
    iter_in: int = 1
    dst_factor_out: int = 0
    dst_factor_in: int = 0
    src_factor_out: int = 0
    src_factor_in: int = 0
    alu_opcode: int = 0
    use_imm: int = 0
    imm: int = 0


class Finish(NamedTuple):
    opcode: int = Opcode.FINISH
    tokens: int = 0


class MicroOp(NamedTuple):
    dst_idx: int = 0
    src_idx: int = 0
    wgt_idx: int = 0


Instruction: TypeAlias = Transfer | Gemm | Alu | Finish

NO_OPS = {
    Queue.LOAD: Transfer(Opcode.LOAD, memory_type=Memory.INP),
    Queue.COMPUTE: Transfer(Opcode.LOAD, memory_type=Memory.UOP),
    Queue.STORE: Transfer(Opcode.STORE),
}
"""For each module, the instruction that does nothing but carry tokens."""

_QUEUE_OF_TRANSFER = {
    **{(Opcode.LOAD.value, m.value): Queue.LOAD for m in (Memory.INP, Memory.WGT)},
    **{(Opcode.STORE.value, m): Queue.STORE for m in range(8)},
}


def queue_of(instruction: Instruction) -> Queue:
    """The module that executes it."""
    if isinstance(instruction, Transfer):
        return _QUEUE_OF_TRANSFER.get((instruction.opcode, instruction.memory_type), Queue.COMPUTE)
    return Queue.COMPUTE


def step_count(instruction: Gemm | Alu) -> int:
    micro_ops = max(0, instruction.uop_end - instruction.uop_bgn)
    return instruction.iter_out * instruction.iter_in * micro_ops


class EncodingError(StepwellError):
    """A value does not fit its field, or bytes are not instructions."""


class _Packer:
    """Packs the values of a layout's fields into one integer, and back."""

    def __init__(self, fields: layout.Layout) -> None:
        self._names = [field.name for field in fields]
        self._fields = [
            (offset, (1 << width) - 1, MIN_IMMEDIATE if name == "imm" else 0)
            for name, offset, width in fields
        ]

    def pack(self, values: Sequence[int]) -> int:
        word = 0
        for name, (offset, mask, low), value in zip(self._names, self._fields, values, strict=True):
            if not low <= value <= low + mask:
                raise EncodingError(f"{name} is {value}, and its field holds {low} to {low + mask}")
            word |= (value & mask) << offset
        return word

    def unpack(self, word: int) -> list[int]:
        return [((word >> offset) - low & mask) + low for offset, mask, low in self._fields]


class Encoding:
    """The instruction format of one configuration. Get it from `encoding_of`."""

    def __init__(self, config: VtaConfig, narrow_source: bool) -> None:
        bits = config.all_index_bits
        self.micro_op_layout = bits.micro_op(narrow_source=narrow_source)
        self._micro_op = _Packer(self.micro_op_layout)
        self._formats: dict[int, tuple[type[Instruction], _Packer]] = {
            Opcode.LOAD: (Transfer, _Packer(layout.TRANSFER)),
            Opcode.STORE: (Transfer, _Packer(layout.TRANSFER)),
            Opcode.GEMM: (Gemm, _Packer(bits.gemm())),
            Opcode.FINISH: (Finish, _Packer(layout.FINISH)),
            Opcode.ALU: (Alu, _Packer(bits.alu())),
        }

    def encode(self, instruction: Instruction) -> bytes:
        _, packer = self._formats[instruction.opcode]
        return packer.pack(instruction).to_bytes(INSTRUCTION_BYTES, "little")

    def decode(self, code: bytes) -> Instruction:
        word = int.from_bytes(code, "little")
        if (opcode := word & 7) not in self._formats:
            raise EncodingError(f"its opcode is {opcode}, and the known ones are 0 to 4")
        kind, packer = self._formats[opcode]
        return kind._make(packer.unpack(word))

    def encode_stream(self, instructions: Iterable[Instruction]) -> bytes:
        codes = []
        for number, instruction in enumerate(instructions):
            try:
                codes.append(self.encode(instruction))
            except EncodingError as error:
                raise EncodingError(f"instruction {number}: {error}") from None
        return b"".join(codes)

    def decode_stream(self, stream: bytes) -> list[Instruction]:
        instructions = []
        for number, code in enumerate(split_stream(stream)):
            try:
                instructions.append(self.decode(code))
            except EncodingError as error:
                raise EncodingError(f"instruction {number}: {error}") from None
        return instructions

    def encode_micro_ops(self, micro_ops: Iterable[MicroOp]) -> bytes:
        size = layout.MICRO_OP_BITS // 8
        return b"".join(self._micro_op.pack(op).to_bytes(size, "little") for op in micro_ops)


@functools.cache
def encoding_of(config: VtaConfig, *, narrow_source: bool = False) -> Encoding:
    """`narrow_source` chooses the hardware design's layout of micro-ops."""
    return Encoding(config, narrow_source)


def split_stream(stream: bytes) -> list[bytes]:
    if len(stream) % INSTRUCTION_BYTES:
        raise EncodingError(
            f"{len(stream)} bytes are not a whole number of {INSTRUCTION_BYTES}-byte instructions"
        )
    return [stream[k : k + INSTRUCTION_BYTES] for k in range(0, len(stream), INSTRUCTION_BYTES)]
