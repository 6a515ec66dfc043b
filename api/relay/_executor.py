"""Running Relay as a Python function."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from numpy.typing import ArrayLike

from stepwell import _building, reference
from stepwell._ir_module import IRModule
from stepwell._relay_expr import Expr
from stepwell._relay_function import Function, GlobalVar, nested
from stepwell.dialects.module import entry_of, input_names
from stepwell.dialects.relay import TensorType, tensor_type
from stepwell.dialects.types import Array
from stepwell.relay._qconfig import build_options
from stepwell.runtime.executable import Instance
from stepwell.runtime.ndarray import Device, NDArray, require_device
from stepwell.runtime.tensors import TensorInfo, bind_sizes
from stepwell.support.errors import InputError, StepwellError, suggest
from stepwell.target import Target

_KINDS = ("debug", "graph", "vm", "aot")


class Executor:
    def __init__(
        self,
        kind: str,
        mod: IRModule,
        device: Device | None,
        target: Target,
        params: Mapping[str, ArrayLike] | None,
    ) -> None:
        self._kind, self._mod, self._target, self._params = kind, mod, target, params
        self._device = device

    def evaluate(self, expr: Expr | Function | GlobalVar | None = None) -> Any:
        """A Python function, by default for "main"; for an expression with no inputs, its value."""
        if isinstance(expr, GlobalVar):
            expr = self._mod[expr]
        mod = self._mod if expr is None else IRModule.from_expr(expr)
        function = self._function(mod)
        closed = isinstance(expr, Expr) and not entry_of(mod._module).args
        return function() if closed else function

    def _function(self, mod: IRModule) -> Callable[..., Any]:
        module, weights = mod._with_params(self._params)
        main, nesting = entry_of(module), mod._nesting
        if not all(isinstance(argument.type, TensorType) for argument in main.args):
            raise StepwellError("the module is no longer Relay; compile it with stepwell.build")
        inputs = [
            TensorInfo(name, type_.shape, type_.dtype)
            for name, type_ in zip(input_names(main), map(tensor_type, main.args), strict=True)
        ]
        executable = None
        if self._kind != "debug":
            options = build_options(str(self._target))
            executable = _building.build(module, weights, options).load(self._device)

        def run(*args: ArrayLike, **kwargs: ArrayLike) -> Any:
            arrays = _arguments(inputs, args, kwargs)
            if executable is None:
                results = [array.copy() for array in reference.run_module(module, arrays, weights)]
            else:
                instance = Instance(executable)
                for position, array in enumerate(arrays):
                    instance.set_input(position, array)
                instance.run()
                results = list(map(instance.output, range(len(executable.outputs))))
            return nested(list(map(NDArray, results)), nesting, list)

        return run


def _arguments(
    inputs: Sequence[TensorInfo], args: Sequence[ArrayLike], kwargs: Mapping[str, ArrayLike]
) -> list[Array]:
    names = [tensor.name for tensor in inputs]
    if len(fields := _fields(tuple(args))) == len(names) - len(kwargs):
        args = fields
    if len(args) > len(names):
        raise InputError(f"the function has {len(names)} input(s), but is given {len(args)}")
    given = dict(zip(names, args, strict=False))
    for name in kwargs:
        if name in given:
            raise InputError(f"input '{name}' is given twice")
        if name not in names:
            raise InputError(f"the function has no input '{name}'" + suggest(name, names))
    given |= kwargs
    if missing := [name for name in names if name not in given]:
        raise InputError(f"input '{missing[0]}' has not been given")
    arrays = [info.check(given[info.name]).astype(info.dtype, copy=False) for info in inputs]
    bind_sizes([(info, array.shape) for info, array in zip(inputs, arrays, strict=True)])
    return arrays


def _fields(given: Any) -> list[Any]:
    """A parameter that is a tuple is one input for each of its tensors."""
    return [f for part in given for f in _fields(part)] if isinstance(given, tuple) else [given]


def create_executor(
    kind: str = "debug",
    mod: IRModule | None = None,
    device: Device | None = None,
    target: str | Target = "llvm",
    params: Mapping[str, ArrayLike] | None = None,
) -> Executor:
    """Kind "debug" evaluates with NumPy; "graph", "vm" and "aot" all compile."""
    if kind not in _KINDS:
        raise StepwellError(f"there is no executor '{kind}'" + suggest(str(kind), _KINDS))
    if not isinstance(mod, IRModule | None):
        raise StepwellError(f"mod must be an IRModule, not a {type(mod).__name__}")
    require_device(device)
    return Executor(kind, mod or IRModule(), device, Target(target), params)
