"""Loops."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from stepwell._callers import at_caller
from stepwell._relay_expr import (
    UNPLACED,
    Expr,
    Tuple,
    Var,
    assembled,
    deferrable,
    expression,
    flattened,
    tensor,
    values_of,
    variables_in,
)
from stepwell._relay_function import Function
from stepwell._relay_graph import Carried, Loop, Substitution, as_sizes, new_symbols, symbols_in
from stepwell._relay_rewriting import substituted
from stepwell.dialects import relay
from stepwell.dialects.relay.control import COUNT
from stepwell.relay._control import condition_of
from stepwell.support.errors import IRError
from stepwell.support.index import variable

__all__ = ["while_loop"]


@deferrable
def _loop(state: list[Var], cond: Expr, following: Any) -> Expr:
    with at_caller("while_loop"):
        if not isinstance(following := expression(following), Tuple):
            following = Tuple([following])
        if len(following) != len(state):
            raise IRError(f"it has {len(state)} variable(s), but the body gives {len(following)}")
        condition, again = condition_of(cond), substituted(cond, state, following.fields)
        types = [tensor(part).type for part in flattened(Tuple(state))]
        sizes = relay.bind_symbols(types, [value.type for value in values_of(following)])
        changing = [symbol for symbol, size in sizes.items() if size != variable(symbol)]
        others = [used for used in variables_in([cond, following]) if used not in state]
        for symbol in set(changing).intersection(symbols_in(values_of(*others))):
            raise IRError(f"size {symbol} changes, so give that axis a relay.Any() of its own")

        within, after = new_symbols(changing), new_symbols(changing)
        inner = as_sizes(within)
        counter, *carried = Carried(
            [], [COUNT, *(type_.substitute(inner) for type_ in types)], within.values()
        ).results
        substitution = Substitution(dict(zip(values_of(*state), carried, strict=True)), inner)
        yielded = substitution(values_of(again, following))
        operands = [counter, condition, *values_of(*state), *yielded]
        results = [type_.substitute(as_sizes(after)) for type_ in types]
        node = UNPLACED.insert(Loop(operands, results, after.values(), [len(yielded)]))
        return assembled(Tuple(state).checked_type, node.results, [*state, *others])


def while_loop(
    cond: Callable[..., Expr],
    loop_vars: Sequence[Var],
    loop_bodies: Callable[..., Expr | Iterable[Expr]],
) -> Function:
    """A function from the first values of the variables to a tuple of their last.

    While `cond(*variables)` holds, they become `loop_bodies(*variables)`. A size that is a symbol
    in a variable's type may change from pass to pass.
    """
    with at_caller("while_loop"):
        listed = isinstance(loop_vars, list | tuple) and loop_vars
        if not listed or not all(isinstance(given, Var) for given in loop_vars):
            raise IRError("loop_vars must be a list of one or more variables from relay.var")
        state = [Var(given.name_hint, given.checked_type) for given in loop_vars]
    condition, following = cond(*state), loop_bodies(*state)
    listed_results = Tuple(following) if isinstance(following, list | tuple) else following
    return Function(state, _loop(state, condition, listed_results))
