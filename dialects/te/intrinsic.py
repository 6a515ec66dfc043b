"""Tensor intrinsics: a small computation, and TIR that does it."""

from collections.abc import Sequence
from typing import ClassVar, Self

from xdsl.dialects.builtin import ArrayAttr, StringAttr
from xdsl.ir import Operation, ParametrizedAttribute, Region, SSAValue, TypeAttribute
from xdsl.irdl import (
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsolatedFromAbove, NoTerminator
from xdsl.utils.exceptions import VerifyException

from stepwell.dialects import tir
from stepwell.dialects.index_syntax import IndexParser, print_index_list
from stepwell.dialects.relay import TensorType, tensor_type
from stepwell.dialects.te.compute import ComputeOp
from stepwell.dialects.te.schedule import LoopType, SchedulePrimitive, stage_of
from stepwell.support.index import Index


@irdl_attr_definition
class IntrinsicType(ParametrizedAttribute, TypeAttribute):
    """A handle to a tensor intrinsic."""

    name = "te.tensor_intrinsic"


def strided_buffer(tensor: TensorType, strides: Sequence[Index]) -> tir.BufferType:
    """The flat buffer from a tile's first element to its last."""
    reach = sum((size - 1) * stride for size, stride in zip(tensor.shape, strides, strict=True))
    return tir.BufferType([reach + 1], tensor.dtype)


@irdl_op_definition
class IntrinsicOp(SchedulePrimitive):
    """`%gemv = te.intrinsic "gemv" strides [[1], [s, 1], [1]] { ... } body { ... }`

    The first region takes tensors, and holds one `te.compute` of them. The others take a flat
    buffer for each of those tensors and then for each result, laid out by `strides`, in which a
    symbol matches any stride. `body` does the whole computation. When part of a reduction stays
    outside, `reset` clears the result and `update` adds to it.
    """

    name = "te.intrinsic"
    PARTS: ClassVar[tuple[str, ...]] = ("body", "reset", "update")
    title = prop_def(StringAttr)
    strides = prop_def(ArrayAttr[tir.IndicesAttr])
    description = region_def("single_block")
    body = region_def()
    reset = region_def()
    update = region_def()
    result = result_def(IntrinsicType)
    traits = traits_def(IsolatedFromAbove(), NoTerminator())

    def __init__(
        self, title: str, strides: Sequence[Sequence[Index]], regions: Sequence[Region]
    ) -> None:
        listed = ArrayAttr(tir.IndicesAttr(tuple(row)) for row in strides)
        properties = {"title": StringAttr(title), "strides": listed}
        Operation.__init__(
            self, properties=properties, regions=regions, result_types=[IntrinsicType()]
        )

    @property
    def compute(self) -> ComputeOp:
        block = self.description.block
        if not isinstance(block.first_op, ComputeOp) or block.first_op is not block.last_op:
            raise VerifyException("must describe itself with exactly one te.compute")
        return block.first_op

    @property
    def tensors(self) -> list[SSAValue]:
        return [*self.description.block.args, *self.compute.results]

    def verify_(self) -> None:
        ranks = [v.type.rank if isinstance(v.type, TensorType) else None for v in self.tensors]
        if ranks != [len(row.data) for row in self.strides]:
            raise VerifyException("needs one stride for each axis of each tensor")
        pairs = zip(self.tensors, self.strides, strict=True)
        buffers = tuple(strided_buffer(tensor_type(tensor), row.data) for tensor, row in pairs)
        for region in self.regions[1:]:
            if [block.arg_types for block in region.blocks] not in ([], [buffers]):
                raise VerifyException(
                    f"each implementation must take ({', '.join(map(str, buffers))})"
                )

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        title = parser.parse_str_literal()
        parser.parse_keyword("strides")
        strides = parser.parse_comma_separated_list(
            parser.Delimiter.SQUARE, IndexParser(parser).index_list
        )
        regions = [parser.parse_region()]
        for part in cls.PARTS:
            regions.append(
                parser.parse_region() if parser.parse_optional_keyword(part) else Region()
            )
        return cls(title, strides, regions)

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.title} strides ")
        with printer.in_square_brackets():
            printer.print_list(self.strides, lambda row: print_index_list(printer, row.data))
        for keyword, region in zip(
            (" ", *(f" {p} " for p in self.PARTS)), self.regions, strict=True
        ):
            if region.blocks:
                printer.print_string(keyword)
                printer.print_region(region)


@irdl_op_definition
class TensorizeOp(SchedulePrimitive):
    """Replace a loop and those inside it with an intrinsic: `te.tensorize %i, %gemv`."""

    name = "te.tensorize"
    loop = operand_def(LoopType)
    handle = operand_def(IntrinsicType)

    @property
    def intrinsic(self) -> IntrinsicOp:
        assert isinstance(self.handle.owner, IntrinsicOp)
        return self.handle.owner

    def verify_(self) -> None:
        if not isinstance(stage_of(self.loop), ComputeOp) or not isinstance(
            self.handle.owner, IntrinsicOp
        ):
            raise VerifyException("needs a loop of a te.compute, and the result of a te.intrinsic")
