"""Vectorise and thread reductions with rfactor: `python -m examples.reduction`.

The iterations of a reduced loop depend on each other. `rfactor` keeps one partial result for each
value of a loop, which makes that loop spatial, and adds a stage that combines the partial results.
"""

import numpy as np

import stepwell
from stepwell import te


def row_sums(data: np.ndarray) -> None:
    """Keep 16 partial sums for each row, in one vector."""
    n, m = te.var("n"), te.var("m")
    a, k = te.placeholder((n, m), name="A"), te.reduce_axis((0, m), "k")
    sums = te.compute((n,), lambda i: te.sum(a[i, k], axis=k), name="sums")

    s = te.create_schedule(sums.op)
    _, lane = s[sums].split(k, factor=16)
    partial = s.rfactor(sums, lane, factor_axis=1)
    s[partial].reorder(*partial.op.reduce_axis, partial.op.axis[1])
    s[partial].vectorize(partial.op.axis[1])
    s[partial].compute_at(s[sums], s[sums].op.axis[0])
    s[sums].parallel(s[sums].op.axis[0])
    print(stepwell.lower(s, [a, sums]))

    stepwell.build(s, [a, sums])(data, result := np.zeros(len(data), np.float32))
    stepwell.testing.assert_allclose(result, data.sum(1), rtol=1e-5)


def extremes(data: np.ndarray) -> None:
    """Find the least and the greatest element in one pass, with 8 parts that threads share."""
    both = te.comm_reducer(
        lambda x, y: (te.min(x[0], y[0]), te.max(x[1], y[1])),
        lambda t, u: (te.max_value(t), te.min_value(u)),
    )
    a = te.placeholder((te.var("n"),), name="A")
    k = te.reduce_axis((0, a.shape[0]), "k")
    least, greatest = te.compute((), lambda: both((a[k], a[k]), axis=k), name="extremes")

    s = te.create_schedule(least.op)
    part, _ = s[least].split(k, nparts=8)
    partial, _ = s.rfactor(least, part)
    s[partial].parallel(partial.op.axis[0])

    low, high = np.zeros((), np.float32), np.zeros((), np.float32)
    stepwell.build(s, [a, least, greatest])(data, low, high)
    stepwell.testing.assert_allclose([low, high], [data.min(), data.max()])


def main() -> None:
    data = np.random.default_rng(0).random((37, 1001), np.float32)
    row_sums(data)
    extremes(data.ravel())


if __name__ == "__main__":
    main()
