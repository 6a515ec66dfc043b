"""Vector addition: naive, parallel and vectorised, then saved and loaded again."""

import numpy as np

import stepwell as tvm
import stepwell.testing
from stepwell import te
from stepwell.contrib import cc, utils

tgt = tvm.target.Target(target="llvm", host="llvm")
dev = tvm.device(tgt.kind.name, 0)


def declare():
    n = te.var("n")
    A = te.placeholder((n,), name="A")
    B = te.placeholder((n,), name="B")
    C = te.compute(A.shape, lambda i: A[i] + B[i], name="C")
    return te.create_schedule(C.op), [A, B, C]


def verify(func, size=1023):
    a = tvm.nd.array(np.random.uniform(size=size).astype(A.dtype), dev)
    b = tvm.nd.array(np.random.uniform(size=size).astype(B.dtype), dev)
    c = tvm.nd.array(np.zeros(size, dtype=C.dtype), dev)
    func(a, b, c)
    tvm.testing.assert_allclose(c.numpy(), a.numpy() + b.numpy())
    print(func.time_evaluator(func.entry_name, dev, number=2)(a, b, c).mean)


s, (A, B, C) = declare()
fadd = tvm.build(s, [A, B, C], tgt, name="myadd")
verify(fadd)

s[C].parallel(C.op.axis[0])
print(tvm.lower(s, [A, B, C], simple_mode=True))
verify(tvm.build(s, [A, B, C], tgt, name="myadd_parallel"))

s, (A, B, C) = declare()
outer, inner = s[C].split(C.op.axis[0], factor=4)
s[C].parallel(outer)
s[C].vectorize(inner)
verify(tvm.build(s, [A, B, C], tgt, name="myadd_vector"))

assert not fadd.imported_modules
print(fadd.get_source())

temp = utils.tempdir()
fadd.save(temp.relpath("myadd.o"))
cc.create_shared(temp.relpath("myadd.so"), [temp.relpath("myadd.o")])
assert sorted(temp.listdir()) == ["myadd.o", "myadd.so"]
verify(tvm.runtime.load_module(temp.relpath("myadd.so")))

fadd.export_library(temp.relpath("myadd_pack.so"))
verify(tvm.runtime.load_module(temp.relpath("myadd_pack.so")))
