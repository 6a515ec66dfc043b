"""The parts of its indices that a kernel would spell out more than once, and where to name them."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from xdsl.ir import Block, BlockArgument, Operation

from stepwell.dialects import tir
from stepwell.dialects.types import lanes_of
from stepwell.lowering.gpu.cuda_indices import comparison
from stepwell.lowering.gpu.cuda_memory import lanes_at_once
from stepwell.support.index import Index, substitute, variables_of
from stepwell.support.index.expr import Expr, Variable, as_atom, of_atom


def _spelled_out(op: tir.IndexedOp) -> Iterator[Index]:
    if isinstance(op, tir.AccessOp) and len(op.indices) == 1:
        lanes = range(0, lanes_of(op.value_type) or 1, lanes_at_once(op))
    else:
        lanes = range(max((lanes_of(type_) or 1 for type_ in op.result_types), default=1))
    for lane in lanes:
        for index in op.indices:
            index = substitute(index, {tir.LANE: lane})
            yield from comparison(index)[::2] if isinstance(op, tir.TestOp) else [index]


def _before_both(first: Operation, later: Operation) -> Operation:
    """The op around `first`, or itself, in the innermost block that also holds `later`."""
    while first.parent is not None and not first.parent.is_ancestor(later):
        parent = first.parent_op()
        assert parent is not None
        first = parent
    return first


def repeated_indices(body: Block) -> dict[Operation, list[Expr]]:
    """Those to define before each op, a part before the whole. None has a constant term."""
    counts, places = Counter[Expr](), dict[Expr, Operation]()

    def visit(index: Index, op: Operation, counted: bool) -> None:
        if isinstance(index, int):
            return
        atom = as_atom(whole := Expr(index.terms))
        if isinstance(atom, Variable):
            return
        for part in atom.operands if atom else map(of_atom, whole.terms):
            visit(part, op, counted and whole not in places)
        counts[whole] += counted
        places[whole] = _before_both(places.get(whole, op), op)

    for op in body.walk():
        if isinstance(op, tir.IndexedOp) and not isinstance(op, tir.PrefetchOp):
            for index in _spelled_out(op):
                visit(index, op, counted=True)
    found = defaultdict(list)
    for index, op in places.items():
        # A number from memory could overflow outside the branch that has tested it.
        if counts[index] > 1 and all(isinstance(v, BlockArgument) for v in variables_of(index)):
            found[op].append(index)
    return found
