"""Each schedule primitive, on symbolic sizes. None may change the answer."""

import numpy as np

import stepwell as tvm
import stepwell.testing
from stepwell import te

n = te.var("n")
m = te.var("m")


def verify(s, args, expected, *inputs):
    print(tvm.lower(s, args, simple_mode=True))
    out = tvm.nd.empty(expected.shape, "float32")
    tvm.build(s, args, "llvm")(*map(tvm.nd.array, inputs), out)
    tvm.testing.assert_allclose(out.numpy(), expected, rtol=1e-6)


matrix = np.random.rand(23, 12).astype("float32")
vector = np.random.rand(77).astype("float32")

A = te.placeholder((m, n), name="A")
B = te.placeholder((m, n), name="B")
C = te.compute((m, n), lambda i, j: A[i, j] * B[i, j], name="C")
verify(te.create_schedule([C.op]), [A, B, C], matrix * matrix, matrix, matrix)

# tile, then fuse or reorder the tiles' loops
B = te.compute((m, n), lambda i, j: A[i, j], name="B")
for step in ("tile", "fuse", "reorder"):
    s = te.create_schedule(B.op)
    xo, yo, xi, yi = s[B].tile(B.op.axis[0], B.op.axis[1], x_factor=10, y_factor=5)
    if step == "fuse":
        fused = s[B].fuse(xi, yi)
    if step == "reorder":
        s[B].reorder(xi, yo, xo, yi)
    verify(s, [A, B], matrix, matrix)

# split
A = te.placeholder((m,), name="A")
B = te.compute((m,), lambda i: A[i] * 2, name="B")
for how in ({"factor": 32}, {"nparts": 32}):
    s = te.create_schedule(B.op)
    xo, xi = s[B].split(B.op.axis[0], **how)
    verify(s, [A, B], vector * 2, vector)

# bind, which can be read but not run
s = te.create_schedule(B.op)
bx, tx = s[B].split(B.op.axis[0], factor=64)
s[B].bind(bx, te.thread_axis("blockIdx.x"))
s[B].bind(tx, te.thread_axis("threadIdx.x"))
assert "threadIdx.x" in str(tvm.lower(s, [A, B], simple_mode=True))

# compute_at, compute_inline and compute_root
B = te.compute((m,), lambda i: A[i] + 1, name="B")
C = te.compute((m,), lambda i: B[i] * 2, name="C")
for step in ("at", "inline", "root"):
    s = te.create_schedule(C.op)
    if step == "inline":
        s[B].compute_inline()
    else:
        s[B].compute_at(s[C], C.op.axis[0])
    if step == "root":
        s[B].compute_root()
    verify(s, [A, C], (vector + 1) * 2, vector)

    # The middle tensor may be an argument as well.
    print(tvm.lower(s, [A, B, C], simple_mode=True))
    b, c = tvm.nd.empty((77,)), tvm.nd.empty((77,))
    tvm.build(s, [A, B, C])(tvm.nd.array(vector), b, c)
    tvm.testing.assert_allclose(b.numpy(), vector + 1)
    tvm.testing.assert_allclose(c.numpy(), (vector + 1) * 2)
