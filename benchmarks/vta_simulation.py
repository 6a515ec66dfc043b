"""How long the simulator takes for one image: `python -m benchmarks.vta_simulation`."""

import statistics
import time
import warnings

import numpy as np

import stepwell
from benchmarks.models import MODELS
from benchmarks.timing import header, row
from stepwell import relay
from stepwell.contrib import graph_executor
from stepwell.vta.testing import simulator


def seconds(module: graph_executor.GraphModule) -> float:
    start = time.perf_counter()
    module.run()
    return time.perf_counter() - start


def main() -> None:
    warnings.filterwarnings("ignore", "there is no calibration data")
    print(header("Model", "Cycles", "Utilisation", "First run (s)", "Later (s)", "All checks (s)"))
    for name in ("resnet18", "tiny-yolo-v2", "unet", "mobilenet-v2"):
        mod, params = relay.frontend.from_onnx(MODELS[name]())
        library = relay.build(mod, "vta", params=params)
        module = graph_executor.GraphModule(library["default"](stepwell.ext_dev()))
        (shape,) = module.get_input_info()[0].values()
        module.set_input(0, np.random.default_rng(0).normal(size=shape))
        simulator.clear_stats()
        first, cycles, steps = (
            seconds(module),
            simulator.cycles(),
            simulator.stats()["gemm_counter"],
        )
        later = statistics.median(seconds(module) for _ in range(3))
        with simulator.configure(checks=True):
            checked = seconds(module)
        times = (f"{x:.2f}" for x in (first, later, checked))
        print(row(name, f"{cycles:,}", f"{steps / cycles:.0%}", *times), flush=True)


if __name__ == "__main__":
    main()
