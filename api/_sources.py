"""A module's text at each level of its lowering: all of it, or one kernel's."""

import functools
import json
from collections.abc import Callable
from dataclasses import replace

from xdsl.dialects.builtin import ModuleOp

from stepwell import _device_sources, _kernels
from stepwell.dialects.module import target_of
from stepwell.dialects.text import print_module
from stepwell.lowering.llvm.codegen import assembly
from stepwell.lowering.llvm.emit import native_op
from stepwell.lowering.pipelines import Descent, Level, Observer, Options, level_of
from stepwell.support.errors import StepwellError, suggest
from stepwell.support.files import write_text

FORMATS = {
    "relay": Level.RELAY,
    "fused": Level.FUSED,
    "te": Level.TE,
    "tir": Level.TIR,
    "vta": Level.VTA,
    "low-tir": Level.LOW_TIR,
    "ll": Level.LLVM,
    "asm": Level.LLVM,
    **dict.fromkeys(_device_sources.FORMATS, Level.LLVM),
}

_SUFFIXES = {"ll": "ll", "asm": "asm", **{f: f.replace("-", ".") for f in _device_sources.FORMATS}}


def _native_text(module: ModuleOp, fmt: str) -> str:
    if fmt in _device_sources.FORMATS:
        return _device_sources.device_text(module, fmt)
    text = native_op(module).text.data
    return assembly(text, target_of(module)) if fmt == "asm" else text


def source(module: ModuleOp, fmt: str, kernel: str | None, calls: _kernels.Calls) -> str:
    """`calls` may be from later in the lowering: an unfused module has no kernels to look in."""
    if kernel is None:
        return _native_text(module, fmt) if FORMATS.get(fmt) is Level.LLVM else print_module(module)
    if (level := level_of(module)) is Level.RELAY:
        ops = _kernels.ops_of_nodes(module, [kernel])
        if not ops or any(kernel == name for name, _ in calls):
            nodes = {node for nodes in _kernels.select(calls, kernel).values() for node in nodes}
            ops = _kernels.ops_of_nodes(module, nodes)
        return _kernels.print_ops(ops) or f"// '{kernel}' has no named nodes; see its fused form\n"
    kernels = _kernels.select(calls, kernel)
    if level is not Level.LLVM:
        comment, text = "//", _kernels.cut_ir(module, kernels)
    elif fmt in _device_sources.FORMATS:
        return _device_sources.cut_device_text(module, _native_text(module, fmt), kernels)
    elif fmt == "asm":
        comment, text = "#", _kernels.cut_assembly(_native_text(module, fmt), kernels)
    else:
        comment, text = ";", _kernels.cut_llvm(_native_text(module, fmt), kernels)
    headings = (f"{comment} {name}: nodes {json.dumps(nodes)}\n" for name, nodes in kernels.items())
    return "".join(headings) + text


class KernelFilter:
    """Hands out text during a lowering. What needs a kernel's name waits until fusion gives it."""

    def __init__(self, kernel: str | None) -> None:
        self._kernel = kernel
        self._waiting: list[tuple[ModuleOp, str, Callable[[str], None]]] = []

    def show(self, module: ModuleOp, fmt: str, write: Callable[[str], None]) -> None:
        self.catch_up(module)
        if self._kernel is not None and level_of(module) is Level.RELAY:
            if self._waiting or not _kernels.ops_of_nodes(module, [self._kernel]):
                self._waiting.append((module.clone(), fmt, write))
                return
        calls = [] if self._kernel is None else _kernels.calls_in(module)
        write(source(module, fmt, self._kernel, calls))

    def catch_up(self, module: ModuleOp) -> None:
        if self._waiting and level_of(module) is not Level.RELAY:
            self._write_waiting(_kernels.calls_in(module))

    def finish(self) -> None:
        """Text that still waits is for a name that never appeared, which is an error."""
        self._write_waiting([])

    def _write_waiting(self, calls: _kernels.Calls) -> None:
        waiting, self._waiting = self._waiting, []
        for module, fmt, write in waiting:
            write(source(module, fmt, self._kernel, calls))


class Snapshots(Observer):
    """Keeps a copy of the module at each level, which costs far less than printing it.

    If the build compiles its kernels apart, the levels below TE are made when first asked for.
    """

    def __init__(self, options: Options) -> None:
        self._options = replace(options, observers=())
        self._modules: dict[Level, ModuleOp] = {}

    def looks_below_te(self) -> bool:
        return False

    def at_level(self, level: Level, module: ModuleOp) -> None:
        self._modules[level] = module.clone()

    def _at(self, level: Level) -> ModuleOp:
        if level not in self._modules:
            options = replace(self._options, observers=(self,))
            Descent(self._modules[Level.TE].clone(), options, Level.TE).go_to(Level.LLVM)
        return self._modules[level]

    def native(self) -> ModuleOp:
        """The whole module as LLVM IR, with every kernel in it."""
        return self._at(Level.LLVM)

    def imported_modules(self) -> tuple[_device_sources.DeviceModule, ...]:
        """VTA has none: its instructions are made as the host code runs."""
        on_gpu = target_of(self._modules[max(self._modules)]).gpu is not None
        return (_device_sources.DeviceModule(self.native()),) if on_gpu else ()

    def source(self, fmt: str, kernel: str | None) -> str:
        fmt = {"": "ll", "s": "asm"}.get(fmt, fmt)
        levels = set(self._modules)
        if Level.TE in levels:
            levels |= {Level.TIR, Level.LOW_TIR, Level.LLVM}
        on_gpu = self.imported_modules()
        absent = [_device_sources.BINARY] if on_gpu else _device_sources.FORMATS
        known = [name for name, level in FORMATS.items() if level in levels and name not in absent]
        if fmt not in known:
            raise StepwellError(f"there is no source in format '{fmt}'" + suggest(fmt, known))
        module = self._at(FORMATS[fmt])
        return source(module, fmt, kernel, _kernels.calls_in(self._modules[max(self._modules)]))


class Dumper(Observer):
    """Writes each format to `STEM.FORMAT.mlir`, or such as `STEM.ll`, as soon as it exists."""

    def __init__(self, formats: list[str], stem: str, kernel: str | None = None) -> None:
        for fmt in formats:
            if fmt not in FORMATS:
                raise StepwellError(f"unknown --dump-code format '{fmt}'" + suggest(fmt, FORMATS))
        self._formats, self._filter = formats, KernelFilter(kernel)
        self.paths = {f: f"{stem}.{_SUFFIXES.get(f, f + '.mlir')}" for f in formats}

    def looks_below_te(self) -> bool:
        return any(FORMATS[fmt] > Level.TE for fmt in self._formats)

    def check_reachable(self, module: ModuleOp, name: str) -> None:
        for fmt in self._formats:
            if FORMATS[fmt] < level_of(module):
                raise StepwellError(f"cannot dump {fmt}: {name} is already below that level")

    def at_level(self, level: Level, module: ModuleOp) -> None:
        if "vta" in self._formats and (target := target_of(module)).vta is None:
            raise StepwellError(f"cannot dump vta: the target is '{target.text}', not vta")
        for fmt in self._formats:
            if fmt in _device_sources.FORMATS and (target := target_of(module)).gpu is None:
                raise StepwellError(f"cannot dump {fmt}: the target '{target.text}' is not a GPU")
        self._filter.catch_up(module)
        for fmt in (fmt for fmt in self._formats if FORMATS[fmt] is level):
            if fmt == _device_sources.BINARY:
                _device_sources.write_binary(module, self.paths[fmt])
            else:
                self._filter.show(module, fmt, functools.partial(write_text, self.paths[fmt]))
