"""Relay expressions. Each wraps a value of the relay dialect, whose op is in no module yet."""

from __future__ import annotations

import functools
import inspect
import numbers
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, NamedTuple, ParamSpec, TypeAlias

import numpy as np
from xdsl.builder import Builder
from xdsl.dialects import func
from xdsl.dialects.builtin import FloatAttr, ModuleOp, UnitAttr
from xdsl.ir import Block, Data, Operation, Region, SSAValue
from xdsl.rewriter import InsertPoint

from stepwell._callers import at_caller, caller_location
from stepwell.dialects import relay
from stepwell.dialects.locations import hint_name
from stepwell.dialects.module import ENTRY, INPUTS, fresh_name, new_module, set_names_attribute
from stepwell.dialects.relay.builder import Tensor
from stepwell.dialects.text import print_module
from stepwell.dialects.types import ELEMENT_TYPES, Array, DType
from stepwell.runtime.ndarray import NDArray
from stepwell.support.errors import IRError

Parameters = ParamSpec("Parameters")
_LARGEST_INLINE_CONSTANT = 16


def integers(value: Any, name: str) -> list[int]:
    """A whole number, or a sequence of them."""
    listed = list(value) if isinstance(value, tuple | list | range | np.ndarray) else [value]
    if not all(isinstance(number, numbers.Integral) for number in listed):
        raise IRError(f"{name} must be whole numbers, not {value!r}")
    return [int(number) for number in listed]


def element_type(dtype: Any) -> DType:
    try:
        if dtype is not None and np.dtype(dtype) in ELEMENT_TYPES:
            return np.dtype(dtype)  # type: ignore[no-any-return]
    except TypeError:
        pass
    raise IRError(f"element type '{dtype}' is not one of {', '.join(map(str, ELEMENT_TYPES))}")


@dataclass(init=False, unsafe_hash=True)
class TensorType:
    """A fixed shape and an element type."""

    shape: tuple[int, ...]
    dtype: str

    def __init__(self, shape: Sequence[int], dtype: Any = "float32") -> None:
        with at_caller("TensorType"):
            self.shape, self.dtype = tuple(integers(shape, "a shape")), element_type(dtype).name
            self._type = relay.TensorType(self.shape, self.dtype)

    @staticmethod
    def _of(type_: relay.TensorType) -> TensorType:
        return TensorType(type_.static_shape, type_.dtype)

    @property
    def concrete_shape(self) -> tuple[int, ...]:
        return self.shape


class TupleType(NamedTuple):
    fields: list[TensorType | TupleType]


class _Unplaced(Builder):
    """Leaves ops out of any block; a function takes copies of those that it needs."""

    def insert(self, op: Any, insertion_point: InsertPoint | None = None) -> Any:
        op.location = caller_location()
        return op


UNPLACED = _Unplaced(InsertPoint.at_end(Block()))


def _arithmetic(
    build: type[relay.RelayOp], reflected: bool = False, *, swapped: bool = False
) -> Callable[[Expr, Any], Expr]:
    def method(self: Expr, other: Any) -> Expr:
        with at_caller(build.name):
            written = (other, self) if reflected else (self, other)
            lhs, rhs = alike(*(reversed(written) if swapped else written))
            return _result(lhs.apply(build, rhs), written)

    return method


class Expr:
    """A tensor, or a tuple of them. As in TVM, `==` asks whether two are the same expression."""

    __array_ufunc__ = None

    def __init__(self, value: SSAValue | None) -> None:
        self._known_value = value
        self._free: list[Var] | None = None
        """The variables in the order that the user wrote them, which the ops may not keep."""

    @property
    def _value(self) -> SSAValue:
        if self._known_value is None:
            raise IRError("expected a tensor, not a tuple; index it to pick one")
        return self._known_value

    @property
    def checked_type(self) -> TensorType | TupleType:
        return TensorType._of(relay.tensor_type(self._value))

    def astype(self, dtype: Any) -> Expr:
        with at_caller("astype"):
            return _result(tensor(self).astype(element_type(dtype)), [self])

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
            raise IRError("an expression has no value until it runs; choose with relay.where")

    def __neg__(self) -> Expr:
        with at_caller("relay.negative"):
            return _result(-tensor(self), [self])

    __add__, __radd__ = _arithmetic(relay.AddOp), _arithmetic(relay.AddOp, True)
    __sub__, __rsub__ = _arithmetic(relay.SubtractOp), _arithmetic(relay.SubtractOp, True)
    __mul__, __rmul__ = _arithmetic(relay.MultiplyOp), _arithmetic(relay.MultiplyOp, True)
    __truediv__, __rtruediv__ = _arithmetic(relay.DivideOp), _arithmetic(relay.DivideOp, True)
    __lt__, __gt__ = _arithmetic(relay.LessOp), _arithmetic(relay.LessOp, swapped=True)
    __le__, __ge__ = _arithmetic(relay.LessEqualOp), _arithmetic(relay.LessEqualOp, swapped=True)


class _LeafBlock(Block):
    """Its one argument stands for a variable, a constant or a weight."""

    leaf: Expr


def _stand_in(leaf: Expr, type_: relay.TensorType) -> SSAValue:
    block = _LeafBlock(arg_types=[type_])
    block.leaf = leaf
    return block.args[0]


class Var(Expr):
    """An input. One with no type takes it from the first layer that has it as a weight."""

    def __init__(self, name_hint: str, type_annotation: TensorType | None = None) -> None:
        super().__init__(None)
        self.name_hint, self.type_annotation = name_hint, type_annotation
        with at_caller("relay.var"):
            if not isinstance(name_hint, str) or not isinstance(type_annotation, TensorType | None):
                raise IRError(
                    f"takes a name and a TensorType, not {name_hint!r} and {type_annotation!r}"
                )
        if type_annotation is not None:
            self._known_value = _stand_in(self, type_annotation._type)

    @property
    def _value(self) -> SSAValue:
        if self._known_value is None:
            raise IRError(
                f"the shape of '{self.name_hint}' is not known here; give relay.var a shape"
            )
        return self._known_value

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
    """The result of one op of the dialect."""

    @property
    def _op(self) -> relay.RelayOp:
        assert isinstance(self._value.owner, relay.RelayOp)
        return self._value.owner

    @property
    def op(self) -> Op:
        return Op(self._op.name)

    @property
    def args(self) -> list[Expr]:
        return list(map(expr_of, self._op.operands))

    @property
    def attrs(self) -> SimpleNamespace:
        return SimpleNamespace(**settings_of(self._op))


class Tuple(Expr):
    """Several results. It exists only in Python: the IR has functions with several results."""

    def __init__(self, fields: Iterable[Expr]) -> None:
        super().__init__(None)
        with at_caller("relay.Tuple"):
            self.fields = list(map(expression, fields)) if isinstance(fields, Iterable) else []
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

    def __getitem__(self, index: int) -> Expr:
        return TupleGetItem(self, index)


def TupleGetItem(tuple_value: Expr, index: int) -> Expr:
    with at_caller("relay.TupleGetItem"):
        if not isinstance(tuple_value, Tuple):
            raise IRError(f"expected a tuple, not a {type(tuple_value).__name__}")
        if index not in range(-len(tuple_value), len(tuple_value)):
            raise IRError(f"the tuple has {len(tuple_value)} fields, so none is numbered {index}")
        return tuple_value.fields[index]


Operand: TypeAlias = Expr | float


def var(
    name_hint: str,
    type_annotation: TensorType | str | None = None,
    shape: Sequence[int] | None = None,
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
    if not isinstance(value, Expr):
        hint = "; wrap it in relay.const" * isinstance(value, np.ndarray | NDArray | int | float)
        raise IRError(f"expected a Relay expression, not a {type(value).__name__}{hint}")
    return value


def tensor(value: Any) -> Tensor:
    return Tensor(UNPLACED, expression(value)._value)


def alike(*operands: Any) -> list[Tensor]:
    """Python's numbers take the element type of the first expression among them."""
    model = tensor(next((o for o in operands if isinstance(o, Expr)), operands[0]))
    return [
        tensor(Constant(exactly(o, model.dtype)) if isinstance(o, numbers.Real) else o)
        for o in operands
    ]


def weight_tensor(value: Any, shape: Sequence[int] | None, dtype: DType) -> Tensor:
    """A layer's weight. A variable that has no type yet takes this one."""
    if isinstance(value, Var) and value._known_value is None and shape is not None:
        value._known_value = _stand_in(value, relay.TensorType(shape, dtype))
    return tensor(value)


def expr_of(value: SSAValue) -> Expr:
    if isinstance(value.owner, relay.ConstantOp):
        return Constant(value.owner.array)
    return value.owner.leaf if isinstance(value.owner, _LeafBlock) else Call(value)


def settings_of(op: relay.RelayOp) -> dict[str, Any]:
    """An op's properties as Python values."""
    settings: dict[str, Any] = dict.fromkeys(op.get_irdl_definition().properties, False)
    for name, setting in op.properties.items():
        if isinstance(setting, FloatAttr):
            settings[name] = setting.value.data
        else:
            settings[name] = setting.data if isinstance(setting, Data) else setting == UnitAttr()
    return settings


def flattened(expr: Expr) -> list[Expr]:
    return [t for field in expr for t in flattened(field)] if isinstance(expr, Tuple) else [expr]


def post_order(roots: Iterable[SSAValue], known: Iterable[SSAValue] = ()) -> list[SSAValue]:
    """Operands before their users, from left to right, and none that is `known` or behind one."""
    order, seen = [], set(known)
    pending = [(root, False) for root in reversed(list(roots))]
    while pending:
        value, expanded = pending.pop()
        if expanded:
            order.append(value)
        elif value not in seen:
            seen.add(value)
            pending.append((value, True))
            if isinstance(value.owner, Operation):
                pending += [(operand, False) for operand in reversed(value.owner.operands)]
    return order


def free_vars(expr: Expr) -> list[Var]:
    if isinstance(expr, Var):
        return [expr]
    if expr._free is not None:
        return list(expr._free)
    if isinstance(expr, Tuple):
        return _variables_in(expr.fields)
    leaves = (v.owner.leaf for v in post_order([expr._value]) if isinstance(v.owner, _LeafBlock))
    return [leaf for leaf in leaves if isinstance(leaf, Var)]


def _variables_in(arguments: Iterable[Any]) -> list[Var]:
    found: list[Var] = []
    for argument in arguments:
        if isinstance(argument, Expr):
            found += free_vars(argument)
        elif isinstance(argument, list | tuple):
            found += _variables_in(argument)
    return list(dict.fromkeys(found))


def _result(result: Tensor | Sequence[Tensor], arguments: Iterable[Any]) -> Expr:
    if not isinstance(result, Tensor):
        return Tuple([_result(field, arguments) for field in result])
    if not isinstance(expr := expr_of(result.value), Call):
        return expr
    expr._free = _variables_in(arguments)
    return expr


def builds(function: Callable[Parameters, Tensor | Sequence[Tensor]]) -> Callable[Parameters, Any]:
    """Make a public operator of a function on tensors, with errors that name the user's line."""
    signature = inspect.signature(function)

    @functools.wraps(function)
    def operator(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Expr:
        with at_caller(operator.__name__):
            try:
                arguments = signature.bind(*args, **kwargs).arguments
            except TypeError as error:
                raise IRError(f"{error}; it takes {', '.join(signature.parameters)}") from None
            return _result(function(*args, **kwargs), arguments.values())

    return operator


def rebuilt(
    expr: Expr,
    replacements: Mapping[SSAValue, SSAValue],
    rule: Callable[[Call], SSAValue] = lambda call: call._value,
) -> Expr:
    """A copy with values replaced, and with `rule` applied to each op, operands first."""
    copies = dict(replacements)
    for value in post_order((part._value for part in flattened(expr)), replacements):
        if isinstance(op := value.owner, Operation) and op.operands:
            copies[value] = rule(Call(op.clone(copies).results[0]))

    def copy(part: Expr) -> Expr:
        if isinstance(part, Tuple):
            return Tuple(map(copy, part))
        return expr_of(copies.get(part._value, part._value))

    return copy(expr)


def substituted(expr: Expr, bindings: Sequence[tuple[Var, Any]]) -> Expr:
    replacements = {}
    for variable, given in bindings:
        if not isinstance(variable, Var):
            raise IRError(f"only a relay.var can be bound, not a {type(variable).__name__}")
        value = tensor(given)
        if (wanted := weight_tensor(variable, value.dims, value.dtype).type) != value.type:
            raise IRError(f"'{variable.name_hint}' is {wanted}, but is given {value.type}")
        replacements[variable._value] = value.value
    result, bound = rebuilt(expression(expr), replacements), dict(bindings)
    if isinstance(result, Call | Tuple):
        unbound = [variable for variable in free_vars(expr) if variable not in bound]
        result._free = _variables_in([*bound.values(), *unbound])
    return result


def Let(variable: Var, value: Expr, body: Expr) -> Expr:
    """`body`, with `value` in place of `variable`. The value is still computed only once."""
    with at_caller("relay.Let"):
        return substituted(body, [(variable, value)])


def to_module(
    params: Sequence[Var], body: Expr, reserved: Iterable[str] = ()
) -> tuple[ModuleOp, dict[str, Array]]:
    """The module whose `@main` computes `body`, and its weights."""
    block, weights, taken = Block(arg_types=[p._value.type for p in params]), {}, set[str]()
    names = [fresh_name(param.name_hint, taken) for param in params]
    copies: dict[SSAValue, SSAValue] = {}
    for param, name, argument in zip(params, names, block.args, strict=True):
        hint_name(argument, name)
        copies[param._value] = argument
    results = [part._value for part in flattened(body)]
    values = post_order(results, copies)
    leaves = [value.owner.leaf for value in values if isinstance(value.owner, _LeafBlock)]
    # Weights that have names keep them, so they choose first.
    keys: dict[Expr, str] = {w: fresh_name(w._name, taken) for w in leaves if isinstance(w, Weight)}
    taken.update(reserved)  # or an older weight among someone's `params` would replace a new one
    for value in values:
        if isinstance(value.owner, Operation):
            op = value.owner.clone(copies)
        elif isinstance(leaf := expr_of(value), Var):
            raise IRError(f"the body uses '{leaf.name_hint}', which is not among the parameters")
        elif isinstance(leaf, Constant) and leaf._array.size <= _LARGEST_INLINE_CONSTANT:
            op = relay.ConstantOp(leaf._array)
        else:
            assert isinstance(leaf, Constant | Weight)
            key = keys[leaf] if leaf in keys else fresh_name("constant", taken)
            op = relay.WeightOp(key, relay.tensor_type(value))
            hint_name(op.result, key)
            if leaf._array is not None:
                weights[key] = leaf._array
        block.add_op(op)
        copies[value] = op.results[0]
    block.add_op(func.ReturnOp(*(copies[result] for result in results)))
    main = func.FuncOp(ENTRY, (block.arg_types, [r.type for r in results]), Region(block))
    set_names_attribute(main, INPUTS, names)
    return new_module([main]), weights
