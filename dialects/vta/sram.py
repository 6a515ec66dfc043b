"""Buffers in VTA's SRAMs, and the base of the instructions that use them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from xdsl.dialects.builtin import IntAttr, ModuleOp, StringAttr
from xdsl.ir import Operation, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import MemoryAllocEffect
from xdsl.utils.exceptions import VerifyException

from stepwell.dialects import tir
from stepwell.dialects.index_syntax import print_index_list
from stepwell.dialects.module import ancestors, target_of
from stepwell.dialects.operand_syntax import parse_value
from stepwell.dialects.relay.base import require
from stepwell.dialects.settings import parse_settings, print_settings
from stepwell.dialects.tir.indexed import index_parser
from stepwell.dialects.tir.ranges import extremes
from stepwell.support.index import Index
from stepwell.targets.vta.config import Memory, Queue, VtaConfig

_MEMORIES = {"inp": Memory.INP, "wgt": Memory.WGT, "acc": Memory.ACC}
SCOPES = dict(zip(tir.SRAM_SCOPES, _MEMORIES.values(), strict=True))
"""The scopes of `tir.alloc` that are SRAMs."""


def config_of(op: Operation) -> VtaConfig:
    """The configuration of the module's target, or else the default one."""
    modules = (outer for outer in (op, *ancestors(op)) if isinstance(outer, ModuleOp))
    return next((target_of(module).vta for module in modules), None) or VtaConfig()


@irdl_op_definition
class SramOp(IRDLOperation):
    """A buffer in SRAM: `%b = vta.sram "acc" copies 2 at 0 : TYPE`.

    Instructions address it in elements, of one tile each. It has `copies` places, from element
    `at` on, and each run of this op takes the next one. So one module can fill a copy while
    another still reads the last.
    """

    name = "vta.sram"
    kind = prop_def(StringAttr)
    copies = opt_prop_def(IntAttr)
    at = opt_prop_def(IntAttr)
    result = result_def(tir.BufferType)
    traits = traits_def(MemoryAllocEffect())

    def __init__(self, memory: Memory, type_: tir.BufferType) -> None:
        super().__init__(result_types=[type_], properties={"kind": StringAttr(memory.name.lower())})

    @property
    def memory(self) -> Memory:
        return _MEMORIES[self.kind.data]

    @property
    def label(self) -> str:
        return f"%{self.result.name_hint or self.kind.data}"

    @property
    def elements(self) -> int:
        """The size of one copy."""
        type_ = self.result.type
        return type_.static_bytes // config_of(self).element_bytes(self.memory)

    @property
    def count(self) -> int:
        return 1 if self.copies is None else self.copies.data

    def verify_(self) -> None:
        require(self.kind.data in _MEMORIES, f"the SRAMs are inp, wgt and acc, not {self.kind}")
        config, type_, memory = config_of(self), self.result.type, self.memory
        dtype, lanes = f"int{config.lane_bits(memory)}", config.lanes(memory)
        require(type_.dtype.name == dtype, f"{memory.name} holds {dtype}, not {type_.dtype}")
        require(
            type_.static_bytes > 0 and type_.size % lanes == 0,
            f"{memory.name} holds whole tiles of {lanes} values, and this has {type_.size} values",
        )
        require(self.count > 0, "needs at least one copy")
        begin = 0 if self.at is None else self.at.data
        end = begin + self.elements * self.count
        require(
            begin >= 0 and end <= config.depth(memory),
            f"needs elements {begin} to {end} of {memory.name}, which has {config.depth(memory)}",
        )

    @classmethod
    def parse(cls, parser: Parser) -> "SramOp":
        properties = {"kind": StringAttr(parser.parse_str_literal()), **parse_settings(parser, cls)}
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        return cls.create(
            properties=properties, attributes=attributes, result_types=[parser.parse_type()]
        )

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.kind}")
        print_settings(printer, self, but=("kind",))
        printer.print_op_attributes(self.attributes)
        printer.print_string(f" : {self.result.type}")


def sram_of(value: SSAValue) -> SramOp:
    if not isinstance(value.owner, SramOp):
        raise VerifyException(f"%{value.name_hint or 'buffer'} must come from vta.sram")
    return value.owner


class InstructionOp(tir.IndexedOp, ABC):
    """One instruction. Its first indices are an element of each of its buffers."""

    @property
    def queue(self) -> Queue:
        """The module that executes it."""
        return Queue.COMPUTE

    @property
    @abstractmethod
    def reads(self) -> Sequence[SSAValue]: ...

    @property
    @abstractmethod
    def written(self) -> SSAValue: ...

    def _require_within(self, what: str, index: Index, least: int, most: float) -> None:
        """The runtime would truncate a field in silence, so its range must be proved."""
        assert self.parent is not None
        low, high = extremes(index, self.parent)
        require(
            least <= low and high <= most,
            f"{what} must be from {least} to {most}, but reaches {low if low < least else high}",
        )

    def _require_in_buffer(self, buffer: SramOp, first: Index, last: Index) -> None:
        for index in (first, last):
            self._require_within(f"an index of {buffer.label}", index, 0, buffer.elements - 1)

    @staticmethod
    def _parse_indices(parser: Parser, count: int) -> list[Index]:
        start, indices = parser.pos, index_parser(parser).index_list()
        if len(indices) != count:
            parser.raise_error(f"expected a list of {count}", start, parser.pos)
        return indices

    @classmethod
    def _parse_places(cls, parser: Parser, count: int) -> tuple[list[SSAValue], list[Index]]:
        """`%a[INDEX], %b[INDEX]`"""
        buffers, indices = [], []
        for position in range(count):
            if position:
                parser.parse_punctuation(",")
            buffers.append(parse_value(parser))
            indices += cls._parse_indices(parser, 1)
        return buffers, indices

    def _print_places(self, printer: Printer) -> None:
        for position, place in enumerate(zip(self.plain_operands, self.indices, strict=False)):
            printer.print_string(", " if position else " ")
            printer.print_operand(place[0])
            print_index_list(printer, place[1:])
