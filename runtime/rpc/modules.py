"""Functions and models that a server has loaded."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from stepwell.runtime import ndarray
from stepwell.runtime.function import Entry
from stepwell.runtime.module import ExecutorModule, Model, graph_json
from stepwell.runtime.ndarray import Device, NDArray
from stepwell.runtime.rpc.arrays import RemoteArray, RemoteDevice, require_own_device
from stepwell.runtime.rpc.link import Link
from stepwell.runtime.timing import BenchmarkResult
from stepwell.support.errors import InputError


def _plain(value: object) -> object:
    return value.item() if isinstance(value, np.generic) else value


def _timing(number: int, repeat: int, min_repeat_ms: float) -> dict[str, object]:
    given = {"number": number, "repeat": repeat, "min_repeat_ms": min_repeat_ms}
    return {name: _plain(value) for name, value in given.items()}


class RemoteFunction(Entry):
    """Call it with arrays of its own session, and numbers."""

    def __init__(self, link: Link, handle: int, manifest: Mapping[str, Any]) -> None:
        super().__init__(manifest)
        self._link, self._handle = link, link.own(self, handle)

    def __call__(self, *args: Any) -> None:
        self._link.ask("call", function=self._handle, args=self._encoded(args))

    def time_evaluator(
        self,
        func_name: str,
        dev: Device,
        number: int = 10,
        repeat: int = 1,
        min_repeat_ms: float = 0,
    ) -> Callable[..., BenchmarkResult]:
        """The server does the timing, so the network adds nothing to it."""
        require_own_device(self[func_name]._link, dev)
        timing = _timing(number, repeat, min_repeat_ms)

        def evaluate(*args: Any) -> BenchmarkResult:
            encoded = self._encoded(args)
            times = self._link.ask("time_call", function=self._handle, args=encoded, **timing)
            return BenchmarkResult(tuple(times))

        return evaluate

    def _encoded(self, args: Sequence[Any]) -> list[object]:
        encoded = list[object]()
        for name, value in self._named(args).items():
            if isinstance(value, RemoteArray):
                if value._link is not self._link:
                    raise self._refuse(name, "is an array of another session")
                encoded.append([value._handle])
            elif isinstance(number := _plain(value), int | float):
                encoded.append(number)
            else:
                raise self._refuse(
                    name,
                    f"is a local {type(value).__name__}, but the function is on "
                    f"{self._link.address}; copy it there with nd.array(x, remote.cpu())",
                )
        return encoded


class RemoteModel(Model):
    def __init__(self, link: Link, handle: int, manifest: Mapping[str, Any]) -> None:
        self._link, self._handle, self._manifest = link, link.own(self, handle), manifest

    def get_graph_json(self) -> str:
        return graph_json(self._manifest)

    def _instantiate(self, *devices: Device) -> "RemoteExecutor":
        kinds = [require_own_device(self._link, device).kind for device in devices]
        return RemoteExecutor(
            self, self._link.ask("instantiate", model=self._handle, devices=kinds)
        )


class RemoteExecutor(ExecutorModule):
    def __init__(self, model: RemoteModel, handle: int) -> None:
        super().__init__(model._manifest)
        self._model = model  # whose parameters count against the server's limit while this lives
        self._link, self._handle = model._link, model._link.own(self, handle)
        self._host = RemoteDevice(link=self._link)

    def _ask(self, op: str, **fields: object) -> Any:
        return self._link.ask(op, instance=self._handle, **fields)

    def set_input(self, key: int | str, value: ArrayLike) -> None:
        if not isinstance(value, RemoteArray):
            try:
                array = np.asarray(value)
            except ValueError as error:
                raise InputError(f"input '{key}' is not an array: {error}") from None
            sent: NDArray = ndarray.array(array, self._host)
        elif value._link is self._link:
            sent = value
        else:
            raise InputError(f"input '{key}' is an array of another session; pass its .numpy()")
        self._ask("set_input", key=_plain(key), array=sent._handle)

    def run(self) -> None:
        self._ask("run")

    def output(self, position: int) -> RemoteArray:
        handle, shape, dtype = self._ask("output", position=_plain(position))
        return RemoteArray(self._host, handle, tuple(shape), dtype)

    def time(self, number: int, repeat: int, min_repeat_ms: float = 0) -> BenchmarkResult:
        times = self._ask("time_run", **_timing(number, repeat, min_repeat_ms))
        return BenchmarkResult(tuple(times))

    def profile(self, runs: int, trace: bool) -> tuple[str, str]:
        table, events = self._ask("profile", runs=runs, trace=trace)
        return table, events

    def modelled_cost(self) -> tuple[float, int] | None:
        cost = self._ask("modelled_cost")
        return None if cost is None else (cost[0], cost[1])
