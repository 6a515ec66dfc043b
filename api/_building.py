"""From a module at any level to native code and parameters."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from stepwell import reference
from stepwell._external_code import ExternalObjects
from stepwell._ir_module import weight_names
from stepwell._parameters import Parameters
from stepwell._pass_times import CODE_GENERATION, PassTimes, Timer, format_times
from stepwell._separately import Reuse, compile_separately
from stepwell.dialects import relay
from stepwell.dialects.external import external_code_of
from stepwell.dialects.module import entry_of, target_of
from stepwell.dialects.relay.graphs import is_straight
from stepwell.dialects.types import Array
from stepwell.lowering.llvm.emit import native_object, native_op
from stepwell.lowering.pipelines import Descent, Level, Observer, Options, run_pass
from stepwell.lowering.separate import Recipe
from stepwell.lowering.te_to_tir import TeToTirPass
from stepwell.passes.relay.apply_tuning import Coverage, Tuning
from stepwell.passes.relay.quantize.calibrate import Calibration
from stepwell.passes.relay.quantize.errors import LayerError, layer_errors
from stepwell.passes.relay.quantize.settings import Quantization
from stepwell.runtime import archive
from stepwell.runtime.executable import Executable
from stepwell.runtime.library import Library, load_objects, load_shared_library
from stepwell.runtime.machine import check_can_run
from stepwell.runtime.ndarray import Device
from stepwell.support.errors import ArchiveError, IRError, StepwellError
from stepwell.support.files import PathLike
from stepwell.support.linker import Linker
from stepwell.targets.target import CpuTarget

_LIBRARY_SUFFIXES = (".so", ".dylib")


@dataclass(frozen=True)
class Build:
    target: CpuTarget
    interface: dict[str, Any]
    own_objects: list[bytes]
    """The module's object file, and then one for each kernel that was compiled apart."""
    params: dict[str, Array]
    """Views of `param_memory`, which is laid out as the code expects."""
    param_memory: Array
    pass_times: PassTimes
    quantization_errors: Callable[[], list[LayerError]]
    """Measures them, which takes a few runs of the reference."""
    reuse: Reuse | None
    """None if the module was compiled whole."""
    coverage: Coverage | None
    """None if no tuning records were applied."""
    libraries: tuple[str, ...] = ()
    """The link flags that external code needs, such as `-lopenblas`."""
    external: ExternalObjects | None = None
    """None unless a back end took a layer."""

    @property
    def objects(self) -> list[bytes]:
        return self.objects_for(None)

    def objects_for(self, linker: Linker | None) -> list[bytes]:
        """Stepwell's own, and then those of back ends, whose C this compiler compiles."""
        theirs = self.external.compiled_with(linker or Linker()) if self.external else []
        return [*self.own_objects, *theirs]

    def load_library(self) -> Library:
        check_can_run(self.interface["target"])
        if self.external is None:
            return load_objects(self.objects, self.interface["target"])
        library = self._link(Linker())  # only the system's linker can find shared libraries
        try:
            return load_shared_library(library)
        except ArchiveError as error:
            raise ArchiveError(self.external.explain(error)) from None

    def load(self, device: Device | None = None) -> Executable:
        return Executable(self.interface, self.load_library(), self.param_memory).on(device)

    def save(self, path: PathLike, *, linker: Linker | None = None) -> None:
        """Unless something demands a link, code that cannot be linked here stays as objects."""
        as_library = Path(path).suffix in _LIBRARY_SUFFIXES
        library: bytes | None
        if as_library or linker or self.libraries or self.external:
            try:
                library = self._link(linker or Linker())
            except StepwellError as error:
                needless = not (linker or self.libraries or self.external)
                hint = " (or export a .tar, which needs no linker)" if needless else ""
                raise StepwellError(f"cannot write '{path}': {error}{hint}") from None
        else:
            library = self._link_if_possible()
        code = archive.Code([library] if library else self.objects, is_linked=bool(library))
        archive.write_archive(path, self.interface, code, self.params, as_library=as_library)

    def _link(self, linker: Linker) -> bytes:
        target = self.target
        if target.vta:
            raise StepwellError(
                "code for VTA stays an object, to be linked to the simulator or to a board's "
                "runtime when it is loaded"
            )
        objects, flags = self.objects_for(linker), list(self.libraries)
        if self.external and target.system == "linux":
            flags.append("-Wl,--no-undefined")  # or a missing function shows only when it is loaded
        try:
            return linker.link_objects(objects, target.architecture, target.system, flags)
        except StepwellError as error:
            if self.external is None:
                raise
            raise StepwellError(self.external.explain(error)) from None

    def _link_if_possible(self) -> bytes | None:
        try:
            return self._link(Linker()) if self.target.is_host_platform else None
        except StepwellError:
            return None

    def report_times(self) -> str:
        return format_times(self.pass_times) + (f"\n{self.reuse}" if self.reuse else "")

    def export(self, path: PathLike, *, linker: Linker | None = None) -> None:
        if Path(path).suffix not in (".tar", *_LIBRARY_SUFFIXES):
            raise StepwellError(f"cannot export to '{path}': the name must end in .tar or .so")
        self.save(path, linker=linker)


class _CallResults(Observer):
    """Notes the shapes of each call's results, which low TIR no longer has."""

    def __init__(self) -> None:
        self._calls: list[tuple[str, int, list[relay.TensorType]]] | None = None

    def before_pass(self, step: ModulePass, module: ModuleOp) -> None:
        if isinstance(step, TeToTirPass) and is_straight(module):
            self._calls = [
                (op.callee.string_value(), len(op.operands), [*map(relay.tensor_type, op.results)])
                for op in entry_of(module).body.block.ops
                if isinstance(op, relay.CallOp)
            ]

    def add_to(self, interface: dict[str, Any]) -> None:
        kernels = [call["kernel"] for call in interface.get("graph", ())]
        if self._calls is not None and [call[0] for call in self._calls] == kernels:
            interface["results"] = [
                [
                    {"argument": k, "shape": list(type_.static_shape), "dtype": type_.dtype.name}
                    for k, type_ in enumerate(types, inputs)
                ]
                for _, inputs, types in self._calls
            ]


class _CoverageNote(Observer):
    coverage: Coverage | None = None

    def before_pass(self, step: ModulePass, module: ModuleOp) -> None:
        if isinstance(step, Tuning):
            self.coverage = step.coverage(module)


class ErrorReport(Observer):
    """Keeps the calibrated module, so that errors are measured only if someone asks for them."""

    def __init__(self) -> None:
        self._calibrated: tuple[ModuleOp, reference.Weights, Quantization] | None = None

    def after_pass(self, step: ModulePass, module: ModuleOp) -> None:
        if isinstance(step, Calibration):
            self._calibrated = module.clone(), step.weights, step.settings

    def measure(self) -> list[LayerError]:
        return [] if self._calibrated is None else layer_errors(*self._calibrated)


def quantize_module(module: ModuleOp, weights: reference.Weights, options: Options) -> None:
    """Take a Relay graph only as far as the quantised one that `build` would compile, in place."""
    original, options = module.clone(), replace(options.for_module(module), weights=weights)
    for step in options.quantizing_passes():
        run_pass(step, module, options, original)


def build(
    module: ModuleOp, weights: reference.Weights, options: Options, *, whole: bool = False
) -> Build:
    """Lowers `module` in place. Kernels are compiled apart if they can be, unless `whole`."""
    timer, results, report, note = Timer(), _CallResults(), ErrorReport(), _CoverageNote()
    names = weight_names(module)
    observers = timer.excluding([*options.observers, report, results, note])
    descent = Descent(module, replace(options, observers=observers, weights=weights))
    descent.go_to(Level.TE)
    whole = whole or any(observer.looks_below_te() for observer in options.observers)
    if not whole and (recipe := Recipe.of(descent)):
        descent.options = replace(descent.options, observers=timer.excluding([results]))
        objects, reuse = compile_separately(descent, recipe, timer)
    else:
        descent.go_to(Level.LLVM)
        with timer.timing(CODE_GENERATION):
            objects, reuse = [native_object(module)], None
    try:
        interface = json.loads(native_op(module).interface.data)
        params = Parameters(interface)
        results.add_to(interface)
    except (ValueError, KeyError, TypeError):
        raise IRError("the interface of tir.llvm is not as emit-llvm wrote it") from None
    with timer.timing("(preparing parameters)"):
        interface |= params.prepare(module, weights, names, options.jobs)
    external = None
    if codes := external_code_of(module):
        external = ExternalObjects(codes, target_of(module), options.jobs)
        interface |= external.describe()
    return Build(
        target_of(module),
        interface,
        objects,
        params.arrays,
        params.memory,
        timer.times,
        report.measure,
        reuse,
        note.coverage,
        tuple(interface.get("libraries", ())),
        external,
    )
