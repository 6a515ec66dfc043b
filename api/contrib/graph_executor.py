"""Running a compiled model."""

import json
from collections.abc import Mapping, Sequence

from numpy.typing import ArrayLike

from stepwell.runtime.module import ExecutorModule, Model
from stepwell.runtime.ndarray import Device, NDArray
from stepwell.runtime.params import load_param_dict
from stepwell.runtime.timing import BenchmarkResult
from stepwell.support.errors import InputError, StepwellError

__all__ = ["GraphModule", "create"]


class GraphModule:
    """One instance of a model: `GraphModule(lib["default"](stepwell.cpu()))`."""

    def __init__(self, module: ExecutorModule) -> None:
        if not isinstance(module, ExecutorModule):
            raise StepwellError(
                'expected an instance of a model: GraphModule(lib["default"](device))'
            )
        self.module = module

    def set_input(
        self, key: int | str | None = None, value: ArrayLike | None = None, **params: ArrayLike
    ) -> None:
        """Copy in an input given by name or position, and any given as keywords.

        Weights are compiled in. Giving one again is accepted only if it has not changed.
        """
        if (key is None) != (value is None):
            raise InputError("set_input needs both an input's name or position and its value")
        if key is not None and value is not None:
            self.module.set_input(key, value)
        self._set_all(params)

    def load_params(self, params_bytes: bytes | bytearray | Mapping[str, ArrayLike]) -> None:
        """As `set_input`, for bytes from `runtime.save_param_dict`, or arrays by name."""
        if not isinstance(params_bytes, Mapping):
            params_bytes = load_param_dict(params_bytes)
        self._set_all(params_bytes)

    def _set_all(self, arrays: Mapping[str, ArrayLike]) -> None:
        for name, array in arrays.items():
            self.module.set_input(name, array)

    def run(self, /, **input_dict: ArrayLike) -> None:
        self._set_all(input_dict)
        self.module.run()

    def get_output(self, index: int, out: NDArray | None = None) -> NDArray:
        """A copy of an output of the last run."""
        result = self.module.output(index)
        if out is not None and not isinstance(out, NDArray):
            raise InputError(f"out must come from stepwell.nd.empty, but is {type(out).__name__}")
        return result if out is None else out.copyfrom(result)

    def get_num_inputs(self) -> int:
        return len(self.module.inputs)

    def get_num_outputs(self) -> int:
        return len(self.module.outputs)

    def get_input_info(self) -> tuple[dict[str, tuple[int | str, ...]], dict[str, str]]:
        """The inputs' shapes and element types, by name. A symbolic size is its name."""
        inputs = self.module.inputs
        shapes = {
            t.name: tuple(s if isinstance(s, int) else str(s) for s in t.shape) for t in inputs
        }
        return shapes, {t.name: t.dtype.name for t in inputs}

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


def create(graph_json_str: str, libmod: Model, device: Device | Sequence[Device]) -> GraphModule:
    """An instance from the parts of `graph, lib, params = relay.build(...)`."""
    if not isinstance(libmod, Model):
        raise StepwellError(
            f"expected a model from relay.build or runtime.load_module, not {type(libmod).__name__}"
        )
    try:
        graph = json.loads(graph_json_str)
    except (TypeError, ValueError):
        graph = None
    if graph != json.loads(libmod.get_graph_json()):
        raise StepwellError(
            "the graph is not the one compiled into the library; pass its get_graph_json()"
        )
    return GraphModule(libmod["default"](*device if isinstance(device, Sequence) else [device]))
