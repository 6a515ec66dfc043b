"""The pass relay-quantize."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass


@dataclass(frozen=True)
class QuantizePass(ModulePass):
    """Changes nothing yet."""

    name = "relay-quantize"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        pass
