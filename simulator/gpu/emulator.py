"""The kernels of a module, by name."""

import threading
from collections.abc import Sequence

from stepwell.dialects.module import target_of
from stepwell.dialects.text import parse_module
from stepwell.dialects.tir.gpu import gpu_kernels
from stepwell.simulator.gpu.kernel import Kernel
from stepwell.support.errors import IRError, RunError, suggest


class Emulator:
    """`text` is a printed module of low TIR for a GPU. Threads may share an emulator."""

    def __init__(self, text: str) -> None:
        module = parse_module(text, "<kernels>")
        if (gpu := target_of(module).gpu) is None:
            raise IRError(f"the emulator needs a GPU as the target, not '{target_of(module).text}'")
        self._warp_size, self._lock = gpu.warp_size, threading.Lock()
        self._functions = {kernel.sym_name.data: kernel for kernel in gpu_kernels(module)}
        self._kernels: dict[str, Kernel] = {}

    def launch(self, name: str, arguments: Sequence[int]) -> str | None:
        """Run a kernel on indices, and on buffers given by their addresses in this process.

        Returns the message of the first `tir.check` that failed. Any other fault is a `RunError`.
        """
        if name not in self._functions:
            raise RunError(f"there is no kernel '{name}'" + suggest(name, self._functions))
        with self._lock:
            if name not in self._kernels:
                self._kernels[name] = Kernel(self._functions[name], self._warp_size)
        return self._kernels[name].launch(arguments)
