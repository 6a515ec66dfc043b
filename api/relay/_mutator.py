"""Replacing the leaves of an expression."""

from typing import Any

from xdsl.ir import Block

from stepwell._callers import at_caller
from stepwell._relay_expr import Constant, Expr, Var, expr_of, expression, values_of
from stepwell._relay_function import Function
from stepwell._relay_graph import Graph, graphs_from
from stepwell._relay_rewriting import rebuilt
from stepwell.support.errors import IRError


class ExprMutator:
    """Override `visit_constant` or `visit_var`, and call `visit`. For ops, see `extend.rewrite`."""

    def __init_subclass__(cls) -> None:
        with at_caller(cls.__name__):
            for name in vars(cls):
                if name.startswith("visit_") and not hasattr(ExprMutator, name):
                    raise IRError(f"{name} would never be called; replace ops with extend.rewrite")

    def visit_constant(self, const: Constant) -> Expr:
        return const

    def visit_var(self, var: Var) -> Expr:
        return var

    def visit(self, expr: Any) -> Any:
        """A copy of an expression or a function, with each leaf visited once."""
        if isinstance(expr, Function):
            return expr._with_body(self.visit(expr.body))
        body, replacements = expression(expr), {}
        graphs = graphs_from(Graph([], values_of(body)))
        for value in dict.fromkeys(value for _, values in graphs for value in values):
            leaf = expr_of(value) if isinstance(value.owner, Block) else None
            if isinstance(leaf, Constant | Var):
                new = self.visit_var(leaf) if isinstance(leaf, Var) else self.visit_constant(leaf)
                with at_caller(type(self).__name__):
                    if not isinstance(new, Expr) or new.checked_type != leaf.checked_type:
                        raise IRError(f"a leaf of {leaf.checked_type} must keep its type")
                replacements[value] = new._value
        return rebuilt(body, replacements)
