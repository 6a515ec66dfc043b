"""The graph behind Relay expressions: ops that are in no block, joined only by their operands.

So that a graph can grow in any order, its branches and loops have no regions. They are nodes, which
take what their regions would yield as operands. `_relay_placement` turns them into the dialect's.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from xdsl.ir import Attribute, Block, Operation, SSAValue

from stepwell._relay_types import unique_name
from stepwell.dialects import relay
from stepwell.dialects.relay.calls import substitute_in
from stepwell.dialects.settings import substituted_properties
from stepwell.support.index import Index, substitute, variable, variables_of

Owner: TypeAlias = Operation | Block
"""A block owns a leaf: a variable, a constant or a weight."""


class BoundSymbol(str):
    """A size that a branch or a loop decides. Whatever mentions it depends on that node."""

    binder: SSAValue


def new_symbols(keys: Iterable[Any]) -> dict[Any, BoundSymbol]:
    return {key: BoundSymbol(unique_name("size")) for key in keys}


def as_sizes(symbols: Mapping[str, str]) -> dict[str, Index]:
    return {old: variable(new) for old, new in symbols.items()}


class Graph(NamedTuple):
    parameters: Sequence[SSAValue]
    results: Sequence[SSAValue]


class Callee:
    """A function that is not inlined. Its graph is asked for late, so it may call itself."""

    def __init__(self, name: str, load: Callable[[], Graph]) -> None:
        self.name, self._load = name, load

    @functools.cached_property
    def graph(self) -> Graph:
        return self._load()


class Node(Operation):
    """Its last operands are what its regions yield, as many as `yields` says for each."""

    def __init__(
        self,
        operands: Sequence[SSAValue],
        types: Sequence[Attribute],
        binds: Iterable[BoundSymbol] = (),
        yields: Sequence[int] = (),
        limit: Index | None = None,
        callee: Callee | None = None,
    ) -> None:
        super().__init__(operands=operands, result_types=types)
        self.binds, self.yields, self.limit, self.callee = list(binds), yields, limit, callee
        for symbol in self.binds:
            symbol.binder = self.results[0]

    @property
    def yielded(self) -> list[Sequence[SSAValue]]:
        operands, parts = list(self.operands), list[Sequence[SSAValue]]()
        for count in reversed(self.yields):
            parts.append(operands[len(operands) - count :])
            del operands[len(operands) - count :]
        return parts[::-1]


class Branch(Node):
    """Takes the condition, anything that must be computed before it, and its branches' results."""

    name = "relay.if"


class Carried(Node):
    """Gives one loop's counter and carried values, and binds their sizes within a pass."""

    name = "relay.carried"


class Loop(Node):
    """Takes its counter, the operands of `relay.loop`, and then what `Branch` does.

    Its first symbols are the last values of those that its `Carried` binds.
    """

    name = "relay.loop"

    @property
    def carried(self) -> Carried:
        assert isinstance(self.operands[0].owner, Carried)
        return self.operands[0].owner

    @property
    def has_condition(self) -> bool:
        return self.yields[0] > len(self.results)


class Invoke(Node):
    name = "relay.call"


class Closure(Node):
    name = "relay.closure"


def _symbols_of(op: Operation) -> list[str]:
    if isinstance(op, relay.RelayOp):
        return op.symbols
    sizes = [n for type_ in op.result_types for n in _sizes_in(type_)]
    return variables_of(*sizes, getattr(op, "limit", None) or 0)


def _sizes_in(type_: Any) -> Sequence[Index]:
    if isinstance(type_, relay.TensorType):
        return type_.shape
    return [size for inner in (*type_.inputs, *type_.outputs) for size in _sizes_in(inner)]


def symbols_in(values: Iterable[SSAValue]) -> list[str]:
    return variables_of(*(size for value in values for size in _sizes_in(value.type)))


def binders(symbols: Iterable[str]) -> list[SSAValue]:
    return [symbol.binder for symbol in symbols if isinstance(symbol, BoundSymbol)]


def dependencies(owner: Owner) -> list[SSAValue]:
    """Whatever binds its sizes, and then its operands."""
    if isinstance(owner, Block):
        return []
    return [*(b for b in binders(_symbols_of(owner)) if b.owner is not owner), *owner.operands]


def post_order(roots: Iterable[SSAValue], known: Container[SSAValue] = ()) -> list[SSAValue]:
    """Operands before their users, from left to right, and none that is `known` or behind one."""
    order, seen = [], set[SSAValue]()
    pending = [(root, False) for root in reversed(list(roots))]
    while pending:
        value, expanded = pending.pop()
        if expanded:
            order.append(value)
        elif value not in seen and value not in known:
            seen.add(value)
            pending.append((value, True))
            pending += [(operand, False) for operand in reversed(dependencies(value.owner))]
    return order


def values_within(graph: Graph) -> list[SSAValue]:
    """Those that it computes or holds, in order. Its parameters bring their sizes with them."""
    return post_order(graph.results, {*graph.parameters, *binders(symbols_in(graph.parameters))})


def graphs_from(root: Graph) -> Iterator[tuple[Callee | None, list[SSAValue]]]:
    """The values within this graph, and within each function that it leads to."""
    callees: list[Callee | None] = [None]
    for callee in callees:
        yield callee, (values := values_within(callee.graph if callee else root))
        named = (v.owner.callee for v in values if isinstance(v.owner, Invoke | Closure))
        callees += [new for new in dict.fromkeys(named) if new not in callees]


def copy_op(op: Operation, operands: Sequence[SSAValue], sizes: dict[str, Index]) -> Operation:
    """A node's copy binds new symbols, which are added to `sizes`."""
    renamed = new_symbols(op.binds if isinstance(op, Node) else ())
    sizes |= as_sizes(renamed)
    types = [substitute_in(t, sizes) for t in op.result_types] if sizes else op.result_types
    copy: Operation
    if isinstance(op, Node):
        limit = None if op.limit is None else substitute(op.limit, sizes)
        copy = type(op)(operands, types, renamed.values(), op.yields, limit, op.callee)
    else:
        copy = op.create(
            operands=operands,
            result_types=types,
            properties=substituted_properties(op, sizes),
            attributes=op.attributes.copy(),
        )
    copy.location = op.location
    for old, new in zip(op.results, copy.results, strict=True):
        new.name_hint = old.name_hint
    return copy


class Substitution:
    """Copies the part of a graph that depends on the values and sizes that are replaced."""

    def __init__(
        self, values: Mapping[SSAValue, SSAValue], sizes: Mapping[str, Index] = {}
    ) -> None:
        self.values, self._sizes = dict(values), dict(sizes)
        """`values` comes to hold every value met."""

    def __call__(self, roots: Sequence[SSAValue]) -> list[SSAValue]:
        owners = list(dict.fromkeys(value.owner for value in post_order(roots, self.values)))
        changed = self._changed([owner for owner in owners if isinstance(owner, Operation)])
        for owner in owners:
            old = owner.args if isinstance(owner, Block) else owner.results
            new: Sequence[SSAValue] = old
            if isinstance(owner, Operation) and owner in changed:
                new = self._finish(copy_op(owner, self._of(owner.operands), self._sizes))
            self.values.update(zip(old, new, strict=True))
        return self._of(roots)

    def _of(self, values: Iterable[SSAValue]) -> list[SSAValue]:
        return [self.values[value] for value in values]

    def _changed(self, ops: Sequence[Operation]) -> set[Operation]:
        changed = set[Operation]()
        while True:
            for op in ops:
                inputs = dependencies(op)
                moved = any(v.owner in changed or self.values.get(v, v) is not v for v in inputs)
                if moved or self._must_copy(op):
                    changed.add(op)
            # Two loops may not share what they carry.
            if (shared := {op.carried for op in changed if isinstance(op, Loop)}) <= changed:
                return changed
            changed |= shared

    def _must_copy(self, op: Operation) -> bool:
        return bool(self._sizes) and not self._sizes.keys().isdisjoint(_symbols_of(op))

    def _finish(self, copy: Operation) -> Sequence[SSAValue]:
        return copy.results


class _Rewrite(Substitution):
    def __init__(
        self,
        values: Mapping[SSAValue, SSAValue],
        rule: Callable[[SSAValue], SSAValue],
        rewritten: Callable[[Callee], Callee],
    ) -> None:
        super().__init__(values)
        self._rule, self._rewritten = rule, rewritten

    def _must_copy(self, op: Operation) -> bool:
        return bool(op.operands) or isinstance(op, Invoke | Closure)

    def _finish(self, copy: Operation) -> Sequence[SSAValue]:
        if isinstance(copy, Node) and copy.callee is not None:
            copy.callee = self._rewritten(copy.callee)
        return [self._rule(copy.result)] if isinstance(copy, relay.RelayOp) else copy.results


def rewritten(
    roots: Sequence[SSAValue],
    replacements: Mapping[SSAValue, SSAValue],
    rule: Callable[[SSAValue], SSAValue],
) -> list[SSAValue]:
    """Replace leaves and apply `rule` to each op, here and in the functions that are called."""

    @functools.cache
    def of_callee(callee: Callee) -> Callee:
        def load() -> Graph:
            parameters, results = callee.graph
            outer = {old: new for old, new in replacements.items() if old not in parameters}
            return Graph(parameters, _Rewrite(outer, rule, of_callee)(results))

        return Callee(callee.name, load)

    results = _Rewrite(replacements, rule, of_callee)(roots)
    list(graphs_from(Graph([], results)))  # the rule must have seen them all by the end
    return results
