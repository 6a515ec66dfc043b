"""Add two vectors of any length, under three schedules: `python -m examples.vector_add`."""

import numpy as np

import stepwell
from stepwell import te


def main() -> None:
    n = te.var("n")
    a, b = te.placeholder((n,), name="A"), te.placeholder((n,), name="B")
    c = te.compute(a.shape, lambda i: a[i] + b[i], name="C")

    naive, parallel, vectorised = (te.create_schedule(c.op) for _ in range(3))
    parallel[c].parallel(c.op.axis[0])
    outer, inner = vectorised[c].split(c.op.axis[0], factor=4)  # 4 need not divide n
    vectorised[c].parallel(outer)
    vectorised[c].vectorize(inner)

    for name, schedule in (("naive", naive), ("parallel", parallel), ("vectorised", vectorised)):
        print(stepwell.lower(schedule, [a, b, c], name=name))
        add = stepwell.build(schedule, [a, b, c], target="llvm")
        for size in (0, 1, 1023, 1024):
            x, y = np.random.default_rng(size).random((2, size), np.float32)
            add(x, y, total := np.zeros_like(x))
            stepwell.testing.assert_allclose(total, x + y)


if __name__ == "__main__":
    main()
