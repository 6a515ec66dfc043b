"""Tune one layer for VTA, in simulated cycles: `python -m examples.tune_vta_layer`.

The layer is ResNet-18's last shortcut. Its default tiling is the fastest by an estimate, and tuning
runs the runners-up on the simulator. Cycles never vary, so a single run of each is enough.
"""

import argparse

import numpy as np

import stepwell
from stepwell import autotvm, relay, vta
from stepwell.contrib import graph_executor
from stepwell.vta.testing import simulator

INPUTS, OUTPUTS, SIZE, KERNEL, STRIDE = 256, 512, 14, 1, 2


def layer():
    shape = (OUTPUTS, INPUTS, KERNEL, KERNEL)
    weight = np.random.default_rng(0).normal(size=shape).astype("float32")
    data = relay.var("data", shape=(1, INPUTS, SIZE, SIZE))
    out = relay.nn.conv2d(data, relay.const(weight), strides=STRIDE, padding=KERNEL // 2)
    return stepwell.IRModule.from_expr(relay.nn.relu(out))


def run(mod, env: vta.Environment, image: np.ndarray) -> tuple[np.ndarray, int]:
    """Build under whatever records apply. Returns the output, and the cycles."""
    module = graph_executor.GraphModule(relay.build(mod, env.target)["default"](stepwell.ext_dev()))
    simulator.clear_stats()
    module.run(data=image)
    return module.get_output(0).numpy(), simulator.cycles()


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=32)
    parser.add_argument("--log", default="vta_layer.tuning.jsonl")
    options = parser.parse_args(arguments)

    env, mod = vta.get_env(), layer()
    image = np.random.default_rng(1).random((1, INPUTS, SIZE, SIZE), np.float32)
    # Tasks are the quantised kernels, so extraction and builds share the settings.
    with relay.quantize.qconfig(calibration=[{"data": image}]):
        (task,) = autotvm.task.extract_from_program(mod, params={}, target=env.target)
        print(task.config_space)
        autotvm.tuner.GridSearchTuner(task).tune(  # the tilings are listed by their estimates
            n_trial=options.trials,
            measure_option=autotvm.measure_option("local", autotvm.RPCRunner(env.TARGET)),
            callbacks=[
                autotvm.callback.progress_bar(options.trials),
                autotvm.callback.log_to_file(options.log),
            ],
        )
        expected, before = run(mod, env, image)
        with autotvm.apply_history_best(options.log):
            output, after = run(mod, env, image)
    np.testing.assert_equal(output, expected)
    print(f"Untuned {before:,} cycles, tuned {after:,} cycles")


if __name__ == "__main__":
    main()
