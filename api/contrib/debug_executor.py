"""Running a compiled model to see each layer's output and time."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from numpy.typing import ArrayLike

from stepwell.contrib import graph_executor
from stepwell.runtime.executable import Array
from stepwell.runtime.module import ExecutorModule, LocalExecutor, Model
from stepwell.runtime.ndarray import Device, NDArray
from stepwell.runtime.params import save_param_dict
from stepwell.runtime.profile import Profile, capture_results, default_repeats, profile
from stepwell.support.errors import InputError, StepwellError, suggest
from stepwell.support.files import PathLike, atomic_write, write_text
from stepwell.support.folders import make_folder

__all__ = ["GraphModuleDebug", "create"]


class Layer(NamedTuple):
    """One kernel call."""

    kernel: str
    nodes: list[str]
    seconds: float
    """Measured, or for a kernel on VTA, modelled."""
    outputs: list[NDArray]


class GraphModuleDebug(graph_executor.GraphModule):
    """A `GraphModule` whose `run` also fills `layers`, and prints their times."""

    def __init__(self, module: ExecutorModule, dump_root: PathLike | None = None) -> None:
        super().__init__(module)
        if not isinstance(module, LocalExecutor):
            raise StepwellError(
                "the debug executor cannot watch a remote model; use graph_executor, or "
                "`stepwell run --remote HOST:PORT --profile`"
            )
        self._instance = module.instance
        self.layers: list[Layer] = []
        self._dump_root = dump_root
        self._runs = default_repeats(self._instance)

    def run(self, /, **input_dict: ArrayLike) -> None:
        self._set_all(input_dict)
        results, times = capture_results(self._instance), profile(self._instance, self._runs)
        self.layers = [
            Layer(call.kernel, call.nodes, call.seconds, [NDArray(array) for array in arrays])
            for call, arrays in zip(times.layers, results, strict=True)
        ]
        if self._dump_root is not None:
            self._dump(make_folder(self._dump_root), results, times)
        print(times.table())

    def profile(self, /, **input_dict: ArrayLike) -> Profile:
        """Each kernel's time, to print."""
        self._set_all(input_dict)
        return profile(self._instance, self._runs)

    def debug_get_output(self, node: int | str, out: NDArray | None = None) -> NDArray:
        """Run, and return one call's output: by its position, its kernel, or its last ONNX node."""
        if out is not None and not isinstance(out, NDArray):
            raise InputError(f"out must come from stepwell.nd.empty, but is {type(out).__name__}")
        position = self._position(node)
        result = capture_results(self._instance)[position][0]
        return NDArray(result) if out is None else out.copyfrom(result)

    def _position(self, node: int | str) -> int:
        graph = self._instance.executable.manifest["graph"]
        if not isinstance(node, str):
            if node not in range(len(graph)):
                raise StepwellError(f"the model has {len(graph)} layers, so none is number {node}")
            return int(node)
        if calls := [k for k, call in enumerate(graph) if call["kernel"] == node]:
            if len(calls) > 1:
                raise StepwellError(
                    f"layers {calls} share kernel '{node}'; give a number or a node"
                )
            return calls[0]
        if not (calls := [k for k, call in enumerate(graph) if node in call["nodes"]]):
            known = [name for call in graph for name in (call["kernel"], *call["nodes"])]
            raise StepwellError(f"no layer is named '{node}'" + suggest(node, dict.fromkeys(known)))
        if (last := graph[calls[-1]]["nodes"][-1]) != node:
            raise StepwellError(
                f"node '{node}' is fused with '{last}', so its own output is never stored; "
                f"ask for '{last}', or build with opt_level=0"
            )
        return calls[-1]

    def _dump(self, folder: Path, results: list[list[Array]], times: Profile) -> None:
        arrays = {
            f"{position}:{layer.kernel}:{k}": array
            for position, layer in enumerate(self.layers)
            for k, array in enumerate(results[position])
        }
        with atomic_write(folder / "output_tensors.params") as stream:
            stream.write(save_param_dict(arrays))
        write_text(folder / "execution_trace.json", times.chrome_trace())


def create(
    graph_json_str: str,
    libmod: Model,
    device: Device | Sequence[Device],
    dump_root: PathLike | None = None,
) -> GraphModuleDebug:
    """With `dump_root`, each run writes the layers' outputs and a Chrome trace in that folder."""
    return GraphModuleDebug(graph_executor.create(graph_json_str, libmod, device).module, dump_root)
