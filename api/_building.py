"""From a module at any level to native code and parameters."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from stepwell import reference
from stepwell._ir_module import weight_names
from stepwell._pass_times import PassTimes, Timer
from stepwell.dialects import relay, tir
from stepwell.dialects.module import entry_of, target_of
from stepwell.dialects.types import Array
from stepwell.lowering.llvm import codegen
from stepwell.lowering.pipelines import Level, Observer, Options, lower, run_pass
from stepwell.lowering.te_to_tir import TeToTirPass
from stepwell.passes.relay.quantize.calibrate import Calibration
from stepwell.passes.relay.quantize.errors import LayerError, layer_errors
from stepwell.passes.relay.quantize.settings import Quantization
from stepwell.runtime import archive
from stepwell.runtime.executable import Executable
from stepwell.runtime.library import Library, load_object
from stepwell.runtime.machine import check_can_run
from stepwell.runtime.memory import allocate
from stepwell.runtime.params import fingerprint
from stepwell.support.errors import IRError, StepwellError
from stepwell.support.files import PathLike
from stepwell.targets.target import CpuTarget


@dataclass(frozen=True)
class Build:
    target: CpuTarget
    interface: dict[str, Any]
    code: bytes
    params: dict[str, Array]
    """Views of `param_memory`, which is laid out as the code expects."""
    param_memory: Array
    pass_times: PassTimes
    quantization_errors: Callable[[], list[LayerError]]
    """Measures them, which takes a few runs of the reference."""

    def load_library(self) -> Library:
        check_can_run(self.interface["target"])
        return load_object(self.code, self.interface["target"])

    def load(self) -> Executable:
        return Executable(self.interface, self.load_library(), self.param_memory)

    def save(self, path: PathLike, *, as_library: bool = False) -> None:
        if as_library and self.target.vta:
            raise StepwellError(
                f"cannot write '{path}': code for VTA stays an object, to be linked to the "
                "simulator or to a board's runtime; export a .tar"
            )
        library = None if self.target.vta else codegen.link_shared_library(self.code, self.target)
        if as_library and library is None:
            raise StepwellError(
                f"cannot write '{path}': no C compiler here can link for {self.target.triple}; "
                "install one, or export a .tar, which needs none"
            )
        name = archive.OBJECT if library is None else archive.SHARED_LIBRARY
        archive.write_archive(
            path, self.interface, name, library or self.code, self.params, as_library=as_library
        )

    def export(self, path: PathLike) -> None:
        if (suffix := Path(path).suffix) not in (".tar", ".so", ".dylib"):
            raise StepwellError(f"cannot export to '{path}': the name must end in .tar or .so")
        self.save(path, as_library=suffix != ".tar")


def native_op(module: ModuleOp) -> tir.LlvmOp:
    return next(op for op in module.ops if isinstance(op, tir.LlvmOp))


class _CallResults(Observer):
    """Notes the shapes of each call's results, which low TIR no longer has."""

    def __init__(self) -> None:
        self._calls: list[tuple[str, int, list[relay.TensorType]]] = []

    def before_pass(self, step: ModulePass, module: ModuleOp) -> None:
        if isinstance(step, TeToTirPass):
            self._calls = [
                (op.callee.string_value(), len(op.operands), [*map(relay.tensor_type, op.results)])
                for op in entry_of(module).body.block.ops
                if isinstance(op, relay.CallOp)
            ]

    def add_to(self, interface: dict[str, Any]) -> None:
        if [call[0] for call in self._calls] == [c["kernel"] for c in interface.get("graph", ())]:
            interface["results"] = [
                [
                    {"argument": k, "shape": list(type_.static_shape), "dtype": type_.dtype.name}
                    for k, type_ in enumerate(types, inputs)
                ]
                for _, inputs, types in self._calls
            ]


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


def build(module: ModuleOp, weights: reference.Weights, options: Options) -> Build:
    """Lowers `module` in place."""
    timer, results, names = Timer(), _CallResults(), weight_names(module)
    report = ErrorReport()
    observers = timer.excluding([*options.observers, report, results])
    lower(module, Level.LLVM, replace(options, observers=observers, weights=weights))
    native, target = native_op(module), target_of(module)
    try:
        interface = json.loads(native.interface.data)
        memory, offsets = allocate(interface["memory"]["params"]), dict(interface["params"])
        results.add_to(interface)
    except (ValueError, KeyError, TypeError):
        raise IRError("the interface of tir.llvm is not as emit-llvm wrote it") from None
    with timer.timing("(preparing parameters)"):
        params = _place_params(module, weights, memory, offsets)
        interface["weights"] = {n: fingerprint(weights[n]) for n in names if n in weights}
        interface["prepared"] = {n: [a.dtype.str, list(a.shape)] for n, a in params.items()}
    with timer.timing("(LLVM code generation)"):
        code = codegen.object_code(native.text.data, target)
    return Build(target, interface, code, params, memory, timer.times, report.measure)


def _place_params(
    module: ModuleOp, weights: reference.Weights, memory: Array, offsets: dict[str, int]
) -> dict[str, Array]:
    params = {}
    for name, array in reference.prepared_params(module, weights):
        if (offset := offsets.pop(name, None)) is not None:
            if not 0 <= offset <= len(memory) - array.nbytes:
                raise IRError(f"parameter '{name}' does not fit at byte {offset} of {len(memory)}")
            params[name] = np.ndarray(array.shape, array.dtype, memory.data, offset)
            params[name][...] = array
    if offsets:
        raise IRError(f"relay.prepare does not define parameter '{min(offsets)}'")
    return params
