"""Products of 8-bit integers, in packed layouts."""

from xdsl.ir import Operation

OPS: list[type[Operation]] = []
