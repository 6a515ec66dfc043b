"""Compiled models as TVM's scripts see them: `lib["default"](device)` makes an instance."""

import json
from collections.abc import Callable, Mapping
from typing import Any

from stepwell.runtime.archive import read_package
from stepwell.runtime.executable import Executable, Instance
from stepwell.runtime.function import Function
from stepwell.runtime.ndarray import DEVICE_KINDS, Device
from stepwell.runtime.timing import BenchmarkResult, measure
from stepwell.support.errors import StepwellError
from stepwell.support.files import PathLike


class ExecutorModule:
    """An instance of a model, for `GraphModule` to wrap."""

    def __init__(self, instance: Instance) -> None:
        self._instance = instance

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
        return lambda: measure(self._instance.run_unchecked, number, repeat, min_repeat_ms)


def graph_json(manifest: Mapping[str, Any]) -> str:
    """A model's inputs, outputs and kernel calls."""
    return json.dumps({key: manifest[key] for key in ("inputs", "outputs", "graph")}, indent=1)


class ModelLibrary:
    """A compiled model."""

    def __init__(self, load: Callable[[], Executable]) -> None:
        self._load = load

    def __getitem__(self, name: str) -> Callable[..., ExecutorModule]:
        if name != "default":
            raise StepwellError(f"the library has no model '{name}'; use 'default'")
        return self._instantiate

    def get_graph_json(self) -> str:
        """The inputs, outputs and kernel calls. It describes the code, which does not read it."""
        return graph_json(self._load().manifest)

    def _instantiate(self, *devices: Device) -> ExecutorModule:
        executable = self._load()
        for device in devices:
            executable.check_device(device)
        return ExecutorModule(Instance(executable))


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
