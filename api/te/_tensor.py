"""Tensors, their axes, and the operations that define them. Each wraps an op of the te dialect."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from xdsl.ir import Block, SSAValue

from stepwell._callers import at_caller
from stepwell.dialects import relay, te
from stepwell.dialects.locations import hint_name
from stepwell.dialects.te.formula import formula
from stepwell.dialects.tir.builder import Scalar
from stepwell.support.errors import IRError
from stepwell.support.index import Index, variable
from stepwell.te._expr import (
    INT32,
    Emitter,
    IntImm,
    Key,
    Operand,
    PrimExpr,
    as_expr,
    dtype_of,
    public_size,
    size_of,
)

_serial_numbers = itertools.count()


class Var(PrimExpr):
    """A size that is known only when the function is called. It is never negative."""

    def __init__(self, name: str, dtype: object) -> None:
        self.name = name
        # Two variables may share a name, so the symbol is numbered until a function is made.
        self._symbol = (
            f"{re.sub(r'^(?![A-Za-z])|[^A-Za-z0-9_]', 'v', name)}.{next(_serial_numbers)}"
        )
        kind, index = dtype_of(dtype), variable(self._symbol)
        super().__init__(kind, name, lambda emitter: emitter.index_value(index, kind), index)


class Range(NamedTuple):
    min: IntImm | PrimExpr
    extent: IntImm | PrimExpr


class IterVar(PrimExpr):
    """An axis of a computation, or a loop of its schedule."""

    def __init__(
        self,
        name: str,
        start: Index = 0,
        extent: Index | None = None,
        thread_tag: str = "",
        *,
        reduces: bool = False,
    ) -> None:
        self._reduces = reduces
        self.name, self.thread_tag = name, thread_tag
        self._key, self._start, self._extent = Key(name), start, extent
        index = variable(self._key)
        super().__init__(INT32, name, lambda e: e.index_value(e.resolve(index), INT32), index)

    @property
    def var(self) -> IterVar:
        return self

    @property
    def dom(self) -> Range | None:
        """None for a loop that a schedule made, whose range is inferred when lowering."""
        return (
            None
            if self._extent is None
            else Range(public_size(self._start), public_size(self._extent))
        )


class Operation:
    """What defines one or more tensors."""

    def __init__(
        self,
        name: str,
        values: Sequence[SSAValue],
        input_tensors: Sequence[Tensor] = (),
        reduce_axis: Sequence[IterVar] | None = None,
        tag: str = "",
    ) -> None:
        self.name, self.tag, self.input_tensors = name, tag, list(input_tensors)
        self.attrs: dict[str, Any] = {}
        self._outputs = [Tensor(self, value, position) for position, value in enumerate(values)]
        self._stage = stage if isinstance(stage := values[0].owner, te.StageOp) else None
        for position, value in enumerate(values):
            hint_name(value, name if len(values) == 1 else f"{name}.v{position}")
        names, extents = (self._stage.axis_names, self._stage.extents) if self._stage else ([], ())
        rank = len(self._stage.shape) if self._stage else 0
        axes = [IterVar(names[k], 0, extent, reduces=k >= rank) for k, extent in enumerate(extents)]
        self.axis, self.reduce_axis = axes[:rank], list(reduce_axis or axes[rank:])

    @property
    def num_outputs(self) -> int:
        return len(self._outputs)

    def output(self, index: int) -> Tensor:
        return self._outputs[index]

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name})"


class PlaceholderOp(Operation):
    """An input."""


class ComputeOp(Operation):
    """Tensors defined element by element."""

    @property
    def body(self) -> list[str]:
        """Each output's element, or the term that it reduces, as a formula."""
        assert isinstance(self._stage, te.ComputeOp)
        return list(map(formula, te.yielded(self._stage.body.block)))


class ScanOp(Operation):
    """A recurrence."""

    state_placeholder: list[Tensor]

    @property
    def scan_axis(self) -> IterVar:
        return self.reduce_axis[0]


class ExternOp(Operation):
    """Tensors computed by explicit statements."""


def _broadcasting(symbol: str, reflected: bool = False) -> Callable[[Tensor, Any], Any]:
    def method(self: Tensor, other: Any) -> Any:
        from stepwell.te._broadcast import broadcast_binary

        return broadcast_binary(symbol, *((other, self) if reflected else (self, other)))

    return method


class Tensor:
    """`T[i, j]` and `T(i, j)` are one element. Arithmetic on whole tensors broadcasts."""

    __array_ufunc__ = None

    def __init__(self, op: Operation, value: SSAValue, value_index: int) -> None:
        self.op, self.value_index, self._value = op, value_index, value
        self._type = relay.tensor_type(value)

    @property
    def name(self) -> str:
        return self.op.name if self.op.num_outputs == 1 else f"{self.op.name}.v{self.value_index}"

    @property
    def shape(self) -> tuple[Any, ...]:
        return tuple(map(public_size, self._type.shape))

    @property
    def ndim(self) -> int:
        return self._type.rank

    @property
    def dtype(self) -> str:
        return self._type.dtype.name

    def __repr__(self) -> str:
        return f"Tensor(shape={list(self.shape)}, op.name={self.op.name})"

    def __call__(self, *indices: Operand) -> PrimExpr:
        if len(indices) != self.ndim:
            raise IRError(f"{self.name} has {self.ndim} axes, but is given {len(indices)} indices")
        point = list(map(as_expr, indices))

        def emit(emitter: Emitter) -> Scalar:
            emitter.tensors[self._value] = self
            return emitter.emit(
                te.ReadOp(self._value, list(map(emitter.index, point))), self._type.dtype
            )

        return PrimExpr(self._type.dtype, f"{self.name}{point}", emit)

    def __getitem__(self, indices: Any) -> Any:
        return _Row(self, ())[indices]

    __iter__ = None  # or Python would iterate through __getitem__ for ever

    def astype(self, dtype: object) -> Any:
        from stepwell.te._broadcast import elementwise

        return elementwise("T_cast", lambda x: x.astype(dtype), self)

    def __neg__(self) -> Any:
        from stepwell.te._broadcast import elementwise

        return elementwise("T_negative", PrimExpr.__neg__, self)

    __add__, __radd__ = _broadcasting("+"), _broadcasting("+", True)
    __sub__, __rsub__ = _broadcasting("-"), _broadcasting("-", True)
    __mul__, __rmul__ = _broadcasting("*"), _broadcasting("*", True)
    __truediv__, __rtruediv__ = _broadcasting("/"), _broadcasting("/", True)
    __floordiv__, __rfloordiv__ = _broadcasting("//"), _broadcasting("//", True)
    __mod__, __rmod__ = _broadcasting("%"), _broadcasting("%", True)


class _Row:
    """A tensor with only its first indices given, as in `A[i]` of `A[i][j]`."""

    __iter__ = None

    def __init__(self, tensor: Tensor, indices: tuple[Any, ...]) -> None:
        self._tensor, self._indices = tensor, indices

    def __getitem__(self, indices: Any) -> Any:
        point = (*self._indices, *(indices if isinstance(indices, tuple | list) else [indices]))
        return _Row(self._tensor, point) if len(point) < self._tensor.ndim else self._tensor(*point)

    def __repr__(self) -> str:
        tensor = self._tensor
        return f"{tensor.name}{list(self._indices)}, which lacks some of its {tensor.ndim} indices"


def shape_of(shape: Any) -> list[Index]:
    return [size_of(extent) for extent in (shape if isinstance(shape, tuple | list) else [shape])]


def placeholder(shape: Any, dtype: object = None, name: str = "placeholder") -> Tensor:
    """An input tensor; float32 by default."""
    with at_caller(f"placeholder {name}"):
        type_ = relay.TensorType(shape_of(shape), dtype_of(dtype or "float32"))
    return PlaceholderOp(name, Block(arg_types=[type_]).args).output(0)


def var(name: str = "tindex", dtype: object = "int32") -> Any:
    """A size, if `dtype` is int32 or int64. Any other is a scalar to pass as an argument."""
    if dtype_of(dtype).name in ("int32", "int64"):
        return Var(name, dtype)
    return ScalarArgument(placeholder((), dtype, name))


size_var = var


class ScalarArgument(PrimExpr):
    """A number that the caller passes; in the IR, a tensor with no axes."""

    def __init__(self, tensor: Tensor) -> None:
        self.name, self._tensor = tensor.name, tensor
        super().__init__(tensor._type.dtype, tensor.name, tensor()._emit)


def reduce_axis(dom: Sequence[Operand], name: str = "rv") -> IterVar:
    """An axis to reduce over: `dom` is `(begin, end)`."""
    with at_caller(f"reduce_axis {name}"):
        if not isinstance(dom, tuple | list) or len(dom) != 2:
            raise IRError(f"its range must be (begin, end), not {dom!r}")
        begin, end = map(size_of, dom)
    return IterVar(name, begin, end - begin, reduces=True)


def thread_axis(dom: Any = None, tag: str = "", name: str = "") -> IterVar:
    """An axis of a GPU's threads, such as "blockIdx.x", to `bind` a loop to."""
    if isinstance(dom, str):
        dom, tag = None, dom
    begin, end = map(size_of, dom) if dom else (0, None)
    return IterVar(name or tag, begin, None if end is None else end - begin, tag)
