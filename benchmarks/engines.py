"""Each runtime behind one interface: given a model and its inputs, a function that runs it."""

import os
from collections.abc import Callable
from pathlib import Path

import numpy as np

Inputs = dict[str, np.ndarray]
Runner = Callable[[], np.ndarray]


def stepwell_runner(model: Path, inputs: Inputs, threads: int) -> Runner:
    import stepwell
    from stepwell.contrib.graph_executor import GraphModule

    os.environ["STEPWELL_NUM_THREADS"] = str(threads)
    library = stepwell.runtime.load_module(model.with_suffix(".tar"))
    module = GraphModule(library["default"](stepwell.cpu()))

    def run() -> np.ndarray:
        module.run(**inputs)
        return module.get_output(0).numpy()

    return run


def onnxruntime_runner(model: Path, inputs: Inputs, threads: int) -> Runner:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    return lambda: session.run(None, inputs)[0]


def openvino_runner(model: Path, inputs: Inputs, threads: int) -> Runner:
    import openvino

    settings = {
        "INFERENCE_PRECISION_HINT": "f32",  # it would choose bfloat16 where the CPU has it
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
    }
    request = openvino.Core().compile_model(model, "CPU", settings).create_infer_request()
    return lambda: request.infer(inputs)[0]


ENGINES = {
    "Stepwell": stepwell_runner,
    "ONNX Runtime": onnxruntime_runner,
    "OpenVINO": openvino_runner,
}
