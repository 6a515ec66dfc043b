"""The ops of transformers."""

from xdsl.ir import Operation

OPS: list[type[Operation]] = []
