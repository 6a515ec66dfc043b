"""Loading and compiling. The compiler is imported on first use, so a package runs without it."""

from __future__ import annotations

import dataclasses
import os
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from stepwell.driver.tvmc._running import TVMCPackage
from stepwell.runtime.ndarray import NDArray
from stepwell.support.errors import InputError, ModelError, StepwellError
from stepwell.support.files import PathLike, refuse_overwriting
from stepwell.support.linker import Linker, split_words

if TYPE_CHECKING:
    from stepwell._ir_module import IRModule
    from stepwell.target import Target

_UNSUPPORTED = {
    "desired_layout": "relay-pack-layouts chooses layouts, so leave it out",
    "pass_context_configs": "pass a mapping as `config`",
}


def refuse_unsupported(name: str, given: Mapping[str, object], reasons: Mapping[str, str]) -> None:
    for option, value in given.items():
        if option not in reasons:
            raise StepwellError(f"tvmc.{name} has no option '{option}'")
        if value is not None:
            raise StepwellError(f"{option} is not supported: {reasons[option]}")


class TVMCModel:
    """A module and its weights. `model_path` names a file that `save` wrote."""

    def __init__(
        self,
        mod: IRModule | None = None,
        params: Mapping[str, ArrayLike] | None = None,
        model_path: PathLike | None = None,
    ) -> None:
        from stepwell._ir_module import IRModule, weight_names
        from stepwell._loading import load_model

        if mod is None and params is None and model_path is not None:
            if Path(model_path).suffix != ".mlir":
                raise ModelError(f"'{model_path}' is not an .mlir file from save; use tvmc.load")
            mod = IRModule(*load_model(model_path, {}))
        elif not isinstance(mod, IRModule) or model_path is not None:
            raise ModelError("a TVMCModel needs either an IRModule, or only a model_path")
        self.mod, self._source = mod, model_path
        if params is None:
            params = {n: NDArray(mod._weights[n].copy()) for n in weight_names(mod._module)}
        self.params = dict(params)
        self._tuning_folder: tempfile.TemporaryDirectory[str] | None = None
        self._records: PathLike | None = None

    def _current_module(self) -> IRModule:
        """A copy of the module, whose weights are `params` and no longer those of a file."""
        from stepwell._ir_module import IRModule
        from stepwell.dialects.module import WEIGHTS

        module, weights = self.mod._with_params(self.params)
        module.attributes.pop(WEIGHTS, None)
        return IRModule(module, weights)

    def save(self, model_path: PathLike) -> None:
        """Write IR text, with the weights beside it."""
        if Path(model_path).suffix != ".mlir":
            raise StepwellError(f"cannot save to '{model_path}': the name must end in .mlir")
        self._current_module().save(model_path)

    def summary(self) -> None:
        print(self.mod)


def load(
    path: PathLike,
    model_format: str | None = None,
    shape_dict: Mapping[str, Sequence[int]] | None = None,
    *,
    dynamic: bool = False,
) -> TVMCModel:
    """Import an ONNX model, or IR text from an .mlir file. `dynamic` keeps open sizes symbolic."""
    from stepwell._ir_module import IRModule
    from stepwell._loading import load_model, load_onnx

    if model_format not in (None, "onnx"):
        raise ModelError(
            f"model format '{model_format}' is not supported; export the model to ONNX"
        )
    if shape_dict is not None and not isinstance(shape_dict, Mapping):
        raise InputError(f"shape_dict must map input names to shapes, but is {shape_dict!r}")
    module, weights = (load_onnx if model_format else load_model)(path, shape_dict or {}, dynamic)
    model = TVMCModel(IRModule(module, dict(weights)))
    model._source = path
    return model


class _CFolder(TVMCPackage):
    """It tells where the folder is. C runs the model, so `tvmc.run` cannot."""

    def __init__(self, package_path: PathLike) -> None:
        self.package_path = os.path.abspath(package_path)


def _linker(cross: str | None, options: str | None) -> Linker | None:
    if not isinstance(cross, str | None) or not isinstance(options, str | None):
        raise StepwellError("cross must name a C compiler, and cross_options be a string of flags")
    return Linker(cross or None, split_words(options or "")) if cross or options else None


def compile(
    tvmc_model: TVMCModel,
    target: str | Target = "llvm",
    opt_level: int = 3,
    *,
    tuning_records: PathLike | None = None,
    package_path: PathLike | None = None,
    cross: str | None = None,
    cross_options: str | None = None,
    output_format: str = "so",
    mod_name: str | None = None,
    dump_code: str | Iterable[str] | None = None,
    target_host: str | Target | None = None,
    disabled_pass: Iterable[str] | None = None,
    config: Mapping[str, object] | None = None,
    instruments: Sequence[Any] | None = None,
    print_pass_times: bool = False,
    print_ir_before: Iterable[str] | None = None,
    print_ir_after: Iterable[str] | None = None,
    **unsupported: object,
) -> TVMCPackage:
    """Write an archive. With no `package_path` it is temporary, and lasts as long as the result.

    With the `output_format` "c", write a folder for C, whose names start with `mod_name`.
    """
    from stepwell._building import build
    from stepwell._c_package import c_package_for
    from stepwell._history import history_from
    from stepwell._sources import Dumper
    from stepwell.instrument import PassPrintingInstrument
    from stepwell.relay._qconfig import build_options
    from stepwell.target import Target
    from stepwell.transform import PassContext, _created_names

    refuse_unsupported("compile", unsupported, _UNSUPPORTED)
    linker = _linker(cross, cross_options)
    if not isinstance(tvmc_model, TVMCModel):
        raise StepwellError(f"expected the result of tvmc.load, not {type(tvmc_model).__name__}")
    folder = None
    if package_path is None:
        folder = tempfile.TemporaryDirectory(prefix="stepwell-")
        package_path = Path(folder.name, "model" if output_format == "c" else "model_package.tar")
    if c_package := c_package_for(output_format, package_path, mod_name, linker):
        package_path = os.path.abspath(package_path)  # so that dumps go beside `out/`
    formats = dump_code.split(",") if isinstance(dump_code, str) else dump_code or ()
    dumper = Dumper([fmt.strip() for fmt in formats if fmt], os.fspath(package_path))
    printer = PassPrintingInstrument(print_ir_before, print_ir_after)
    printer._refuse_unknown(_created_names)
    for path in (package_path, *dumper.paths.values()):
        refuse_overwriting(path, tvmc_model._source, tuning_records)
    model = tvmc_model._current_module()
    if any(path.endswith(".mlir") for path in dumper.paths.values()):
        model._store_weights(model._module, package_path)
    dumper.check_reachable(model._module, "the model")
    with PassContext(
        opt_level, disabled_pass=disabled_pass, config=config, instruments=instruments
    ):
        options = build_options(str(Target(target, target_host)))
        options = dataclasses.replace(options, observers=(*options.observers, printer, dumper))
        if (records := tuning_records or tvmc_model._records) is not None:
            options = dataclasses.replace(options, history=history_from(records))
        built = build(model._module, model._weights, options)
    printer.exit_pass_ctx()
    if c_package:
        c_package.write(built)
    else:
        built.save(package_path, linker=linker)
    if built.coverage is not None:
        print(built.coverage)
    if print_pass_times:
        print(built.report_times())
    package = (_CFolder if c_package else TVMCPackage)(package_path)
    package._folder = folder
    return package
