"""Compiled models as TVM's scripts see them: `lib["default"](device)` makes an instance."""

from collections.abc import Callable

from stepwell.runtime.archive import read_archive
from stepwell.runtime.executable import Executable, Instance
from stepwell.runtime.ndarray import Device
from stepwell.runtime.timing import BenchmarkResult, measure
from stepwell.support.errors import StepwellError, TargetError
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


class ModelLibrary:
    """A compiled model."""

    def __init__(self, load: Callable[[], Executable]) -> None:
        self._load = load

    def __getitem__(self, name: str) -> Callable[[Device], ExecutorModule]:
        if name != "default":
            raise StepwellError(f"the library has no model '{name}'; use 'default'")
        return self._instantiate

    def _instantiate(self, device: Device) -> ExecutorModule:
        if not isinstance(device, Device):
            raise TargetError(f"expected a device, such as stepwell.cpu(), not {device!r}")
        return ExecutorModule(Instance(self._load()))


def load_module(path: PathLike) -> ModelLibrary:
    """Load an archive from `stepwell compile` or `export_library`. This runs code that it holds."""
    executable = read_archive(path)
    return ModelLibrary(lambda: executable)
