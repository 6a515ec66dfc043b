"""A compiled function of arrays, whose sizes may be symbolic."""

import ctypes
import functools
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self, cast

import numpy as np

from stepwell.runtime import ndarray
from stepwell.runtime.driver import Memory
from stepwell.runtime.executable import Array, device_of
from stepwell.runtime.library import Library
from stepwell.runtime.ndarray import CudaArray, Device, NDArray, cpu, require_device
from stepwell.runtime.pool import Pool
from stepwell.runtime.pools import create_pool
from stepwell.runtime.timing import BenchmarkResult, measure
from stepwell.support.errors import InputError, StepwellError, suggest
from stepwell.support.index import Index, substitute, variable, variables_of
from stepwell.support.index.encoding import from_json

_Tensor = Array | CudaArray


class _Formal(NamedTuple):
    shape: list[Index]
    dtype: np.dtype[Any]
    written: bool


def _formals(entries: Iterable[Mapping[str, Any]], written: bool) -> dict[str, _Formal]:
    return {
        e["name"]: _Formal(list(map(from_json, e["shape"])), np.dtype(e["dtype"]), written)
        for e in entries
    }


class Entry:
    """What a function has, be it on this machine or another: a name and named arguments."""

    imported_modules: tuple[Any, ...] = ()
    """A GPU's code, in a function that was just built."""

    def __init__(self, manifest: Mapping[str, Any]) -> None:
        self.entry_name: str = manifest["name"]
        self._manifest = manifest

    def __getitem__(self, name: str) -> Self:
        if name != self.entry_name:
            raise StepwellError(f"there is no function '{name}'" + suggest(name, [self.entry_name]))
        return self

    get_function = __getitem__

    def _named(self, args: Sequence[Any]) -> dict[str, Any]:
        names = self._manifest["arguments"]
        if len(args) != len(names):
            raise InputError(
                f"{self.entry_name} takes {len(names)} arguments ({', '.join(names)}), but is "
                f"given {len(args)}"
            )
        return dict(zip(names, args, strict=True))

    def _refuse(self, name: str, reason: str) -> InputError:
        position = self._manifest["arguments"].index(name)
        return InputError(f"{self.entry_name}: argument {position} ({name}) {reason}")


class Function(Entry):
    """Call it with a NumPy, `nd` or DLPack array for each tensor, outputs included."""

    def __init__(self, manifest: Mapping[str, Any], load: Callable[[], Library]) -> None:
        super().__init__(manifest)
        self._load, self._states = functools.cache(load), dict[Device, tuple[Pool, Memory]]()
        self._formals = _formals(manifest["inputs"], False) | _formals(manifest["outputs"], True)

    def _state(self, device: Device) -> tuple[Pool, Memory]:
        if device not in self._states:
            workspace = device._memory(self._manifest["memory"]["workspace"])
            pool = create_pool(self, self._load(), self._manifest, device, None)
            self._states[device] = pool, workspace
        return self._states[device]

    def _device(self, tensors: Mapping[str, Any], wanted: Device | None) -> Device:
        """Code for a GPU runs on the one that is wanted, or that of its arrays, or the first."""
        arrays = {name: a for name, a in tensors.items() if isinstance(a, NDArray)}
        chosen, which = wanted, "the function is timed" if wanted else "an earlier one"
        for name, array in arrays.items():
            if array.device.is_remote:
                raise self._refuse(
                    name, f"is on {array.device}, but the function is on this machine"
                )
            if array.device.is_gpu and (chosen := chosen or array.device) != array.device:
                raise self._refuse(name, f"is on {array.device}, but {which} on {chosen}")
        return require_device(device_of(self._manifest, chosen))

    def __call__(self, *args: Any) -> None:
        self._prepare(args)()

    def time_evaluator(
        self,
        func_name: str,
        dev: Device,
        number: int = 10,
        repeat: int = 1,
        min_repeat_ms: float = 0,
    ) -> Callable[..., BenchmarkResult]:
        """A function of the same arguments that times this one, after one call to warm up."""
        prepare = self[func_name]._prepare
        gpu = dev if isinstance(dev, Device) and dev.is_gpu else None
        return lambda *args: measure(prepare(args, gpu), number, repeat, min_repeat_ms)

    def _prepare(self, args: Sequence[Any], wanted: Device | None = None) -> Callable[[], None]:
        given = self._named(args)
        tensors = {name: given.pop(name) for name in self._formals}
        device = self._device(tensors, wanted)
        arrays = {name: self._array(name, value) for name, value in tensors.items()}
        sizes = self._bind_sizes(arrays, given)
        placed = {name: self._place(name, tensors[name], arrays, device) for name in arrays}
        (pool, workspace), symbols = self._state(device), self._manifest["symbols"]
        slots = [*(handle for handle, _ in placed.values()), 0, workspace.handle]
        addresses = (ctypes.c_void_p * (len(slots) + len(symbols)))(
            *slots, *(sizes[s] for s in symbols)
        )

        def run() -> None:
            pool.run(addresses)
            for name, (_, copy) in placed.items():
                if self._formals[name].written and copy is not None:
                    cast(Array, arrays[name])[...] = copy

        return run

    def _array(self, name: str, value: Any) -> _Tensor:
        formal = self._formals[name]
        array: _Tensor
        if isinstance(value, CudaArray):
            array = value
        elif isinstance(value, np.ndarray | NDArray):
            array = np.asarray(value)
        elif hasattr(value, "__dlpack__"):
            try:
                array = np.from_dlpack(value)
            except (BufferError, RuntimeError, TypeError) as error:
                raise self._refuse(name, f"cannot be used from the CPU: {error}") from None
        elif (
            not formal.shape and not formal.written and isinstance(value, int | float | np.generic)
        ):
            array = np.asarray(value, formal.dtype if formal.dtype.kind == "f" else None)
            array = array.astype(formal.dtype) if array.astype(formal.dtype) == array else array
        else:
            raise self._refuse(name, f"must be an array, but is a {type(value).__name__}")
        if array.dtype != formal.dtype:
            raise self._refuse(name, f"must be {formal.dtype}, but is {array.dtype}")
        if formal.written and isinstance(array, np.ndarray) and not array.flags.writeable:
            raise self._refuse(name, "is an output, but is read-only")
        return array

    def _bind_sizes(
        self, arrays: Mapping[str, _Tensor], numbers: Mapping[str, Any]
    ) -> dict[str, int]:
        sizes, sources = {}, {}
        for name, number in numbers.items():
            if not isinstance(number, int | np.integer) or not 0 <= number < 2**31:
                raise self._refuse(
                    name, f"is a size, so it must be from 0 to 2**31 - 1, not {number!r}"
                )
            sizes[name], sources[name] = operator.index(number), name
        for name, array in arrays.items():
            for extent, size in zip(self._formals[name].shape, array.shape, strict=False):
                for symbol in variables_of(extent):
                    if extent == variable(symbol) and symbol not in sizes:
                        sizes[symbol], sources[symbol] = size, name
        for name, array in arrays.items():
            shape = self._formals[name].shape
            if len(array.shape) != len(shape):
                raise self._refuse(name, f"must have shape {shape}, but has {list(array.shape)}")
        for name, array in arrays.items():
            shape = self._formals[name].shape
            try:
                fits = [substitute(extent, sizes) for extent in shape] == list(array.shape)
            except ValueError:  # a size that divides is zero
                fits = False
            if not fits:
                where = "".join(
                    f", with {s} = {sizes[s]} from {sources[s]}" for s in variables_of(*shape)
                )
                raise self._refuse(
                    name, f"must have shape {shape}{where}, but has {list(array.shape)}"
                )
        return sizes

    def _place(
        self, name: str, given: Any, arrays: Mapping[str, _Tensor], device: Device
    ) -> tuple[int, Array | NDArray | None]:
        """A handle for the code, and the copy behind it, if it is not the argument's own.

        An argument is copied if it is strided, is not on the code's device, or is an input that an
        output overlaps.
        """
        array = arrays[name]
        written = [other for other in arrays if other != name and self._formals[other].written]
        clashes = [other for other in written if _overlap(array, arrays[other])]
        if clashes and self._formals[name].written:
            raise self._refuse(name, f"overlaps {clashes[0]}, and both are outputs")
        if isinstance(array, np.ndarray) and device == cpu():
            if array.flags.c_contiguous and array.flags.aligned and not clashes:
                return array.ctypes.data, None
            return (array := array.copy(order="C")).ctypes.data, array
        if isinstance(given, NDArray) and given.device == device and not clashes:
            return given._handle, None
        return (copy := ndarray.array(array, device))._handle, copy


def _overlap(first: _Tensor, second: _Tensor) -> bool:
    if isinstance(first, CudaArray) or isinstance(second, CudaArray):
        return first is second  # there are no views of one
    return bool(np.shares_memory(first, second))
