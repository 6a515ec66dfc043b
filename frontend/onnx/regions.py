"""Building branches and loops, whose results' sizes are known only once their bodies are."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from xdsl.ir import Block

from stepwell.dialects import relay
from stepwell.dialects.relay.builder import Tensor
from stepwell.dialects.relay.control import COUNT, symbols_bound_by
from stepwell.dialects.types import format_shape
from stepwell.frontend.onnx.scope import Scope
from stepwell.support.errors import ModelError
from stepwell.support.index import Index, variable, variables_of


class RankError(ModelError):
    """A result's rank or element type would depend on the run."""


def _bound_in(block: Block) -> set[str]:
    return {symbol for op in block.ops for symbol in symbols_bound_by(op)}


def _require_alike(what: str, first: Tensor, second: Tensor, blocks: Sequence[Block] = ()) -> None:
    if (first.dtype, first.rank) != (second.dtype, second.rank):
        for block in blocks:
            block.drop_all_references()
        listed = " and ".join(f"{t.dtype} {format_shape(t.shape)}" for t in (first, second))
        raise RankError(f"{what} must keep one element type and rank, but is {listed}")


def _results(scope: Scope, op: relay.RegionOp) -> list[Tensor]:
    scope.builder.insert(op).verify_()
    return [Tensor(scope.builder, result) for result in op.results]


def branch(
    scope: Scope, condition: Tensor, arms: Sequence[Callable[[], Sequence[Tensor]]]
) -> list[Tensor]:
    """The results of the first arm if the condition holds, and else those of the second."""
    blocks, given = (Block(), Block()), []
    for arm, block in zip(arms, blocks, strict=True):
        with scope.inside(block):
            given.append(arm())
            scope.builder.insert(relay.YieldOp(*(tensor.value for tensor in given[-1])))
    local, symbols = _bound_in(blocks[0]) | _bound_in(blocks[1]), dict[tuple[Index, ...], str]()

    def merged(*sizes: Index) -> Index:
        if sizes[0] == sizes[1] and local.isdisjoint(variables_of(*sizes)):
            return sizes[0]
        if sizes not in symbols:
            symbols[sizes] = scope.fresh_symbol("size")
        return variable(symbols[sizes])

    if len(given[0]) != len(given[1]):
        raise ModelError(f"its branches give {len(given[0])} and {len(given[1])} outputs")
    types = []
    for position, (first, second) in enumerate(zip(*given, strict=True)):
        _require_alike(f"output {position}", first, second, blocks)
        types.append(first.type.with_shape(map(merged, first.shape, second.shape)))
    op = relay.IfOp(condition.reshape(()).value, blocks, types, list(symbols.values()))
    return _results(scope, op)


class Pass(NamedTuple):
    """What one pass of a loop gives."""

    carried: Sequence[Tensor]
    rows: Sequence[Tensor] = ()
    again: Tensor | None = None


Body: TypeAlias = Callable[[Tensor, Sequence[Tensor]], Pass]
"""From the counter and the carried values."""


def loop(
    scope: Scope,
    limit: Index | None,
    condition: Tensor | None,
    initial: Sequence[Tensor],
    body: Body,
) -> tuple[list[Tensor], list[Tensor]]:
    """The last carried values, and the stacks of rows.

    Sizes are first taken not to change. If one does, it gets a symbol, and the body is redone.
    """
    types, symbols = [tensor.type for tensor in initial], list[str]()
    while True:
        block = Block(arg_types=[COUNT, *types])
        counter, *carried = (Tensor(scope.builder, argument) for argument in block.args)
        try:
            with scope.inside(block):
                counter.value.name_hint, result = "i", body(counter, carried)
        except ModelError:
            # A list that starts empty may be read in a branch that only later passes take.
            if not (empty := _empty_axes(carried)):
                raise
            changes = dict.fromkeys(empty, scope.fresh_symbol("size"))
        else:
            if not (changes := _changes(scope, initial, carried, result.carried, symbols)):
                break
        block.drop_all_references()
        for (position, axis), symbol in changes.items():
            shape = list(types[position].shape)
            shape[axis] = variable(symbol)
            types[position] = types[position].with_shape(shape)
        used = {symbol for type_ in types for symbol in type_.symbols}
        symbols = [s for s in dict.fromkeys([*symbols, *changes.values()]) if s in used]
    conditions = [] if condition is None or result.again is None else [condition, result.again]
    if limit is not None and all(scope.values.known(tensor.value) for tensor in conditions):
        condition, conditions = None, []  # as in a `for`, whose stacks have a known length
    with scope.inside(block):
        tensors = [*conditions[1:], *result.carried, *result.rows]
        scope.builder.insert(relay.YieldOp(*(tensor.value for tensor in tensors)))
    length = limit
    if result.rows and condition is not None:
        symbols.append(scope.fresh_symbol("passes"))
        length = variable(symbols[-1])
    types += [row.type.with_shape([length or 0, *row.shape]) for row in result.rows]
    values = [tensor.value for tensor in initial]
    op = relay.LoopOp(
        limit, None if condition is None else condition.value, values, block, types, symbols
    )
    results = _results(scope, op)
    return results[: len(initial)], results[len(initial) :]


def _empty_axes(tensors: Sequence[Tensor]) -> list[tuple[int, int]]:
    return [
        (k, axis) for k, x in enumerate(tensors) for axis in range(x.rank) if x.shape[axis] == 0
    ]


def _changes(
    scope: Scope,
    initial: Sequence[Tensor],
    carried: Sequence[Tensor],
    following: Sequence[Tensor],
    symbols: Sequence[str],
) -> dict[tuple[int, int], str]:
    """A new symbol for each size that needs one. Sizes that start and grow alike share it."""
    changes, names, growth = {}, dict[tuple[Index, ...], str](), dict[Index, Index]()
    for position, (start, old, new) in enumerate(zip(initial, carried, following, strict=True)):
        _require_alike(f"carried value {position}", old, new)
        for axis, sizes in enumerate(zip(start.shape, old.shape, new.shape, strict=True)):
            _, before, after = sizes
            is_bound = any(before == variable(symbol) for symbol in symbols)
            if after != (growth.setdefault(before, after) if is_bound else before):
                if sizes not in names:
                    names[sizes] = scope.fresh_symbol("size")
                changes[position, axis] = names[sizes]
    return changes
