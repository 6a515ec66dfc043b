"""Give back ends the layers that their patterns match, and record where each layer runs."""

import warnings
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from stepwell.dialects import relay
from stepwell.dialects.external import is_external, matches_in
from stepwell.dialects.locations import fused, node_names
from stepwell.dialects.module import (
    BACKEND,
    BACKENDS,
    Placement,
    functions,
    names_attribute,
    public_functions,
    set_layers,
    set_names_attribute,
    string_attribute,
    target_of,
)
from stepwell.dialects.relay.graphs import blocks_in, erase_unused
from stepwell.passes.relay.external_backends import Backend, blaming, find_backend
from stepwell.passes.relay.external_kernels import ExternalOutliner
from stepwell.passes.relay.external_patterns import is_fixed, match_at
from stepwell.passes.relay.external_views import Viewer
from stepwell.passes.relay.weight_only import WeightOnly
from stepwell.support.errors import StepwellError, StepwellWarning, TargetError


def _take(backend: Backend, graph: FuncOp, outliner: ExternalOutliner) -> int:
    """Returns the number of matches. The search runs from the end, so that tails are taken."""
    weight_only, count = WeightOnly(), 0

    def is_weight(value: SSAValue) -> bool:
        return value in weight_only or isinstance(value.owner, relay.ParamOp)

    viewer = Viewer(is_weight)
    for name, pattern in backend.patterns.items():
        for op in reversed([op for block in blocks_in(graph.body.block) for op in block.ops]):
            if op.parent is None or not isinstance(op, relay.RelayOp) or is_weight(op.result):
                continue
            with blaming(backend, f"test its pattern '{name}'", [op]):
                matched = match_at(op, name, pattern, viewer)
            if matched is not None:
                matched.mark()
                outliner.outline(backend.name, matched.ops, graph)
                count += 1
    return count


def _placements(module: ModuleOp) -> list[Placement]:
    """A row for each match, and for each layer that is left."""
    external = {f.sym_name.data: f for f in functions(module) if is_external(f)}
    rows, weight_only = list[Placement](), WeightOnly()
    for op in (op for graph in public_functions(module) for op in graph.walk()):
        if isinstance(op, relay.CallOp) and (kernel := external.get(op.callee.string_value())):
            backend = string_attribute(kernel, BACKEND) or ""
            for pattern, ops, _ in matches_in(kernel):
                names = node_names(fused(inner.location for inner in ops))
                first, *others = names or [f"({pattern} {len(rows)})"]
                why = f"pattern {pattern}" + f", with {', '.join(others)}" * bool(others)
                kinds = "+".join(inner.name.removeprefix("relay.") for inner in ops)
                rows.append(Placement(first, kinds, backend, why))
        elif isinstance(op, relay.RelayOp) and op.FUSION is relay.FusionKind.ANCHOR:
            if op.result not in weight_only:
                kind = op.name.removeprefix("relay.")
                first, *_ = node_names(op.location) or [f"({kind} {len(rows)})"]
                fixed = all(map(is_fixed, (*op.operands, op.result)))
                why = "no pattern matches it" if fixed else "its shape is empty, or not fixed"
                rows.append(Placement(first, kind, "cpu", why))
    return rows


@dataclass(frozen=True)
class MatchPatternsPass(ModulePass):
    """Make an external kernel of each match of these back ends' patterns."""

    name = "relay-match-patterns"
    backends: tuple[str, ...] = ()
    """Their names. Earlier ones choose first."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if not self.backends:
            raise StepwellError(f"{self.name} needs a back end: {self.name}{{backends=NAME}}")
        if target_of(op).vta is not None:
            raise TargetError(f"back end '{self.backends[0]}' runs beside a CPU, not beside VTA")
        offered, outliner = names_attribute(op, BACKENDS) or [], ExternalOutliner(op)
        for graph in (graphs := public_functions(op)):
            erase_unused(graph.body.block)  # or a dead op would seem to need a match's values
        for backend in map(find_backend, self.backends):
            taken = sum(_take(backend, graph, outliner) for graph in graphs)
            if backend.name not in offered:
                offered.append(backend.name)
                if not taken:
                    message = f"back end '{backend.name}' takes no layer of this model"
                    warnings.warn(message, StepwellWarning, stacklevel=2)
        set_names_attribute(op, BACKENDS, offered)
        set_layers(op, _placements(op))
