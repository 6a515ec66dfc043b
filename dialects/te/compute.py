"""Stages: tensors defined element by element."""

from abc import ABC
from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import ArrayAttr, FloatAttr, IndexType, IntegerAttr, StringAttr
from xdsl.ir import Attribute, Block, BlockArgument, Region, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import HasAncestor, HasParent, IsTerminator, Pure
from xdsl.utils.exceptions import VerifyException

from stepwell.dialects.index_syntax import print_index, print_index_list
from stepwell.dialects.operand_syntax import (
    parse_value,
)
from stepwell.dialects.relay import TensorType, tensor_type
from stepwell.dialects.tir.control import YieldingOp, print_body
from stepwell.dialects.tir.indexed import IndexedOp, index_parser
from stepwell.dialects.types import Shape, scalar_type
from stepwell.support.index import Facts, Index, Span, span_of, variables_of
from stepwell.support.index.expr import coefficient_of


class StageOp(IRDLOperation, ABC):
    """An op that defines tensors, and that a schedule can name."""

    @property
    def shape(self) -> Shape:
        """The extents of the axes whose iterations are independent."""
        return ()

    @property
    def reduce_extents(self) -> Shape:
        """The extents of those whose iterations are not."""
        return ()

    @property
    def extents(self) -> Shape:
        return self.shape + self.reduce_extents

    @property
    def axis_names(self) -> list[str]:
        return ["t"] * len(self.extents)

    @property
    def reads(self) -> list["ReadOp"]:
        return [op for op in self.walk() if isinstance(op, ReadOp)]

    @property
    def label(self) -> str:
        return f"%{self.results[0].name_hint or 'stage'}"


@irdl_op_definition
class ComputeOp(IndexedOp, StageOp):
    """Tensors of one shape, whose elements the body yields.

    %c = te.compute "matmul" (%i, %j) reduce (%k < 64) -> !relay.tensor<8x8xf32> {
      ...
      te.yield %product
    } from (0.0 : f32) combine (%sum, %term) {
      ...
    }

    With `reduce`, `combine` folds the body's values over those axes, in any order, starting from
    its identity. It takes every accumulator and then every new value, so that several results can
    be reduced together. The optional tag tells default schedules what kind of stage this is.
    """

    name = "te.compute"
    tensors = var_result_def(TensorType)
    tag = opt_prop_def(StringAttr)
    identity = prop_def(ArrayAttr)
    body = region_def("single_block")
    combiner = region_def()
    traits = traits_def(Pure())

    def __init__(
        self,
        types: Sequence[Attribute],
        body: Region,
        reduce_extents: Sequence[Index] = (),
        identity: Sequence[Attribute] = (),
        combiner: Region | None = None,
        tag: str | None = None,
    ) -> None:
        properties: dict[str, Attribute] = {"identity": ArrayAttr(identity)}
        if tag is not None:
            properties["tag"] = StringAttr(tag)
        self._build([], reduce_extents, types, properties, [body, combiner or Region()])

    @property
    def shape(self) -> Shape:
        return tensor_type(self.results[0]).shape

    @property
    def reduce_extents(self) -> Shape:
        return self.expressions.data

    @property
    def is_reduction(self) -> bool:
        return bool(self.reduce_extents)

    @property
    def axes(self) -> Sequence[BlockArgument]:
        """The spatial axes, then the reduced ones."""
        return self.body.block.args

    @property
    def axis_names(self) -> list[str]:
        return [axis.name_hint or "i" for axis in self.axes]

    def axis_facts(self) -> Facts:
        facts = Facts()
        for axis, extent in zip(self.axes, self.extents, strict=True):
            facts = facts.with_range(axis, 0, extent)
        return facts

    def verify_(self) -> None:
        if len({tensor_type(result).shape for result in self.results}) != 1:
            raise VerifyException("needs one or more results, all of one shape")
        if self.operands or any(isinstance(e, int) and e < 0 for e in self.reduce_extents):
            raise VerifyException("a reduced axis needs a size: a number or symbols, not negative")
        self._verify_indices()
        if self.body.block.arg_types != (IndexType(),) * len(self.extents):
            raise VerifyException(f"the body must take {len(self.extents)} indices, one an axis")
        scalars = tuple(scalar_type(tensor_type(result).dtype) for result in self.results)
        listed = ", ".join(map(str, scalars))
        if self.is_reduction:
            identity = [a.type for a in self.identity if isinstance(a, FloatAttr | IntegerAttr)]
            if tuple(identity) != scalars or len(self.identity) != len(scalars):
                raise VerifyException(f"needs an identity of type ({listed})")
            if len(self.combiner.blocks) != 1 or self.combiner.block.arg_types != scalars * 2:
                raise VerifyException(f"combine must take ({listed}) twice")
            if any(isinstance(op, ReadOp) for op in self.combiner.walk()):
                raise VerifyException("combine cannot read a tensor")
        elif self.identity.data or self.combiner.blocks:
            raise VerifyException("only a reduction has an identity and a combiner")
        for block in (*self.body.blocks, *self.combiner.blocks):
            if not isinstance(block.last_op, YieldOp) or block.last_op.operand_types != scalars:
                raise VerifyException(f"must yield ({listed})")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def name() -> Parser.UnresolvedArgument:
            return parser.parse_argument(expect_type=False)

        def reduced_axis() -> Index:
            axes.append(name())
            parser.parse_punctuation("<")
            return index_parser(parser).index()

        parens = parser.Delimiter.PAREN
        tag = parser.parse_optional_str_literal()
        axes = parser.parse_comma_separated_list(parens, name)
        reduces = parser.parse_optional_keyword("reduce")
        extents = parser.parse_comma_separated_list(parens, reduced_axis) if reduces else []
        parser.parse_punctuation("->")
        types = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
        body = parser.parse_region([axis.resolve(IndexType()) for axis in axes])
        if not reduces:
            return cls(types, body, tag=tag)
        parser.parse_keyword("from")
        identity = parser.parse_comma_separated_list(parens, parser.parse_attribute)
        parser.parse_keyword("combine")
        names = parser.parse_comma_separated_list(parens, name)
        scalars = [scalar_type(t.dtype) for t in types if isinstance(t, TensorType)] * 2
        if len(names) != len(scalars):
            parser.raise_error("combine takes two values for each tensor")
        combiner = parser.parse_region([n.resolve(t) for n, t in zip(names, scalars, strict=True)])
        return cls(types, body, extents, identity, combiner, tag)

    def print(self, printer: Printer) -> None:
        def print_reduced(pair: tuple[BlockArgument, Index]) -> None:
            printer.print_ssa_value(pair[0])
            printer.print_string(" < ")
            print_index(printer, pair[1])

        rank = len(self.axes) - len(self.reduce_extents)
        printer.print_string(" " if self.tag is None else f" {self.tag} ")
        printer.print_operands(self.axes[:rank])
        if self.is_reduction:
            printer.print_string(" reduce ")
            with printer.in_parens():
                printer.print_list(zip(self.axes[rank:], self.indices, strict=True), print_reduced)
        printer.print_string(" -> " + ", ".join(map(str, self.result_types)))
        print_body(printer, self.body)
        if self.is_reduction:
            printer.print_string(f" from ({', '.join(map(str, self.identity))}) combine ")
            printer.print_operands(self.combiner.block.args)
            print_body(printer, self.combiner)


@irdl_op_definition
class ReadOp(IndexedOp):
    """One element of a tensor: `%x = te.read %A[%i, %k + 1] : f32`. It must be within bounds."""

    name = "te.read"
    tensor = operand_def(TensorType)
    result = result_def()
    traits = traits_def(Pure(), HasAncestor(ComputeOp))

    def __init__(self, tensor: SSAValue, indices: Sequence[Index]) -> None:
        self._build([tensor], indices, [scalar_type(tensor_type(tensor).dtype)])

    def verify_(self) -> None:
        type_ = tensor_type(self.tensor)
        self._verify_indices(type_.rank)
        if self.result.type != scalar_type(type_.dtype):
            raise VerifyException(f"{type_} does not hold {self.result.type}")
        if isinstance(stage := self.parent_op(), ComputeOp):
            self._verify_within_bounds(stage)

    def _verify_within_bounds(self, stage: ComputeOp) -> None:
        """Refuse what is certain: an unconditional read at a linear index of fixed axes."""
        later = stage.next_op
        while later is not None and later.name != "te.scan":
            later = later.next_op
        if later is not None:
            return  # the stage may be part of a step, and the first steps are not computed so
        sizes = dict(zip(stage.axes, stage.extents, strict=False))
        if not all(isinstance(size, int) and size > 0 for size in sizes.values()):
            return
        for axis, (index, size) in enumerate(
            zip(self.indices, tensor_type(self.tensor).shape, strict=True)
        ):
            used = variables_of(index)
            if all(key in sizes and coefficient_of(index, key) is not None for key in used):
                span = span_of(index, {key: Span(0, sizes[key]) for key in used})
                assert span is not None
                low, high = span.start, span.start + span.extent - 1
                if Facts().proves(-1 - low) or Facts().proves(high - size):
                    raise VerifyException(
                        f"reads {low} to {high} along axis {axis}, which has {size} elements"
                        f" in %{self.tensor.name_hint or 'tensor'}"
                    )

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        tensor, indices = parse_value(parser), index_parser(parser).index_list()
        parser.parse_punctuation(":")
        return cls.assemble([tensor], indices, [parser.parse_type()])

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_operand(self.tensor)
        print_index_list(printer, self.indices)
        printer.print_string(f" : {self.result.type}")


@irdl_op_definition
class YieldOp(YieldingOp):
    """The element of each of a stage's tensors, or its combined accumulators."""

    name = "te.yield"
    traits = traits_def(IsTerminator(), Pure(), HasParent(ComputeOp))


def yielded(block: Block) -> Sequence[SSAValue]:
    assert isinstance(block.last_op, YieldingOp)
    return block.last_op.operands
