"""Definitions to search: functions that give a computation's tensors."""

import hashlib
from collections.abc import Callable, Sequence
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from stepwell.dialects import relay, te
from stepwell.dialects.anonymous import anonymous_text
from stepwell.dialects.module import functions
from stepwell.dialects.te.flops import count_flops
from stepwell.dialects.te.formula import stage_formula
from stepwell.dialects.types import format_shape
from stepwell.lowering.signatures import holds_stages
from stepwell.support.errors import StepwellError, suggest
from stepwell.te._function import to_module
from stepwell.te._schedule import Schedule, create_schedule
from stepwell.te._tensor import PlaceholderOp, Tensor

Definition = Callable[..., Sequence[Tensor]]
_REGISTERED: dict[str, Definition] = {}


def register_workload(func_name: Any, f: Definition | None = None, override: bool = False) -> Any:
    """Name a function that returns a computation's inputs and outputs. Also a decorator."""
    if callable(func_name):
        func_name, f = func_name.__name__, func_name
    if not isinstance(func_name, str):
        raise StepwellError(f"register_workload takes a function or a name, not {func_name!r}")

    def register(function: Definition) -> Definition:
        earlier = _REGISTERED.get(func_name, function)
        # A notebook's cell that runs again defines the same function anew.
        if not override and _origin(earlier) != _origin(function):
            raise StepwellError(f"workload '{func_name}' is already registered; pass override=True")
        _REGISTERED[func_name] = function
        return function

    return register if f is None else register(f)


def _origin(function: Definition) -> tuple[object, ...]:
    return function.__module__, getattr(function, "__qualname__", function)


def definition_of(func: Definition | str) -> tuple[str, Definition]:
    if callable(func):
        return getattr(func, "__name__", "workload"), func
    if func not in _REGISTERED:
        raise StepwellError(
            f"no workload is registered as {func!r}" + suggest(str(func), _REGISTERED)
        )
    return func, _REGISTERED[func]


def computed(tensors: Sequence[Tensor]) -> list[Tensor]:
    return [tensor for tensor in tensors if not isinstance(tensor.op, PlaceholderOp)]


def plain_schedule(tensors: Sequence[Tensor]) -> Schedule:
    return create_schedule(computed(tensors))


class ComputeDAG:
    """A computation with no schedule. As text, it is a formula for each stage."""

    def __init__(self, compute_or_sche: Sequence[Tensor]) -> None:
        given = compute_or_sche
        listed = isinstance(given, list | tuple) and all(isinstance(t, Tensor) for t in given)
        if not listed or not computed(given):
            raise StepwellError(
                f"a workload must give a list of its input and output tensors, not {given!r}"
            )
        self.tensors = list(given)
        self._adopt(to_module(plain_schedule(given), given, "main"))

    def _adopt(self, module: ModuleOp) -> None:
        self._module, self._kernel = module, next(filter(holds_stages, functions(module)))

    @classmethod
    def _of_kernel(cls, module: ModuleOp) -> "ComputeDAG":
        dag = cls.__new__(cls)
        dag.tensors = []
        dag._adopt(module)
        return dag

    @property
    def flop_ct(self) -> float:
        """-1 if it cannot be told."""
        return -1.0 if (count := count_flops(self._kernel)) is None else float(count)

    def _digest(self) -> str:
        """Of what is computed, without names, so an edited definition gets no stale record."""
        (kernel := self._kernel.clone()).attributes.clear()
        return hashlib.sha256(anonymous_text(kernel).encode()).hexdigest()[:32]

    def __str__(self) -> str:
        lines = []
        for position, argument in enumerate(self._kernel.args):
            type_, name = relay.tensor_type(argument), argument.name_hint or f"input{position}"
            lines.append(f"{name}: {type_.dtype} {format_shape(type_.shape)}")
        for op in self._kernel.body.ops:
            if isinstance(op, te.ComputeOp):
                lines.append(stage_formula(op))
            elif isinstance(op, te.StageOp):
                lines.append(f"{op.label[1:]} = {op.name}")
        return "\n".join(lines)

    __repr__ = __str__
