"""Buffers, and the ops that make, view, read and write them."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, ClassVar, Self

from numpy.typing import DTypeLike
from xdsl.dialects.builtin import StringAttr, i1
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import MemoryAllocEffect, MemoryReadEffect, MemoryWriteEffect, Pure
from xdsl.utils.exceptions import VerifyException

from stepwell.dialects.index_syntax import print_index, print_index_list
from stepwell.dialects.operand_syntax import (
    parse_value,
)
from stepwell.dialects.tir.indexed import IndexedOp, index_parser
from stepwell.dialects.types import ShapedType, element_of, lanes_of, scalar_type, with_lanes
from stepwell.support.index import Facts, Index


@irdl_attr_definition
class BufferType(ShapedType):
    """Mutable memory. Buffers passed to one function must not overlap if either is written."""

    name = "tir.buffer"

    if TYPE_CHECKING:  # mypy takes the decorator to replace the inherited constructor

        def __init__(self, shape: Iterable[Index], dtype: DTypeLike) -> None: ...


def buffer_type(value: SSAValue) -> BufferType:
    assert isinstance(value.type, BufferType)
    return value.type


SRAM_SCOPES = ("local.inp_buffer", "local.wgt_buffer", "local.acc_buffer")
SCOPES = ("global", "local", "shared", "warp", "stack", "slots", *SRAM_SCOPES)
DOUBLE_BUFFER = "double_buffer"
"""On a `tir.alloc`, this attribute lets an accelerator fill one copy while it uses another."""


def byte_buffer(size: int) -> BufferType:
    return BufferType([size], "uint8")


@irdl_op_definition
class AllocOp(IRDLOperation):
    """Uninitialised memory that lives to the end of its block: `%b = tir.alloc "stack" : TYPE`.

    `tir-place-storage` chooses where it lives, unless it is "stack" or a scope that a CPU lacks.
    An entry may begin with one of scope "slots", which starts as zeros and lasts between runs.
    """

    name = "tir.alloc"
    scope = opt_prop_def(StringAttr)
    result = result_def(BufferType)
    traits = traits_def(MemoryAllocEffect())
    assembly_format = "($scope^)? attr-dict `:` type($result)"

    def __init__(self, type_: BufferType, scope: str | None = None) -> None:
        properties = {"scope": None if scope is None else StringAttr(scope)}
        super().__init__(result_types=[type_], properties=properties)

    def verify_(self) -> None:
        if self.scope is not None and self.scope.data not in SCOPES:
            raise VerifyException(f"the scope must be one of {', '.join(SCOPES)}, not {self.scope}")


@irdl_op_definition
class HeapAllocOp(IndexedOp):
    """Memory whose size is known only in the run: `%b = tir.heap_alloc %n * 4 bytes : TYPE`.

    It is freed at the end of its block. If there is none to be had, the rest of the block is
    skipped and the run fails.
    """

    name = "tir.heap_alloc"
    result = result_def(BufferType)
    traits = traits_def(MemoryAllocEffect())

    def __init__(self, type_: BufferType) -> None:
        self._build([], [type_.size * type_.dtype.itemsize], [type_])

    def verify_(self) -> None:
        self._verify_indices(1)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        size = index_parser(parser).index()
        parser.parse_keyword("bytes")
        parser.parse_punctuation(":")
        return cls.assemble([], [size], [parser.parse_type()])

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        print_index(printer, self.indices[0])
        printer.print_string(f" bytes : {self.result.type}")


@irdl_op_definition
class ScratchOp(IRDLOperation):
    """The scratch memory of the thread that runs this iteration of a parallel loop."""

    name = "tir.scratch"
    result = result_def(BufferType)
    traits = traits_def(MemoryAllocEffect())
    assembly_format = "attr-dict `:` type($result)"

    def __init__(self, size: int) -> None:
        super().__init__(result_types=[byte_buffer(size)])

    def verify_(self) -> None:
        if self.result.type != byte_buffer(self.result.type.static_bytes):
            raise VerifyException(f"gives a flat buffer of ui8, not {self.result.type}")


@irdl_op_definition
class StaticOp(IRDLOperation):
    """Memory that starts as zeros, and keeps its content between runs: `%b = tir.static : TYPE`."""

    name = "tir.static"
    result = result_def(BufferType)
    traits = traits_def(MemoryAllocEffect())
    assembly_format = "attr-dict `:` type($result)"

    def __init__(self, type_: BufferType) -> None:
        super().__init__(result_types=[type_])

    def verify_(self) -> None:
        if self.result.type.symbols:
            raise VerifyException(f"needs a fixed size, not {self.result.type}")


@irdl_op_definition
class ParamOp(IRDLOperation):
    """A read-only buffer that the module's `relay.prepare` defines: `tir.param "fc.w" : TYPE`."""

    name = "tir.param"
    key = prop_def(StringAttr)
    result = result_def(BufferType)
    traits = traits_def(Pure())
    assembly_format = "$key attr-dict `:` type($result)"

    def __init__(self, key: str, type_: BufferType) -> None:
        super().__init__(result_types=[type_], properties={"key": StringAttr(key)})


@irdl_op_definition
class ViewOp(IndexedOp):
    """Part of a buffer under another type, from a byte offset: `%v = tir.view %b at 64 : TYPE`."""

    name = "tir.view"
    source = operand_def(BufferType)
    result = result_def(BufferType)
    traits = traits_def(Pure())

    def __init__(self, source: SSAValue, offset: Index, type_: BufferType) -> None:
        self._build([source], [offset], [type_])

    def verify_(self) -> None:
        self._verify_indices(1)
        whole, part, (offset,) = buffer_type(self.source), self.result.type, self.indices
        spare = whole.size * whole.dtype.itemsize - part.size * part.dtype.itemsize - offset
        if False in (Facts().decide(offset), Facts().decide(spare)):
            raise VerifyException(f"{part} at byte {offset} does not fit in {whole}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        source = parse_value(parser)
        offset = index_parser(parser).index() if parser.parse_optional_keyword("at") else 0
        parser.parse_punctuation(":")
        return cls.assemble([source], [offset], [parser.parse_type()])

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_operand(self.source)
        if self.indices != [0]:
            printer.print_string(" at ")
            print_index(printer, self.indices[0])
        printer.print_string(f" : {self.result.type}")


def root_of(buffer: SSAValue) -> tuple[SSAValue, Index]:
    """The buffer that this is a view of, or itself, and the byte at which it starts there."""
    offset: Index = 0
    while isinstance(view := buffer.owner, ViewOp):
        buffer, offset = view.source, offset + view.indices[0]
    return buffer, offset


def users_of(buffer: SSAValue) -> Iterator[Operation]:
    """The ops that use the buffer or a view of it."""
    for use in buffer.uses:
        yield use.operation
        if isinstance(use.operation, ViewOp):
            yield from users_of(use.operation.result)


class AccessOp(IndexedOp, ABC):
    """A load or store. Each lane of a vector has its own address, which `lane` tells apart."""

    MASKED: ClassVar[bool] = False

    @property
    def accessed(self) -> SSAValue:
        """The buffer."""
        return self.operands[0]

    @property
    @abstractmethod
    def value_type(self) -> Attribute: ...

    def verify_(self) -> None:
        buffer, lanes = buffer_type(self.accessed), lanes_of(self.value_type)
        self._verify_indices(buffer.rank, lanes)
        if element_of(self.value_type) != scalar_type(buffer.dtype):
            raise VerifyException(f"{buffer} does not hold {self.value_type}")
        if self.MASKED and (lanes is None or self.plain_operands[-1].type != with_lanes(i1, lanes)):
            raise VerifyException("needs a vector, and a mask of as many i1 lanes")

    @classmethod
    def _parse_address(cls, parser: Parser) -> tuple[SSAValue, list[Index], list[SSAValue]]:
        buffer, indices = parse_value(parser), index_parser(parser).index_list()
        if not cls.MASKED:
            return buffer, indices, []
        parser.parse_keyword("where")
        return buffer, indices, [parse_value(parser)]

    def _print_address(self, printer: Printer) -> None:
        printer.print_operand(self.accessed)
        print_index_list(printer, self.indices)
        if self.MASKED:
            printer.print_string(" where ")
            printer.print_operand(self.plain_operands[-1])


class ReadingOp(AccessOp, ABC):
    result = result_def()
    traits = traits_def(MemoryReadEffect())

    @property
    def value_type(self) -> Attribute:
        return self.results[0].type

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        buffer, indices, mask = cls._parse_address(parser)
        parser.parse_punctuation(":")
        return cls.assemble([buffer, *mask], indices, [parser.parse_type()])

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        self._print_address(printer)
        printer.print_string(f" : {self.value_type}")


class WritingOp(AccessOp, ABC):
    traits = traits_def(MemoryWriteEffect())

    @property
    def value_type(self) -> Attribute:
        return self.operands[1].type

    def verify_(self) -> None:
        super().verify_()
        if isinstance(source := root_of(self.accessed)[0].owner, ParamOp):
            raise VerifyException(f"parameter {source.key} is read-only")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        value = parse_value(parser)
        parser.parse_punctuation(",")
        buffer, indices, mask = cls._parse_address(parser)
        return cls.assemble([buffer, value, *mask], indices)

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_operand(self.operands[1])
        printer.print_string(", ")
        self._print_address(printer)


@irdl_op_definition
class LoadOp(ReadingOp):
    """`%x = tir.load %A[%i, %j * 8 + lane] : vector<8xf32>`"""

    name = "tir.load"
    buffer = operand_def(BufferType)

    def __init__(self, buffer: SSAValue, indices: Sequence[Index]) -> None:
        self._build([buffer], indices, [scalar_type(buffer_type(buffer).dtype)])


@irdl_op_definition
class MaskedLoadOp(ReadingOp):
    """`%x = tir.masked_load %A[lane] where %m : vector<8xf32>`. Other lanes read nothing, as 0."""

    name = "tir.masked_load"
    MASKED: ClassVar[bool] = True
    buffer = operand_def(BufferType)
    mask = operand_def()


@irdl_op_definition
class StoreOp(WritingOp):
    """`tir.store %x, %A[%i, %j]`"""

    name = "tir.store"
    buffer = operand_def(BufferType)
    value = operand_def()

    def __init__(self, value: SSAValue, buffer: SSAValue, indices: Sequence[Index]) -> None:
        self._build([buffer, value], indices)


@irdl_op_definition
class MaskedStoreOp(WritingOp):
    """`tir.masked_store %x, %A[lane] where %m`. Other lanes write nothing."""

    name = "tir.masked_store"
    MASKED: ClassVar[bool] = True
    buffer = operand_def(BufferType)
    value = operand_def()
    mask = operand_def()


@irdl_op_definition
class PrefetchOp(AccessOp):
    """Start to bring an element into cache: `tir.prefetch %A[%i]`. It may be out of bounds."""

    name = "tir.prefetch"
    buffer = operand_def(BufferType)

    def __init__(self, buffer: SSAValue, indices: Sequence[Index]) -> None:
        self._build([buffer], indices)

    @property
    def value_type(self) -> Attribute:
        return scalar_type(buffer_type(self.accessed).dtype)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls(*cls._parse_address(parser)[:2])

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        self._print_address(printer)
