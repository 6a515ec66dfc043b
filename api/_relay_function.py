"""Relay functions, written by hand or read from a module."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, Self

from xdsl.dialects import func
from xdsl.dialects.builtin import FunctionType, ModuleOp
from xdsl.ir import Attribute

from stepwell._callers import at_caller
from stepwell._relay_expr import (
    UNPLACED,
    Deferred,
    Definition,
    Expr,
    Tuple,
    UnsettledError,
    Var,
    arguments_for,
    assembled,
    const,
    deferrable,
    expr_of,
    expression,
    free_vars,
    lazily,
    to_module,
    values_of,
    waiting_in,
)
from stepwell._relay_graph import Callee, Closure, Graph, Invoke, symbols_in
from stepwell._relay_reading import Reader, obstacle_to_reading, parameters_of
from stepwell._relay_rewriting import substituted
from stepwell._relay_types import (
    FuncType,
    Nesting,
    TupleType,
    Type,
    ir_types,
    nesting_of,
    spelt,
    type_from,
)
from stepwell.dialects import relay
from stepwell.dialects.module import OUTPUTS, entry_of, names_attribute
from stepwell.dialects.relay.calls import substitute_in
from stepwell.dialects.text import print_module
from stepwell.reference import Weights
from stepwell.support.errors import IRError


class Function(Definition):
    """`body` as a function of `params`. Calling it inlines it."""

    def __init__(self, params: Sequence[Var], body: Any, ret_type: Type | None = None) -> None:
        self._output_names: list[str] | None = None
        self._source: ModuleOp | None = None
        with at_caller("relay.Function"):
            if not isinstance(params, list | tuple) or not all(isinstance(p, Var) for p in params):
                raise IRError("params must be a list of variables from relay.var")
            if len(set(params)) < len(params):
                raise IRError("a variable is among the parameters twice")
            self._params, self._declared = list(params), ret_type
            written = lazily(body)
            self._body = written if ret_type is None else deferrable(self._checked)(written)

    def _checked(self, body: Expr) -> Expr:
        if self._declared is not None:
            with at_caller("relay.Function"):
                declared, found = ir_types(self._declared), [v.type for v in values_of(body)]
                # A symbol that no input has, such as a new relay.Any(), stands for any size.
                given = symbols_in(values_of(*(p for p in self._params if p._is_typed())))
                sizes = relay.bind_symbols(declared, found)
                sizes = {symbol: size for symbol, size in sizes.items() if symbol not in given}
                alike = nesting_of(self._declared) == nesting_of(body.checked_type)
                if not alike or [substitute_in(type_, sizes) for type_ in declared] != found:
                    raise IRError(
                        f"the body gives {spelt(body.checked_type)}, not {spelt(self._declared)}"
                    )
        return body

    @property
    def params(self) -> list[Var]:
        return list(self._params)

    @property
    def body(self) -> Expr:
        return expression(self._body)

    @property
    def ret_type(self) -> Type:
        """A body that waits for this function has the declared type, or that of its base case."""
        for expr in (alike := [self._body]):
            if not list(waiting_in([expr])):
                return expr.checked_type
            if self._declared is not None:
                return self._declared
            alike += expr._alike if isinstance(expr, Deferred) else ()
        return self.body.checked_type

    @property
    def checked_type(self) -> FuncType:
        return FuncType([param.checked_type for param in self.params], self.ret_type)

    @property
    def _nesting(self) -> Nesting:
        return nesting_of(self.ret_type)

    @property
    def _captured(self) -> list[Var]:
        return [variable for variable in free_vars(self.body) if variable not in self._params]

    def _with_body(self, body: Expr) -> Function:
        """For a body that computes the same results."""
        function = Function(self.params, body)
        function._output_names = self._output_names
        return function

    def _closure(self, type_: Attribute | None = None, itself: Var | None = None) -> Expr:
        """In the body, the variable `itself` stands for this closure."""
        captured = [variable for variable in self._captured if variable is not itself]

        def load() -> Graph:
            body = self.body if itself is None else substituted(self.body, [itself], [closure])
            return Graph(values_of(*captured, *self._params), values_of(body))

        callee = Callee("lambda" if itself is None else itself.name_hint, load)
        closure = _closure_of(callee, captured, self.checked_type, type_)
        return closure

    @deferrable
    def __call__(self, *args: Any) -> Expr:
        with at_caller("call"):
            return substituted(self.body, self._params, args)

    def astext(self, show_meta_data: bool = False) -> str:
        """The IR, with the kernels that it calls if it was read from a fused module."""
        with at_caller("relay.Function"):
            return print_module(self._source or to_module(self.params, self.body)[0])

    __str__ = astext


def _closure_of(
    callee: Callee, captured: Sequence[Var], signature: FuncType, wanted: Attribute | None
) -> Expr:
    (type_,), values = ir_types(signature), values_of(*captured)
    if isinstance(type_, FunctionType) and isinstance(wanted, FunctionType):
        formals = [*(value.type for value in values), *type_.inputs]
        actuals = [*(value.type for value in values), *wanted.inputs]
        type_ = substitute_in(type_, relay.bind_symbols(formals, actuals))
    node = UNPLACED.insert(Closure(values, [type_], callee=callee))
    return assembled(signature, node.results, captured)


class GlobalVar(Definition):
    """A function's name, which a module defines: `mod[name] = function`.

    Its calls are inlined, unless one came before its definition, as with any recursion.
    """

    def __init__(self, name_hint: str) -> None:
        self.name_hint, self._called, self._used_early = name_hint, False, False
        self._function: Function | None = None
        self._finding_type = False
        self._callee = Callee(name_hint, self._graph)

    def _define(self, function: Function) -> Self:
        if self._called and function is not self._function:
            raise IRError(
                f"calls of '{self.name_hint}' have been inlined or bound, so it cannot change; "
                "use a new GlobalVar"
            )
        self._function = function
        return self

    def _definition(self) -> Function:
        if self._function is None:
            self._used_early = True
            raise UnsettledError(
                f"'{self.name_hint}' is not defined yet; put this GlobalVar in a module, as in "
                "mod[name] = function, before 'main'",
                lambda: self._function is not None,
            )
        return self._function

    def _signature(self) -> FuncType:
        function = self._definition()
        if self._finding_type:
            raise IRError(f"'{self.name_hint}' is recursive, so give its Function a ret_type")
        try:
            self._finding_type = True
            return function.checked_type
        finally:
            self._finding_type = False

    def _graph(self) -> Graph:
        function = self._definition()
        return Graph(values_of(*function.params), values_of(function.body))

    def _closure(self, type_: Attribute | None = None) -> Expr:
        signature, self._called = self._signature(), True
        return _closure_of(self._callee, [], signature, type_)

    @deferrable
    def __call__(self, *args: Any) -> Expr:
        with at_caller("call"):
            function = self._definition()
            result = self._call(function, args) if self._used_early else function(*args)
        self._called = True
        return result

    def _call(self, function: Function, args: Sequence[Any]) -> Expr:
        formals, result = self._signature()
        names = [param.name_hint for param in function.params]
        values, sizes = arguments_for(formals, args, names=names)
        types = [substitute_in(type_, sizes) for type_ in ir_types(result)]
        node = UNPLACED.insert(Invoke(values, types, callee=self._callee))
        given = symbols_in(values_of(*function.params))
        if not set(symbols_in(node.results)) <= {*given, *symbols_in(values)}:
            raise IRError(
                f"'{self.name_hint}' is recursive, so the sizes of its result {spelt(result)} must "
                "follow from its arguments'; grow a tensor in a while_loop"
            )
        return assembled(result, node.results, args)

    def __repr__(self) -> str:
        return f"GlobalVar({self.name_hint!r})"


def nested(results: Sequence[Any], nesting: Nesting | None, group: Any) -> Any:
    """Flat results in tuples again, each made by `group` from a list."""

    def count(part: Nesting) -> int:
        return sum(map(count, part)) if isinstance(part, list) else 1

    def take(part: Nesting, rest: Iterator[Any]) -> Any:
        return group([take(p, rest) for p in part]) if isinstance(part, list) else next(rest)

    if nesting is None or count(nesting) != len(results):
        return results[0] if len(results) == 1 else group(list(results))
    return take(nesting, iter(results))


def read_function(
    module: ModuleOp, original: func.FuncOp, weights: Weights, nesting: Nesting | None = None
) -> Function:
    params, source = parameters_of(original), module.clone()
    if obstacle := obstacle_to_reading(source):

        def refuse() -> Expr:
            with at_caller("relay.Function"):
                raise IRError(obstacle)

        # It can still be printed, and asked for its parameters and its type.
        function = Function(params, const(0))
        types = list(map(type_from, original.function_type.outputs))
        function._body, function._declared = Deferred(refuse), nested(types, nesting, TupleType)
    else:
        results = Reader(source, weights).results(original, params)
        function = Function(params, nested(list(map(expr_of, results)), nesting, Tuple))
    function._output_names, function._source = names_attribute(original, OUTPUTS), source
    return function


def read_main(module: ModuleOp, weights: Weights, nesting: Nesting | None) -> Function:
    return read_function(module, entry_of(module), weights, nesting)
