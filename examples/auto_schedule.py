"""An operator that no library has, scheduled by search from its definition alone.

    python -m examples.auto_schedule [--trials 64] [--records conv3d.jsonl]

With `--records`, the same command resumes, and asking for more trials goes on from there.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import stepwell
from stepwell import auto_scheduler, te

TAPS, DILATION = 3, 2


@auto_scheduler.register_workload
def conv3d(channels: int, depth: int, side: int):
    """A dilated 3-D convolution that keeps its input's size, with a bias and a ReLU."""
    shape, reach = (channels, depth, side, side), DILATION * (TAPS // 2)
    x, bias = te.placeholder(shape, name="x"), te.placeholder((channels,), name="bias")
    w = te.placeholder((channels, channels, TAPS, TAPS, TAPS), name="w")

    def pad(c, *at):
        inside = [te.all(i >= reach, i < n + reach) for i, n in zip(at, shape[1:], strict=True)]
        return te.if_then_else(te.all(*inside), x(c, *(i - reach for i in at)), 0.0)

    padded = te.compute((channels, *(n + 2 * reach for n in shape[1:])), pad, "padded")
    c, taps = (
        te.reduce_axis((0, channels), "c"),
        [te.reduce_axis((0, TAPS), f"k{a}") for a in "dhw"],
    )

    def window(o, d, h, w_):
        at = (i + DILATION * k for i, k in zip((d, h, w_), taps, strict=True))
        return te.sum(padded(c, *at) * w(o, c, *taps), axis=[c, *taps])

    conv = te.compute(shape, window, "conv")
    y = te.compute(shape, lambda o, *at: te.max(conv(o, *at) + bias[o], 0.0), "y")
    return [x, w, bias, y]


def in_numpy(x, w, bias):
    reach = DILATION * (TAPS // 2)
    padded = np.pad(x, [(0, 0)] + [(reach, reach)] * 3)
    windows = sliding_window_view(padded, [2 * reach + 1] * 3, (1, 2, 3))
    taps = windows[..., ::DILATION, ::DILATION, ::DILATION]
    return np.maximum(
        np.tensordot(w, taps, ([1, 2, 3, 4], [0, 4, 5, 6])) + bias[:, None, None, None], 0
    )


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=64)
    parser.add_argument("--records", type=Path, help="by default a temporary file")
    parser.add_argument("--shape", type=int, nargs=3, default=(32, 8, 28), metavar=("C", "D", "HW"))
    options = parser.parse_args(argv)

    task = auto_scheduler.SearchTask(func=conv3d, args=options.shape, target="llvm")
    print(task.compute_dag)
    with tempfile.TemporaryDirectory() as folder:
        records = options.records or Path(folder, "conv3d.jsonl")
        record = auto_scheduler.RecordToFile(records)
        task.tune(auto_scheduler.TuningOptions(options.trials, measure_callbacks=[record]))
        schedule, args = task.apply_best(records)
    print(stepwell.lower(schedule, args))

    random = np.random.default_rng(0)
    *inputs, y = (random.uniform(-1, 1, tensor.shape).astype(np.float32) for tensor in args)
    for name, chosen in (("naive", te.create_schedule(args[-1].op)), ("searched", schedule)):
        function = stepwell.build(chosen, args)
        timer = function.time_evaluator(function.entry_name, stepwell.cpu(), 1, min_repeat_ms=100)
        print(f"{name:10} {timer(*inputs, y).mean * 1000:9.3f} ms")
        stepwell.testing.assert_allclose(y, in_numpy(*inputs), atol=1e-3)
        y[...] = np.nan


if __name__ == "__main__":
    main()
