"""Questions about expressions."""

from collections.abc import Callable

from stepwell import _relay_expr
from stepwell._callers import at_caller
from stepwell._relay_expr import Expr, Var, expr_of, expression, post_order, values_of
from stepwell._relay_function import Function

__all__ = ["free_vars", "post_order_visit"]


def free_vars(expr: Expr | Function) -> list[Var]:
    """The variables that nothing binds, in the order of their first use."""
    if isinstance(expr, Function):
        return expr._captured
    with at_caller("free_vars"):
        return _relay_expr.free_vars(expr)


def post_order_visit(expr: Expr | Function, fvisit: Callable[[Expr], object]) -> None:
    """Call `fvisit` once on each tensor, operands first."""
    with at_caller("post_order_visit"):
        body = expr.body if isinstance(expr, Function) else expression(expr)
        values = post_order(values_of(body))
    for value in values:
        fvisit(expr_of(value))
