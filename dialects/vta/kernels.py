"""GEMM and ALU instructions, each with its kernel of micro-ops."""

import math
from abc import ABC
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

from xdsl.dialects.builtin import IntAttr, StringAttr
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, opt_prop_def, prop_def
from xdsl.parser import Parser
from xdsl.printer import Printer

from stepwell.dialects import tir
from stepwell.dialects.index_syntax import print_index, print_index_list
from stepwell.dialects.relay.base import require
from stepwell.dialects.tir.indexed import index_parser
from stepwell.dialects.tir.ranges import extremes
from stepwell.dialects.vta.sram import InstructionOp, config_of, sram_of
from stepwell.support.index import Index, variable, variables_of
from stepwell.targets.vta.config import AluOpcode, Memory
from stepwell.targets.vta.encoding import (
    HAZARD_DISTANCE,
    MAX_IMMEDIATE,
    MAX_ITERATIONS,
    MIN_IMMEDIATE,
)

_FAR = 1 << 31
HARDWARE_LOOPS = 2
IMMEDIATES = range(MIN_IMMEDIATE, MAX_IMMEDIATE + 1)
SHIFTS = range(-16, 16)
"""The amounts on which the simulator and the hardware agree. A negative one shifts left."""


class Level(NamedTuple):
    extent: Index
    strides: tuple[int, ...]
    """One for each buffer, the destination first."""

    @property
    def steps(self) -> int:
        require(isinstance(self.extent, int), "a folded level needs a constant extent")
        assert isinstance(self.extent, int)
        return self.extent


def has_hazard(levels: Sequence[Level]) -> bool:
    """Whether a step writes an accumulator that one of the two steps before it wrote."""
    # Only the ends of an inner nest can meet its next run, so its middle is left out, as None.
    steps: list[int | None] = [0]
    for level in reversed(levels):
        count, stride = level.steps, level.strides[0]
        runs: list[int | None] = [*range(count)]
        if count > 2 * (HAZARD_DISTANCE + 1):
            runs[HAZARD_DISTANCE + 1 : -HAZARD_DISTANCE] = [None] * HAZARD_DISTANCE
        steps = [None if i is None or d is None else d + i * stride for i in runs for d in steps]
        for k, d in enumerate(steps):
            if d is not None and d in steps[k + 1 : k + 1 + HAZARD_DISTANCE]:
                return True
        if len(steps) > 3 * HAZARD_DISTANCE:
            steps[HAZARD_DISTANCE:-HAZARD_DISTANCE] = [None] * HAZARD_DISTANCE
    return False


class KernelOp(InstructionOp, ABC):
    MEMORIES: ClassVar[tuple[Memory, ...]]

    loops = opt_prop_def(IntAttr)
    """How many levels are loops of the hardware. Without it, the levels are not folded yet."""

    @classmethod
    def of(
        cls,
        buffers: Sequence[SSAValue],
        bases: Sequence[Index],
        levels: Sequence[Level],
        properties: Mapping[str, Attribute] = {},
    ) -> Self:
        flat = [index for level in levels for index in (level.extent, *level.strides)]
        return cls.assemble(buffers, [*bases, *flat], (), properties)

    def with_levels(
        self, levels: Sequence[Level], loops: int | None = None, bases: Sequence[Index] = ()
    ) -> Self:
        properties = {name: value for name, value in self.properties.items() if name != "loops"}
        properties |= {} if loops is None else {"loops": IntAttr(loops)}
        op = self.of(self.plain_operands, bases or self.bases, levels, properties)
        op.location = self.location
        return op

    @property
    def bases(self) -> list[Index]:
        """The element of each buffer that the first step uses."""
        return self.indices[: len(self.MEMORIES)]

    @property
    def levels(self) -> list[Level]:
        width, indices, levels = len(self.MEMORIES) + 1, self.indices, []
        for start in range(width - 1, len(indices), width):
            strides = tuple(s for s in indices[start + 1 : start + width] if isinstance(s, int))
            require(len(strides) == width - 1, f"each level needs {width - 1} constant strides")
            levels.append(Level(indices[start], strides))
        return levels

    def counter_ranges(self) -> dict[Any, range]:
        """The values of each variable of the bases."""
        assert self.parent is not None
        ranges = {}
        for key in variables_of(*self.bases):
            low, high = extremes(variable(key), self.parent)
            if low > high:  # it never runs
                low = high = 0
            ranges[key] = range(int(max(low, -_FAR)), int(min(high, _FAR)) + 1)
        return ranges

    @property
    def is_folded(self) -> bool:
        return self.loops is not None or not self.levels

    @property
    def loop_count(self) -> int:
        return 0 if self.loops is None else self.loops.data

    @property
    def reads(self) -> Sequence[SSAValue]:
        return self.plain_operands

    @property
    def written(self) -> SSAValue:
        return self.operands[0]

    def verify_(self) -> None:
        self._verify_indices()
        require(len(self.expressions.data) >= len(self.MEMORIES), "needs an index for each buffer")
        levels = self.levels
        for level in levels:
            self._require_within("an extent", level.extent, 1, math.inf)
        for k, (value, base) in enumerate(zip(self.plain_operands, self.bases, strict=True)):
            buffer, memory = sram_of(value), self.MEMORIES[k]
            require(buffer.memory is memory, f"{buffer.label} must be in {memory.name}")
            reaches = [(level.extent - 1) * level.strides[k] for level in levels]
            back = sum(r for r, level in zip(reaches, levels, strict=True) if level.strides[k] < 0)
            self._require_in_buffer(buffer, base + back, base + sum(reaches) - back)
        if self.loops is not None:
            self._verify_folded(levels[: self.loop_count], levels[self.loop_count :])

    def _verify_folded(self, loops: Sequence[Level], listed: Sequence[Level]) -> None:
        require(
            len(loops) == self.loop_count <= HARDWARE_LOOPS,
            f"can have at most {HARDWARE_LOOPS} loops",
        )
        for loop in loops:
            require(loop.steps <= MAX_ITERATIONS, f"a loop can run at most {MAX_ITERATIONS} times")
            for stride, memory in zip(loop.strides, self.MEMORIES, strict=True):
                most = config_of(self).depth(memory) - 1
                self._require_within("the stride of a loop", stride, 0, most)
        count, most = math.prod(x.steps for x in listed), config_of(self).depth(Memory.UOP)
        require(count <= most, f"lists {count} micro-ops, and the SRAM holds {most}")
        require(
            not has_hazard([*loops, *listed]),
            "a step writes the same accumulator as one of the two before it, which the hardware's "
            "pipeline gets wrong; put levels that move the destination innermost",
        )

    @classmethod
    def _parse_settings(cls, parser: Parser) -> dict[str, Attribute]:
        return {}

    def _print_settings(self, printer: Printer) -> None:
        pass

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        properties, start, roles = cls._parse_settings(parser), parser.pos, []
        buffers, indices = cls._parse_places(parser, len(cls.MEMORIES))
        while role := parser.parse_optional_keyword_in(("over", "loop", "uops")):
            roles.append(role)
            indices.append(index_parser(parser).index())
            parser.parse_keyword("by")
            indices += cls._parse_indices(parser, len(cls.MEMORIES))
        if roles != sorted(roles) or ("over" in roles and set(roles) != {"over"}):
            parser.raise_error("expected only `over`, or `loop` and then `uops`", start, parser.pos)
        if roles and "over" not in roles:
            properties["loops"] = IntAttr(roles.count("loop"))
        return cls.assemble(buffers, indices, (), properties)

    def print(self, printer: Printer) -> None:
        self._print_settings(printer)
        self._print_places(printer)
        for position, level in enumerate(self.levels):
            role = "loop" if position < self.loop_count else "uops"
            printer.print_string(" over " if self.loops is None else f" {role} ")
            print_index(printer, level.extent)
            printer.print_string(" by ")
            print_index_list(printer, level.strides)


@irdl_op_definition
class ResetOp(KernelOp):
    """Clear accumulators: `vta.reset %acc[0] loop 196 by [1]`."""

    name = "vta.reset"
    MEMORIES: ClassVar[tuple[Memory, ...]] = (Memory.ACC,)
    accumulator = operand_def(tir.BufferType)


@irdl_op_definition
class GemmOp(KernelOp):
    """In each step, add the product of two tiles to an accumulator.

    vta.gemm %acc[0], %inp[0], %wgt[0] loop 4 by [0, 1, 1] uops 8 by [1, 0, 4]

    Each level runs so many times, and moves the three indices by so much. Up to two are `loop`s
    of the hardware, and the `uops` inside them list the micro-ops. Until `vta-fold-loops` has
    chosen those, every level is written `over`, and they may run in any order.
    """

    name = "vta.gemm"
    MEMORIES: ClassVar[tuple[Memory, ...]] = (Memory.ACC, Memory.INP, Memory.WGT)
    accumulator = operand_def(tir.BufferType)
    inputs = operand_def(tir.BufferType)
    weights = operand_def(tir.BufferType)


class AluKernelOp(KernelOp, ABC):
    operation = prop_def(StringAttr)

    @property
    def opcode(self) -> AluOpcode:
        return AluOpcode[self.operation.data.upper()]

    def verify_(self) -> None:
        known = [opcode.name.lower() for opcode in AluOpcode]
        require(self.operation.data in known, f"the ALU has only {', '.join(known)}")
        require(
            self.opcode is not AluOpcode.MUL or config_of(self).alu_mul_en,
            "the hardware's ALU cannot multiply; shift instead, or set ALU_MUL_EN in the "
            "configuration",
        )
        super().verify_()

    @classmethod
    def _parse_settings(cls, parser: Parser) -> dict[str, Attribute]:
        return {"operation": StringAttr(parser.parse_identifier())}

    def _print_settings(self, printer: Printer) -> None:
        printer.print_string(f" {self.operation.data}")


@irdl_op_definition
class AluOp(AluKernelOp):
    """Combine accumulators into the first: `vta.alu add %acc[0], %bias[0] loop 4 by [1, 1]`.

    The operation is `min`, `max`, `add`, `shr` or, if the configuration allows it, `mul`.
    """

    name = "vta.alu"
    MEMORIES: ClassVar[tuple[Memory, ...]] = (Memory.ACC, Memory.ACC)
    accumulator = operand_def(tir.BufferType)
    source = operand_def(tir.BufferType)


@irdl_op_definition
class AluImmediateOp(AluKernelOp):
    """Combine accumulators with a number: `vta.alu_imm shr 8, %acc[0] loop 196 by [1]`."""

    name = "vta.alu_imm"
    MEMORIES: ClassVar[tuple[Memory, ...]] = (Memory.ACC,)
    accumulator = operand_def(tir.BufferType)
    immediate = prop_def(IntAttr)

    @staticmethod
    def settings(opcode: AluOpcode, immediate: int) -> dict[str, Attribute]:
        return {"operation": StringAttr(opcode.name.lower()), "immediate": IntAttr(immediate)}

    def verify_(self) -> None:
        super().verify_()
        allowed = SHIFTS if self.opcode is AluOpcode.SHR else IMMEDIATES
        self._require_within("the number", self.immediate.data, allowed[0], allowed[-1])

    @classmethod
    def _parse_settings(cls, parser: Parser) -> dict[str, Attribute]:
        settings = super()._parse_settings(parser) | {"immediate": IntAttr(parser.parse_integer())}
        parser.parse_punctuation(",")
        return settings

    def _print_settings(self, printer: Printer) -> None:
        printer.print_string(f" {self.operation.data} {self.immediate.data},")
