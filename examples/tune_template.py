"""Tune a matrix product whose schedule has knobs: `python -m examples.tune_template`.

Run it again with more `--trials`, and it goes on from its log.
"""

import argparse
import warnings

import numpy as np

import stepwell
from stepwell import autotvm, te


@autotvm.template("examples/matmul")
def matmul(size: int):
    a, b = te.placeholder((size, size), name="A"), te.placeholder((size, size), name="B")
    k = te.reduce_axis((0, size), "k")
    c = te.compute(a.shape, lambda y, x: te.sum(a[y, k] * b[k, x], axis=k), "C")

    cfg = autotvm.get_config()
    y, x = c.op.axis
    cfg.define_split("tile_y", y, num_outputs=3, filter=lambda split: split.size[-1] <= 8)
    cfg.define_split("tile_x", x, num_outputs=2, max_factor=64)
    cfg.define_split("tile_k", k, num_outputs=2, max_factor=4)
    cfg.define_knob("unroll", [False, True])

    s = te.create_schedule(c.op)
    tile = s.cache_write(c, "local")
    band, down, row = cfg["tile_y"].apply(s, c, y)
    across, column = cfg["tile_x"].apply(s, c, x)
    s[c].reorder(band, across, down, row, column)
    s[c].parallel(band)
    s[c].vectorize(column)

    s[tile].compute_at(s[c], down)
    steps, step = cfg["tile_k"].apply(s, tile, k)
    row, column = s[tile].op.axis
    s[tile].reorder(steps, step, row, column)
    s[tile].vectorize(column)
    if cfg["unroll"].val:
        s[tile].unroll(step)
        s[tile].unroll(row)
    return s, [a, b, c]


def report(label: str, size: int) -> None:
    """Build the template under whatever records apply, check it and time it."""
    function = stepwell.build(*matmul(size), target="llvm")
    a, b = np.random.default_rng(0).random((2, size, size), np.float32)
    timer = function.time_evaluator(function.entry_name, stepwell.cpu(), min_repeat_ms=50)
    seconds = timer(a, b, c := np.zeros_like(a)).mean
    stepwell.testing.assert_allclose(c, a @ b, rtol=1e-5)
    print(f"{label:9} {seconds * 1000:8.3f} ms {2 * size**3 / seconds / 1e9:7.1f} GFLOP/s")


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=64)
    parser.add_argument("--size", type=int, default=384)
    parser.add_argument("--log", default="matmul.tuning.jsonl")
    options = parser.parse_args(arguments)

    task = autotvm.task.create("examples/matmul", args=(options.size,), target="llvm")
    print(task.config_space)
    tuner = autotvm.tuner.GATuner(task)
    tuner.tune(
        n_trial=options.trials,
        measure_option=autotvm.measure_option(autotvm.LocalBuilder(), autotvm.LocalRunner()),
        callbacks=[
            autotvm.callback.progress_bar(options.trials),
            autotvm.callback.log_to_file(options.log),
        ],
    )
    print("Best:", tuner.best_config)

    with warnings.catch_warnings(action="ignore", category=stepwell.StepwellWarning):
        report("Fallback", options.size)  # outside any records, which is what it warns of
    with autotvm.apply_history_best(options.log):
        report("Tuned", options.size)


if __name__ == "__main__":
    main()
