"""Compiling a module."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from numpy.typing import ArrayLike

from stepwell import _building, _kernels
from stepwell._exporting import LinkFunction, export_linker
from stepwell._ir_module import IRModule
from stepwell._relay_function import Function
from stepwell._sources import Snapshots
from stepwell.passes.relay.quantize.errors import LayerError
from stepwell.relay._one_object import save_object
from stepwell.relay._qconfig import build_options
from stepwell.runtime.module import ModelLibrary, graph_json
from stepwell.runtime.ndarray import NDArray
from stepwell.support.errors import StepwellError
from stepwell.support.files import PathLike, write_text
from stepwell.target import Target


class BuiltModel(ModelLibrary):
    """What `relay.build` returns: run it through `GraphModule`, look inside it, or save it."""

    def __init__(self, built: _building.Build, levels: Snapshots) -> None:
        super().__init__(functools.cache(built.load))
        self._built, self._levels = built, levels
        self.imported_modules = levels.imported_modules()

    def __iter__(self) -> Iterator[Any]:
        """Older scripts write `graph, lib, params = relay.build(...)`."""
        return iter((self.get_graph_json(), self.get_lib(), self.get_params()))

    def get_graph_json(self) -> str:
        return graph_json(self._built.interface)

    def get_lib(self) -> Self:
        """The code and its parameters are one object."""
        return self

    def get_params(self) -> dict[str, NDArray]:
        """Copies of the parameters as the kernels read them: folded, transposed and packed."""
        return {name: NDArray(array.copy()) for name, array in self._built.params.items()}

    def get_source(self, fmt: str = "ll", kernel: str | None = None) -> str:
        """The model as "relay", "fused", "te", "tir", "low-tir", "ll", "asm", "gpu" or "gpu-asm".

        `kernel` cuts it down to one kernel, by its name or that of an ONNX node in it.
        """
        return self._levels.source(fmt, kernel)

    def get_kernels(self) -> dict[str, list[str]]:
        """Each kernel's name, in the order of first use, and the ONNX nodes that it computes."""
        return _kernels.nodes_by_kernel(_kernels.calls_of(self._built.interface))

    def get_pass_times(self) -> list[tuple[str, float]]:
        """Each pass's name and seconds, in the order that they ran."""
        return list(self._built.pass_times)

    def get_quantization_errors(self) -> list[LayerError]:
        """The error at each layer that this build quantised, measured now."""
        return self._built.quantization_errors()

    def save(self, file_name: PathLike, fmt: str = "") -> None:
        """Write one object file (.o), LLVM IR (.ll) or assembly (.s).

        The object ends with the weights and checksums, for `runtime.load_module`.
        """
        if (fmt := fmt or Path(file_name).suffix[1:]) in ("tar", "so", "dylib"):
            raise StepwellError(f"save cannot write '{file_name}'; use export_library")
        if fmt in ("o", "obj"):
            save_object(file_name, self._built, self._levels)
        else:
            write_text(file_name, self.get_source(fmt or "?"))

    def export_library(
        self,
        file_name: PathLike,
        fcompile: LinkFunction | None = None,
        *,
        cc: str | None = None,
        options: Sequence[str] | None = None,
    ) -> None:
        """Write an archive (.tar) or a shared library (.so), for `runtime.load_module`."""
        self._built.export(file_name, linker=export_linker(fcompile, cc, options))


def build(
    ir_mod: IRModule | Function,
    target: str | Target | None = None,
    target_host: str | Target | None = None,
    *,
    params: Mapping[str, ArrayLike] | None = None,
) -> BuiltModel:
    """Compile for `target`, by default this CPU. `params` replace weights or bind inputs."""
    if isinstance(ir_mod, Function):
        ir_mod = IRModule.from_expr(ir_mod)
    if not isinstance(ir_mod, IRModule):
        raise StepwellError(
            "expected an IRModule, from relay.frontend.from_onnx or IRModule.from_expr, not "
            f"{type(ir_mod).__name__}"
        )
    chosen = Target(target or Target.current() or "llvm", target_host)
    module, weights = ir_mod._with_params(params)
    levels = Snapshots(options := build_options(str(chosen)))
    options = dataclasses.replace(options, observers=(*options.observers, levels))
    return BuiltModel(_building.build(module, weights, options), levels)
