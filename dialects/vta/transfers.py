"""Two-dimensional transfers between DRAM and SRAM, and the CPU's way into DRAM."""

from abc import ABC
from collections.abc import Sequence
from typing import NamedTuple, Self

from xdsl.ir import Attribute, BlockArgument, SSAValue
from xdsl.irdl import IRDLOperation, irdl_op_definition, operand_def, result_def, traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure

from stepwell.dialects import tir
from stepwell.dialects.index_syntax import print_index, print_index_list
from stepwell.dialects.relay.base import require
from stepwell.dialects.tir.indexed import index_parser
from stepwell.dialects.vta.sram import InstructionOp, SramOp, config_of, sram_of
from stepwell.support.index import Index
from stepwell.targets.vta.config import Memory, Queue
from stepwell.targets.vta.encoding import MAX_PAD, MAX_SIZE


class Block2D(NamedTuple):
    """Rows of elements: dense and padded with zeros in SRAM, and `stride` apart in DRAM."""

    sram_index: Index
    dram_index: Index
    rows: Index
    columns: Index
    stride: Index
    top: Index = 0
    bottom: Index = 0
    left: Index = 0
    right: Index = 0

    @property
    def pads(self) -> tuple[Index, ...]:
        return self.top, self.bottom, self.left, self.right

    @property
    def footprint(self) -> Index:
        """How many elements it takes in SRAM."""
        return (self.top + self.rows + self.bottom) * (self.left + self.columns + self.right)


class TransferOp(InstructionOp, ABC):
    sram = operand_def(tir.BufferType)
    dram = operand_def(tir.BufferType)

    def __init__(self, sram: SSAValue, dram: SSAValue, block: Block2D) -> None:
        self._build([sram, dram], block)

    @property
    def block(self) -> Block2D:
        return Block2D(*self.indices)

    @property
    def memory(self) -> Memory:
        """The instruction's memory type, which sets the size of an element in DRAM."""
        return Memory.OUT

    def verify_(self) -> None:
        self._verify_indices(len(Block2D._fields))
        buffer, block, dtype = sram_of(self.sram), self.block, tir.buffer_type(self.dram).dtype
        require(not isinstance(self.dram.owner, SramOp), "cannot copy from one SRAM to another")
        wanted = f"int{config_of(self).lane_bits(self.memory)}"
        require(dtype.name == wanted, f"{self.memory.name} is {wanted} in DRAM, not {dtype}")
        self._require_within("the number of rows", block.rows, 0, MAX_SIZE)
        # Without columns, the simulator writes no padding and the hardware does.
        self._require_within("the length of a row", block.columns, 1, MAX_SIZE)
        self._require_within("the stride", block.stride, 0, MAX_SIZE)
        for pad in block.pads:
            self._require_within("padding", pad, 0, MAX_PAD)
        self._require_in_buffer(buffer, block.sram_index, block.sram_index + block.footprint - 1)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        (sram, dram), indices = cls._parse_places(parser, 2)
        parser.parse_keyword("size")
        indices += cls._parse_indices(parser, 2)
        parser.parse_keyword("stride")
        indices.append(index_parser(parser).index())
        indices += cls._parse_indices(parser, 4) if parser.parse_optional_keyword("pads") else []
        return cls(sram, dram, Block2D(*indices))

    def print(self, printer: Printer) -> None:
        block = self.block
        self._print_places(printer)
        printer.print_string(" size ")
        print_index_list(printer, [block.rows, block.columns])
        printer.print_string(" stride ")
        print_index(printer, block.stride)
        if set(block.pads) != {0}:
            printer.print_string(" pads ")
            print_index_list(printer, block.pads)


@irdl_op_definition
class LoadOp(TransferOp):
    """Fill SRAM from DRAM: `vta.load %inp[0], %x[%i * 8] size [6, 8] stride 8 pads [1, 1, 0, 0]`.

    `size` is rows by columns, and `pads` are zeros above, below, to the left and to the right.
    """

    name = "vta.load"

    @property
    def memory(self) -> Memory:
        memory, bits = sram_of(self.sram).memory, 8 * tir.buffer_type(self.dram).dtype.itemsize
        narrow = memory is Memory.ACC and bits == 8 != config_of(self).lane_bits(memory)
        return Memory.ACC_8BIT if narrow else memory

    @property
    def queue(self) -> Queue:
        return Queue.COMPUTE if sram_of(self.sram).memory is Memory.ACC else Queue.LOAD

    @property
    def reads(self) -> Sequence[SSAValue]:
        return [self.dram]

    @property
    def written(self) -> SSAValue:
        return self.sram

    def verify_(self) -> None:
        super().verify_()
        require(
            self.memory is not Memory.WGT or set(self.block.pads) == {0},
            "the hardware cannot pad weights; pad them in DRAM",
        )
        require(
            self.memory is not Memory.ACC_8BIT or config_of(self).acc_8bit_en,
            "the hardware cannot load int8 into the accumulator; use int32 in DRAM, or set "
            "ACC_8BIT_EN in the configuration",
        )


@irdl_op_definition
class StoreOp(TransferOp):
    """Write the low bits of accumulators: `vta.store %acc[0], %y[0] size [2, 8] stride 16`."""

    name = "vta.store"

    @property
    def queue(self) -> Queue:
        return Queue.STORE

    @property
    def reads(self) -> Sequence[SSAValue]:
        return [self.sram]

    @property
    def written(self) -> SSAValue:
        return self.dram

    def verify_(self) -> None:
        require(sram_of(self.sram).memory is Memory.ACC, "only accumulators can be stored")
        super().verify_()
        require(set(self.block.pads) == {0}, "a store cannot pad")


@irdl_op_definition
class CpuPointerOp(IRDLOperation):
    """The memory behind a handle to device memory: `%p = vta.cpu_pointer %h : TYPE to TYPE`."""

    name = "vta.cpu_pointer"
    handle = operand_def(tir.BufferType)
    result = result_def(tir.BufferType)
    traits = traits_def(Pure())
    assembly_format = "$handle attr-dict `:` type($handle) `to` type($result)"

    def __init__(self, handle: SSAValue, type_: Attribute) -> None:
        super().__init__(operands=[handle], result_types=[type_])

    def verify_(self) -> None:
        require(isinstance(self.handle, BlockArgument), "a handle must be a function's argument")
