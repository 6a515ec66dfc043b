"""`stepwell.lower` and `stepwell.build`: from a schedule to loops, and to a function to call."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from xdsl.dialects.builtin import ModuleOp, StringAttr

from stepwell import _building
from stepwell._exporting import LinkFunction, export_linker
from stepwell._ir_module import IRModule
from stepwell._sources import Snapshots
from stepwell.dialects.module import ARGUMENTS, entry_of, target_of
from stepwell.lowering import pipelines
from stepwell.lowering.pipelines import Level
from stepwell.runtime.archive import Code, write_archive
from stepwell.runtime.function import Function
from stepwell.support.errors import StepwellError, TargetError
from stepwell.support.files import PathLike, write_text
from stepwell.target import Target
from stepwell.targets.target import parse_target
from stepwell.te._function import to_module
from stepwell.te._schedule import Schedule
from stepwell.transform import PassContext


def _module(
    inputs: Any, args: Sequence[Any] | None, name: str | None, default: str, binds: Any
) -> ModuleOp:
    if binds:
        raise StepwellError(
            "binds is not supported: arguments are dense, and other layouts are copied"
        )
    if isinstance(inputs, Schedule) and isinstance(args, tuple | list):
        return to_module(inputs, args, name or default)
    if isinstance(inputs, IRModule) and ARGUMENTS in entry_of(inputs._module).attributes:
        module = inputs._module.clone()  # its arguments are already those that `lower` was given
        if name is not None:
            entry_of(module).sym_name = StringAttr(name)
        return module
    raise StepwellError(
        "expected a schedule with its list of arguments, or the result of stepwell.lower; "
        "a model is compiled by relay.build"
    )


def lower(
    inp: Any,
    args: Sequence[Any] | None = None,
    name: str | None = None,
    binds: Any = None,
    simple_mode: bool = False,
) -> IRModule:
    """The loops that a schedule gives, to print or to pass to `build`."""
    return lower_to(Level.TIR, None, inp, args, name, binds)


def lower_to(
    level: Level,
    target: str | None,
    inp: Any,
    args: Sequence[Any] | None,
    name: str | None,
    binds: Any,
) -> IRModule:
    module = _module(inp, args, name, "main", binds)
    pipelines.lower(module, level, PassContext.current()._options(target))
    return IRModule(module, {})


class BuiltFunction(Function):
    """What `stepwell.build` returns. Call it with an array for each argument."""

    def __init__(self, built: _building.Build, levels: Snapshots) -> None:
        super().__init__(built.interface, built.load_library)
        self._built, self._levels = built, levels
        self.imported_modules = levels.imported_modules()

    def get_source(self, fmt: str = "ll") -> str:
        """The function as "te", "tir", "vta", "low-tir", "ll", "asm", "gpu" or "gpu-asm"."""
        return self._levels.source(fmt, None)

    def save(self, file_name: PathLike, fmt: str = "") -> None:
        """Write an object file (.o), LLVM IR (.ll) or assembly (.s)."""
        if (fmt := fmt or Path(file_name).suffix[1:]) not in ("o", "obj"):
            write_text(file_name, self.get_source(fmt or "?"))
            return
        (code,) = self._built.objects
        write_archive(file_name, self._manifest, Code([code], False), {}, as_library=True)

    def export_library(
        self,
        file_name: PathLike,
        fcompile: LinkFunction | None = None,
        *,
        cc: str | None = None,
        options: Sequence[str] | None = None,
    ) -> None:
        """Write a shared library (.so) or an archive (.tar), which `runtime.load_module` reads."""
        self._built.export(file_name, linker=export_linker(fcompile, cc, options))


def build(
    inputs: Any,
    args: Sequence[Any] | None = None,
    target: str | Target | None = None,
    target_host: str | Target | None = None,
    *,
    name: str | None = None,
    binds: Any = None,
) -> BuiltFunction:
    """Compile a schedule, or the result of `lower`, for `target`; by default this CPU."""
    if isinstance(inputs, IRModule) and isinstance(args, str | Target):
        args, target = None, args
    module = _module(inputs, args, name, "default_function", binds)
    chosen = Target(target or Target.current() or "llvm", target_host)
    text: str | None = str(chosen)
    if (config := target_of(module).vta) is not None:  # from `vta.lower`, which has used it
        if not target:
            text = None
        elif parse_target(str(chosen)).vta != config:
            raise TargetError(
                f"the module was lowered for '{target_of(module).text}', not for '{chosen}'; "
                "build from the schedule"
            )
    snapshots = Snapshots(options := PassContext.current()._options(text))
    options = dataclasses.replace(options, observers=(*options.observers, snapshots))
    return BuiltFunction(_building.build(module, {}, options, whole=True), snapshots)
