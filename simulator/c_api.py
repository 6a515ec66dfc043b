"""VTA's C runtime API, as methods that take its arguments as integers."""

import ctypes
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from stepwell.simulator.behaviour import MisuseError
from stepwell.simulator.commands import CommandQueue, Debug
from stepwell.simulator.dram import DRAM, DeviceBuffer, is_handle
from stepwell.simulator.kernels import ALU_MODE, GEMM_MODE, Kernel, Loop, Operation, Recorder
from stepwell.targets.vta.encoding import MicroOp

COMMAND_HANDLE = 0x565441
_SIGNATURE_LIMIT = 99
_TO_DEVICE, _TO_HOST = 1, 2

# Pointers travel as unsigned integers, since ctypes would turn a null `c_void_p` into None.
_POINTER = _SIZE = ctypes.c_size_t
_INT, _UINT = ctypes.c_int32, ctypes.c_uint32
_FINIT = ctypes.CFUNCTYPE(_INT, _POINTER)

_allocations: dict[int, DeviceBuffer] = {}
_call_sites: dict[int, dict[int | None, Kernel]] = {}
"""By what the site's slot holds. A slot may outlive the simulator that filled it."""


class Export(NamedTuple):
    method: Callable[..., int | None]
    prototype: Any
    after_failure: int | None
    """What it returns, unexecuted, once a call has failed; None if it must always execute."""


EXPORTS: dict[str, Export] = {}
_Method = TypeVar("_Method", bound=Callable[..., int | None])


def _export(
    name: str, result: Any, *parameters: Any, always: bool = False
) -> Callable[[_Method], _Method]:
    def register(method: _Method) -> _Method:
        EXPORTS[name] = Export(
            method, ctypes.CFUNCTYPE(result, *parameters), None if always else -1
        )
        return method

    return register


class RuntimeApi:
    def __init__(self, queue: CommandQueue) -> None:
        self._queue = queue
        self._recorder: Recorder | None = None
        self.failure: BaseException | None = None
        """The first exception of any call, which native code could not be unwound for."""

    @_export("VTABufferAlloc", _POINTER, _SIZE, always=True)
    def allocate(self, nbytes: int) -> int:
        buffer = DRAM.allocate(nbytes)
        _allocations[buffer.handle] = buffer
        return buffer.handle

    @_export("VTABufferFree", None, _POINTER, always=True)
    def free(self, handle: int) -> None:
        if (buffer := _allocations.pop(handle, None)) is None:
            raise MisuseError(f"{handle:#x} is not a live buffer from VTABufferAlloc")
        if self._queue.uses(buffer):
            raise MisuseError("instructions that use the buffer have yet to run; synchronise first")

    @_export("VTABufferCopy", None, _POINTER, _SIZE, _POINTER, _SIZE, _SIZE, _INT)
    def copy(
        self, source: int, source_offset: int, to: int, to_offset: int, nbytes: int, kind: int
    ) -> None:
        if kind not in (_TO_DEVICE, _TO_HOST):
            raise MisuseError(f"kind is {kind}; expected 1 (to the device) or 2 (to the host)")
        ctypes.memmove(
            _data(to, to_offset, nbytes, on_device=kind == _TO_DEVICE),
            _data(source, source_offset, nbytes, on_device=kind == _TO_HOST),
            nbytes,
        )

    @_export("VTATLSCommandHandle", _POINTER, always=True)
    def command_handle(self) -> int:
        return COMMAND_HANDLE

    @_export("VTARuntimeShutdown", None)
    def shut_down(self) -> None:
        self._queue.discard()
        self._queue.debug = Debug(0)

    @_export("VTABufferCPUPtr", _POINTER, _POINTER, _POINTER, always=True)
    def cpu_pointer(self, command: int, pointer: int) -> int:
        return _buffer(pointer).array.ctypes.data if is_handle(pointer) else pointer

    @_export("VTAReadBarrier", None, _POINTER, _POINTER, _UINT, _UINT, _UINT)
    @_export("VTAWriteBarrier", None, _POINTER, _POINTER, _UINT, _UINT, _UINT)
    def barrier(self, command: int, handle: int, bits: int, start: int, extent: int) -> None:
        """Memory is coherent, so there is nothing to flush."""
        self._queue_of(command)

    @_export("VTASetDebugMode", None, _POINTER, _INT)
    def set_debug_mode(self, command: int, flags: int) -> None:
        if flags & ~sum(Debug):
            raise MisuseError(f"flags is {flags}; expected a sum of 2, 4, 8, 16 and 32")
        self._queue_of(command).debug = Debug(flags)

    @_export("VTALoadBuffer2D", None, _POINTER, _POINTER, *[_UINT] * 10)
    def load(self, command: int, handle: int, *arguments: int) -> None:
        offset, x_size, y_size, x_stride, left, top, right, bottom, sram_index, memory = arguments
        sizes = x_size, y_size, x_stride, (left, right), (top, bottom)
        self._queue_of(command).load(memory, sram_index, _buffer(handle), offset, *sizes)

    @_export("VTAStoreBuffer2D", None, _POINTER, _UINT, _UINT, _POINTER, *[_UINT] * 4)
    def store(self, command: int, sram_index: int, memory: int, handle: int, *rest: int) -> None:
        offset, x_size, y_size, x_stride = rest
        queue = self._queue_of(command)
        queue.store(sram_index, _buffer(handle), offset, x_size, y_size, x_stride, memory)

    @_export("VTAPushGEMMOp", _INT, _POINTER, _POINTER, _POINTER, _INT)
    def push_gemm(self, slot: int, finit: int, signature: int, nbytes: int) -> None:
        self._push_kernel(GEMM_MODE, slot, finit, signature, nbytes)

    @_export("VTAPushALUOp", _INT, _POINTER, _POINTER, _POINTER, _INT)
    def push_alu(self, slot: int, finit: int, signature: int, nbytes: int) -> None:
        self._push_kernel(ALU_MODE, slot, finit, signature, nbytes)

    @_export("VTAUopLoopBegin", None, *[_UINT] * 4)
    def begin_loop(self, extent: int, dst_factor: int, src_factor: int, wgt_factor: int) -> None:
        self._recording().begin_loop(Loop(extent, dst_factor, src_factor, wgt_factor))

    @_export("VTAUopLoopEnd", None)
    def end_loop(self) -> None:
        self._recording().end_loop()

    @_export("VTAUopPush", None, *[_UINT] * 7, _INT)
    def push_micro_op(self, mode: int, reset: int, dst: int, src: int, wgt: int, *alu: int) -> None:
        self._recording().push(Operation(mode, reset, *alu), MicroOp(dst, src, wgt))

    @_export("VTADepPush", _INT, _POINTER, _INT, _INT)
    def push_token(self, command: int, sender: int, receiver: int) -> None:
        self._queue_of(command).push(sender, receiver)

    @_export("VTADepPop", _INT, _POINTER, _INT, _INT)
    def pop_token(self, command: int, sender: int, receiver: int) -> None:
        self._queue_of(command).pop(sender, receiver)

    @_export("VTASynchronize", None, _POINTER, _UINT)
    def synchronize(self, command: int, wait_cycles: int) -> None:
        self._queue_of(command).synchronize()

    def _queue_of(self, command: int) -> CommandQueue:
        if command != COMMAND_HANDLE:
            raise MisuseError(f"cmd is {command:#x}, not the result of VTATLSCommandHandle")
        if self._recorder is not None:
            raise MisuseError("a kernel's finit may only open loops, close them and push micro-ops")
        return self._queue

    def _recording(self) -> Recorder:
        if self._recorder is None:
            raise MisuseError("only the finit of a VTAPushGEMMOp or VTAPushALUOp may call this")
        return self._recorder

    def _push_kernel(self, mode: int, slot: int, finit: int, signature: int, nbytes: int) -> None:
        queue = self._queue_of(COMMAND_HANDLE)
        if not slot or not finit:
            raise MisuseError("slot and finit must not be null")
        kernels, key = _call_site(slot), _signature_value(signature, nbytes)
        if key not in kernels:
            recorder = self._recorder = Recorder(mode)
            try:
                status = _FINIT(finit)(signature)
            finally:
                self._recorder = None
            if self.failure is not None:
                return  # The recording has gaps, and must not be kept.
            if status:
                raise MisuseError(f"finit returned {status}, not 0")
            kernels[key] = recorder.finish()
        if kernels[key].operation.mode != mode:
            raise MisuseError("one slot serves both a GEMM and an ALU kernel; give each its own")
        queue.compute(kernels[key])


def _call_site(slot: int) -> dict[int | None, Kernel]:
    content = _POINTER.from_address(slot)
    if not content.value:
        kernels: dict[int | None, Kernel] = {}
        _call_sites[id(kernels)] = kernels
        content.value = id(kernels)
    if content.value not in _call_sites:
        raise MisuseError(f"the slot holds {content.value:#x}; it must start as null")
    return _call_sites[content.value]


def _signature_value(signature: int, nbytes: int) -> int | None:
    if nbytes == 0:
        return None
    if nbytes != ctypes.sizeof(_INT) or not signature:
        raise MisuseError(
            f"the signature is {nbytes} bytes at {signature:#x}; expected none or an int32"
        )
    if not 0 <= (value := _INT.from_address(signature).value) < _SIGNATURE_LIMIT:
        raise MisuseError(f"the signature is {value}; expected 0 to {_SIGNATURE_LIMIT - 1}")
    return value


def _buffer(handle: int) -> DeviceBuffer:
    if (buffer := DRAM.find(handle)) is None:
        raise MisuseError(f"{handle:#x} is not the handle of a live device buffer")
    return buffer


def _data(pointer: int, offset: int, nbytes: int, *, on_device: bool) -> int:
    if not on_device:
        if not pointer or is_handle(pointer):
            raise MisuseError(f"{pointer:#x} is not a host pointer; check the kind of the copy")
        return pointer + offset
    array = _buffer(pointer).array
    if offset + nbytes > len(array):
        raise MisuseError(f"it copies {nbytes} bytes at {offset} of a buffer of {len(array)}")
    return array.ctypes.data + offset
