"""A target's dot-product instruction."""

from typing import Self

import numpy as np
from xdsl.dialects.builtin import IntAttr, StringAttr, i32
from xdsl.ir import SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from stepwell.dialects.operand_syntax import parse_values
from stepwell.dialects.settings import parse_settings, print_settings, to_properties
from stepwell.dialects.types import lanes_of, scalar_type, with_lanes
from stepwell.targets.dots import INSTRUCTIONS


@irdl_op_definition
class DotOp(IRDLOperation):
    """Add to lane `i` of `sums` each `data[k] * weights[i * group + k]`, for a group of `data`.

    %new = tir.dot %sums, %data, %weights instruction "sdot" width 4 : vector<16xi32>

    The instruction, one of `targets.dots`, fixes the group and the operands' signs. It is issued
    once for each `width` lanes.
    """

    name = "tir.dot"
    sums = operand_def()
    data = operand_def()
    weights = operand_def()
    instruction = prop_def(StringAttr)
    width = prop_def(IntAttr)
    result = result_def()
    traits = traits_def(Pure())

    def __init__(
        self, sums: SSAValue, data: SSAValue, weights: SSAValue, instruction: str, width: int
    ) -> None:
        super().__init__(
            operands=[sums, data, weights],
            properties=to_properties({"instruction": instruction, "width": width}),
            result_types=[sums.type],
        )

    def verify_(self) -> None:
        if (dot := INSTRUCTIONS.get(self.instruction.data)) is None:
            raise VerifyException(f"there is no instruction {self.instruction}")
        lanes, width = lanes_of(self.result.type) or 0, self.width.data
        if width not in ((4,) if dot.instruction == "sdot" else (4, 8, 16)):
            raise VerifyException(f"{dot.instruction} has no width of {width} lanes")
        if lanes % width or (lanes // width).bit_count() != 1:
            raise VerifyException(f"its lanes must be {width} times a power of two")
        element, sums = scalar_type(np.dtype(dot.weight)), with_lanes(i32, lanes)
        wanted = (sums, with_lanes(element, dot.group), with_lanes(element, lanes * dot.group))
        if (tuple(self.operand_types), self.result.type) != (wanted, sums):
            raise VerifyException(f"takes {', '.join(map(str, wanted))}, and gives {sums}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operands, properties = parse_values(parser), parse_settings(parser, cls)
        parser.parse_punctuation(":")
        types = [parser.parse_type()]
        return cls.create(operands=operands, properties=properties, result_types=types)

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_list(self.operands, printer.print_operand)
        print_settings(printer, self)
        printer.print_string(f" : {self.result.type}")
