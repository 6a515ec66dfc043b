"""The simulator as compiled code sees it: the C runtime API, at native addresses."""

import contextlib
import ctypes
import signal
import threading
from collections.abc import Callable, Iterator
from types import FrameType

from stepwell.simulator.behaviour import Behaviour, Fault, MisuseError
from stepwell.simulator.c_api import EXPORTS, Export, RuntimeApi
from stepwell.simulator.commands import CommandQueue
from stepwell.simulator.dram import DRAM, DeviceBuffer
from stepwell.simulator.run import Run, Span
from stepwell.targets.vta.config import VtaConfig

__all__ = ["DRAM", "Behaviour", "DeviceBuffer", "Fault", "Run", "Simulator", "Span"]


class Simulator(CommandQueue):
    """One command queue and one set of SRAMs. Keep it alive while code linked to it may run.

    An exception cannot unwind through native code. So the first is kept, later commands do
    nothing, and `raise_pending` raises it once the native code has returned.
    """

    def __init__(self, config: VtaConfig) -> None:
        super().__init__(config)
        self._api = RuntimeApi(self)
        self._interruptible = False
        self._callbacks = {
            name: export.prototype(self._guarded(name, export)) for name, export in EXPORTS.items()
        }
        self.symbols: dict[str, int] = {
            name: ctypes.cast(callback, ctypes.c_void_p).value or 0
            for name, callback in self._callbacks.items()
        }

    @property
    def failed(self) -> bool:
        """Whether `raise_pending` has something to raise."""
        return self._api.failure is not None

    def raise_pending(self) -> None:
        """Raise the first failure since this was last called, and empty the queue if so."""
        failure, self._api.failure = self._api.failure, None
        if failure is not None:
            self.discard()
            raise failure

    @contextlib.contextmanager
    def native_call(self) -> Iterator[None]:
        """Surround a call of native code with this, which ends with `raise_pending`.

        Python would raise a Ctrl-C that came during native code on entry to the next callback,
        before any `try`, and ctypes would drop both it and that call. Here it is kept instead.
        """
        ours = (
            threading.current_thread() is threading.main_thread()
            and signal.getsignal(signal.SIGINT) is signal.default_int_handler
        )
        if ours:
            signal.signal(signal.SIGINT, self._interrupt)
        try:
            yield
        finally:
            if ours:
                signal.signal(signal.SIGINT, signal.default_int_handler)
            self.raise_pending()

    def _interrupt(self, number: int, frame: FrameType | None) -> None:
        self._api.failure = self._api.failure or KeyboardInterrupt()
        if self._interruptible:
            raise KeyboardInterrupt

    def synchronize(self) -> Run:
        # The only call that can take long, and one that is safe to abandon.
        try:
            self._interruptible = True
            return super().synchronize()
        finally:
            self._interruptible = False

    def _guarded(self, name: str, export: Export) -> Callable[..., int]:
        api, method, after_failure = self._api, export.method, export.after_failure

        def call(*arguments: int) -> int:
            try:
                if after_failure is None:
                    return method(api, *arguments) or 0
                if api.failure is None:
                    method(api, *arguments)
            except MisuseError as error:
                api.failure = api.failure or MisuseError(f"{name}: {error}")
            except BaseException as error:
                api.failure = api.failure or error
            return 0 if api.failure is None else after_failure or 0

        return call
