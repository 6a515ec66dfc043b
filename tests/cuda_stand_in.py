"""A stand-in for NVIDIA's driver, below the real cuda-bindings. It runs kernels on the emulator.

It takes over its process, so only a test's child installs it. Its device addresses cannot be read,
and work is done only when its own stream is waited for, so nothing may rely on an implicit order.
"""

import ctypes
import inspect
import itertools
import struct
import subprocess
import time
import traceback
from collections import Counter, defaultdict

import numpy as np

from stepwell.dialects import tir
from stepwell.dialects.text import parse_module
from stepwell.dialects.tir.gpu import Grid, gpu_kernels
from stepwell.lowering.gpu.kernels import kernel_symbol
from stepwell.runtime.library import Library
from stepwell.simulator.gpu import Emulator

_SHIM = """
void *(*resolve)(const char *);
int cuGetProcAddress_v2(const char *name, void **found, int version, long flags, void *status) {
    return (*found = resolve(name)) ? 0 : 500;
}
"""
_ON_DEVICE = 1 << 62
_OUT_OF_MEMORY, _NO_CONTEXT, _ILLEGAL_ADDRESS, _UNKNOWN = 2, 201, 700, 999
_NEED_NO_CONTEXT = ("cuInit", "cuDevice", "cuCtx", "cuDriver")


def _put(address, value, type_=ctypes.c_uint64):
    type_.from_address(address).value = value


def _words(address, count):
    return (ctypes.c_uint64 * count).from_address(address)[:]


class StandIn:
    def __init__(self, capability):
        self.calls, self.live, self.faulty, self.busy = Counter(), {}, False, False
        self.failure_numbers = {}
        self._capability, self._numbers, self._depth = capability, itertools.count(1), 0
        self._tir, self._callbacks, self._pending = {}, [], defaultdict(list)

    def install(self, folder):
        device_code = Library.device_code

        def noting(library):
            code = device_code(library)
            self._tir[code.image.partition(b"\0")[0]] = code.tir
            return code

        Library.device_code = noting
        path = f"{folder}/libcuda.so.1"
        command = ["cc", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-xc", "-", "-o", path]
        subprocess.run(command, input=_SHIM, text=True, check=True)
        resolve = self._native(self._resolve, ctypes.c_void_p, [ctypes.c_char_p])
        _put(ctypes.addressof(ctypes.c_void_p.in_dll(ctypes.CDLL(path), "resolve")), resolve)

    def _native(self, function, result, arguments):
        self._callbacks.append(callback := ctypes.CFUNCTYPE(result, *arguments)(function))
        return ctypes.cast(callback, ctypes.c_void_p).value

    def _resolve(self, name):
        if (method := getattr(self, name := name.decode(), None)) is None:
            return None

        def call(*arguments):
            self.calls[name] += 1
            if not self._depth and not name.startswith(_NEED_NO_CONTEXT):
                return _NO_CONTEXT
            try:
                return method(*arguments) or 0
            except Exception:
                traceback.print_exc()
                return _UNKNOWN

        parameters = inspect.signature(method).parameters.values()
        types = [ctypes.c_uint32 if p.annotation is int else ctypes.c_uint64 for p in parameters]
        return self._native(call, ctypes.c_int, types)

    def _make(self, out, thing, handle=None):
        self.live[handle := handle or next(self._numbers)] = thing
        _put(out, handle)

    def _destroy(self, handle):
        del self.live[handle]

    cuMemFree = cuMemFreeHost = cuModuleUnload = cuStreamDestroy = _destroy
    cuGraphDestroy = cuGraphExecDestroy = cuEventDestroy = _destroy

    def cuInit(self):
        pass

    def cuDeviceGetCount(self, out):
        _put(out, 1, ctypes.c_int)

    def cuDeviceGet(self, out):
        _put(out, 0, ctypes.c_int)

    def cuDeviceGetName(self, out):
        ctypes.memmove(out, b"stand-in\0", 9)

    def cuDeviceGetAttribute(self, out, key: int):
        _put(out, {16: 4, 75: self._capability[0], 76: self._capability[1]}[key], ctypes.c_int)

    def cuDevicePrimaryCtxRetain(self, out):
        _put(out, 1)
        return _OUT_OF_MEMORY if self.busy else 0

    def cuCtxPushCurrent(self):
        self._depth += 1

    def cuCtxPopCurrent(self):
        self._depth -= 1

    def cuMemAlloc(self, out, size):
        if size > 1 << 30:
            return _OUT_OF_MEMORY
        memory = np.full(size, 0xAB, np.uint8)
        return self._make(out, memory, memory.ctypes.data | _ON_DEVICE)

    def cuMemHostAlloc(self, out, size):
        self._make(out, memory := np.full(size, 0xAB, np.uint8), memory.ctypes.data)

    def cuMemHostGetDevicePointer(self, out, address):
        _put(out, address | _ON_DEVICE)

    def _reach(self, address, size):
        """Where those bytes of the device are in this process."""
        start = address ^ _ON_DEVICE
        memories = (thing for thing in self.live.values() if isinstance(thing, np.ndarray))
        assert any(0 <= start - m.ctypes.data <= m.size - size for m in memories), "not allocated"
        return start

    def cuMemsetD8(self, address, value: int, size):
        self._pending[0].append(
            lambda: ctypes.memset(self._reach(address, size), value & 255, size)
        )

    def cuMemcpyHtoD(self, to, source, size):
        staged = ctypes.string_at(source, size)
        self._pending[0].append(lambda: ctypes.memmove(self._reach(to, size), staged, size))

    def cuMemcpyDtoH(self, to, source, size):
        self._finish(0)
        ctypes.memmove(to, self._reach(source, size), size)

    def cuModuleLoadData(self, out, image):
        text = self._tir[ctypes.string_at(image)]
        self._make(out, (Emulator(text), parse_module(text, "kernels"), {}))

    def cuModuleGetFunction(self, out, module, name):
        emulator, parsed, functions = self.live[module]
        name = ctypes.string_at(name).decode().partition("_")[2]
        (kernel,) = (k for k in gpu_kernels(parsed) if kernel_symbol(k).partition("_")[2] == name)
        functions[number := next(self._numbers)] = emulator, kernel
        _put(out, number)

    def _bound(self, function, grid, block, parameters):
        modules = (thing for thing in self.live.values() if isinstance(thing, tuple))
        emulator, kernel = next(found[function] for *_, found in modules if function in found)
        *words, status = (_words(at, 1)[0] for at in _words(parameters, len(kernel.args) + 1))
        assert tuple(block) == Grid.of(kernel).block_shape
        for axis, size in zip("xyz", grid, strict=True):
            assert (
                not isinstance(own := Grid.of(kernel).size(f"blockIdx.{axis}"), int) or own == size
            )

        def argument(type_, word):
            if not isinstance(type_, tir.BufferType):
                return ctypes.c_int64(word).value
            return self._reach(word, 0 if type_.symbols else type_.static_bytes)

        def launch():
            arguments = list(map(argument, kernel.function_type.inputs, words))
            if failure := emulator.launch(kernel.sym_name.data, arguments):
                _put(self._reach(status, 4), self.failure_numbers[failure], ctypes.c_int)

        return launch

    def cuStreamCreate(self, out):
        self._make(out, "stream")

    def _finish(self, stream):
        for action in self._pending.pop(stream, []):
            action()

    def cuStreamSynchronize(self, stream):
        self._finish(stream)
        return _ILLEGAL_ADDRESS if self.faulty and stream else 0

    def cuLaunchKernel(
        self, function, x: int, y: int, z: int, i: int, j: int, k: int, shared, stream, parameters
    ):
        self._pending[stream].append(self._bound(function, (x, y, z), (i, j, k), parameters))

    def cuGraphCreate(self, out):
        self._make(out, [])

    def _add_node(self, out, graph, after, count, action):
        nodes = self.live[graph]
        assert (_words(after, count) if count else []) == [len(nodes)] * bool(nodes)
        nodes.append(action)
        _put(out, len(nodes))

    def cuGraphAddKernelNode(self, out, graph, after, count, node):
        function, *sizes, _, parameters = struct.unpack("P7IP", ctypes.string_at(node, 48))
        self._add_node(
            out, graph, after, count, self._bound(function, sizes[:3], sizes[3:], parameters)
        )

    def cuGraphAddEventRecordNode(self, out, graph, after, count, event):
        self._add_node(out, graph, after, count, lambda: self.live.update({event: time.time()}))

    def cuGraphInstantiateWithFlags(self, out, graph):
        self._make(out, list(self.live[graph]))

    def cuGraphLaunch(self, graph, stream):
        self._pending[stream] += self.live[graph]

    def cuEventCreate(self, out):
        self._make(out, None)

    def cuEventElapsedTime(self, out, start, end):
        _put(out, 1000 * (self.live[end] - self.live[start]), ctypes.c_float)
