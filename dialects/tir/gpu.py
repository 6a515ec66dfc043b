"""What a GPU adds to TIR: threads that wait for each other and exchange values, and launches."""

from collections.abc import Iterator, Sequence
from typing import ClassVar, NamedTuple, Self

from xdsl.dialects.builtin import IndexType, IntAttr, ModuleOp, SymbolRefAttr
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.irdl import (
    AnyAttr,
    IRDLOperation,
    VarConstraint,
    irdl_op_definition,
    operand_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import HasParent, IsTerminator, Pure, SymbolTable
from xdsl.utils.exceptions import VerifyException

from stepwell.dialects.operand_syntax import parse_arguments, parse_value
from stepwell.dialects.tir.control import GPU_AXES, THREAD_AXES, ForOp, YieldingOp, print_body
from stepwell.dialects.types import is_scalar_type
from stepwell.support.index import Index

GPU_KERNEL = "stepwell.gpu_kernel"
"""Marks a function that runs on the device. Its body is a `Grid`."""


def is_gpu_loop(op: Operation | None) -> bool:
    return isinstance(op, ForOp) and op.axis in GPU_AXES


def gpu_loops_in(op: Operation) -> list[ForOp]:
    return [inner for inner in op.walk() if isinstance(inner, ForOp) and is_gpu_loop(inner)]


def outermost_gpu_loops(op: Operation) -> Iterator[ForOp]:
    """Each is one launch."""
    for inner in [x for region in op.regions for block in region.blocks for x in block.ops]:
        if isinstance(inner, ForOp) and is_gpu_loop(inner):
            yield inner
        else:
            yield from outermost_gpu_loops(inner)


class Grid(NamedTuple):
    """A perfect nest with at most one loop for each axis, in the order of `GPU_AXES`.

    Every iteration is one thread, and runs `body` once.
    """

    loops: dict[str, ForOp]

    @classmethod
    def at(cls, op: Operation | None) -> "Grid | None":
        """None unless all the bound loops in `op` are such a nest."""
        nest: list[ForOp] = []
        while isinstance(op, ForOp) and is_gpu_loop(op):
            nest.append(op)
            op = op.body.block.first_op if len(op.body.block.ops) == 1 else None
        axes = [loop.axis or "" for loop in nest]
        if not nest or axes != [axis for axis in GPU_AXES if axis in axes]:
            return None
        if len(gpu_loops_in(nest[0])) > len(nest) or any(loop.indices[0] != 0 for loop in nest):
            return None
        if any(nest[0].is_ancestor(v.owner) for loop in nest for v in loop.variables):
            return None
        return cls(dict(zip(axes, nest, strict=True)))

    @classmethod
    def of(cls, kernel: FuncOp) -> "Grid":
        grid = cls.at(kernel.body.block.first_op)
        assert grid is not None, "tir.launch_grid verifies this"
        return grid

    @property
    def root(self) -> ForOp:
        return next(iter(self.loops.values()))

    @property
    def body(self) -> Block:
        return next(reversed(self.loops.values())).body.block

    def size(self, axis: str) -> Index:
        return self.loops[axis].indices[1] if axis in self.loops else 1

    @property
    def block_shape(self) -> tuple[int, ...]:
        """Along x, y and z. Within a block, x counts fastest."""
        sizes = [self.size(axis) for axis in reversed(THREAD_AXES)]
        assert all(isinstance(size, int) for size in sizes), "gpu-unify-threads verifies this"
        return tuple(size for size in sizes if isinstance(size, int))

    @property
    def thread_counters(self) -> dict[str, SSAValue]:
        return {axis: loop.counter for axis, loop in self.loops.items() if axis in THREAD_AXES}


def gpu_kernels(module: ModuleOp) -> list[FuncOp]:
    return [op for op in module.ops if isinstance(op, FuncOp) and GPU_KERNEL in op.attributes]


@irdl_op_definition
class BarrierOp(IRDLOperation):
    """Wait for every thread of the block, and then see what they wrote. All must reach it."""

    name = "tir.barrier"
    assembly_format = "attr-dict"


@irdl_op_definition
class ShuffleOp(IRDLOperation):
    """The value of another thread of the warp: `%y = tir.shuffle %x xor 16 : f32`.

    That thread's number in the block is this one's, with these bits flipped. Both must reach it.
    """

    name = "tir.shuffle"
    T: ClassVar = VarConstraint("T", AnyAttr())
    value = operand_def(T)
    bits = prop_def(IntAttr)
    result = result_def(T)

    def __init__(self, value: SSAValue, bits: int) -> None:
        super().__init__(
            operands=[value], result_types=[value.type], properties={"bits": IntAttr(bits)}
        )

    def verify_(self) -> None:
        if not is_scalar_type(self.value.type) or not 0 < self.bits.data < 64:
            raise VerifyException("takes a scalar, and bits from 1 to 63")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        value = parse_value(parser)
        parser.parse_keyword("xor")
        bits = parser.parse_integer()
        parser.parse_punctuation(":")
        return cls.create(
            operands=[value], result_types=[parser.parse_type()], properties={"bits": IntAttr(bits)}
        )

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_operand(self.value)
        printer.print_string(f" xor {self.bits.data} : {self.result.type}")


@irdl_op_definition
class AllreduceOp(IRDLOperation):
    """Combine the values of the threads that differ only in these counters. Each gets the result.

    %sum = tir.allreduce (%part) over (%tx) combine (%a, %b) { ... tir.combined %c }

    The counters are those of loops bound to `threadIdx`, and the order is unspecified.
    """

    name = "tir.allreduce"
    arguments = var_operand_def()
    totals = var_result_def()
    combiner = region_def("single_block")

    def __init__(
        self, values: Sequence[SSAValue], counters: Sequence[SSAValue], combiner: Region
    ) -> None:
        types = [value.type for value in values]
        super().__init__(operands=[[*values, *counters]], result_types=[types], regions=[combiner])

    @property
    def values(self) -> Sequence[SSAValue]:
        return self.operands[: len(self.results)]

    @property
    def counters(self) -> Sequence[SSAValue]:
        return self.operands[len(self.results) :]

    def verify_(self) -> None:
        types, block = self.result_types, self.combiner.block
        if (
            not types
            or not all(map(is_scalar_type, types))
            or self.operand_types[: len(types)] != types
        ):
            raise VerifyException("takes scalars, and gives one of each type")
        loops = [c.owner.parent_op() if isinstance(c.owner, Block) else None for c in self.counters]
        axes = {loop.axis if isinstance(loop, ForOp) else None for loop in loops}
        if not axes or not axes <= set(THREAD_AXES) or len(axes) < len(loops):
            raise VerifyException("must be over the counters of loops on distinct threadIdx axes")
        last = block.last_op
        if (
            block.arg_types != (*types, *types)
            or not isinstance(last, CombinedOp)
            or last.operand_types != types
        ):
            raise VerifyException("combine must take each type twice, and give each once")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        values = parse_arguments(parser)
        parser.parse_keyword("over")
        counters = parse_arguments(parser)
        parser.parse_keyword("combine")
        names = parser.parse_comma_separated_list(
            parser.Delimiter.PAREN, lambda: parser.parse_argument(expect_type=False)
        )
        if len(names) != 2 * len(values):
            parser.raise_error("combine takes two values for each that is reduced")
        formals = [n.resolve(v.type) for n, v in zip(names, [*values, *values], strict=True)]
        return cls(values, counters, parser.parse_region(formals))

    def print(self, printer: Printer) -> None:
        for keyword, values in (
            (" ", self.values),
            (" over ", self.counters),
            (" combine ", self.combiner.block.args),
        ):
            printer.print_string(keyword)
            printer.print_operands(values)
        print_body(printer, self.combiner)


@irdl_op_definition
class CombinedOp(YieldingOp):
    """What the combiner of a `tir.allreduce` gives."""

    name = "tir.combined"
    traits = traits_def(IsTerminator(), Pure(), HasParent(AllreduceOp))


@irdl_op_definition
class LaunchGridOp(IRDLOperation):
    """Run a kernel on the GPU: `tir.launch_grid @kernel(%a, %n)`. Launches run in their order.

    The kernel takes buffers and indices. Its body is one nest of loops bound to `blockIdx` and then
    `threadIdx`, each from z to x, whose lengths are the launch's.
    """

    name = "tir.launch_grid"
    arguments = var_operand_def()
    callee = prop_def(SymbolRefAttr)

    def __init__(self, callee: str, arguments: Sequence[SSAValue]) -> None:
        super().__init__(operands=[arguments], properties={"callee": SymbolRefAttr(callee)})

    @property
    def kernel(self) -> FuncOp:
        kernel = SymbolTable.lookup_symbol(self, self.callee)
        if not isinstance(kernel, FuncOp) or kernel.is_declaration:
            raise VerifyException(f"there is no function {self.callee}")
        return kernel

    def verify_(self) -> None:
        kernel = self.kernel
        if GPU_KERNEL not in kernel.attributes:
            raise VerifyException(f"{self.callee} must have the attribute {GPU_KERNEL}")
        scalars = {type_ for type_ in self.operand_types if type_.name != "tir.buffer"}
        if kernel.function_type.inputs.data != self.operand_types or scalars - {IndexType()}:
            raise VerifyException(
                f"{self.callee} must take these buffers and indices, and no other"
            )
        first = kernel.body.block.first_op
        if (grid := Grid.at(first)) is None or not isinstance(grid.root.next_op, ReturnOp):
            raise VerifyException(
                f"{self.callee} must be one nest of loops from 0, bound in the order "
                f"{', '.join(GPU_AXES)}, with no other bound loop inside"
            )
        if not all(isinstance(grid.size(axis), int) for axis in THREAD_AXES):
            raise VerifyException(f"the blocks of {self.callee} must have a constant size")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls(parser.parse_symbol_name().data, parse_arguments(parser))

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.callee}")
        printer.print_operands(self.arguments)
