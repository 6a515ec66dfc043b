"""A loaded model, and the instances that run it."""

import ctypes
import functools
import weakref
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from stepwell.runtime.arguments import Argument, SizedOutput, free_slots, shape_for
from stepwell.runtime.driver import Buffer, Memory
from stepwell.runtime.library import Library
from stepwell.runtime.ndarray import DEVICE_KINDS, Device, cpu, ext_dev, require_device
from stepwell.runtime.pools import create_pool
from stepwell.runtime.tensors import Array, TensorInfo, bind_sizes
from stepwell.support.errors import InputError, StepwellError, TargetError, suggest

__all__ = ["Array", "Executable", "Instance", "TensorInfo", "device_of"]


def device_of(manifest: Mapping[str, Any], wanted: Device | None = None) -> Device:
    """Where the code's buffers are. Code for VTA may be asked for on the host that drives it."""
    target = manifest["target"]
    if "gpu" in target:
        own = Device(DEVICE_KINDS[target["gpu"]["kind"]])
        kinds, advice = (own.kind, "emulate"), f"run it on the device {own.kind} or emulate"
    else:
        own = ext_dev() if "vta" in target else cpu()
        kinds, advice = (own.kind, "cpu"), "run it on the cpu"
    if wanted is None:
        return own
    if isinstance(wanted, Device) and not wanted.is_remote and wanted.kind not in kinds:
        other = {"cpu": "llvm", "ext_dev": "vta", "rocm": "rocm"}.get(wanted.kind, "cuda or nvptx")
        raise TargetError(
            f"the model was compiled for '{target['string']}', so it cannot run on {wanted}; "
            f"compile it for the target {other}, or {advice}"
        )
    return wanted if require_device(wanted).is_gpu else own


class Executable:
    """Code and parameters, which any number of instances share."""

    def __init__(
        self,
        manifest: Mapping[str, Any],
        library: Library,
        params: Array,
        device: Device | None = None,
    ) -> None:
        self.manifest, self.library, self.device = manifest, library, device_of(manifest, device)
        if manifest.get("symbols") and "arguments" in manifest:
            raise StepwellError(
                f"function {manifest['name']} has symbolic sizes, so it cannot run as a model; "
                "call it from Python"
            )
        self.inputs = list(map(TensorInfo.from_json, manifest["inputs"]))
        self.outputs = list(map(TensorInfo.from_json, manifest["outputs"]))
        self.params = Buffer.on_host(params)
        if self.device.kind == "ext_dev":
            self.params = self.device._allocate(params.nbytes)
            self.params.write(params)
        self._elsewhere: dict[Device, Executable] = {}

    @functools.cached_property
    def placed_params(self) -> Memory:
        """A GPU gets its copy for the first instance, so loading a model needs no GPU."""
        if self.device.kind != "cuda":
            return self.params
        (memory := self.device._memory(self.params.nbytes)).write(self.params.array)
        return memory

    def on(self, device: Device | None) -> "Executable":
        """The same model, whose instances run there."""
        if device is None or (device := device_of(self.manifest, device)) == self.device:
            return self
        if device not in self._elsewhere:
            self._elsewhere[device] = Executable(
                self.manifest, self.library, self.params.array, device
            )
        return self._elsewhere[device]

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
        self.executable, manifest = executable, executable.manifest
        device, self._params = require_device(executable.device), executable.placed_params
        self._inputs = [Argument(tensor, device) for tensor in executable.inputs]
        self._outputs: list[Argument | SizedOutput] = [
            SizedOutput(tensor, device) if entry.get("sized") else Argument(tensor, device)
            for tensor, entry in zip(executable.outputs, manifest["outputs"], strict=True)
        ]
        self._workspace = device._memory(manifest["memory"]["workspace"])
        self._handles: ctypes.Array[ctypes.c_void_p] | None = None
        self._unset = {tensor.name for tensor in executable.inputs}
        self._has_run = False
        tables = [out.slot for out in self._outputs if isinstance(out, SizedOutput)]
        if words := manifest["memory"].get("slots"):
            assert isinstance(self._workspace, Buffer), "a model for a GPU has fixed shapes"
            tables.append(self._workspace.array[: 8 * words].view(np.int64))
        if tables:
            weakref.finalize(self, free_slots, tables).atexit = False  # a thread may still run
        self.pool = create_pool(self, executable.library, manifest, device, threads)

    def set_input(self, key: int | str, value: ArrayLike) -> None:
        argument = self._inputs[self.executable.input_position(key)]
        array = argument.tensor.check(value)
        with self.pool.lock:
            if array.shape != argument.shape:
                argument.resize(array.shape)
                self._handles = None
            argument.write(array)
            self._unset.discard(argument.tensor.name)

    def run(self) -> None:
        if self._unset:
            raise InputError(f"input '{min(self._unset)}' has not been set")
        self.run_unchecked()

    def run_unchecked(self) -> None:
        """Run with zeros for any input of fixed shape that was never set, as a timing may."""
        with self.pool.lock:
            self._has_run = False
            self._handles = self._handles or self._arguments()
            self.pool.run(self._handles)
            self._has_run = not self._unset

    def _arguments(self) -> "ctypes.Array[ctypes.c_void_p]":
        for tensor in (argument.tensor for argument in self._inputs):
            if tensor.symbols and tensor.name in self._unset:
                raise InputError(f"input '{tensor.name}' has not been set")
        sizes = bind_sizes([(argument.tensor, argument.shape) for argument in self._inputs])
        for output in self._outputs:
            if isinstance(output, Argument) and output.tensor.symbols:
                output.resize(shape_for(output.tensor, sizes))
        arguments: list[Argument | SizedOutput] = [*self._inputs, *self._outputs]
        buffers = [*(a.buffer for a in arguments), self._params, self._workspace]
        symbols = self.executable.manifest.get("symbols", ())
        words = [*(buffer.handle for buffer in buffers), *(sizes[symbol] for symbol in symbols)]
        return (ctypes.c_void_p * len(words))(*words)

    def output(self, position: int) -> Array:
        """A copy, which later runs leave alone."""
        if not isinstance(position, int | np.integer) or not 0 <= position < len(self._outputs):
            raise StepwellError(
                f"the model has {len(self._outputs)} output(s), so none is numbered {position}"
            )
        with self.pool.lock:
            if not self._has_run:
                raise StepwellError("the model has no output until it has been run")
            return self._outputs[position].read()
