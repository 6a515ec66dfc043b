"""Compiled models as TVM's scripts see them: `lib["default"](device)` makes an instance."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

from numpy.typing import ArrayLike

from stepwell.runtime.archive import read_package
from stepwell.runtime.executable import Executable, Instance
from stepwell.runtime.function import Function
from stepwell.runtime.ndarray import DEVICE_KINDS, Device, NDArray
from stepwell.runtime.params import is_weight, require_unchanged
from stepwell.runtime.profile import profile
from stepwell.runtime.streams import joined
from stepwell.runtime.tensors import TensorInfo
from stepwell.runtime.timing import BenchmarkResult, measure
from stepwell.support.errors import StepwellError
from stepwell.support.files import PathLike


class ExecutorModule(ABC):
    """An instance of a model, on this machine or another, for `GraphModule` to wrap."""

    def __init__(self, manifest: Mapping[str, Any]) -> None:
        self.inputs = list(map(TensorInfo.from_json, manifest["inputs"]))
        self.outputs = list(map(TensorInfo.from_json, manifest["outputs"]))
        self.target: Mapping[str, Any] = manifest["target"]

    @abstractmethod
    def set_input(self, key: int | str, value: ArrayLike) -> None:
        """Weights are compiled in, so one is accepted only if it has not changed."""

    @abstractmethod
    def run(self) -> None: ...

    @abstractmethod
    def output(self, position: int) -> NDArray:
        """A copy, which later runs leave alone."""

    @abstractmethod
    def time(self, number: int, repeat: int, min_repeat_ms: float = 0) -> BenchmarkResult:
        """Inputs that were never set are zeros."""

    @abstractmethod
    def profile(self, runs: int, trace: bool) -> tuple[str, str]:
        """A table of the kernels' times and, if asked for, a Chrome trace."""

    @abstractmethod
    def modelled_cost(self) -> tuple[float, int] | None:
        """The seconds and cycles of the last run in VTA, if it was simulated."""

    def time_evaluator(
        self,
        func_name: str,
        dev: Device,
        number: int = 10,
        repeat: int = 1,
        min_repeat_ms: float = 0,
    ) -> Callable[[], BenchmarkResult]:
        if func_name != "run":
            raise StepwellError(f"a model has no function '{func_name}' to time; use 'run'")
        return lambda: self.time(number, repeat, min_repeat_ms)


class LocalExecutor(ExecutorModule):
    def __init__(self, instance: Instance) -> None:
        super().__init__(instance.executable.manifest)
        self.instance = instance

    def set_input(self, key: int | str, value: ArrayLike) -> None:
        if is_weight(self.instance.executable, key):
            require_unchanged(self.instance.executable, str(key), value)
        else:
            self.instance.set_input(key, value)

    def run(self) -> None:
        self.instance.run()

    def output(self, position: int) -> NDArray:
        return NDArray(self.instance.output(position))

    def time(self, number: int, repeat: int, min_repeat_ms: float = 0) -> BenchmarkResult:
        return measure(self.instance.run_unchecked, number, repeat, min_repeat_ms)

    def profile(self, runs: int, trace: bool) -> tuple[str, str]:
        times = profile(self.instance, runs)
        return times.table(), times.chrome_trace() if trace else ""

    def modelled_cost(self) -> tuple[float, int] | None:
        if not (streams := self.instance.pool.streams):
            return None
        total = joined(stream for own in streams.values() for stream in own)
        return float(total.seconds), int(total.cycles)


def graph_json(manifest: Mapping[str, Any]) -> str:
    """A model's inputs, outputs and kernel calls."""
    return json.dumps({key: manifest[key] for key in ("inputs", "outputs", "graph")}, indent=1)


class Model(ABC):
    """A compiled model, on this machine or another."""

    def __getitem__(self, name: str) -> Callable[..., ExecutorModule]:
        if name != "default":
            raise StepwellError(f"the library has no model '{name}'; use 'default'")
        return self._instantiate

    @abstractmethod
    def get_graph_json(self) -> str:
        """The inputs, outputs and kernel calls. It describes the code, which does not read it."""

    @abstractmethod
    def _instantiate(self, *devices: Device) -> ExecutorModule: ...


class ModelLibrary(Model):
    """One that runs in this process."""

    def __init__(self, load: Callable[[], Executable]) -> None:
        self._load = load

    def get_graph_json(self) -> str:
        return graph_json(self._load().manifest)

    def _instantiate(self, *devices: Device) -> ExecutorModule:
        executable = self._load()
        for device in devices:
            executable = executable.on(device)
        return LocalExecutor(Instance(executable))


def load_module(path: PathLike) -> Any:
    """Load an exported model or function, or a saved object. This runs code that the file holds."""
    package = read_package(path)
    if "arguments" in package.manifest:
        return Function(package.manifest, lambda: package.library)
    executable = Executable(*package)
    return ModelLibrary(lambda: executable)


def enabled(target: object) -> bool:
    """Whether code for this kind of target or device can run here, or `rpc` can be used."""
    name = str(target).strip().partition(" ")[0]
    return name == "rpc" or (name in DEVICE_KINDS and Device(DEVICE_KINDS[name]).exist)
