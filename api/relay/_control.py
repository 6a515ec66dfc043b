"""Bindings and branches."""

import contextlib
from typing import Any

from xdsl.ir import SSAValue

from stepwell._callers import at_caller
from stepwell._relay_expr import (
    UNPLACED,
    Deferred,
    Expr,
    UnsettledError,
    Var,
    assembled,
    deferrable,
    expression,
    flattened,
    free_vars,
    tensor,
    values_of,
)
from stepwell._relay_function import Function
from stepwell._relay_graph import Branch, Substitution, new_symbols
from stepwell._relay_rewriting import substituted
from stepwell._relay_types import ir_types, nesting_of, spelt
from stepwell.dialects.relay.control import CONDITION
from stepwell.support.errors import IRError
from stepwell.support.index import variable


def condition_of(cond: Any) -> SSAValue:
    if (condition := tensor(cond)).type != CONDITION:
        raise IRError(f"the condition must be {CONDITION}, not {condition.type}")
    return condition.value


@deferrable
def _branch(cond: Any, *branches: Any) -> Expr:
    with at_caller("relay.If"):
        condition = condition_of(cond)
        first, second = (list(map(tensor, flattened(branch))) for branch in branches)
        types = [branch.checked_type for branch in branches]
        mismatch = IRError(f"one branch gives {spelt(types[0])}, and the other {spelt(types[1])}")
        kinds = [[(x.dtype, x.rank) for x in side] for side in (first, second)]
        if nesting_of(types[0]) != nesting_of(types[1]) or kinds[0] != kinds[1]:
            raise mismatch
        shapes = [[*zip(a.shape, b.shape, strict=True)] for a, b in zip(first, second, strict=True)]
        bound = new_symbols(pair for shape in shapes for pair in shape if pair[0] != pair[1])
        if any(isinstance(a, int) and isinstance(b, int) for a, b in bound):
            raise mismatch
        results = [
            x.type.with_shape(variable(bound[pair]) if pair in bound else pair[0] for pair in shape)
            for x, shape in zip(first, shapes, strict=True)
        ]
        operands = [condition, *values_of(*branches)]
        node = UNPLACED.insert(Branch(operands, results, bound.values(), [len(first)] * 2))
        return assembled(types[0], node.results, [cond, *branches])


def If(cond: Expr, true_branch: Expr, false_branch: Expr) -> Expr:
    """One of two values. What only one branch needs is computed only if that branch is taken."""
    if isinstance(result := _branch(cond, true_branch, false_branch), Deferred):
        result._alike = (true_branch, false_branch)
    return result


class Let(Deferred):
    """`body`, with `value` in place of `variable`. The value is still computed only once.

    A function may call itself through the variable.
    """

    def __init__(self, variable: Var, value: Any, body: Any) -> None:
        super().__init__(self._bind)
        self.var, self.value, self.body, self._alike = variable, value, body, (body,)
        with at_caller("relay.Let"), contextlib.suppress(UnsettledError):
            if not isinstance(variable, Var):
                raise IRError(f"only a relay.var can be bound, not a {type(variable).__name__}")
            if not isinstance(body, Deferred):
                expression(body)
            if not self._keeps_types():
                self._settled()

    def _keeps_types(self) -> bool:
        if not isinstance(self.value, Expr) or not self.var._is_typed():
            return False
        own, given = self.var.checked_type, self.value.checked_type
        return ir_types(own) == ir_types(given) and nesting_of(own) == nesting_of(given)

    def _bind(self) -> Expr:
        with at_caller("relay.Let"):
            if self._keeps_types():
                return self._bind_chain()
            value = self.value
            if not self.var._is_typed():
                is_function = isinstance(value, Function)
                self.var._declare((value if is_function else expression(value)).checked_type)
            if isinstance(value, Function) and self.var in value._captured:
                value = value._closure(itself=self.var)
            return substituted(expression(self.body), [self.var], [value])

    def _bind_chain(self) -> Expr:
        """Along with the Lets that begin its body, since one at a time would take square time."""
        bindings: dict[SSAValue, SSAValue] = {}
        substitution, bound, free, rest = Substitution({}), set[Var](), list[Var](), self
        while isinstance(rest, Let) and rest._outcome is None and rest._keeps_types():
            free += (used for used in free_vars(rest.value) if used not in bound)
            new = dict(zip(values_of(rest.var), substitution(values_of(rest.value)), strict=True))
            bindings |= new
            if new.keys().isdisjoint(substitution.values.keys()):
                substitution.values |= new
            else:  # the variable meant something else in what has been copied
                substitution = Substitution(bindings)
            bound.add(rest.var)
            rest = rest.body
        body = expression(rest)
        free += (used for used in free_vars(body) if used not in bound)
        return assembled(body.checked_type, substitution(values_of(body)), free)
