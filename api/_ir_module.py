"""A module of IR together with its weights."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, overload

import numpy as np
import safetensors.numpy
from numpy.typing import ArrayLike
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.dialects.func import FuncOp
from xdsl.rewriter import InsertPoint, Rewriter

from stepwell._callers import at_caller
from stepwell._relay_expr import Constant, Expr, UnsettledError, expression, free_vars, to_module
from stepwell._relay_function import Function, GlobalVar, read_function, read_main
from stepwell._relay_types import Nesting
from stepwell.dialects import relay
from stepwell.dialects.locations import hint_name
from stepwell.dialects.module import (
    ARGUMENTS,
    ENTRY,
    INPUTS,
    OUTPUTS,
    TARGET,
    WEIGHTS,
    entry_of,
    functions,
    input_names,
    new_module,
    public_functions,
    set_names_attribute,
)
from stepwell.dialects.text import parse_module, print_module
from stepwell.dialects.types import Array, format_shape
from stepwell.dialects.verify import verify_module
from stepwell.reference import Weights
from stepwell.support.errors import InputError, IRError, ModelError, suggest
from stepwell.support.files import PathLike, atomic_write, write_text


class IRModule:
    """IR and its weights: `IRModule({"main": function})`, or what an importer returns.

    The IR holds "main", and the recursive functions and closures that it needs.
    """

    @overload
    def __init__(self, functions: Mapping[Any, Function] | None = None) -> None: ...
    @overload
    def __init__(self, functions: ModuleOp, weights: Weights, /) -> None: ...
    def __init__(self, functions: Any = None, weights: Weights | None = None) -> None:
        self._module = functions if isinstance(functions, ModuleOp) else new_module([])
        self._weights: Weights = {} if weights is None else weights
        self._globals: dict[str, GlobalVar] = {}
        self._nesting: Nesting | None = None
        """The tuples that the results of "main" were written in."""
        if isinstance(functions, Mapping):
            for key in sorted(functions, key=lambda key: _name_of(key) == ENTRY):
                self[key] = functions[key]
        elif not isinstance(functions, ModuleOp | None):
            with at_caller("IRModule"):
                raise IRError('expected {"main": function}; for an expression, use from_expr')

    @classmethod
    def from_expr(
        cls, expr: Expr | Function, functions: Mapping[Any, Function] | None = None
    ) -> IRModule:
        """A module with this as "main". An expression's free variables become its parameters."""
        module = cls(functions)
        with at_caller("IRModule.from_expr"):
            module[ENTRY] = (
                expr if isinstance(expr, Function) else Function(free_vars(expression(expr)), expr)
            )
        return module

    @classmethod
    def from_text(cls, text: str) -> IRModule:
        """Read what `astext` wrote. `params` of `relay.build` supply any weights that it names."""
        verify_module(module := parse_module(text))
        module.attributes.pop(WEIGHTS, None)
        return cls(module, {})

    @property
    def _graphs(self) -> dict[str, FuncOp]:
        return {function.sym_name.data: function for function in public_functions(self._module)}

    def __contains__(self, key: str | GlobalVar) -> bool:
        return _name_of(key) in self._globals or _name_of(key) in self._graphs

    def get_global_var(self, name: str) -> GlobalVar:
        if name not in self:
            known = dict.fromkeys([*self._globals, *self._graphs])
            raise IRError(f"the module has no function '{name}'" + suggest(str(name), known))
        return self._globals.get(name) or GlobalVar(name)._define(self[name])

    def __getitem__(self, key: str | GlobalVar) -> Any:
        """A Relay function. The result of `stepwell.lower` stands for its one function itself."""
        name = _name_of(key)
        if any(
            ARGUMENTS in f.attributes and f.sym_name.data == name for f in functions(self._module)
        ):
            return self
        with at_caller("IRModule"):
            if name == ENTRY and name in self._graphs:
                return read_main(self._module, self._weights, self._nesting)
            if name in self._graphs and name not in self._globals:
                return read_function(self._module, self._graphs[name], self._weights)
            return self.get_global_var(name)._definition()

    def __setitem__(self, key: str | GlobalVar, function: Function) -> None:
        with at_caller("IRModule"):
            if not isinstance(key, str | GlobalVar) or not isinstance(function, Function):
                raise IRError(
                    "maps names to relay.Function, "
                    f"not a {type(key).__name__} to a {type(function).__name__}"
                )
            name = _name_of(key)
            if name in self._globals:
                self._globals[name]._define(function)
            elif name != ENTRY and name in self._graphs:
                raise IRError(f"'{name}' is part of the module's IR, so it cannot change")
            own = key if isinstance(key, GlobalVar) else self._globals.get(name, GlobalVar(name))
            own._define(function)
            if name != ENTRY:
                self._globals[name] = own
                with contextlib.suppress(UnsettledError):
                    expression(function.body)  # its mistakes may only now be found
                return
            module, weights = to_module(function.params, function.body, reserved=self._weights)
        if function._output_names is not None:
            set_names_attribute(entry_of(module), OUTPUTS, function._output_names)
        if TARGET in self._module.attributes:
            module.attributes[TARGET] = self._module.attributes[TARGET]
        # A weight that is no longer used may still be among the caller's `params`.
        self._weights = {**self._weights, **weights}
        self._module, self._nesting = module, function._nesting

    def _copy(self) -> IRModule:
        copy = IRModule(self._module.clone(), self._weights)
        copy._globals, copy._nesting = dict(self._globals), self._nesting
        return copy

    def _with_params(
        self, params: Mapping[str, ArrayLike] | None
    ) -> tuple[ModuleOp, dict[str, Array]]:
        """A clone in which the inputs that `params` name are weights, and all of its weights."""
        module, weights = self._module.clone(), dict(self._weights)
        if not isinstance(params, Mapping | None):
            raise InputError(f"params must map names to arrays, not be a {type(params).__name__}")
        if not params:
            return module, weights
        main = entry_of(module)
        on_tensors = all(isinstance(a.type, relay.TensorType) for a in main.args)
        inputs = input_names(main) if on_tensors else []
        known = dict.fromkeys([*weights, *weight_names(module), *inputs])
        for name, array in params.items():
            if name not in known:
                raise InputError(f"the model has no weight '{name}'" + suggest(str(name), known))
            weights[name] = np.asarray(array.data if isinstance(array, Constant) else array)
        if bound := {name: weights[name] for name in inputs if name in params}:
            _bind_inputs(main, bound)
        module.attributes.pop(WEIGHTS, None)  # that file no longer has the right values
        return module, weights

    def astext(self, show_meta_data: bool = False) -> str:
        """The IR. Weights are only named in it, whatever `show_meta_data` says."""
        return print_module(self._module)

    __str__ = script = astext

    def show(self) -> None:
        print(self)

    def save(self, path: PathLike) -> None:
        """Write IR text that the tools can read, and beside it any weights that have no file."""
        self._store_weights(module := self._module.clone(), path)
        write_text(path, print_module(module, locations=True))

    def _store_weights(self, module: ModuleOp, path: PathLike) -> None:
        """If `module` names no file for its weights, write one beside `path`, and name that."""
        if WEIGHTS not in module.attributes and (names := weight_names(module)):
            if "__metadata__" in names:
                raise ModelError(
                    "safetensors cannot hold a weight named __metadata__; "
                    "import the model by its path"
                )
            if missing := [name for name in names if name not in self._weights]:
                raise ModelError(f"cannot save the module: weight '{missing[0]}' has no value")
            beside = Path(path).with_name(Path(path).name + ".safetensors")
            arrays = {name: np.asarray(self._weights[name], order="C") for name in names}
            with atomic_write(beside) as stream:
                stream.write(safetensors.numpy.save(arrays))
            module.attributes[WEIGHTS] = StringAttr(beside.name)


def _name_of(key: str | GlobalVar) -> str:
    return key.name_hint if isinstance(key, GlobalVar) else key


def _bind_inputs(main: FuncOp, arrays: Mapping[str, Array]) -> None:
    names, block = input_names(main), main.body.block
    for name, argument in reversed(list(zip(names, block.args, strict=True))):
        if name not in arrays:
            continue
        array, type_ = arrays[name], relay.tensor_type(argument)
        if (array.shape, array.dtype) != (type_.shape, type_.dtype):
            raise InputError(
                f"params gives '{name}' as {array.dtype} {format_shape(array.shape)}, "
                f"but the model needs {type_.dtype} {format_shape(type_.shape)}"
            )
        Rewriter.insert_op(weight := relay.WeightOp(name, type_), InsertPoint.at_start(block))
        hint_name(weight.result, name)
        argument.replace_all_uses_with(weight.result)
        block.erase_arg(argument)
    main.update_function_type()
    set_names_attribute(main, INPUTS, [name for name in names if name not in arrays])


def weight_names(module: ModuleOp) -> list[str]:
    return list(
        dict.fromkeys(op.key.data for op in module.walk() if isinstance(op, relay.WeightOp))
    )
