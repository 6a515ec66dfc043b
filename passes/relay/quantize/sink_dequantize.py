"""The pass relay-sink-dequantize."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass


@dataclass(frozen=True)
class SinkDequantizePass(ModulePass):
    """Changes nothing yet."""

    name = "relay-sink-dequantize"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        pass
