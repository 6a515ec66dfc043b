"""A Stepwell back end that computes float32 matrix products with `cblas_sgemm`.

    pip install ./examples/cblas_backend
    stepwell compile model.onnx --target "cblas, llvm"

It links to OpenBLAS, unless STEPWELL_CBLAS_LIBS has other flags, such as `-lblis`.
"""

import math
import os
import shlex
from collections.abc import Iterator, Sequence

from stepwell import codegen
from stepwell.codegen import Match, Pattern, Region, op, wildcard

ALIGNMENT = 64
INT_MAX = 2**31 - 1


def swaps_last_axes(match: Match) -> bool:
    axes = match.ops[-1].attrs["axes"]
    return axes == (*range(len(axes) - 2), len(axes) - 1, len(axes) - 2)


def matrix(name: str) -> Pattern:
    """BLAS reads a transposed operand where it is."""
    return wildcard(name).optional(
        lambda x: op("relay.transpose", x, name=f"{name}_transposed").where(swaps_last_axes)
    )


def suits_sgemm(match: Match) -> bool:
    tensors = (*match.inputs, match.output)
    return all(tensor.dtype == "float32" and tensor.size <= INT_MAX for tensor in tensors)


def keeps_shape(match: Match) -> bool:
    """The bias may be anything that broadcasts to the product, such as a residual."""
    return match.output.shape == match["product"].shape


DENSE = (
    op("relay.matmul", matrix("a"), matrix("b"), name="product")
    .where(suits_sgemm)
    .optional(lambda y: op("relay.add", y, wildcard("bias")).where(keeps_shape))
    .optional(lambda y: op("relay.relu", y, name="relu"))
)


def offset(position: str, whole: Sequence[int], part: Sequence[int]) -> str:
    """The C for where element `position` of shape `whole` is in `part`, which broadcasts to it."""
    terms = [
        f"{position} / {math.prod(whole[axis:][1:])} % {part[axis]} * {math.prod(part[axis:][1:])}"
        for axis in range(-len(part), 0)
        if part[axis] > 1
    ]
    return " + ".join(terms) or "0"


def products(match: Match) -> Iterator[str]:
    a, b, y = match["a"], match["b"], match.output
    *batch, rows, columns = y.shape
    depth = match.op("product").inputs[0].shape[-1]
    if "a_transposed" not in match and math.prod(b.shape[:-2]) == 1:
        batch, rows = [], y.size // columns  # one tall product is faster than many short ones
    layouts = ", ".join(
        "CblasTrans" if f"{x}_transposed" in match else "CblasNoTrans" for x in "ab"
    )
    yield f"for (int64_t i = 0; i < {math.prod(batch)}; i++)"
    yield f"  cblas_sgemm(CblasRowMajor, {layouts}, {rows}, {columns}, {depth}, 1.0f,"
    for x in (a, b):
        start = offset("i", batch, x.shape[:-2] if batch else ())
        yield f"    {x.name} + ({start}) * {math.prod(x.shape[-2:])}, {x.shape[-1]},"
    yield f"    0.0f, {y.name} + i * {rows * columns}, {columns});"


def epilogue(match: Match) -> Iterator[str]:
    y = match.output
    *outer, columns = y.shape
    yield f"for (int64_t i = 0; i < {math.prod(outer)}; i++)"
    yield f"  for (int64_t j = 0; j < {columns}; j++) {{"
    yield f"    float y = {y.name}[i * {columns} + j];"
    if "bias" in match:
        *bias_outer, width = match["bias"].shape or (1,)
        row, column = offset("i", outer, bias_outer), "j" if width > 1 else "0"
        yield f"    y += {match['bias'].name}[({row}) * {width} + {column}];"
    result = "y < 0 ? 0 : y" if "relu" in match else "y"  # NaN stays NaN, as in relay.relu
    yield f"    {y.name}[i * {columns} + j] = {result};"
    yield "  }"


def generate(region: Region) -> codegen.Code:
    lines, workspace = [], 0
    for tensor in region.temporaries:
        lines.append(f"float *{tensor.name} = (float *)((char *)workspace + {workspace});")
        workspace += -(-tensor.nbytes // ALIGNMENT) * ALIGNMENT
    for match in region.matches:
        lines += products(match)
        if "bias" in match or "relu" in match:
            lines += epilogue(match)
    body = "".join(f"  {line}\n" for line in [*lines, "return 0;"])
    return codegen.Code(
        f"#include <stdint.h>\n#include <cblas.h>\n\n{region.signature} {{\n{body}}}",
        workspace=workspace,
        compile_flags=["-O3"],
        link_flags=shlex.split(os.environ.get("STEPWELL_CBLAS_LIBS", "-lopenblas")),
    )


BACKEND = codegen.Backend(
    "cblas",
    {"dense": DENSE},
    generate,
    needs="a CBLAS: on Debian or Ubuntu, libopenblas-dev to compile and libopenblas0 to run",
)
