"""Bring your own codegen: a back end takes the layers that its patterns match, and gives C."""

from collections.abc import Iterator
from dataclasses import replace

from xdsl.passes import ModulePass

from stepwell._ir_module import IRModule
from stepwell.passes.relay.external_backends import Backend, Code, available, register
from stepwell.passes.relay.external_patterns import Pattern, op, weight, wildcard
from stepwell.passes.relay.external_views import Match, Operation, Region, Tensor
from stepwell.support.errors import TargetError
from stepwell.transform import Pass, PassContext, PassInfo

__all__ = [
    "Backend",
    "Code",
    "Match",
    "Operation",
    "Pattern",
    "Region",
    "Tensor",
    "available",
    "op",
    "partition_for",
    "register",
    "weight",
    "wildcard",
]


def partition_for(mod: IRModule, *backends: str) -> IRModule:
    """A copy in which these back ends have their regions. Build it for any CPU target."""
    if not backends or not all(isinstance(name, str) for name in backends):
        raise TargetError('needs the names of back ends, as in partition_for(mod, "cblas")')

    def steps(context: PassContext, _: IRModule | None) -> Iterator[ModulePass]:
        options = replace(context._options(None), backends=backends, extra_passes=())
        return options.partitioning_passes()

    return Pass(PassInfo("PartitionGraph", 0), steps)(mod)
