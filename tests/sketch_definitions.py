"""Small definitions that between them meet every rule of sketches, each with its NumPy twin."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from examples import auto_schedule
from stepwell import te

DEFINITIONS = {}


def defines(in_numpy):
    def register(function):
        DEFINITIONS[function.__name__] = function, in_numpy
        return function

    return register


def product(a, b, name="product"):
    k = te.reduce_axis((0, a.shape[1]), "k")
    return te.compute((a.shape[0], b.shape[1]), lambda i, j: te.sum(a[i, k] * b[k, j], k), name)


def windows(x, size, stride=1):
    return sliding_window_view(x, (size, size), (1, 2))[:, ::stride, ::stride]


@defines(lambda a, b: [a @ b])
def matmul(m=50, k=96, n=70):
    a, b = te.placeholder((m, k), name="a"), te.placeholder((k, n), name="b")
    return [a, b, product(a, b)]


@defines(lambda a, b, c: [(a.astype("int32") @ b.T.astype("int32") + c).T])
def integer_dense_transposed():
    a, b = te.placeholder((23, 64), "int8"), te.placeholder((37, 64), "int8")
    c, k = te.placeholder((37,), "int32"), te.reduce_axis((0, 64))
    wide = te.compute(b.shape, lambda *i: b(*i).astype("int32"))
    sums = te.compute((23, 37), lambda i, j: te.sum(a[i, k].astype("int32") * wide[j, k], k))
    return [a, b, c, te.compute((37, 23), lambda j, i: sums[i, j] + c[j])]


@defines(lambda *inputs: [auto_schedule.in_numpy(*inputs)])
def conv3d():
    return auto_schedule.conv3d(6, 3, 10)


@defines(lambda x, w: [np.einsum("chwij,ocij->ohw", windows(x, 3, 2), w)])
def strided_conv():
    x, w = te.placeholder((6, 15, 15)), te.placeholder((20, 6, 3, 3))
    c, i, j = (te.reduce_axis((0, n)) for n in (6, 3, 3))

    def window(o, h, v):
        return te.sum(x[c, 2 * h + i, 2 * v + j] * w[o, c, i, j], [c, i, j])

    return [x, w, te.compute((20, 7, 7), window)]


@defines(lambda w, x: [windows(np.tanh(w @ x).reshape(12, 18, 16), 3).max((3, 4))])
def pointwise_then_pool():
    w, x = te.placeholder((12, 9)), te.placeholder((9, 288))
    flat, i, j = product(w, x), te.reduce_axis((0, 3)), te.reduce_axis((0, 3))
    image = te.compute((12, 18, 16), lambda c, h, v: te.tanh(flat[c, h * 16 + v]))
    return [w, x, te.compute((12, 16, 14), lambda c, h, v: te.max(image[c, h + i, v + j], [i, j]))]


@defines(lambda x: [np.exp(x) / np.exp(x).sum(1, keepdims=True)])
def softmax():
    x, k = te.placeholder((45, 100)), te.reduce_axis((0, 100))
    peak = te.compute((45,), lambda i: te.max(x[i, k], k))
    powers = te.compute(x.shape, lambda i, j: te.exp(x[i, j] - peak[i]))
    total = te.compute((45,), lambda i: te.sum(powers[i, k], k))
    return [x, te.compute(x.shape, lambda i, j: powers[i, j] / total[i])]


@defines(lambda x: [np.sqrt((x * x).sum())])
def norm():
    x, i, j = (
        te.placeholder((3, 20011), "float64"),
        te.reduce_axis((0, 3)),
        te.reduce_axis((0, 20011)),
    )
    total = te.compute((), lambda: te.sum(x[i, j] * x[i, j], [i, j]))
    return [x, te.compute((), lambda: te.sqrt(total()))]


@defines(lambda a, b, c: [a @ b, a @ c + (a @ b) @ c])
def two_results():
    a, b, c = (te.placeholder((24, 24)) for _ in range(3))
    first = product(a, b)
    return [a, b, c, first, product(a, c) + product(first, c)]


@defines(lambda x, at: [np.tril(x[at % 30] @ x.T)])
def gather_and_mask():
    x, at, k = te.placeholder((30, 20)), te.placeholder((26,), "int32"), te.reduce_axis((0, 20))
    y = te.compute((26, 30), lambda i, j: te.sum(x[at[i] % 30, k] * x[j, k], k, where=j <= i))
    return [x, at, y]


@defines(lambda a, b: [np.cumsum(a @ b, 0).argmax(1) + 1])
def scan_and_argmax():
    a, b = te.placeholder((9, 12)), te.placeholder((12, 20))
    x, state, k = product(a, b), te.placeholder((9, 20)), te.reduce_axis((0, 20))
    first = te.compute((1, 20), lambda _, j: x[0, j])
    sums = te.scan(first, te.compute((9, 20), lambda t, j: state[t - 1, j] + x[t, j]), state)
    argmax = te.comm_reducer(
        lambda old, new: [
            te.if_then_else(new[1] > old[1], n, o) for o, n in zip(old, new, strict=True)
        ],
        lambda index, value: (te.const(-1, index), te.min_value(value)),
    )
    where, _ = te.compute((9,), lambda t: argmax((k.var, sums[t, k]), axis=k))
    return [a, b, te.compute((9,), lambda t: where[t] + 1)]
