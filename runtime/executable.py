"""A loaded model, and the instances that run it."""

import ctypes
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stepwell.runtime.driver import Buffer
from stepwell.runtime.library import Library
from stepwell.runtime.ndarray import Device, cpu, ext_dev, require_device
from stepwell.runtime.vta_pool import create_pool
from stepwell.support.errors import InputError, StepwellError, TargetError, suggest

Array = NDArray[Any]
_KINDS = {"f": "floating-point", "i": "integer", "u": "integer", "b": "boolean"}


class TensorInfo(NamedTuple):
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def view(self, buffer: Buffer) -> Array:
        return buffer.array.view(self.dtype).reshape(self.shape)

    def check(self, value: ArrayLike) -> Array:
        """`value` as an array that can be copied to this input with its meaning intact."""
        try:
            array = np.asarray(value)
        except ValueError as error:
            raise InputError(f"input '{self.name}' is not an array: {error}") from None
        if _KINDS.get(array.dtype.kind) != _KINDS[self.dtype.kind]:
            raise InputError(
                f"input '{self.name}' must be {_KINDS[self.dtype.kind]} ({self.dtype}), "
                f"but is {array.dtype}"
            )
        if array.shape != self.shape:
            raise InputError(
                f"input '{self.name}' must have shape {list(self.shape)}, "
                f"but has {list(array.shape)}"
            )
        if self.dtype.kind in "iu" and array.size and not np.can_cast(array.dtype, self.dtype):
            limits = np.iinfo(self.dtype)
            if int(array.min()) < limits.min or int(array.max()) > limits.max:
                raise InputError(f"input '{self.name}' has values that do not fit {self.dtype}")
        return array


def _tensors(entries: Sequence[Mapping[str, Any]]) -> list[TensorInfo]:
    return [TensorInfo(e["name"], tuple(e["shape"]), np.dtype(e["dtype"])) for e in entries]


def device_of(manifest: Mapping[str, Any]) -> Device:
    """Where the code's buffers are."""
    return ext_dev() if "vta" in manifest["target"] else cpu()


class Executable:
    """Code and parameters, which any number of instances share."""

    def __init__(self, manifest: Mapping[str, Any], library: Library, params: Array) -> None:
        self.manifest, self.library, self.device = manifest, library, device_of(manifest)
        if manifest.get("symbols"):
            raise StepwellError(
                f"function {manifest['name']} has symbolic sizes, so it cannot run as a model; "
                "call it from Python"
            )
        self.inputs, self.outputs = _tensors(manifest["inputs"]), _tensors(manifest["outputs"])
        self.params = Buffer.on_host(params)
        if self.device != cpu():
            self.params = self.device._allocate(params.nbytes)
            self.params.array[:] = params

    def check_device(self, device: Device | None) -> None:
        """A model for VTA may be asked for on its host too, which runs the code that drives it."""
        if require_device(device).kind not in ("cpu", self.device.kind):
            raise TargetError(
                f"the model was compiled for '{self.manifest['target']['string']}', so it cannot "
                f"run on {device}; compile it for the target vta, or run it on the cpu"
            )

    def input_position(self, key: int | str) -> int:
        names = [tensor.name for tensor in self.inputs]
        if key in names:
            return names.index(str(key))
        if isinstance(key, str):
            raise InputError(f"the model has no input '{key}'" + suggest(key, names))
        if not isinstance(key, int | np.integer) or not 0 <= key < len(names):
            raise InputError(f"the model has {len(names)} input(s), so none is numbered {key}")
        return key


class Instance:
    """One set of inputs, outputs, workspace and threads. Calls from several threads take turns."""

    def __init__(self, executable: Executable, threads: int | None = None) -> None:
        self.executable, allocate = executable, executable.device._allocate
        inputs = [allocate(tensor.nbytes) for tensor in executable.inputs]
        outputs = [allocate(tensor.nbytes) for tensor in executable.outputs]
        workspace = allocate(executable.manifest["memory"]["workspace"])
        self._inputs = list(map(TensorInfo.view, executable.inputs, inputs))
        self._outputs = list(map(TensorInfo.view, executable.outputs, outputs))
        self._buffers = [*inputs, *outputs, executable.params, workspace]
        self._handles = (ctypes.c_void_p * len(self._buffers))(*(b.handle for b in self._buffers))
        self._unset = {tensor.name for tensor in executable.inputs}
        self._has_run = False
        self.pool = create_pool(self, executable.library, executable.manifest, threads)

    def set_input(self, key: int | str, value: ArrayLike) -> None:
        position = self.executable.input_position(key)
        tensor = self.executable.inputs[position]
        array = tensor.check(value)
        with self.pool.lock, np.errstate(over="ignore"):
            np.copyto(self._inputs[position], array, casting="unsafe")
            self._unset.discard(tensor.name)

    def run(self) -> None:
        if self._unset:
            raise InputError(f"input '{min(self._unset)}' has not been set")
        self.run_unchecked()
        self._has_run = True

    def run_unchecked(self) -> None:
        """Run with zeros for any input that was never set, as a timing may."""
        self.pool.run(self._handles)

    def output(self, position: int) -> Array:
        """A copy, which later runs leave alone."""
        if not isinstance(position, int | np.integer) or not 0 <= position < len(self._outputs):
            raise StepwellError(
                f"the model has {len(self._outputs)} output(s), so none is numbered {position}"
            )
        if not self._has_run:
            raise StepwellError("the model has no output until it has been run")
        with self.pool.lock:
            return self._outputs[position].copy()
