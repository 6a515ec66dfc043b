"""Running a compiled model."""

from numpy.typing import ArrayLike

from stepwell.runtime.module import ExecutorModule
from stepwell.runtime.ndarray import Device, NDArray
from stepwell.runtime.timing import BenchmarkResult
from stepwell.support.errors import InputError, StepwellError

__all__ = ["GraphModule"]


class GraphModule:
    """One instance of a model: `GraphModule(lib["default"](stepwell.cpu()))`."""

    def __init__(self, module: ExecutorModule) -> None:
        if not isinstance(module, ExecutorModule):
            raise StepwellError(
                'expected an instance of a model: GraphModule(lib["default"](device))'
            )
        self.module = module
        self._instance = module._instance

    def set_input(
        self, key: int | str | None = None, value: ArrayLike | None = None, **params: ArrayLike
    ) -> None:
        """Copy in an input given by name or position, and any given as keywords."""
        if (key is None) != (value is None):
            raise InputError("set_input needs both an input's name or position and its value")
        if key is not None and value is not None:
            self._instance.set_input(key, value)
        for name, array in params.items():
            self._instance.set_input(name, array)

    def run(self, /, **input_dict: ArrayLike) -> None:
        for name, array in input_dict.items():
            self._instance.set_input(name, array)
        self._instance.run()

    def get_output(self, index: int, out: NDArray | None = None) -> NDArray:
        """A copy of an output of the last run."""
        result = self._instance.output(index)
        if out is not None and not isinstance(out, NDArray):
            raise InputError(f"out must come from stepwell.nd.empty, but is {type(out).__name__}")
        return NDArray(result) if out is None else out.copyfrom(result)

    def get_num_inputs(self) -> int:
        return len(self._instance.executable.inputs)

    def get_num_outputs(self) -> int:
        return len(self._instance.executable.outputs)

    def get_input_info(self) -> tuple[dict[str, tuple[int, ...]], dict[str, str]]:
        """The inputs' shapes and element types, by name."""
        inputs = self._instance.executable.inputs
        return {t.name: t.shape for t in inputs}, {t.name: t.dtype.name for t in inputs}

    def benchmark(
        self,
        device: Device,
        func_name: str = "run",
        repeat: int = 5,
        number: int = 5,
        min_repeat_ms: float | None = None,
    ) -> BenchmarkResult:
        """Time the model on its current inputs; those never set are zeros."""
        return self.module.time_evaluator(func_name, device, number, repeat, min_repeat_ms or 0)()
