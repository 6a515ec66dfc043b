"""A board's own VTA library, as the runtime's driver in place of the simulator."""

import contextlib
import ctypes
import os
import weakref
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from stepwell.runtime.driver import Buffer
from stepwell.runtime.streams import Stream
from stepwell.support.drivers import LOADERS
from stepwell.support.errors import StepwellError, TargetError
from stepwell.support.files import PathLike
from stepwell.support.tables import abridged

_POINTER = ctypes.c_void_p
_REQUIRED = (
    *("VTABufferAlloc", "VTABufferFree", "VTABufferCPUPtr", "VTATLSCommandHandle"),
    *("VTALoadBuffer2D", "VTAStoreBuffer2D", "VTAPushGEMMOp", "VTAPushALUOp"),
    *("VTAUopLoopBegin", "VTAUopLoopEnd", "VTAUopPush"),
    *("VTADepPush", "VTADepPop", "VTASynchronize"),
)
"""What compiled code and this driver call."""
_OPTIONAL = (
    *("VTABufferCopy", "VTAReadBarrier", "VTAWriteBarrier"),
    *("VTASetDebugMode", "VTARuntimeShutdown"),
)
"""The rest of the API, which a user's own code may call."""


class Board:
    """Both the driver and its one accelerator. The C API reports no fault and no cycle."""

    failed = False
    counts_cycles = False

    def __init__(self, path: PathLike) -> None:
        # A bare name is a file here if there is one, and else is left to the loader's search.
        name = os.path.abspath(path) if os.path.exists(path) else os.fspath(path)
        try:
            # Its functions must be global for code that the system's linker has linked.
            self._library = library = ctypes.CDLL(name, ctypes.RTLD_GLOBAL)
        except OSError as error:
            raise TargetError(f"cannot load the VTA runtime '{path}': {error}") from None
        if missing := [name for name in _REQUIRED if not hasattr(library, name)]:
            raise TargetError(f"'{path}' is not a VTA runtime: it lacks {abridged(missing)}")
        self.symbols = {
            name: ctypes.cast(getattr(library, name), _POINTER).value or 0
            for name in (*_REQUIRED, *_OPTIONAL)
            if hasattr(library, name)
        }
        self._allocate = self._function("VTABufferAlloc", _POINTER, ctypes.c_size_t)
        self._free = self._function("VTABufferFree", None, _POINTER)
        self._commands = self._function("VTATLSCommandHandle", _POINTER)
        self._address = self._function("VTABufferCPUPtr", _POINTER, _POINTER, _POINTER)

    def _function(self, name: str, result: Any, *parameters: Any) -> Any:
        return ctypes.CFUNCTYPE(result, *parameters)(self.symbols[name])

    def allocate(self, size: int) -> Buffer:
        """A board's allocator may refuse zero bytes, and does not clear what it gives."""
        if size >= 1 << 8 * ctypes.sizeof(_POINTER) - 1 or not (
            handle := self._allocate(max(size, 1))
        ):
            raise StepwellError(f"the VTA runtime cannot allocate {size:,} bytes")
        memory = (ctypes.c_uint8 * max(size, 1)).from_address(
            self._address(self._commands(), handle)
        )
        weakref.finalize(memory, self._free, handle)
        array = np.frombuffer(memoryview(memory), np.uint8, size)
        array.fill(0)
        return Buffer(handle, array)

    def connect(self, config: Mapping[str, Any]) -> "Board":
        """The C API cannot say which configuration the board has."""
        return self

    def running(self) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()

    def begin(self, label: str, report: Callable[[Stream], None]) -> None:
        pass


def use_board(path: PathLike) -> None:
    """From now on, `ext_dev` in this process is the board that this shared library drives."""
    board = Board(path)
    LOADERS["ext_dev"] = lambda: board
