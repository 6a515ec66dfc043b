"""What a client can ask of its session. A request names a method, and gives its arguments."""

import math
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np

from stepwell.runtime import ndarray
from stepwell.runtime.archive import opened, read_package
from stepwell.runtime.executable import Executable, Instance
from stepwell.runtime.function import Function
from stepwell.runtime.module import LocalExecutor
from stepwell.runtime.ndarray import NDArray
from stepwell.runtime.rpc.errors import RPCError
from stepwell.runtime.rpc.facts import facts_here, global_function
from stepwell.runtime.rpc.files import Files
from stepwell.runtime.rpc.limits import PIECE_BYTES
from stepwell.runtime.rpc.objects import Objects
from stepwell.runtime.rpc.wire import Message
from stepwell.runtime.timing import measure
from stepwell.runtime.trials.codec import perform
from stepwell.support.errors import InputError
from stepwell.support.limits import MAX_RANK

F = TypeVar("F", bound=Callable[..., object])
Check = Callable[[Any], bool]

_DTYPES = ["bool", "float16", "float32", "float64"]
_DTYPES += [f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)]
_DESCRIPTION = ("name", "arguments", "inputs", "outputs", "graph", "target")
_OPERATIONS: dict[str, tuple[Callable[..., object], Mapping[str, Check]]] = {}


def _count(value: object) -> bool:
    return type(value) is int and 0 <= value < 2**63


def _seconds(value: object) -> bool:
    return isinstance(value, int | float) and 0 < value < 1e9


def _of(*kinds: type) -> Check:
    return lambda value: type(value) in kinds


def _list_of(check: Check) -> Check:
    return lambda value: isinstance(value, list) and all(map(check, value))


def _argument(value: object) -> bool:
    """A number, or an array's handle in a list."""
    if isinstance(value, list):
        return len(value) == 1 and _count(value[0])
    return isinstance(value, int | float)


_text = _of(str)
_TIMING = {"number": _of(int), "repeat": _of(int), "min_repeat_ms": _of(int, float)}


def _operation(**checks: Check) -> Callable[[F], F]:
    def register(method: F) -> F:
        _OPERATIONS[method.__name__] = method, checks
        return method

    return register


class Operations:
    """A method's result is bytes, for the reply's payload, or else what JSON can hold."""

    def __init__(self, files: Files, objects: Objects) -> None:
        self._files, self._objects = files, objects
        self._payload = memoryview(b"")

    def perform(self, request: Message) -> object:
        given = dict(request.fields)
        name, dropped = given.pop("op", None), given.pop("free", [])
        if not isinstance(name, str) or name not in _OPERATIONS:
            raise RPCError(f"malformed request: there is no operation {name!r:.60}")
        method, checks = _OPERATIONS[name]
        if not _list_of(_count)(dropped):
            raise RPCError("malformed request: 'free' must list handles")
        for handle in dropped:
            self._objects.free(handle)
        if given.keys() != checks.keys():
            raise RPCError(f"malformed request: {name} takes [{', '.join(checks)}]")
        for field, check in checks.items():
            if not check(given[field]):
                raise RPCError(
                    f"malformed request: {name} cannot take {field}={given[field]!r:.60}"
                )
        self._payload = request.payload
        return method(self, **given)

    @_operation()
    def facts(self) -> object:
        return facts_here()._asdict()

    @_operation(name=_text)
    def call_global(self, name: str) -> object:
        return global_function(name)()

    @_operation(name=_text, size=_count)
    def upload(self, name: str, size: int) -> None:
        self._files.begin(name, size)
        self._files.append(self._payload)

    @_operation()
    def upload_more(self) -> None:
        self._files.append(self._payload)

    @_operation(name=_text, offset=_count)
    def download(self, name: str, offset: int) -> bytes:
        with self._files.find(name).open("rb") as stream:
            stream.seek(offset)
            return stream.read(PIECE_BYTES)

    @_operation(name=_text)
    def remove(self, name: str) -> None:
        self._files.remove(name)

    @_operation(shape=_list_of(_count), dtype=_text, device=_text)
    def empty(self, shape: list[int], dtype: str, device: str) -> int:
        if dtype not in _DTYPES:
            raise InputError(f"a remote array cannot hold {dtype:.60}")
        if len(shape) > MAX_RANK or math.prod(filter(None, shape)) >= 2**60:
            raise InputError(f"an array cannot have the shape {shape!s:.200}")
        size = math.prod(shape) * np.dtype(dtype).itemsize
        return self._objects.add(size, lambda: ndarray.empty(shape, dtype, ndarray.device(device)))

    @_operation(array=_count, offset=_count)
    def write(self, array: int, offset: int) -> None:
        memory = self._objects.get(array, NDArray)._memory
        if offset + len(self._payload) > memory.nbytes:
            raise RPCError("malformed request: the piece ends beyond its array")
        memory.write(np.frombuffer(self._payload, np.uint8), offset)

    @_operation(array=_count, offset=_count)
    def read(self, array: int, offset: int) -> bytes:
        memory = self._objects.get(array, NDArray)._memory
        offset = min(offset, memory.nbytes)
        memory.read(piece := np.empty(min(memory.nbytes - offset, PIECE_BYTES), np.uint8), offset)
        return piece.tobytes()

    @_operation(name=_text, as_model=_of(bool))
    def load(self, name: str, as_model: bool) -> object:
        self._files.find(name)
        with opened(name) as file:  # by its own name, so that errors show no other
            manifest, is_function = file.manifest, "arguments" in file.manifest and not as_model
            size = manifest["memory"]["workspace" if is_function else "params"]
        target = manifest["target"]
        code = f"'{name}', which is for {target['architecture']} {target['system']}"
        facts_here().check_can_run(target, "the device", code)

        def load() -> Function | Executable:
            package = read_package(name)
            if is_function:
                return Function(package.manifest, lambda: package.library)
            return Executable(*package)

        handle = self._objects.add(size, load)
        return handle, {key: manifest[key] for key in _DESCRIPTION if key in manifest}

    def _prepared(self, function: int, args: list[Any]) -> Callable[[], None]:
        values = [self._objects.get(a[0], NDArray) if isinstance(a, list) else a for a in args]
        return self._objects.get(function, Function)._prepare(values)

    @_operation(function=_count, args=_list_of(_argument))
    def call(self, function: int, args: list[Any]) -> None:
        self._prepared(function, args)()

    @_operation(function=_count, args=_list_of(_argument), **_TIMING)
    def time_call(self, function: int, args: list[Any], **timing: Any) -> object:
        return measure(self._prepared(function, args), **timing).results

    @_operation(model=_count, devices=_list_of(_text))
    def instantiate(self, model: int, devices: list[str]) -> int:
        executable = self._objects.get(model, Executable)
        for device in devices:
            executable = executable.on(ndarray.device(device))
        fixed = [t.nbytes for t in (*executable.inputs, *executable.outputs) if not t.symbols]
        size = executable.manifest["memory"]["workspace"] + sum(fixed)
        return self._objects.add(size, lambda: LocalExecutor(Instance(executable)))

    def _executor(self, instance: int) -> LocalExecutor:
        return self._objects.get(instance, LocalExecutor)

    @_operation(instance=_count, key=_of(int, str), array=_count)
    def set_input(self, instance: int, key: int | str, array: int) -> None:
        self._executor(instance).set_input(key, self._objects.get(array, NDArray))

    @_operation(instance=_count)
    def run(self, instance: int) -> None:
        self._executor(instance).run()

    @_operation(instance=_count, position=_of(int))
    def output(self, instance: int, position: int) -> object:
        result = self._executor(instance).output(position)
        return self._objects.add(result._array.nbytes, lambda: result), result.shape, result.dtype

    @_operation(instance=_count, **_TIMING)
    def time_run(self, instance: int, **timing: Any) -> object:
        return self._executor(instance).time(**timing).results

    @_operation(instance=_count, runs=_of(int), trace=_of(bool))
    def profile(self, instance: int, runs: int, trace: bool) -> object:
        return self._executor(instance).profile(runs, trace)

    @_operation(name=_text, seconds=_seconds)
    def trial(self, name: str, seconds: float) -> None:
        """The file holds one of the tuner's jobs, and is replaced by its result."""
        result = perform(self._files.find(name).read_bytes(), seconds)
        self._files.begin(name, len(result))
        self._files.append(result)

    @_operation(instance=_count)
    def modelled_cost(self, instance: int) -> object:
        return self._executor(instance).modelled_cost()
