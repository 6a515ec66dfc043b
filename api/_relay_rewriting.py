"""Copies of Relay expressions with parts replaced."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from xdsl.ir import SSAValue

from stepwell._relay_expr import (
    Call,
    Expr,
    Var,
    arguments_for,
    assembled,
    expression,
    values_of,
    variables_in,
)
from stepwell._relay_graph import Substitution, rewritten, symbols_in


def rebuilt(
    expr: Expr,
    replacements: Mapping[SSAValue, SSAValue],
    rule: Callable[[Call], SSAValue] = lambda call: call._value,
) -> Expr:
    """A copy with values replaced, and with `rule` applied to each op, operands first."""
    values = rewritten(values_of(expr), replacements, lambda value: rule(Call(value)))
    return assembled(expr.checked_type, values)


def substituted(expr: Any, variables: Sequence[Var], given: Sequence[Any]) -> Expr:
    for variable, argument in zip(variables, given, strict=False):
        if not variable._is_typed():
            variable._declare(expression(argument).checked_type)
    others = [variable for variable in variables_in([expr]) if variable not in variables]
    values, sizes = arguments_for(
        [variable.checked_type for variable in variables],
        given,
        rigid=symbols_in(values_of(*others)),
        names=[variable.name_hint for variable in variables],
    )
    substitution = Substitution(dict(zip(values_of(*variables), values, strict=True)), sizes)
    return assembled(expr.checked_type, substitution(values_of(expr)), [*given, *others])
