"""The standard `onnx.backend` interface. A model is compiled when it first runs."""

import re
import threading
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx.backend import base

from stepwell import _building
from stepwell.dialects.types import Array
from stepwell.frontend.onnx import OnnxWeights, graph, import_model, load_model
from stepwell.frontend.onnx.functions import LocalFunctions
from stepwell.frontend.onnx.inputs import input_dtype
from stepwell.frontend.onnx.limits import check_expansion
from stepwell.relay._qconfig import build_options
from stepwell.runtime.executable import Instance, TensorInfo
from stepwell.runtime.ndarray import Device, cpu, cuda, require_device
from stepwell.support.errors import InputError, ModelError, TargetError, suggest
from stepwell.support.files import PathLike
from stepwell.target import Target

__all__ = [
    "Backend",
    "PreparedModel",
    "is_compatible",
    "prepare",
    "run",
    "run_model",
    "run_node",
    "supports_device",
]

Inputs = Mapping[str, ArrayLike] | Sequence[ArrayLike] | Array
_KEPT_BUILDS = 16


class _Samples(Mapping[str, Array]):
    """Inputs that remember the content of those that were read."""

    def __init__(self, arrays: Mapping[str, Array]) -> None:
        self._arrays = arrays
        self.read: dict[str, bytes] = {}

    def __getitem__(self, name: str) -> Array:
        self.read[name] = self._arrays[name].tobytes()
        return self._arrays[name]

    def __contains__(self, name: object) -> bool:
        return name in self._arrays

    def __iter__(self) -> Iterator[str]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)


class _Specialised(NamedTuple):
    """Code that is right for these shapes, and for this content of some inputs."""

    shapes: dict[str, tuple[int, ...]]
    assumed: dict[str, bytes]
    instance: Instance

    def serves(self, arrays: Mapping[str, Array]) -> bool:
        return all(arrays[name].shape == shape for name, shape in self.shapes.items()) and all(
            arrays[name].tobytes() == content for name, content in self.assumed.items()
        )


class PreparedModel(base.BackendRep):
    """It compiles again for new shapes, and for new values of an input that sets a shape."""

    def __init__(
        self,
        model: onnx.ModelProto | PathLike,
        target: str | Target = "llvm",
        device: Device | None = None,
    ) -> None:
        if isinstance(model, onnx.ModelProto):
            self._model, path = onnx.ModelProto(), None
            self._model.CopyFrom(model)  # it is read later, when the caller may have changed it
        else:
            self._model, path = load_model(model), Path(model)
        self._weights = OnnxWeights(self._model, path)
        check_expansion(self._model)
        source, opset = self._model.graph, graph.opset_of(self._model)
        graph.check_names(source)
        self._dtypes = {i.name: input_dtype(i) for i in source.input if i.name not in self._weights}
        nodes = graph.needed_nodes(source, {*self._weights, *self._dtypes})
        graph.check_operators(nodes, opset, LocalFunctions(self._model))
        self._options, self._device = build_options(str(Target(target))), device
        self._outputs = base.namedtupledict("Outputs", [info.name for info in source.output])
        self._builds = deque[_Specialised](maxlen=_KEPT_BUILDS)
        self._lock = threading.Lock()
        self.compilations = 0
        """How many times the model has been compiled."""

    def run(self, inputs: Inputs, **options: Any) -> tuple[Array, ...]:
        """`inputs` are by name or in order. The result is indexed by position or by name."""
        _refuse_options(options)
        arrays = self._arrays(inputs)
        with self._lock:
            instance = self._instance_for(arrays)
            for name, array in arrays.items():
                instance.set_input(name, array)
            instance.run()
            return self._outputs(*map(instance.output, range(len(self._model.graph.output))))

    def _arrays(self, inputs: Inputs) -> dict[str, Array]:
        given, arrays = _by_name(inputs, list(self._dtypes)), {}
        for name, dtype in self._dtypes.items():
            array = _as_array(name, given[name])
            with np.errstate(over="ignore"):
                arrays[name] = (
                    TensorInfo(name, array.shape, dtype).check(array).astype(dtype, copy=False)
                )
        return arrays

    def _instance_for(self, arrays: Mapping[str, Array]) -> Instance:
        if build := next((kept for kept in self._builds if kept.serves(arrays)), None):
            self._builds.remove(build)
        else:
            shapes, samples = {name: a.shape for name, a in arrays.items()}, _Samples(arrays)
            module = import_model(self._model, self._weights, shapes, samples=samples)
            executable = _building.build(module, self._weights, self._options).load(self._device)
            build = _Specialised(shapes, samples.read, Instance(executable))
            self.compilations += 1
        self._builds.appendleft(build)
        return build.instance


def _as_array(name: str, value: ArrayLike) -> Array:
    try:
        return np.asarray(value)
    except ValueError as error:
        raise InputError(f"input '{name}' is not an array: {error}") from None


def _by_name(inputs: Inputs, names: Sequence[str]) -> Mapping[str, ArrayLike]:
    if not isinstance(inputs, Mapping):
        listed = list(inputs) if isinstance(inputs, list | tuple) else [np.asarray(inputs)]
        if len(listed) != len(names):
            raise InputError(f"the model has {len(names)} input(s), but is given {len(listed)}")
        return dict(zip(names, listed, strict=True))
    for name in inputs:
        if name not in names:
            raise InputError(f"the model has no input '{name}'" + suggest(str(name), names))
    if missing := [name for name in names if name not in inputs]:
        raise InputError(f"input '{missing[0]}' has not been given")
    return inputs


def _refuse_options(options: Mapping[str, Any]) -> None:
    # ONNX's test runner passes a case's tolerances to the backend as well.
    if unknown := options.keys() - {"rtol", "atol"}:
        raise InputError(f"the backend has no option '{min(unknown)}'")


def _device(name: str) -> Device:
    if name in ("CPU", "CPU:0"):
        return cpu()
    if gpu := re.fullmatch(r"CUDA(?::([0-9]+))?", str(name)):
        return require_device(cuda(int(gpu[1] or 0)))
    raise TargetError(f"the backend runs on the devices 'CPU' and 'CUDA', not {name!r}")


class Backend(base.Backend):
    """A model is an `onnx.ModelProto` or a path. The one option is `target`."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        try:
            _device(device)
        except TargetError:
            return False
        return True

    @classmethod
    def is_compatible(
        cls, model: onnx.ModelProto | PathLike, device: str = "CPU", **options: Any
    ) -> bool:
        """Judged by its opset, operators and input types. A run may still refuse an attribute."""
        try:
            cls.prepare(model, device, **options)
        except (ModelError, TargetError):
            return False
        return True

    @classmethod
    def prepare(
        cls, model: onnx.ModelProto | PathLike, device: str = "CPU", **options: Any
    ) -> PreparedModel:
        place = _device(device)
        target = options.pop("target", "nvptx -mcpu=sm_75" if place.is_gpu else "llvm")
        _refuse_options(options)
        return PreparedModel(model, target, place)

    @classmethod
    def run_model(
        cls, model: onnx.ModelProto | PathLike, inputs: Inputs, device: str = "CPU", **options: Any
    ) -> tuple[Array, ...]:
        return cls.prepare(model, device, **options).run(inputs)

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Inputs,
        device: str = "CPU",
        outputs_info: object = None,
        **options: Any,
    ) -> tuple[Array, ...]:
        """The option `opset_version` is by default the newest. Output types are inferred."""
        given, declared = _by_name(inputs, list(filter(None, node.input))), []
        for name, value in given.items():
            if (dtype := _as_array(name, value).dtype).kind not in "biuf":
                raise InputError(f"input '{name}' must hold numbers, but is {dtype}")
            element = onnx.helper.np_dtype_to_tensor_dtype(dtype.newbyteorder("="))
            declared.append(onnx.helper.make_tensor_value_info(name, element, None))
        outputs = list(map(onnx.helper.make_empty_tensor_value_info, filter(None, node.output)))
        opset = onnx.helper.make_opsetid("", options.pop("opset_version", graph.NEWEST_OPSET))
        one_node = onnx.helper.make_graph([node], node.op_type, declared, outputs)
        model = onnx.helper.make_model(one_node, opset_imports=[opset])
        return cls.run_model(model, given, device, **options)


is_compatible, prepare, run_node = Backend.is_compatible, Backend.prepare, Backend.run_node
run = run_model = Backend.run_model
supports_device = Backend.supports_device
