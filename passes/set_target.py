"""Record the target in the module, where later passes read it."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.passes import ModulePass

from stepwell.dialects.module import TARGET
from stepwell.targets.target import parse_target


@dataclass(frozen=True)
class SetTargetPass(ModulePass):
    """Name the machine that the module is compiled for."""

    name = "stepwell-set-target"
    target: str = "llvm"
    """A target string."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        op.attributes[TARGET] = StringAttr(parse_target(self.target).text)
