"""Computes with several outputs, and argmax as a reduction of pairs."""

import numpy as np

import stepwell as tvm
import stepwell.testing
from stepwell import te

n = te.var("n")
m = te.var("m")
x, y = np.random.rand(2, 6, 11).astype("float32")

A0 = te.placeholder((m, n), name="A0")
A1 = te.placeholder((m, n), name="A1")
B0, B1 = te.compute((m, n), lambda i, j: (A0[i, j] + 2, A1[i, j] * 3), name="B")
s = te.create_schedule(B0.op)
print(tvm.lower(s, [A0, A1, B0, B1], simple_mode=True))
b0, b1 = tvm.nd.empty(x.shape), tvm.nd.empty(x.shape)
tvm.build(s, [A0, A1, B0, B1])(tvm.nd.array(x), tvm.nd.array(y), b0, b1)
tvm.testing.assert_allclose([b0.numpy(), b1.numpy()], [x + 2, y * 3])

# Both outputs move together, though only one is read.
C = te.compute((m, n), lambda i, j: A1[i, j] + B0[i, j], name="C")
s = te.create_schedule(C.op)
s[B0].compute_at(s[C], C.op.axis[0])
tvm.build(s, [A0, A1, C])(tvm.nd.array(x), tvm.nd.array(y), b0)
tvm.testing.assert_allclose(b0.numpy(), y + (x + 2))


def fcombine(x, y):
    keep = x[1] >= y[1]
    return tvm.tir.Select(keep, x[0], y[0]), tvm.tir.Select(keep, x[1], y[1])


def fidentity(t0, t1):
    return tvm.tir.const(-1, t0), tvm.te.min_value(t1)


argmax = te.comm_reducer(fcombine, fidentity, name="argmax")
idx = te.placeholder((m, n), name="idx", dtype="int32")
val = te.placeholder((m, n), name="val", dtype="int32")
k = te.reduce_axis((0, n), "k")
T0, T1 = te.compute((m,), lambda i: argmax((idx[i, k], val[i, k]), axis=k), name="T")
s = te.create_schedule(T0.op)
values = (x * 100).astype("int32")
positions = np.tile(np.arange(11, dtype="int32"), (6, 1))
where, what = tvm.nd.empty((6,), "int32"), tvm.nd.empty((6,), "int32")
tvm.build(s, [idx, val, T0, T1])(tvm.nd.array(positions), tvm.nd.array(values), where, what)
tvm.testing.assert_allclose([where.numpy(), what.numpy()], [values.argmax(1), values.max(1)])
