"""Relay expressions. Each wraps a value of the relay dialect, whose op is in no module yet."""

from __future__ import annotations

import functools
import numbers
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple, ParamSpec, TypeAlias, cast

import numpy as np
from xdsl.builder import Builder
from xdsl.dialects import func
from xdsl.dialects.builtin import FunctionType, ModuleOp
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.rewriter import InsertPoint

from stepwell._callers import at_caller, caller_location
from stepwell._relay_graph import Graph, Node, graphs_from, symbols_in
from stepwell._relay_graph import post_order as post_order
from stepwell._relay_placement import placed
from stepwell._relay_types import (
    FuncType,
    TupleType,
    Type,
    element_type,
    ir_types,
    nesting_of,
    spelt,
    type_from,
)
from stepwell._relay_types import TensorType as TensorType
from stepwell._relay_types import integers as integers
from stepwell.dialects import relay
from stepwell.dialects.locations import hint_name
from stepwell.dialects.module import ENTRY, INPUTS, fresh_name, new_module, set_names_attribute
from stepwell.dialects.relay.builder import Tensor
from stepwell.dialects.relay.calls import substitute_in
from stepwell.dialects.settings import settings_of
from stepwell.dialects.text import print_module
from stepwell.dialects.types import Array, DType
from stepwell.dialects.verify import verify_module
from stepwell.runtime.ndarray import NDArray
from stepwell.support.errors import IRError, StepwellError
from stepwell.support.index import Index

Parameters = ParamSpec("Parameters")
_LARGEST_INLINE_CONSTANT = 16


def _callers_line() -> str:
    location = caller_location()
    return f"{location.filename.data}:{location.line.data}: "


class UnsettledError(StepwellError):
    """The type of a call is needed before its function is defined.

    It is no IRError, so that it passes through `at_caller` to the operator that will wait.
    """

    def __init__(self, message: str, is_over: Callable[[], bool]) -> None:
        super().__init__(_callers_line() + message)
        self.is_over = is_over


def deferrable(build: Callable[Parameters, Expr]) -> Callable[Parameters, Expr]:
    """If a type that `build` needs is not known yet, give an expression that builds later."""

    @functools.wraps(build)
    def attempt(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Expr:
        try:
            return build(*args, **kwargs)
        except UnsettledError as obstacle:
            return Deferred(lambda: build(*args, **kwargs), [*args, *kwargs.values()], obstacle)

    return attempt


class _Unplaced(Builder):
    """Leaves ops out of any block; a function takes copies of those that it needs."""

    def insert(self, op: Any, insertion_point: InsertPoint | None = None) -> Any:
        op.location = caller_location()
        return op


UNPLACED = _Unplaced(InsertPoint.at_end(Block()))


def _arithmetic(
    build: type[relay.RelayOp], reflected: bool = False, *, swapped: bool = False
) -> Callable[[Expr, Any], Expr]:
    @deferrable
    def method(self: Expr, other: Any) -> Expr:
        with at_caller(build.name):
            written = (other, self) if reflected else (self, other)
            lhs, rhs = alike(*(reversed(written) if swapped else written))
            return result_of(lhs.apply(build, rhs), written)

    return method


class Expr:
    """A tensor, a function or a tuple. As in TVM, `==` asks if two are the same expression."""

    __array_ufunc__ = None

    def __init__(self, value: SSAValue | None) -> None:
        self._known_value = value
        self._free: list[Var] | None = None
        """The variables in the order that the user wrote them, which the ops may not keep."""
        self._signature: FuncType | None = None
        """Of a function, with the tuples that its value's type leaves out."""

    @property
    def _value(self) -> SSAValue:
        if self._known_value is None:
            raise IRError("expected a tensor, not a tuple; index it to pick one")
        return self._known_value

    @property
    def checked_type(self) -> Type:
        return self._signature or type_from(self._value.type)

    @deferrable
    def astype(self, dtype: Any) -> Expr:
        with at_caller("astype"):
            return result_of(tensor(self).astype(element_type(dtype)), [self])

    def __getitem__(self, index: int) -> Expr:
        return TupleGetItem(self, index)

    @deferrable
    def __call__(self, *args: Any) -> Expr:
        with at_caller("call"):
            if isinstance(self, Var) and not self._is_typed():
                message = f"call: '{self.name_hint}' has no FuncType, and no Let has bound it"
                raise UnsettledError(message, self._is_typed)
            if not isinstance(signature := (function := expression(self)).checked_type, FuncType):
                raise IRError(f"{spelt(signature)} is not a function")
            type_ = cast(FunctionType, function._value.type)
            own = symbols_in([function._value])
            values, _ = arguments_for(signature.arg_types, args, type_.inputs.data, rigid=own)
            op = UNPLACED.insert(relay.ApplyOp(function._value, values))
            return assembled(signature.ret_type, op.results, [self, *args])

    def astext(self, show_meta_data: bool = False) -> str:
        """The IR of a function that computes this from its free variables."""
        return print_module(to_module(free_vars(self), self)[0])

    def __str__(self) -> str:
        return self.astext()

    def __eq__(self, other: object) -> bool:
        both_calls = isinstance(self, Call) and isinstance(other, Call)
        return self is other or (both_calls and self._value is getattr(other, "_value", None))

    def __hash__(self) -> int:
        return id(self._value if isinstance(self, Call) else self)

    def __bool__(self) -> bool:
        with at_caller("bool"):
            raise IRError(
                "an expression has no value until it runs; choose with relay.If or relay.where"
            )

    @deferrable
    def __neg__(self) -> Expr:
        with at_caller("relay.negative"):
            return result_of(-tensor(self), [self])

    __add__, __radd__ = _arithmetic(relay.AddOp), _arithmetic(relay.AddOp, True)
    __sub__, __rsub__ = _arithmetic(relay.SubtractOp), _arithmetic(relay.SubtractOp, True)
    __mul__, __rmul__ = _arithmetic(relay.MultiplyOp), _arithmetic(relay.MultiplyOp, True)
    __truediv__, __rtruediv__ = _arithmetic(relay.DivideOp), _arithmetic(relay.DivideOp, True)
    __lt__, __gt__ = _arithmetic(relay.LessOp), _arithmetic(relay.LessOp, swapped=True)
    __le__, __ge__ = _arithmetic(relay.LessEqualOp), _arithmetic(relay.LessEqualOp, swapped=True)


class Definition(ABC):
    """A function or its name, which becomes a closure where an expression is needed."""

    @abstractmethod
    def _closure(self, type_: Attribute | None = None) -> Expr:
        """With `type_`, if that is the function's own for some values of its symbols."""


class Deferred(Expr):
    """An expression that is built when it is first needed, as it uses a function defined later."""

    def __init__(
        self,
        build: Callable[[], Expr],
        arguments: Iterable[Any] = (),
        obstacle: UnsettledError | None = None,
    ) -> None:
        super().__init__(None)
        self._build, self._obstacle, self._line = build, obstacle, _callers_line()
        self._inputs = list(waiting_in(arguments))
        self._outcome: Expr | None = None
        self._alike: Sequence[Any] = ()
        """Expressions that have its type, and may know it sooner."""

    def _settled(self) -> Expr:
        pending = [self]
        while self._outcome is None:
            if (last := pending[-1])._outcome is not None:
                pending.pop()
            elif last._obstacle is not None and not last._obstacle.is_over():
                raise last._obstacle.with_traceback(None)
            elif waiting := [inner for inner in last._inputs if inner._outcome is None]:
                pending += waiting
            else:
                last._build_now()
        return self._outcome

    def _build_now(self) -> None:
        try:
            self._outcome = expression(self._build())
        except IRError as error:
            if not str(error).startswith(now := _callers_line()):
                raise
            raise IRError(self._line + str(error).removeprefix(now)) from None

    @property
    def _value(self) -> SSAValue:
        return self._settled()._value

    @property
    def checked_type(self) -> Type:
        return self._settled().checked_type

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._settled(), name)

    def __iter__(self) -> Iterator[Expr]:
        if not isinstance(outcome := self._settled(), Tuple):
            raise IRError(f"{_callers_line()}expected a tuple, not {spelt(outcome.checked_type)}")
        return iter(outcome)


def waiting_in(arguments: Iterable[Any]) -> Iterator[Deferred]:
    for argument in arguments:
        if isinstance(argument, Deferred) and argument._outcome is None:
            yield argument
        elif isinstance(argument, list | tuple | Tuple):
            yield from waiting_in(argument)


class _LeafBlock(Block):
    """Its one argument stands for a variable, a constant or a weight."""

    leaf: Expr


def _stand_in(leaf: Expr, type_: Attribute) -> SSAValue:
    block = _LeafBlock(arg_types=[type_])
    block.leaf = leaf
    return block.args[0]


class Var(Expr):
    """An input. One with no type takes it from the first layer that has it as a weight."""

    def __init__(self, name_hint: str, type_annotation: Type | None = None) -> None:
        super().__init__(None)
        self.name_hint, self.type_annotation = name_hint, type_annotation
        self._fields: Tuple | None = None
        """Of a tuple: a variable for each."""
        self._whole: Var | None = None
        with at_caller("relay.var"):
            if not isinstance(name_hint, str) or not isinstance(type_annotation, Type | None):
                raise IRError(f"takes a name and a type, not {name_hint!r} and {type_annotation!r}")
            if type_annotation is not None:
                self._declare(type_annotation)

    def _declare(self, type_: Type) -> None:
        if isinstance(type_, TupleType):
            fields = [Var(f"{self.name_hint}_{k}", part) for k, part in enumerate(type_.fields)]
            for field in fields:
                field._whole = self
            self._fields = Tuple(fields)
        else:
            self._known_value = _stand_in(self, *ir_types(type_))
            self._signature = type_ if isinstance(type_, FuncType) else None

    def _is_typed(self) -> bool:
        return self._known_value is not None or self._fields is not None

    @property
    def _value(self) -> SSAValue:
        if not self._is_typed():
            raise IRError(
                f"the shape of '{self.name_hint}' is not known here; give relay.var a shape"
            )
        return super()._value

    @property
    def checked_type(self) -> Type:
        return super().checked_type if self._fields is None else self._fields.checked_type

    def __repr__(self) -> str:
        return f"Var({self.name_hint!r})"

    __str__ = __repr__


class Constant(Expr):
    """A tensor with a known value."""

    def __init__(self, data: Any) -> None:
        self._array: Array = np.array(data, order="C")
        with at_caller("relay.const"):
            type_ = relay.TensorType(self._array.shape, element_type(self._array.dtype))
        super().__init__(_stand_in(self, type_))

    @property
    def data(self) -> NDArray:
        return NDArray(self._array.copy())


class Weight(Expr):
    """A module's `relay.weight`. Its value is not shown, since `relay.build` may replace it."""

    def __init__(self, name: str, type_: relay.TensorType, array: Array | None) -> None:
        super().__init__(_stand_in(self, type_))
        self._name, self._array = name, array


class Op(NamedTuple):
    name: str


class Call(Expr):
    """A result of one op of the dialect. `Call(function, args)` is `function(*args)`."""

    def __new__(cls, op: Any, args: Sequence[Any] = ()) -> Any:
        if isinstance(op, Expr | Definition) and callable(op):
            return op(*args)
        if not isinstance(op, SSAValue):
            with at_caller("relay.Call"):
                raise IRError(f"takes a function or its GlobalVar, not {op!r}")
        Expr.__init__(call := super().__new__(cls), op)
        return call

    def __init__(self, op: Any, args: Sequence[Any] = ()) -> None:
        """`__new__` has done it all, as it may give an expression that already exists."""

    @property
    def _op(self) -> Operation:
        assert isinstance(self._value.owner, Operation)
        return self._value.owner

    @property
    def op(self) -> Op:
        return Op(self._op.name)

    @property
    def args(self) -> list[Expr]:
        return list(map(expr_of, self._op.operands))

    @property
    def attrs(self) -> SimpleNamespace:
        op = self._op
        return SimpleNamespace(**(settings_of(op) if isinstance(op, relay.RelayOp) else {}))


class Tuple(Expr):
    """Several results. It exists only in Python: the IR has functions with several results."""

    def __init__(self, fields: Iterable[Expr]) -> None:
        super().__init__(None)
        with at_caller("relay.Tuple"):
            given = fields if isinstance(fields, Iterable) else ()
            self.fields = list(map(lazily, given))
            if not self.fields:
                raise IRError("needs a list of one or more expressions")

    @property
    def checked_type(self) -> TupleType:
        return TupleType([field.checked_type for field in self.fields])

    def astuple(self) -> Tuple:
        return self

    def __len__(self) -> int:
        return len(self.fields)

    def __iter__(self) -> Iterator[Expr]:
        return iter(self.fields)


@deferrable
def TupleGetItem(tuple_value: Expr, index: int) -> Expr:
    with at_caller("relay.TupleGetItem"):
        if not isinstance(tuple_value := expression(tuple_value), Tuple):
            raise IRError(f"expected a tuple, not {spelt(tuple_value.checked_type)}")
        if index not in range(-len(tuple_value), len(tuple_value)):
            raise IRError(f"the tuple has {len(tuple_value)} fields, so none is numbered {index}")
        return tuple_value.fields[index]


Operand: TypeAlias = Expr | float


def var(
    name_hint: str,
    type_annotation: Type | str | None = None,
    shape: Sequence[Any] | None = None,
    dtype: Any = "float32",
) -> Var:
    """An input. A string as `type_annotation` makes a scalar of that element type."""
    with at_caller("relay.var"):
        if shape is not None and type_annotation is not None:
            raise IRError("give either type_annotation or shape")
    if isinstance(type_annotation, str):
        return Var(name_hint, TensorType((), type_annotation))
    return Var(name_hint, type_annotation if shape is None else TensorType(shape, dtype))


def const(value: Any, dtype: Any = None) -> Constant:
    """As in TVM, 64-bit values become 32-bit ones unless `dtype` says otherwise."""
    with at_caller("relay.const"):
        if (array := np.asarray(value)).dtype.kind not in "biuf":
            raise IRError(f"expected numbers, not {value!r}")
        if dtype is not None:
            return Constant(array.astype(element_type(dtype)))
        if isinstance(value, NDArray):
            return Constant(array)
        narrow = {"float64": "float32", "int64": "int32"}.get(array.dtype.name, array.dtype)
        return Constant(exactly(array, element_type(narrow)))


def exactly(value: Any, dtype: DType) -> Array:
    """Floats may round, but an integer type must hold the value."""
    with np.errstate(all="ignore"):
        converted = np.asarray(value).astype(dtype)
    if dtype.kind != "f" and not np.array_equal(converted, value):
        raise IRError(f"{value} does not fit {dtype}; cast, or give relay.const a dtype")
    return converted


def expression(value: Any) -> Expr:
    """What `value` stands for: never a `Deferred`, a `Definition` or a variable that is a tuple."""
    if isinstance(value, Deferred):
        return value._settled()
    if isinstance(value, Definition):
        return value._closure()
    if not isinstance(value, Expr):
        hint = "; wrap it in relay.const" * isinstance(value, np.ndarray | NDArray | int | float)
        raise IRError(f"expected a Relay expression, not a {type(value).__name__}{hint}")
    return value._fields if isinstance(value, Var) and value._fields is not None else value


def lazily(value: Any) -> Expr:
    """Like `expression`, but what must wait is left waiting."""
    return value if isinstance(value, Expr) else deferrable(expression)(value)


def tensor(value: Any) -> Tensor:
    if not isinstance((found := expression(value)._value).type, relay.TensorType):
        raise IRError("expected a tensor, not a function; call it")
    return Tensor(UNPLACED, found)


def alike(*operands: Any) -> list[Tensor]:
    """Python's numbers take the element type of the first expression among them."""
    model = tensor(next((o for o in operands if isinstance(o, Expr)), operands[0]))
    return [
        tensor(Constant(exactly(o, model.dtype)) if isinstance(o, numbers.Real) else o)
        for o in operands
    ]


def expr_of(value: SSAValue) -> Expr:
    if isinstance(value.owner, relay.ConstantOp):
        return Constant(value.owner.array)
    return value.owner.leaf if isinstance(value.owner, _LeafBlock) else Call(value)


def flattened(expr: Any) -> list[Expr]:
    whole = expression(expr)
    return [t for field in whole for t in flattened(field)] if isinstance(whole, Tuple) else [whole]


def values_of(*exprs: Any) -> list[SSAValue]:
    return [part._value for expr in exprs for part in flattened(expr)]


def assembled(
    like: Type, values: Iterable[SSAValue], arguments: Iterable[Any] | None = None
) -> Expr:
    """The values, in the tuples of `like`, as made from `arguments`."""
    rest, free = iter(values), None if arguments is None else variables_in(arguments)

    def take(type_: Type) -> Expr:
        is_tuple = isinstance(type_, TupleType)
        expr = (
            Tuple(map(take, type_.fields)) if isinstance(type_, TupleType) else expr_of(next(rest))
        )
        if is_tuple or isinstance(expr, Call):
            expr._free, expr._signature = free, type_ if isinstance(type_, FuncType) else None
        return expr

    return take(like)


def free_vars(expr: Expr) -> list[Var]:
    if isinstance(expr, Var):
        return [expr] if expr._whole is None else free_vars(expr._whole)
    if (expr := expression(expr))._free is not None:
        return list(expr._free)
    if isinstance(expr, Tuple):
        return variables_in(expr.fields)
    leaves = (v.owner.leaf for v in post_order([expr._value]) if isinstance(v.owner, _LeafBlock))
    return variables_in(leaf for leaf in leaves if isinstance(leaf, Var))


def variables_in(arguments: Iterable[Any]) -> list[Var]:
    found: list[Var] = []
    for argument in arguments:
        if isinstance(argument, Expr | Definition):
            found += free_vars(argument if isinstance(argument, Expr) else argument._closure())
        elif isinstance(argument, list | tuple):
            found += variables_in(argument)
    return list(dict.fromkeys(found))


def result_of(result: Tensor | Sequence[Tensor], arguments: Iterable[Any]) -> Expr:
    if not isinstance(result, Tensor):
        return Tuple([result_of(field, arguments) for field in result])
    if not isinstance(expr := expr_of(result.value), Call):
        return expr
    expr._free = variables_in(arguments)
    return expr


def arguments_for(
    formals: Sequence[Type],
    given: Sequence[Any],
    types: Sequence[Attribute] | None = None,
    *,
    rigid: Iterable[str] = (),
    names: Sequence[str] | None = None,
) -> tuple[list[SSAValue], dict[str, Index]]:
    """The values to pass, and what they make of the formals' symbols, but for `rigid` ones.

    `types` are the formals as the IR has them, if those may have had their symbols replaced.
    """
    if len(given) != len(formals):
        raise IRError(f"the function takes {len(formals)} arguments, not {len(given)}")
    rest = iter(ir_types(*formals) if types is None else types)
    wanted = [[next(rest) for _ in ir_types(formal)] for formal in formals]
    sizes: dict[str, Index] = {}
    for own, argument in zip(wanted, given, strict=True):
        if not isinstance(argument, Definition):
            sizes = relay.bind_symbols(own, [value.type for value in values_of(argument)]) | sizes
    for symbol in rigid:
        sizes.pop(symbol, None)
    values = []
    for position, (formal, own, argument) in enumerate(zip(formals, wanted, given, strict=True)):
        own = [substitute_in(type_, sizes) for type_ in own]
        actual = argument._closure(own[0]) if isinstance(argument, Definition) else argument
        values += (passed := values_of(actual))
        found = actual.checked_type
        if [value.type for value in passed] != own or nesting_of(found) != nesting_of(formal):
            name = f"'{names[position]}'" if names else f"argument {position}"
            raise IRError(f"{name} is {spelt(formal)}, but is given {spelt(found)}")
    return values, sizes


def to_module(
    params: Sequence[Var], body: Expr, reserved: Iterable[str] = ()
) -> tuple[ModuleOp, dict[str, Array]]:
    """The module whose `@main` computes `body`, and its weights."""
    main = Graph(values_of(*params), values_of(body))
    if any(isinstance(value.type, FunctionType) for side in main for value in side):
        raise IRError(f"'{ENTRY}' cannot take or return a function")
    taken, weights, graphs = set[str](), dict[str, Array](), dict(graphs_from(main))
    inputs = [fresh_name(_name_of(value), taken) for value in main.parameters]
    values = dict.fromkeys(value for within in graphs.values() for value in within)
    leaves = [value.owner.leaf for value in values if isinstance(value.owner, _LeafBlock)]
    # Weights that have names keep them, so they choose first.
    keys: dict[Expr, str] = {w: fresh_name(w._name, taken) for w in leaves if isinstance(w, Weight)}
    taken.update(reserved)  # or an older weight among someone's `params` would replace a new one

    def leaf_op(value: SSAValue) -> Operation:
        if isinstance(leaf := expr_of(value), Var):
            raise IRError(f"the body uses '{leaf.name_hint}', which is not among the parameters")
        if isinstance(leaf, Constant) and leaf._array.size <= _LARGEST_INLINE_CONSTANT:
            return relay.ConstantOp(leaf._array)
        assert isinstance(leaf, Constant | Weight)
        key = keys[leaf] = keys[leaf] if leaf in keys else fresh_name("constant", taken)
        hint_name((op := relay.WeightOp(key, relay.tensor_type(value))).result, key)
        if leaf._array is not None:
            weights[key] = leaf._array
        return op

    defined, functions = {ENTRY}, []
    names = {callee: fresh_name(callee.name, defined) for callee in graphs if callee}
    for callee, within in graphs.items():
        block = placed(graph := callee.graph if callee else main, within, leaf_op, names)
        hints = map(_name_of, graph.parameters) if callee else inputs
        for argument, hint in zip(block.args, hints, strict=True):
            hint_name(argument, hint)
        assert block.last_op is not None
        signature = (block.arg_types, block.last_op.operand_types)
        functions.append(func.FuncOp(names[callee] if callee else ENTRY, signature, Region(block)))
    set_names_attribute(functions[0], INPUTS, inputs)
    module = new_module(functions)
    if any(isinstance(value.owner, Node) for value in values):
        verify_module(module)  # other ops were checked when they were made
    return module, weights


def _name_of(parameter: SSAValue) -> str:
    return cast(Var, expr_of(parameter)).name_hint
