"""Tune a network's convolutions as TVM's scripts do: `python -m examples.tune_model`.

It needs xgboost. By default the network is a small one; `--onnx` takes one with fixed shapes.
`stepwell tune` does the same from the command line, and spends its trials where the time is.
"""

import argparse

import numpy as np

import stepwell
from stepwell import autotvm, relay
from stepwell.autotvm.tuner import XGBTuner
from stepwell.contrib import graph_executor

TARGET = "llvm"


def small_network():
    """A convolution, and then two equal blocks of a depthwise and a pointwise one."""
    random, params = np.random.default_rng(0), {}

    def layer(x, shape, **settings):
        name = f"weight{len(params)}"
        params[name] = random.normal(0, np.prod(shape[1:]) ** -0.5, shape).astype("float32")
        return relay.nn.relu(relay.nn.conv2d(x, relay.var(name, shape=shape), **settings))

    x = layer(relay.var("data", shape=(1, 3, 56, 56)), (64, 3, 3, 3), strides=2, padding=1)
    for _ in range(2):
        x = layer(layer(x, (64, 1, 3, 3), padding=1, groups=64), (64, 64, 1, 1))
    return stepwell.IRModule.from_expr(x), params


def run(mod, params) -> tuple[np.ndarray, float]:
    """Build under whatever records apply. Returns the first output, and the median seconds."""
    with stepwell.transform.PassContext(opt_level=3):
        lib = relay.build(mod, target=TARGET, params=params)
    module = graph_executor.GraphModule(lib["default"](stepwell.cpu()))
    shapes, dtypes = module.get_input_info()
    for name, shape in shapes.items():
        module.set_input(name, np.random.default_rng(0).random(shape).astype(dtypes[name]))
    module.run()
    seconds = module.benchmark(stepwell.cpu(), repeat=5, min_repeat_ms=20).median
    return module.get_output(0).numpy(), seconds


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=32, help="for each task")
    parser.add_argument("--onnx")
    parser.add_argument("--log", default="model.tuning.jsonl")
    options = parser.parse_args(arguments)

    mod, params = relay.frontend.from_onnx(options.onnx) if options.onnx else small_network()
    tasks = autotvm.task.extract_from_program(
        mod["main"], target=TARGET, params=params, ops=(relay.op.get("nn.conv2d"),)
    )
    measure_option = autotvm.measure_option(
        builder=autotvm.LocalBuilder(), runner=autotvm.LocalRunner(number=4, repeat=3)
    )
    for number, task in enumerate(tasks, 1):
        print(task)
        trials = min(options.trials, len(task.config_space))
        XGBTuner(task, loss_type="rank").tune(
            n_trial=trials,
            early_stopping=None,
            measure_option=measure_option,
            callbacks=[
                autotvm.callback.progress_bar(trials, prefix=f"[Task {number}/{len(tasks)}] "),
                autotvm.callback.log_to_file(options.log),
            ],
        )

    expected, before = run(mod, params)
    with autotvm.apply_history_best(options.log):
        output, after = run(mod, params)
    stepwell.testing.assert_allclose(output, expected, atol=1e-3 * np.abs(expected).max())
    print(f"Untuned {before * 1000:.3f} ms, tuned {after * 1000:.3f} ms")


if __name__ == "__main__":
    main()
