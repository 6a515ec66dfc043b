"""Each runtime behind one interface: given a model and an input, a function that runs it."""

import os
from collections.abc import Callable
from pathlib import Path

import numpy as np

Runner = Callable[[], np.ndarray]


def stepwell_runner(model: Path, data: np.ndarray, threads: int) -> Runner:
    import stepwell
    from stepwell.contrib.graph_executor import GraphModule

    os.environ["STEPWELL_NUM_THREADS"] = str(threads)
    library = stepwell.runtime.load_module(model.with_suffix(".tar"))
    module = GraphModule(library["default"](stepwell.cpu()))

    def run() -> np.ndarray:
        module.run(data=data)
        return module.get_output(0).numpy()

    return run


def onnxruntime_runner(model: Path, data: np.ndarray, threads: int) -> Runner:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    return lambda: session.run(None, {"data": data})[0]


def openvino_runner(model: Path, data: np.ndarray, threads: int) -> Runner:
    import openvino

    settings = {
        "INFERENCE_PRECISION_HINT": "f32",  # it would choose bfloat16 where the CPU has it
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
    }
    request = openvino.Core().compile_model(model, "CPU", settings).create_infer_request()
    return lambda: request.infer({"data": data})[0]


ENGINES = {
    "Stepwell": stepwell_runner,
    "ONNX Runtime": onnxruntime_runner,
    "OpenVINO": openvino_runner,
}
