"""Row sums, their factoring, a convolution as a reduction, and a reducer of one's own."""

import numpy as np

import stepwell as tvm
import stepwell.testing
from stepwell import te

n = te.var("n")
m = te.var("m")
A = te.placeholder((n, m), name="A")
k = te.reduce_axis((0, m), "k")
B = te.compute((n,), lambda i: te.sum(A[i, k], axis=k), name="B")

dev = tvm.cpu(0)
a = tvm.nd.array(np.random.uniform(0.5, 1.5, size=(37, 45)).astype(A.dtype), dev)


def verify(s, B, expected):
    print(tvm.lower(s, [A, B], simple_mode=True))
    b = tvm.nd.array(np.zeros(37, dtype=B.dtype), dev)
    tvm.build(s, [A, B], "llvm")(a, b)
    tvm.testing.assert_allclose(b.numpy(), expected, rtol=1e-4)


s = te.create_schedule(B.op)
ko, ki = s[B].split(B.op.reduce_axis[0], factor=16)
xo, xi = s[B].split(B.op.axis[0], factor=32)
verify(s, B, a.numpy().sum(axis=1))

s[B].bind(xo, te.thread_axis("blockIdx.x"))
s[B].bind(xi, te.thread_axis("threadIdx.x"))
print(tvm.lower(s, [A, B], simple_mode=True))

s = te.create_schedule(B.op)
ko, ki = s[B].split(B.op.reduce_axis[0], factor=16)
BF = s.rfactor(B, ki)
print(s[B].op.body)
verify(s, B, a.numpy().sum(axis=1))

xo, xi = s[B].split(s[B].op.axis[0], factor=32)
s[B].parallel(xo)
s[BF].compute_at(s[B], s[B].op.reduce_axis[0])
verify(s, B, a.numpy().sum(axis=1))

product = te.comm_reducer(lambda x, y: x * y, lambda t: tvm.tir.const(1, dtype=t), name="product")
P = te.compute((n,), lambda i: product(A[i, k], axis=k), name="P")
verify(te.create_schedule(P.op), P, a.numpy().prod(axis=1))

Input = te.placeholder((n, n), name="Input")
Filter = te.placeholder((3, 3), name="Filter")
di = te.reduce_axis((0, 3), name="di")
dj = te.reduce_axis((0, 3), name="dj")
Output = te.compute(
    (n - 2, n - 2),
    lambda i, j: te.sum(Input[i + di, j + dj] * Filter[di, dj], axis=[di, dj]),
    name="Output",
)
image, taps = np.random.rand(9, 9).astype("float32"), np.random.rand(3, 3).astype("float32")
out = tvm.nd.empty((7, 7))
tvm.build(te.create_schedule(Output.op), [Input, Filter, Output])(
    tvm.nd.array(image), tvm.nd.array(taps), out
)
windows = np.lib.stride_tricks.sliding_window_view(image, (3, 3))
tvm.testing.assert_allclose(out.numpy(), (windows * taps).sum((2, 3)), rtol=1e-5)
