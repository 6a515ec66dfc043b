"""Giving each op of an expression's graph its place in a block.

An op goes in the innermost region that holds all its uses, and then out of the loops that it does
not depend on. What may fail or never end is instead repeated in each branch that needs it.
"""

from __future__ import annotations

import enum
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence

from xdsl.dialects import func
from xdsl.ir import Block, Operation, SSAValue

from stepwell._relay_graph import (
    Branch,
    Callee,
    Carried,
    Closure,
    Graph,
    Invoke,
    Loop,
    Node,
    Owner,
    as_sizes,
    copy_op,
    dependencies,
)
from stepwell.dialects import relay
from stepwell.dialects.relay.calls import substitute_in
from stepwell.support.errors import IRError
from stepwell.support.index import substitute
from stepwell.support.limits import MAX_REGION_NESTING


class _Risk(enum.Enum):
    CALLS = enum.auto()
    """Or checks an index. A loop that makes no pass must not do this."""
    REPEATS = enum.auto()
    """While a condition holds."""


class _Scope:
    def __init__(self, parent: _Scope | None = None, carried: Carried | None = None) -> None:
        self.outer: tuple[_Scope, ...] = (*parent.outer, parent) if parent else ()
        self.carried = carried
        self.other_branch: _Scope | None = None
        self.members: list[tuple[Owner, list[_Scope]]] = []
        """Last first, each with the scopes of its regions."""
        if len(self.outer) > MAX_REGION_NESTING:
            raise IRError(f"branches and loops are nested more than {MAX_REGION_NESTING} deep")


def _traits(owners: Sequence[Owner]) -> dict[Owner, frozenset[Hashable]]:
    """For each op, the risks in computing it, and the `Carried` of the loops that it varies in."""
    traits: dict[Owner, frozenset[Hashable]] = defaultdict(frozenset)
    for owner in owners:
        found = {trait for value in dependencies(owner) for trait in traits[value.owner]}
        if isinstance(owner, Carried):
            found.add(owner)
        elif isinstance(owner, Loop):
            found = found - {owner.carried} | ({_Risk.REPEATS} if owner.has_condition else set())
        elif isinstance(owner, Invoke | relay.ApplyOp) or getattr(owner, "checked", None):
            found.add(_Risk.CALLS)
        traits[owner] = frozenset(found)
    return traits


def _wherever_needed(users: Iterable[_Scope]) -> list[_Scope]:
    for scope in (scopes := list(users)):
        if scope.other_branch in scopes and scope.outer[-1] not in scopes:
            scopes.append(scope.outer[-1])
    return scopes


def _around_all(users: Iterable[_Scope], traits: frozenset[Hashable]) -> list[_Scope]:
    """One scope, or if a loop that it varies in is repeated, one for each copy of that."""
    paths = defaultdict(list)
    for scope in users:
        path = (*scope.outer, scope)
        paths[next((s for s in reversed(path) if s.carried in traits), None)].append(path)
    return [
        [level[0] for level in zip(*group, strict=False) if len(set(level)) == 1][-1]
        for group in paths.values()
    ]


def _homes(users: Iterable[_Scope], traits: frozenset[Hashable]) -> list[_Scope]:
    scopes = _around_all(users, traits) if traits.isdisjoint(_Risk) else _wherever_needed(users)
    homes: dict[_Scope, None] = {}
    for scope in scopes:
        while scope.carried and traits.isdisjoint({scope.carried, _Risk.CALLS}):
            scope = scope.outer[-1]
        homes[scope] = None
    return [scope for scope in homes if homes.keys().isdisjoint(scope.outer)]


def _regions_of(owner: Owner, scope: _Scope) -> list[_Scope]:
    if isinstance(owner, Branch):
        first, second = _Scope(scope), _Scope(scope)
        first.other_branch, second.other_branch = second, first
        return [first, second]
    return [_Scope(scope, owner.carried)] if isinstance(owner, Loop) else []


def _scopes(owners: Sequence[Owner], results: Sequence[SSAValue]) -> _Scope:
    root, traits = _Scope(), _traits(owners)
    users: dict[Owner, dict[_Scope, None]] = defaultdict(dict)

    def use(values: Iterable[SSAValue], scope: _Scope) -> None:
        for value in values:
            users[value.owner][scope] = None

    use(results, root)
    for owner in reversed(owners):
        for scope in () if isinstance(owner, Carried) else _homes(users[owner], traits[owner]):
            scope.members.append((owner, regions := _regions_of(owner, scope)))
            inputs, yielded = dependencies(owner), owner.yielded if isinstance(owner, Node) else []
            use(inputs[: len(inputs) - sum(map(len, yielded))], scope)
            for values, region in zip(yielded, regions, strict=True):
                use(values, region)
    return root


class _Writer:
    def __init__(
        self,
        owners: Sequence[Owner],
        leaf: Callable[[SSAValue], Operation],
        names: Mapping[Callee, str],
    ) -> None:
        self.copies: dict[SSAValue, SSAValue] = {}
        self._leaf, self._names = leaf, names
        # Plain strings, which keep no graph alive. A loop's size has one name, inside and after.
        symbols: dict[str, str] = {}
        for node in (owner for owner in owners if isinstance(owner, Branch | Loop)):
            inner = node.carried.binds if isinstance(node, Loop) else ()
            for old, new in (*zip(inner, node.binds, strict=False), *((s, s) for s in node.binds)):
                symbols[old] = "".join(new)
        self._symbols, self._sizes = symbols, as_sizes(symbols)

    def of(self, values: Iterable[SSAValue]) -> list[SSAValue]:
        return [self.copies[value] for value in values]

    def write(self, scope: _Scope, block: Block) -> None:
        for owner, regions in reversed(scope.members):
            if isinstance(owner, Block):
                op = self._leaf(owner.args[0])
            elif isinstance(owner, Node):
                op = self._dialect_op(owner, regions)
                op.location = owner.location
            else:
                op = copy_op(owner, self.of(owner.operands), self._sizes)
            block.add_op(op)
            old = owner.args if isinstance(owner, Block) else owner.results
            self.copies.update(zip(old, op.results, strict=True))

    def _region(self, scope: _Scope, yielded: Sequence[SSAValue]) -> Block:
        given = scope.carried.results if scope.carried else ()
        block = Block(arg_types=[substitute_in(value.type, self._sizes) for value in given])
        self.copies.update(zip(given, block.args, strict=True))
        self.write(scope, block)
        block.add_op(relay.YieldOp(*self.of(yielded)))
        return block

    def _dialect_op(self, node: Node, regions: Sequence[_Scope]) -> Operation:
        types = [substitute_in(type_, self._sizes) for type_ in node.result_types]
        if node.callee is not None:
            name, operands = self._names[node.callee], self.of(node.operands)
            if isinstance(node, Closure):
                return relay.ClosureOp(name, operands, *types)
            return relay.CallOp(name, operands, types)
        blocks = list(map(self._region, regions, node.yielded))
        binds = [self._symbols[symbol] for symbol in node.binds]
        if not isinstance(node, Loop):
            return relay.IfOp(self.copies[node.operands[0]], blocks, types, binds)
        initial = self.of(node.operands[1 : len(node.carried.results) + node.has_condition])
        condition = initial.pop(0) if node.has_condition else None
        limit = None if node.limit is None else substitute(node.limit, self._sizes)
        return relay.LoopOp(limit, condition, initial, blocks[0], types, binds)


def placed(
    graph: Graph,
    values: Sequence[SSAValue],
    leaf: Callable[[SSAValue], Operation],
    names: Mapping[Callee, str],
) -> Block:
    """The body of a function. `values` are those within the graph; `leaf` makes a leaf's op."""
    owners = list(dict.fromkeys(value.owner for value in values))
    block = Block(arg_types=[parameter.type for parameter in graph.parameters])
    writer = _Writer(owners, leaf, names)
    writer.copies.update(zip(graph.parameters, block.args, strict=True))
    writer.write(_scopes(owners, graph.results), block)
    block.add_op(func.ReturnOp(*writer.of(graph.results)))
    return block
