"""Differentiating a function or a module."""

from collections.abc import Sequence
from typing import Any

from stepwell._callers import at_caller
from stepwell._ir_module import IRModule
from stepwell._relay_expr import Var, flattened
from stepwell._relay_function import Function, GlobalVar, nested
from stepwell._relay_types import Nesting, nesting_of
from stepwell.dialects.module import ENTRY, entry_of, input_names
from stepwell.passes.relay.gradient import GradientPass
from stepwell.support.errors import IRError
from stepwell.transform import from_xdsl


def _differentiated(mod: IRModule, chosen: Sequence[list[str]], nesting: list[Nesting]) -> IRModule:
    count = len(entry_of(mod._module).function_type.outputs)
    result = from_xdsl(GradientPass(tuple(name for names in chosen for name in names)))(mod)
    result._nesting = [nested([1] * count, mod._nesting, list), nesting]
    return result


def gradient(
    expr: Function | GlobalVar | IRModule,
    mod: IRModule | None = None,
    mode: str = "higher_order",
    *,
    wrt: Sequence[Var | str] | None = None,
) -> Any:
    """A function, or for a module a module, that gives `(value, (gradient, ...))`.

    These are the gradients of the sum of all the value's floats, for every parameter or for those
    in `wrt`. That may also name weights, which become parameters after the others.
    """
    with at_caller("gradient"):
        if mode not in ("first_order", "higher_order"):
            raise IRError(f"mode must be 'first_order' or 'higher_order', not {mode!r}")
        if isinstance(expr, GlobalVar):
            expr = expr._definition() if mod is None else mod[expr]
        if not isinstance(expr, Function | IRModule):
            raise IRError(f"takes a Function or an IRModule, not a {type(expr).__name__}")
        if wrt is not None and (not isinstance(wrt, list | tuple) or not wrt):
            raise IRError(f"wrt must be a list of one or more variables or names, not {wrt!r}")
        if isinstance(expr, IRModule):
            given = input_names(entry_of(expr._module)) if wrt is None else wrt
            chosen = [[name.name_hint if isinstance(name, Var) else str(name)] for name in given]
            return _differentiated(expr, chosen, [1] * len(chosen))
        return _of_function(expr, expr.params if wrt is None else wrt)


def _of_function(function: Function, wrt: Sequence[Var | str]) -> Function:
    mod, params = IRModule.from_expr(function), function.params
    parts = [part for param in params for part in flattened(param)]
    names = dict(zip(parts, input_names(entry_of(mod._module)), strict=True))
    chosen, nesting = list[list[str]](), list[Nesting]()
    for given in wrt:
        if isinstance(given, Var) and given not in params:
            raise IRError(f"'{given.name_hint}' is not among the parameters")
        param = next((p for p in params if given in (p, p.name_hint)), None)
        chosen.append([str(given)] if param is None else [names[part] for part in flattened(param)])
        nesting.append(1 if param is None else nesting_of(param.checked_type))
    if not chosen:
        raise IRError("the function has no parameters; name weights in wrt")
    flat = _differentiated(mod, chosen, nesting)[ENTRY]
    weights = flat.params[len(parts) :]
    return Function([*params, *weights], flat(*parts, *weights))
