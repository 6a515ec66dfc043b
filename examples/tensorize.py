"""Hand the inner loops of a product to a kernel of your own: `python -m examples.tensorize`."""

import numpy as np

import stepwell
from stepwell import te, tir

WIDTH = 8
KERNEL = """
; out[0:8] += sum over k < count of x[k] * rows[k * stride : k * stride + 8]
define void @scaled_rows(ptr %out, ptr %x, ptr %rows, i32 %count, i32 %stride) {
entry:
  %start = load <8 x float>, ptr %out, align 4
  br label %loop
loop:
  %k = phi i32 [0, %entry], [%next, %loop]
  %sum = phi <8 x float> [%start, %entry], [%total, %loop]
  %x.at = getelementptr float, ptr %x, i32 %k
  %one = load <1 x float>, ptr %x.at, align 4
  %scale = shufflevector <1 x float> %one, <1 x float> poison, <8 x i32> zeroinitializer
  %offset = mul i32 %k, %stride
  %row.at = getelementptr float, ptr %rows, i32 %offset
  %row = load <8 x float>, ptr %row.at, align 4
  %term = fmul <8 x float> %scale, %row
  %total = fadd <8 x float> %sum, %term
  %next = add i32 %k, 1
  %more = icmp slt i32 %next, %count
  br i1 %more, label %loop, label %done
done:
  store <8 x float> %total, ptr %out, align 4
  ret void
}
"""


def scaled_rows(depth: int) -> te.TensorIntrin:
    """Describe what the kernel computes, so that `tensorize` can check that it fits."""
    x, rows = te.placeholder((depth,), name="x"), te.placeholder((depth, WIDTH), name="rows")
    k = te.reduce_axis((0, depth), "k")
    out = te.compute((WIDTH,), lambda j: te.sum(x[k] * rows[k, j], axis=k), name="out")

    def statements(ins, outs):
        reset = tir.ir_builder.create()
        with reset.for_range(0, WIDTH, kind="vectorize") as j:
            reset.buffer_ptr(outs[0])[j] = 0
        pointers = [outs[0].access_ptr("rw"), ins[0].access_ptr("r"), ins[1].access_ptr("r")]
        update = tir.call_extern("void", "scaled_rows", *pointers, depth, ins[1].strides[0])
        return None, reset.get(), update

    strided = tir.decl_buffer(rows.shape, name="rows", strides=[te.var("stride"), 1])
    return te.decl_tensor_intrin(out.op, statements, "scaled_rows", binds={rows: strided})


def main() -> None:
    a, b = te.placeholder((20, 96), name="A"), te.placeholder((96, 64), name="B")
    k = te.reduce_axis((0, 96), "k")
    c = te.compute((20, 64), lambda i, j: te.sum(a[i, k] * b[k, j], axis=k), name="C")

    s = te.create_schedule(c.op)
    j_outer, k_outer, j_inner, _ = s[c].tile(c.op.axis[1], k, WIDTH, 32)
    s[c].tensorize(j_inner, scaled_rows(32))
    s[c].pragma(j_outer, "import_llvm", KERNEL)
    s[c].unroll(k_outer)
    print(stepwell.lower(s, [a, b, c]))

    x, y = (np.random.default_rng(0).random(t.shape, np.float32) for t in (a, b))
    stepwell.build(s, [a, b, c])(x, y, product := np.ones(c.shape, np.float32))
    stepwell.testing.assert_allclose(product, x @ y, rtol=1e-5)


if __name__ == "__main__":
    main()
