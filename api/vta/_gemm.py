"""The tile product, as a tensor intrinsic."""

from typing import Any

from stepwell import te
from stepwell.tir import ir_builder


def gemm_intrinsic(batch: int, block: int, inp: str, wgt: str, acc: str) -> te.TensorIntrin:
    """`out[b, o] = sum(inp[b, k] * wgt[o, k])`, given the three element types.

    Its statements are plain loops, which the compiler recognises on VTA and any CPU can run.
    """
    data = te.placeholder((batch, block), inp, "inp")
    weight = te.placeholder((block, block), wgt, "wgt")
    k = te.reduce_axis((0, block), "k")
    product = te.compute(
        (batch, block),
        lambda b, o: te.sum(data[b, k].astype(acc) * weight[o, k].astype(acc), axis=k),
        name="out",
    )

    def statements(ins: list[Any], outs: list[Any]) -> tuple[Any, Any, Any]:
        body, reset, update = (ir_builder.create() for _ in range(3))
        with reset.for_range(0, batch, "b") as b, reset.for_range(0, block, "o") as o:
            reset.buffer_ptr(outs[0])[b, o] = 0
        with (
            update.for_range(0, batch, "b") as b,
            update.for_range(0, block, "o") as o,
            update.for_range(0, block, "k") as i,
        ):
            update.buffer_ptr(outs[0])[b, o] += ins[0][b, i].astype(acc) * ins[1][o, i].astype(acc)
        body.emit(reset.get())
        body.emit(update.get())
        return body.get(), reset.get(), update.get()

    return te.decl_tensor_intrin(product.op, statements, "gemm")
