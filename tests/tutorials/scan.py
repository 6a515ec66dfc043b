"""Recurrences: a running sum, a cell of two stages, and two states."""

import numpy as np

import stepwell as tvm
import stepwell.testing
from stepwell import te

m = te.var("m")
n = te.var("n")
X = te.placeholder((m, n), name="X")
x = np.random.uniform(size=(10, 70)).astype("float32")

s_state = te.placeholder((m, n))
s_init = te.compute((1, n), lambda _, i: X[0, i])
s_update = te.compute((m, n), lambda t, i: s_state[t - 1, i] + X[t, i])
s_scan = tvm.te.scan(s_init, s_update, s_state, inputs=[X])

s = te.create_schedule(s_scan.op)
for part in (s_init, s_update):
    xo, xi = s[part].split(part.op.axis[1], factor=16)
    s[part].parallel(xo)
    s[part].vectorize(xi)
print(tvm.lower(s, [X, s_scan], simple_mode=True))
b = tvm.nd.array(np.zeros(x.shape, dtype=s_scan.dtype))
tvm.build(s, [X, s_scan], "llvm", name="myscan")(tvm.nd.array(x), b)
tvm.testing.assert_allclose(b.numpy(), np.cumsum(x, axis=0), rtol=1e-6)

s_update_s1 = te.compute((m, n), lambda t, i: s_state[t - 1, i] * 2, name="s1")
s_update_s2 = te.compute((m, n), lambda t, i: s_update_s1[t, i] + X[t, i], name="s2")
s_scan = tvm.te.scan(s_init, s_update_s2, s_state, inputs=[X])
s = te.create_schedule(s_scan.op)
xo, xi = s[s_update_s2].split(s_update_s2.op.axis[1], factor=32)
s[s_update_s1].compute_at(s[s_update_s2], xo)
tvm.build(s, [X, s_scan], "llvm")(tvm.nd.array(x), b)
expected = x.copy()
for t in range(1, 10):
    expected[t] += expected[t - 1] * 2
tvm.testing.assert_allclose(b.numpy(), expected, rtol=1e-6)

width = te.var("l")
s_state2 = te.placeholder((m, width))
s_init2 = te.compute((1, width), lambda _, i: 0.0)
s_update2 = te.compute((m, width), lambda t, i: s_state2[t - 1, i] + s_state[t - 1, 0])
s_scan1, s_scan2 = tvm.te.scan(
    [s_init, s_init2], [s_update, s_update2], [s_state, s_state2], inputs=[X]
)
s = te.create_schedule(s_scan1.op)
c = tvm.nd.empty((10, 3))
tvm.build(s, [X, s_scan1, s_scan2], "llvm")(tvm.nd.array(x), b, c)
twice = np.concatenate([[0], x[:-1, 0].cumsum().cumsum()])
tvm.testing.assert_allclose(c.numpy(), np.tile(twice[:, None], 3), rtol=1e-5)
