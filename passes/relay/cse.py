"""Common subexpression elimination, by xDSL's pass, under a name that pipelines can disable."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.transforms.common_subexpression_elimination import cse

from stepwell.dialects.external import is_external


@dataclass(frozen=True)
class CsePass(ModulePass):
    """Merge ops that compute the same thing."""

    name = "relay-cse"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for inner in op.ops:
            for region in () if is_external(inner) else inner.regions:
                cse(region)
