"""Loops, branches, and the launch of a task on the thread pool."""

import enum
from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import IndexType, StringAttr, SymbolRefAttr, i1
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Block, BlockArgument, Operation, Region, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import (
    HasParent,
    IsTerminator,
    NoTerminator,
    Pure,
    RecursiveMemoryEffect,
    SymbolTable,
)
from xdsl.utils.exceptions import VerifyException

from stepwell.dialects.index_syntax import print_index
from stepwell.dialects.operand_syntax import (
    parse_arguments,
    parse_value,
    parse_values,
)
from stepwell.dialects.tir.indexed import IndexedOp, index_parser
from stepwell.dialects.tir.memory import BufferType
from stepwell.dialects.tir.scalar import verify_value_type
from stepwell.support.index import Index

BLOCK_AXES = ("blockIdx.z", "blockIdx.y", "blockIdx.x")
THREAD_AXES = ("threadIdx.z", "threadIdx.y", "threadIdx.x")
GPU_AXES = (*BLOCK_AXES, *THREAD_AXES)
VIRTUAL_AXES = ("vthread", "cthread")
"""One real thread takes the iterations of such a loop, interleaved."""


class LoopKind(enum.StrEnum):
    SERIAL = enum.auto()
    PARALLEL = enum.auto()
    """The iterations are independent, and are shared among threads."""
    VECTORIZE = enum.auto()
    """The iterations are independent, and become the lanes of vectors."""
    UNROLL = enum.auto()


def print_body(printer: Printer, region: Region) -> None:
    printer.print_string(" ")
    printer.print_region(region, print_entry_block_args=False, print_empty_block=False)


@irdl_op_definition
class ForOp(IndexedOp):
    """`tir.for %i in BEGIN to END [parallel | vectorize | unroll] { ... }`; END is excluded.

    `thread "blockIdx.x"` before the body binds it to an axis of a GPU's threads.
    """

    name = "tir.for"
    loop_kind = prop_def(StringAttr)
    thread = opt_prop_def(StringAttr)
    body = region_def("single_block")
    traits = traits_def(NoTerminator(), RecursiveMemoryEffect())

    def __init__(self, begin: Index, end: Index, kind: LoopKind, body: Block) -> None:
        self._build([], [begin, end], (), {"loop_kind": StringAttr(kind.value)}, [Region(body)])

    @property
    def kind(self) -> LoopKind:
        return LoopKind(self.loop_kind.data)

    @property
    def axis(self) -> str | None:
        return None if self.thread is None else self.thread.data

    @property
    def counter(self) -> BlockArgument:
        return self.body.block.args[0]

    def verify_(self) -> None:
        self._verify_indices(2)
        if self.loop_kind.data not in list(LoopKind):
            raise VerifyException(f"there is no loop kind {self.loop_kind}")
        if self.body.block.arg_types != (IndexType(),):
            raise VerifyException("the body takes one index")
        if self.thread is not None and self.kind is not LoopKind.SERIAL:
            raise VerifyException(f"a loop bound to a thread axis cannot also be {self.kind}")
        if self.axis not in (None, *GPU_AXES, *VIRTUAL_AXES):
            raise VerifyException(f"there is no thread axis {self.thread}")
        begin, end = self.indices
        if self.kind in (LoopKind.VECTORIZE, LoopKind.UNROLL) and not isinstance(end - begin, int):
            raise VerifyException(f"a loop to {self.kind} needs a constant number of iterations")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        counter = parser.parse_argument(expect_type=False).resolve(IndexType())
        parser.parse_keyword("in")
        begin = index_parser(parser).index()
        parser.parse_keyword("to")
        end = index_parser(parser).index()
        kind = parser.parse_optional_keyword_in(list(LoopKind)) or LoopKind.SERIAL.value
        properties = {"loop_kind": StringAttr(kind)}
        if parser.parse_optional_keyword("thread"):
            properties["thread"] = StringAttr(parser.parse_str_literal())
        return cls.assemble([], [begin, end], (), properties, [parser.parse_region([counter])])

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_ssa_value(self.counter)
        for keyword, bound in zip((" in ", " to "), self.indices, strict=True):
            printer.print_string(keyword)
            print_index(printer, bound)
        if self.kind is not LoopKind.SERIAL:
            printer.print_string(f" {self.kind}")
        if self.thread is not None:
            printer.print_string(f" thread {self.thread}")
        print_body(printer, self.body)


@irdl_op_definition
class IfOp(IRDLOperation):
    """Run one branch only: `%x = tir.if %c -> f32 { ... tir.yield %a } else { ... }`.

    Without results there is no `tir.yield`, and the else branch may be left out.
    """

    name = "tir.if"
    condition = operand_def(i1)
    outputs = var_result_def()
    then_region = region_def("single_block")
    else_region = region_def("single_block")
    traits = traits_def(NoTerminator(), RecursiveMemoryEffect())

    def __init__(
        self,
        condition: SSAValue,
        then_block: Block,
        else_block: Block | None = None,
        types: Sequence[Attribute] = (),
    ) -> None:
        regions = [Region(then_block), Region(else_block or Block())]
        Operation.__init__(self, operands=[condition], result_types=types, regions=regions)

    def verify_(self) -> None:
        for type_ in self.result_types:
            verify_value_type(type_)
        for region in self.regions:
            last = region.block.last_op
            yielded = last.operand_types if isinstance(last, YieldOp) else ()
            if region.block.args or yielded != self.result_types:
                types = ", ".join(map(str, self.result_types))
                raise VerifyException(f"each branch must yield ({types})")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        condition = parse_value(parser)
        types = []
        if parser.parse_optional_punctuation("->"):
            types = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
        regions = [parser.parse_region([])]
        has_else = parser.parse_optional_keyword("else")
        regions.append(parser.parse_region([]) if has_else else Region(Block()))
        return cls.create(operands=[condition], result_types=types, regions=regions)

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_operand(self.condition)
        if self.results:
            printer.print_string(" -> " + ", ".join(map(str, self.result_types)))
        print_body(printer, self.then_region)
        if self.else_region.block.first_op is not None:
            printer.print_string(" else")
            print_body(printer, self.else_region)


class YieldingOp(IRDLOperation):
    """A terminator that hands values to the op around it."""

    values = var_operand_def()

    def __init__(self, *values: SSAValue) -> None:
        Operation.__init__(self, operands=values)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls(*parse_values(parser))

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_list(self.operands, printer.print_operand)

    def verify_(self) -> None:
        if not self.operands:
            raise VerifyException("needs at least one value")


@irdl_op_definition
class YieldOp(YieldingOp):
    """The values of a branch of `tir.if`."""

    name = "tir.yield"
    traits = traits_def(IsTerminator(), Pure(), HasParent(IfOp))


@irdl_op_definition
class LaunchOp(IRDLOperation):
    """Run `tir.launch @task(%captured, ...) from %begin to %end` on the thread pool, and wait.

    The task is a function `(begin, end, scratch, captured...)`. Threads call it on disjoint
    parts of the range, each with scratch memory of its own.
    """

    name = "tir.launch"
    begin = operand_def(IndexType)
    end = operand_def(IndexType)
    captured = var_operand_def()
    callee = prop_def(SymbolRefAttr)

    def __init__(
        self, callee: str, begin: SSAValue, end: SSAValue, captured: Sequence[SSAValue]
    ) -> None:
        super().__init__(
            operands=[begin, end, captured], properties={"callee": SymbolRefAttr(callee)}
        )

    @property
    def task(self) -> FuncOp:
        task = SymbolTable.lookup_symbol(self, self.callee)
        if not isinstance(task, FuncOp) or task.is_declaration:
            raise VerifyException(f"there is no function {self.callee}")
        return task

    def verify_(self) -> None:
        signature = self.task.function_type
        types = signature.inputs.data
        scratch = len(types) > 2 and isinstance(types[2], BufferType)
        if not scratch or types[:2] + types[3:] != self.operand_types or signature.outputs.data:
            raise VerifyException(
                f"{self.callee} must take two indices, a scratch buffer and the captured values, "
                "and return nothing"
            )

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        callee = parser.parse_symbol_name().data
        captured = parse_arguments(parser)
        parser.parse_keyword("from")
        begin = parse_value(parser)
        parser.parse_keyword("to")
        return cls(callee, begin, parse_value(parser), captured)

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.callee}")
        printer.print_operands(self.captured)
        for keyword, bound in ((" from ", self.begin), (" to ", self.end)):
            printer.print_string(keyword)
            printer.print_operand(bound)
