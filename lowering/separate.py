"""Compiling a scheduled kernel on its own, from its text to an object file.

The code is a function of the text, a `Recipe` and the compiler, and of nothing else. So it can be
made in another process, or kept for another day. By this level the ops and schedules that a user
registered have all become plain IR.
"""

import itertools
import json
import time
from collections.abc import Iterator
from typing import NamedTuple, Self

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, StringAttr, SymbolRefAttr
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from stepwell.dialects import tir
from stepwell.dialects.anonymous import named_function
from stepwell.dialects.module import (
    LLVM_IMPORTS,
    SYMBOLS,
    TARGET,
    functions,
    is_private,
    names_attribute,
    public_functions,
    target_of,
)
from stepwell.dialects.text import default_context
from stepwell.lowering.host import is_graph
from stepwell.lowering.llvm import codegen
from stepwell.lowering.llvm.emit import emit_kernel
from stepwell.lowering.llvm.interface import scratch_bytes
from stepwell.lowering.pipelines import PASSES, Descent, Level, Options
from stepwell.lowering.signatures import holds_stages
from stepwell.passes.compiled import Compiled


def _passes_below_te(options: Options) -> Iterator[ModulePass]:
    for level in (Level.TIR, Level.VTA, Level.LOW_TIR, Level.LLVM):
        yield from options.passes_to(level)


class Recipe(NamedTuple):
    """The options that matter below TE, as plain data."""

    target: str
    opt_level: int
    disabled: list[str]

    @classmethod
    def of(cls, descent: Descent) -> Self | None:
        """None if the module must be compiled whole, or if the options say more than a recipe."""
        module, options = descent.module, descent.options
        if descent.level is not Level.TE:
            return None
        target, graphs = target_of(module), public_functions(module)
        if target.vta or target.gpu:
            return None
        if LLVM_IMPORTS in module.attributes or {*map(is_graph, graphs)} != {True}:
            return None
        recipe = cls(target.text, options.opt_level, sorted(options.disabled))
        passes = recipe.passes()
        ours = all(type(step) in PASSES.values() for step in passes)
        return recipe if ours and passes == list(_passes_below_te(options)) else None

    def passes(self) -> list[ModulePass]:
        options = Options(self.target, self.opt_level, frozenset(self.disabled))
        return list(_passes_below_te(options))


class KernelCode(NamedTuple):
    code: bytes
    workspace: int
    scratch: int
    symbols: list[str]
    seconds: list[float]
    """For each of the recipe's passes, and then for LLVM."""

    def to_bytes(self) -> bytes:
        return json.dumps(self[1:]).encode() + b"\n" + self.code

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        facts, _, code = content.partition(b"\n")
        return cls(code, *json.loads(facts))

    def under(self, name: str) -> Compiled:
        return Compiled(name, self.workspace, self.scratch, self.symbols)


def is_separable(function: func.FuncOp) -> bool:
    """Whether it is a kernel that refers to nothing else in its module."""
    return is_private(function) and holds_stages(function) and all(map(_is_plain, function.walk()))


def _is_plain(op: Operation) -> bool:
    refers = any(isinstance(value, SymbolRefAttr) for value in op.properties.values())
    return not refers and all(len(region.blocks) <= 1 for region in op.regions)


def compile_kernel(text: str, name: str, recipe: Recipe) -> KernelCode | None:
    """None if it can only be compiled with its module."""
    kernel = named_function(text, name)
    module = ModuleOp([kernel], {TARGET: StringAttr(recipe.target)})
    tensors = len(kernel.function_type.inputs) + len(kernel.function_type.outputs)
    clock = [time.perf_counter()]
    for step in recipe.passes()[:-1]:  # the last, emit-llvm, is for a module with an entry
        step.apply(default_context(), module)
        clock.append(time.perf_counter())
    if (emitted := emit_kernel(module, name)) is None:
        return None
    clock.append(time.perf_counter())
    code = codegen.object_code(emitted, target_of(module))
    clock.append(time.perf_counter())
    (lowered,) = (function for function in functions(module) if function.sym_name.data == name)
    symbols = names_attribute(lowered, SYMBOLS) or []
    added = lowered.args[tensors : len(lowered.args) - len(symbols)]
    workspace = sum(tir.buffer_type(argument).static_bytes for argument in added)
    seconds = [end - begin for begin, end in itertools.pairwise(clock)]
    return KernelCode(code, workspace, scratch_bytes(module), symbols, seconds)
