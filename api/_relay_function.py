"""Relay functions, written by hand or read from a module."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self, TypeAlias

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, SSAValue

from stepwell._callers import at_caller
from stepwell._relay_expr import (
    Expr,
    TensorType,
    Tuple,
    TupleType,
    Var,
    Weight,
    expr_of,
    expression,
    substituted,
    to_module,
)
from stepwell.dialects import relay
from stepwell.dialects.module import INPUTS, OUTPUTS, entry_of, names_attribute
from stepwell.dialects.text import print_module
from stepwell.reference import Weights
from stepwell.support.errors import IRError

Nesting: TypeAlias = "int | list[Nesting]"
"""How results are grouped in tuples: a list for each tuple, and 1 for each tensor."""


class FuncType(NamedTuple):
    arg_types: list[TensorType | TupleType]
    ret_type: TensorType | TupleType


class Function:
    """`body` as a function of `params`. Calling it inlines it."""

    def __init__(
        self, params: Sequence[Var], body: Expr, ret_type: TensorType | TupleType | None = None
    ) -> None:
        with at_caller("relay.Function"):
            if not isinstance(params, list | tuple) or not all(isinstance(p, Var) for p in params):
                raise IRError("params must be a list of variables from relay.var")
            if len(set(params)) < len(params):
                raise IRError("a variable is among the parameters twice")
            self._params, self._body = list(params), expression(body)
            if ret_type is not None and ret_type != self.ret_type:
                raise IRError(f"the body gives {self.ret_type}, not {ret_type}")
        self._output_names: list[str] | None = None
        self._source: ModuleOp | None = None

    @property
    def params(self) -> list[Var]:
        return list(self._params)

    @property
    def body(self) -> Expr:
        return self._body

    @property
    def ret_type(self) -> TensorType | TupleType:
        return self.body.checked_type

    @property
    def checked_type(self) -> FuncType:
        return FuncType([param.checked_type for param in self.params], self.ret_type)

    @property
    def _nesting(self) -> Nesting:
        return _nesting_of(self.body)

    def _with_body(self, body: Expr) -> Function:
        """For a body that computes the same results."""
        function = Function(self.params, body)
        function._output_names = self._output_names
        return function

    def __call__(self, *args: Expr) -> Expr:
        with at_caller("call"):
            if len(args) != len(self.params):
                raise IRError(f"the function takes {len(self.params)} arguments, not {len(args)}")
            return substituted(self.body, list(zip(self.params, args, strict=True)))

    def astext(self, show_meta_data: bool = False) -> str:
        """The IR, with the kernels that it calls if it was read from a fused module."""
        with at_caller("relay.Function"):
            return print_module(self._source or to_module(self.params, self.body)[0])

    __str__ = astext


class GlobalVar:
    """A function's name. It can be called once a module defines it: `mod[name] = function`."""

    def __init__(self, name_hint: str) -> None:
        self.name_hint, self._called = name_hint, False
        self._function: Function | None = None

    def _define(self, function: Function) -> Self:
        if self._called and function is not self._function:
            raise IRError(
                f"calls of '{self.name_hint}' have been inlined, so it cannot change; "
                "define it before calling it"
            )
        self._function = function
        return self

    def _definition(self) -> Function:
        if self._function is None:
            raise IRError(
                f"'{self.name_hint}' is not defined yet; put it in a module before calling it "
                "(recursion is not supported)"
            )
        return self._function

    def __call__(self, *args: Expr) -> Expr:
        with at_caller("call"):
            result = self._definition()(*args)
        self._called = True
        return result

    def __repr__(self) -> str:
        return f"GlobalVar({self.name_hint!r})"


def _nesting_of(expr: Expr) -> Nesting:
    return list(map(_nesting_of, expr)) if isinstance(expr, Tuple) else 1


def nested(results: Sequence[Any], nesting: Nesting | None, group: Any) -> Any:
    """Flat results in tuples again, each made by `group` from a list."""

    def count(part: Nesting) -> int:
        return sum(map(count, part)) if isinstance(part, list) else 1

    def take(part: Nesting, rest: Iterator[Any]) -> Any:
        return group([take(p, rest) for p in part]) if isinstance(part, list) else next(rest)

    if nesting is None or count(nesting) != len(results):
        return results[0] if len(results) == 1 else group(list(results))
    return take(nesting, iter(results))


def input_names(function: func.FuncOp) -> list[str]:
    return names_attribute(function, INPUTS) or [f"input_{n}" for n in range(len(function.args))]


class _Reader:
    """Copies ops out of a module, looking through its kernels and prepared parameters."""

    def __init__(self, weights: Weights) -> None:
        self._arrays = weights
        self._weights: dict[str, SSAValue] = {}
        self._params: dict[str, SSAValue] = {}

    def read(self, block: Block, arguments: Sequence[SSAValue]) -> list[SSAValue]:
        copies: dict[SSAValue, SSAValue] = dict(zip(block.args, arguments, strict=True))
        for op in block.ops:
            operands = [copies[operand] for operand in op.operands]
            if isinstance(op, func.ReturnOp):
                return operands
            if isinstance(op, relay.CallOp):
                results = self.read(op.function.body.block, operands)
                copies.update(zip(op.results, results, strict=True))
            elif isinstance(op, relay.JoinOp):
                copies[op.result] = relay.ConcatOp(operands, op.axis.data).result
            elif isinstance(op, relay.DefineParamOp):
                self._params[op.key.data] = operands[0]
            elif isinstance(op, relay.ParamOp):
                copies[op.result] = self._params[op.key.data]
            elif isinstance(op, relay.WeightOp):
                weight = Weight(key := op.key.data, op.type, self._arrays.get(key))
                copies[op.result] = self._weights.setdefault(key, weight._value)
            elif isinstance(op, relay.RelayOp):
                op.clone(copies)
            else:
                raise IRError(f"the module holds {op.name}, so it is no longer Relay; use astext")
        return []


def read_main(module: ModuleOp, weights: Weights, nesting: Nesting | None) -> Function:
    main, reader = entry_of(module), _Reader(weights)
    if not all(isinstance(argument.type, relay.TensorType) for argument in main.args):
        raise IRError("the module works on buffers, so it is no longer Relay; use astext")
    params = [
        Var(name, TensorType._of(relay.tensor_type(argument)))
        for name, argument in zip(input_names(main), main.args, strict=True)
    ]
    for op in module.ops:
        if isinstance(op, relay.PrepareOp):
            reader.read(op.body.block, [])
    results = reader.read(main.body.block, [param._value for param in params])
    function = Function(params, nested(list(map(expr_of, results)), nesting, Tuple))
    function._output_names, function._source = names_attribute(main, OUTPUTS), module.clone()
    return function
