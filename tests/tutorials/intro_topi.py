"""The operator library in place of hand-written computes."""

import numpy as np

import stepwell as tvm
import stepwell.testing
from stepwell import te, topi


def run(out, inputs, arrays, shape, s=None):
    result = tvm.nd.empty(shape, out.dtype)
    func = tvm.build(s or te.create_schedule(out.op), [*inputs, out], "llvm")
    func(*map(tvm.nd.array, arrays), result)
    return result.numpy()


def uniform(*shape):
    return np.random.uniform(size=shape).astype("float32")


n = te.var("n")
m = te.var("m")
A = te.placeholder((n, m), name="A")
C = topi.sum(A, axis=1)
ts = te.create_schedule(C.op)
ts.rfactor(C, ts[C].split(C.op.reduce_axis[0], factor=4)[1])
print(tvm.lower(ts, [A], simple_mode=True))
rows = uniform(5, 30)
tvm.testing.assert_allclose(run(C, [A], [rows], (5,), ts), rows.sum(1), rtol=1e-5)

x, y = 20, 10
a = te.placeholder((x, y, y), name="a")
b = te.placeholder((y, y), name="b")
c = a + b
d = a * b
e = topi.elemwise_sum([c, d])
f = e / 2.0
g = topi.sum(f)
sg = te.create_schedule(g.op)
assert "Stage(T_elemwise_sum)" in str(sg.stages)
for stage in (c, d, e, f):
    sg[stage].compute_inline()
print(tvm.lower(sg, [a, b], simple_mode=True))
a_np, b_np = uniform(x, y, y), uniform(y, y)
g_np = np.sum(np.add(a_np + b_np, a_np * b_np) / 2.0)
tvm.testing.assert_allclose(run(g, [a, b], [a_np, b_np], g_np.shape, sg), g_np, rtol=1e-5)

tarray = te.placeholder((5, 30), name="tarray")
expected = np.exp(rows) / np.exp(rows).sum(1, keepdims=True)
tvm.testing.assert_allclose(
    run(topi.nn.softmax(tarray), [tarray], [rows], (5, 30)), expected, rtol=1e-5
)

data = te.placeholder((1, 3, 12, 12))
kernel = te.placeholder((10, 3, 5, 5))
with tvm.target.Target("llvm"):
    conv = topi.nn.conv2d(data, kernel, 1, 2, 1)
    out = topi.nn.relu(conv)
    sconv = te.create_schedule(out.op)
    sconv[conv].compute_at(sconv[out], out.op.axis[1])
    print(tvm.lower(sconv, [data, kernel], simple_mode=True))
arrays = uniform(1, 3, 12, 12) - 0.5, uniform(10, 3, 5, 5)
expected = np.maximum(topi.testing.conv2d_nchw_python(*arrays, 1, 2), 0)
tvm.testing.assert_allclose(
    run(out, [data, kernel], arrays, expected.shape, sconv), expected, atol=1e-5
)
