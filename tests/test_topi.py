"""The operator library, against NumPy and ONNX Runtime."""

import re
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper

import stepwell
from stepwell import te, topi
from stepwell.topi import nn
from stepwell.topi.testing import conv2d_nchw_python

CHECKED = {"config": {"tir.instrument_bound_checkers": True}}


def random(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def check(function, arrays, expected, shapes=None, schedule=None):
    """`function` gives a list of tensors, which one bounds-checked build computes together."""
    shapes = shapes or [array.shape for array in arrays]
    inputs = [te.placeholder(s, a.dtype) for s, a in zip(shapes, arrays, strict=True)]
    outputs = function(*inputs)
    s = te.create_schedule([output.op for output in outputs])
    if schedule:
        schedule(s, *outputs)
    with stepwell.transform.PassContext(**CHECKED):
        built = stepwell.build(s, [*inputs, *outputs])
    results = [np.zeros(np.shape(e), o.dtype) for e, o in zip(expected, outputs, strict=True)]
    built(*arrays, *results)
    for position, (result, wanted) in enumerate(zip(results, expected, strict=True)):
        assert result.dtype.kind == np.asarray(wanted).dtype.kind, position
        np.testing.assert_allclose(result, wanted, rtol=1e-5, atol=1e-5, err_msg=f"#{position}")


def onnx_op(kind, *arrays, **attributes):
    feeds = {f"x{k}": array for k, array in enumerate(arrays)}
    inputs = [
        helper.make_tensor_value_info(n, TensorProto.FLOAT, a.shape) for n, a in feeds.items()
    ]
    output = helper.make_tensor_value_info("y", TensorProto.FLOAT, None)
    graph = helper.make_graph(
        [helper.make_node(kind, feeds, ["y"], **attributes)], "g", inputs, [output]
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9)
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, feeds)[0]


def nhwc(array):
    return np.ascontiguousarray(array.transpose(0, 2, 3, 1))


def test_binary_operators_broadcast():
    a, b = np.array([[-7], [0], [3], [9]], np.int32), np.array([1, 3, 4], np.int32)
    same = [
        "add",
        "subtract",
        "multiply",
        "floor_divide",
        "maximum",
        "minimum",
        "left_shift",
        "right_shift",
        "bitwise_and",
        "bitwise_or",
        "bitwise_xor",
        "logical_and",
        "logical_or",
        "logical_xor",
        "equal",
        "not_equal",
        "less",
        "less_equal",
        "greater",
        "greater_equal",
    ]
    oracles = {name: getattr(np, name) for name in same}
    oracles |= {"mod": np.fmod, "floor_mod": np.mod, "divide": lambda x, y: (x / y).astype(int)}
    check(
        lambda x, y: [getattr(topi, name)(x, y) for name in oracles],
        [a, b],
        [f(a, b) for f in oracles.values()],
    )


def test_unary_operators():
    x = np.array([0.1, 0.4, 0.6, 0.9], np.float32)
    names = [
        "negative",
        "sign",
        "abs",
        "floor",
        "ceil",
        "trunc",
        "round",
        "exp",
        "log",
        "log2",
        "log10",
        "sqrt",
        "sin",
        "cos",
        "tan",
        "asin",
        "acos",
        "atan",
        "sinh",
        "cosh",
        "tanh",
        "asinh",
        "atanh",
        "isnan",
        "isinf",
        "isfinite",
        "logical_not",
    ]
    check(
        lambda a: [getattr(topi, name)(a) for name in names],
        [x],
        [getattr(np, name)(x) for name in names],
    )


def test_other_elementwise_operators():
    x, y, u = random(3, 4), random(4), np.array([0, 7, 200], np.uint8)

    def cases(a, b, c):
        return [
            topi.clip(a, -0.5, 0.25), topi.clip(c, -1, 100), topi.cast(a * 5, "int8"),
            topi.where(topi.greater(a, 0), a, b), topi.elemwise_sum([a, a, topi.identity(a)]),
            topi.power(topi.abs(a), 1.5), topi.subtract(1, b), topi.sign(a), topi.sign(c),
            topi.bitwise_not(c), topi.full((2,), "int8", 3), topi.full_like(b, 0.5),
            topi.sigmoid(b), nn.relu(a), nn.leaky_relu(a, 0.1), nn.prelu(a, b),
        ]  # fmt: skip

    expected = [
        x.clip(-0.5, 0.25), np.minimum(u, 100), (x * 5).astype("int8"), np.where(x > 0, x, y),
        3 * x, abs(x) ** 1.5, 1 - y, np.sign(x), np.sign(u), ~u, [3, 3], [0.5] * 4,
        1 / (1 + np.exp(-y)), x.clip(0), np.where(x > 0, x, x * 0.1), np.where(x > 0, x, x * y),
    ]  # fmt: skip
    check(cases, [x, y, u], expected)


@pytest.mark.parametrize("symbolic", [False, True])
def test_movement(symbolic):
    x, picks = random(3, 4, 5), np.array([[-2, 1], [3, 70]], np.int32)
    n, m = (te.var("n"), te.var("m")) if symbolic else (3, 5)
    cases = [
        (lambda a, _: topi.transpose(a), x.T),
        (lambda a, _: topi.transpose(a, [1, -1, 0]), x.transpose(1, 2, 0)),
        (lambda a, _: topi.reshape(a, (n, 2, -1)), x.reshape(3, 2, -1)),
        (lambda a, _: nn.flatten(a), x.reshape(3, -1)),
        (lambda a, _: topi.squeeze(topi.expand_dims(a, -1, 2), 3), x[..., None]),
        (lambda a, _: topi.squeeze(topi.expand_dims(a, 1)), x),
        (lambda a, _: topi.broadcast_to(a, (2, n, 4, m)), np.stack([x, x])),
        (lambda a, _: topi.concatenate([a, -a, a], -1), np.concatenate([x, -x, x], -1)),
        (lambda a, _: topi.stack([a, -a], 1), np.stack([x, -x], 1)),
        (lambda a, _: topi.flip(a, 2), x[..., ::-1]),
        (lambda a, _: topi.split(a, 2, 1)[1], x[:, 2:]),
        (lambda a, _: topi.split(a, [1, 3], 2)[1], x[..., 1:3]),
        (
            lambda a, _: topi.strided_slice(a, [1, -1, -4], [99, -9, -1], [1, -2, 2]),
            x[1:, ::-2, -4:-1:2],
        ),
        (lambda a, _: topi.strided_slice(a, *np.array([[9], [0], [-3]]), axes=[2]), x[..., 9:0:-3]),
        (lambda a, _: topi.strided_slice(a, [2], [1]), x[2:1]),
        (
            lambda a, _: topi.strided_slice(a, [1, -2, 1], [-1, 2, 2], slice_mode="size"),
            x[1:, 2:, 1:3],
        ),
        (topi.take, x.take(picks, mode="clip")),
        (lambda a, i: topi.take(a, i, 2, mode="wrap"), x.take(picks, 2, mode="wrap")),
        (
            lambda a, _: nn.pad(a, [0, 1, 2], [1, 0, 0], -1),
            np.pad(x, [(0, 1), (1, 0), (2, 0)], constant_values=-1),
        ),
        (lambda a, _: nn.dilate(a, [1, 2, 1]), np.insert(x, [1, 2, 3], 0, 1)),
    ]
    check(
        lambda a, i: [f(a, i) for f, _ in cases],
        [x, picks],
        [e for _, e in cases],
        [(n, 4, m), (2, 2)],
    )


@pytest.mark.parametrize(("axis", "keepdims"), [(None, False), (-1, False), ((0, 2), True)])
def test_reductions(axis, keepdims):
    x, names = random(3, 4, 5), ["sum", "prod", "max", "min"]

    def cases(a):
        tests = [f(topi.greater(a, 0), axis, keepdims) for f in (topi.all, topi.any)]
        results = [getattr(topi, name)(a, axis, keepdims) for name in names] + tests
        assert all(result.op.reduce_axis for result in results)
        return results

    expected = [getattr(np, name)(x, axis, keepdims=keepdims) for name in names]
    expected += [f(x > 0, axis, keepdims=keepdims) for f in (np.all, np.any)]
    check(cases, [x], expected, [(te.var("n"), 4, te.var("m"))])


def test_positions_of_extremes():
    x = random(3, 4, 5).round()  # with ties

    def cases(a):
        return [
            topi.argmax(a),
            topi.argmin(a, 1, True),
            topi.argmax(a, (0, 2)),
            topi.argmax(a, -1, select_last_index=True),
        ]

    merged = x.transpose(1, 0, 2).reshape(4, -1)
    expected = [
        x.argmax(),
        x.argmin(1, keepdims=True),
        merged.argmax(1),
        4 - x[..., ::-1].argmax(2),
    ]
    check(cases, [x], expected, [(3, 4, te.var("m"))])


def test_products():
    x, w, bias, batch = random(3, 5), random(4, 5), random(4), random(2, 4, 5)
    small = (x * 50).astype(np.int8)

    def cases(a, b, c, d, e):
        assert nn.dense(a, b).op.input_tensors == [a, b]
        return [
            nn.dense(a, b, c), nn.matmul(b, b, transpose_a=True), topi.matmul(a, b, transp_b=True),
            nn.batch_matmul(topi.expand_dims(a, 0), d), nn.dense(e, e, out_dtype="int32"),
        ]  # fmt: skip

    expected = [x @ w.T + bias, w.T @ w, x @ w.T, x @ batch.mT, small.astype(int) @ small.T]
    n, k = te.var("n"), te.var("k")
    check(cases, [x, w, bias, batch, small], expected, [(n, k), (4, k), (4,), (2, 4, k), (n, k)])


def test_normalisations():
    x = random(2, 5, 3, 4) * 3
    settings = {"size": 3, "alpha": 0.1, "beta": 0.75, "bias": 2.0}
    check(
        lambda a, b: [
            nn.softmax(a),
            nn.log_softmax(a, 1),
            nn.lrn(a, **settings),
            nn.lrn(b, axis=3, **settings),
        ],
        [x, nhwc(x)],
        [
            onnx_op("Softmax", x),
            onnx_op("LogSoftmax", x, axis=1),
            lrn := onnx_op("LRN", x, **settings),
            nhwc(lrn),
        ],
        [(te.var("n"), 5, 3, te.var("m")), (2, 3, 4, 5)],
    )


@pytest.mark.parametrize(
    ("stride", "padding", "pads"),
    [
        (1, 0, [0] * 4),
        ((2, 1), (1, 2), [1, 2, 1, 2]),
        (2, (0, 1, 2, 0), [0, 1, 2, 0]),
        (1, "SAME", [1, 1, 1, 0]),
    ],
)
def test_conv2d_and_its_numpy_twin(stride, padding, pads):
    x, w = random(2, 4, 7, 6), random(6, 4, 3, 2)
    assert nn.get_pad_tuple(padding, (3, 2)) == tuple(pads)
    settings = {"strides": np.broadcast_to(stride, 2).tolist(), "pads": pads}
    plain, grouped = (
        onnx_op("Conv", x, w, **settings),
        onnx_op("Conv", x, w[:, :2].copy(), group=2, **settings),
    )
    np.testing.assert_allclose(conv2d_nchw_python(x, w, stride, padding), plain, atol=1e-5)
    np.testing.assert_allclose(
        conv2d_nchw_python(x, w[:, :2], stride, padding, 2), grouped, atol=1e-5
    )
    check(
        lambda a, b, c, d, e: [
            nn.conv2d(a, b, stride, padding, 1),
            nn.conv2d_nhwc(c, d, stride, padding, 1),
            nn.group_conv2d_nchw(a, e, stride, padding, 1, 2),
        ],
        [x, w, nhwc(x), w.transpose(2, 3, 1, 0), w[:, :2]],
        [plain, nhwc(plain), grouped],
        [
            (te.var("n"), 4, te.var("h"), te.var("w")),
            w.shape,
            (2, 7, 6, 4),
            (3, 2, 4, 6),
            (6, 2, 3, 2),
        ],
    )


def test_other_convolutions():
    x, w = random(1, 3, 6, 5), random(3, 2, 3, 2)
    line, taps, volume, cube = (
        random(2, 3, 9),
        random(3, 3, 3),
        random(1, 2, 4, 4, 3),
        random(3, 2, 2, 3, 1),
    )
    check(
        lambda a, b, c, d, e, f: [
            nn.depthwise_conv2d_nchw(a, b, 1, 1, (2, 1)),
            nn.conv2d_transpose_nchw(a, b, (2, 3), (1, 0), "float32", (1, 2)),
            nn.conv1d(c, d, 1, "SAME", 2),
            nn.conv1d_ncw(c, d, 2),
            nn.conv1d_transpose_ncw(c, d, 2, 1, "float32", 0),
            nn.conv3d_ncdhw(e, f, 1, (1, 0, 0), 1, 1),
        ],
        [x, w, line, taps, volume, cube],
        [
            onnx_op("Conv", x, w.reshape(6, 1, 3, 2), group=3, pads=[1] * 4, dilations=[2, 1]),
            onnx_op(
                "ConvTranspose", x, w, strides=[2, 3], pads=[1, 0, 1, 0], output_padding=[1, 2]
            ),
            onnx_op("Conv", line, taps, pads=[2, 2], dilations=[2]),
            onnx_op("Conv", line, taps, strides=[2]),
            onnx_op("ConvTranspose", line, taps, strides=[2], pads=[1, 1]),
            onnx_op("Conv", volume, cube, pads=[1, 0, 0] * 2),
        ],
    )


def test_pools():
    x, line, volume = random(2, 3, 8, 6), random(1, 2, 7), random(1, 1, 4, 4, 4)
    window = {"kernel_shape": [3, 2], "strides": [2, 2], "pads": [1, 0, 1, 1]}
    given = (3, 2), (2, 2), (1, 1), (1, 0, 1, 1)
    check(
        lambda a, b, c, d: [
            nn.pool2d(a, *given, "max", ceil_mode=True),
            nn.pool2d(a, *given, "avg"),
            nn.pool2d(b, *given, "avg", layout="NHWC", count_include_pad=False),
            nn.global_pool(a, "avg"),
            nn.global_pool(b, "max", "NHWC"),
            nn.pool1d(c, [2], [1], [2], [0, 0], "max"),
            nn.pool3d(d, 2, 2, 1, 0, "avg"),
        ],
        [x, nhwc(x), line, volume],
        [
            onnx_op("MaxPool", x, ceil_mode=1, **window),
            onnx_op("AveragePool", x, count_include_pad=1, **window),
            nhwc(onnx_op("AveragePool", x, **window)),
            x.mean((2, 3), keepdims=True),
            nhwc(x.max((2, 3), keepdims=True)),
            np.maximum(line[..., :-2], line[..., 2:]),
            volume.reshape(1, 1, 2, 2, 2, 2, 2, 2).mean((3, 5, 7)),
        ],
        [(te.var("n"), 3, te.var("h"), 6), (2, 8, 6, 3), line.shape, volume.shape],
    )


@pytest.mark.parametrize("padding", [0, 1])
def test_a_convolution_can_be_scheduled(padding):
    def schedule(s, out):
        (conv,) = out.op.input_tensors
        padded, _ = conv.op.input_tensors
        (_, channel, row, column), reduced = conv.op.axis, conv.op.reduce_axis
        assert [axis.dom.extent for axis in reduced] == [3, 3, 3]
        outer, _ = s[out].split(out.op.axis[2], factor=4)
        s[out].parallel(out.op.axis[1])
        s[conv].compute_at(s[out], outer)
        s[conv].reorder(channel, row, *reduced, column)
        s[conv].vectorize(column)
        s[padded].compute_inline()

    x, w = random(1, 3, 9, 8), random(4, 3, 3, 3)
    expected = conv2d_nchw_python(x, w, 1, padding).clip(0)
    check(
        lambda a, b: [nn.relu(nn.conv2d_nchw(a, b, 1, padding, 1))],
        [x, w],
        [expected],
        schedule=schedule,
    )


def test_constant_shapes():
    n = te.var("n")
    fixed, symbolic = topi.utils.get_const_tuple(te.placeholder((3, n)).shape)
    assert (type(fixed), fixed, str(symbolic)) == (int, 3, "n")
    assert topi.utils.get_const_int(te.const(2) * 4) == 8


def test_errors_name_the_users_line():
    a, x = te.placeholder((2, 3), name="A"), te.placeholder((1, 4, 5, 5), name="X")
    w, integers = te.placeholder((2, 4, 3, 3), name="W"), te.placeholder((2, 3), "int32", "I")
    for mistake, message in [
        (lambda: topi.add(a, x), "do not broadcast"),
        (lambda: topi.exp(integers), "needs a float"),
        (lambda: topi.sum(a, 2), "sum: axis 2 is out of range"),
        (lambda: topi.max(a, (1, -1)), "twice"),
        (lambda: topi.sum(a, []), "axis is empty"),
        (lambda: topi.transpose(np.zeros(3)), "expected a te.Tensor"),
        (lambda: topi.reshape(a, (4, -1)), "cannot reshape"),
        (lambda: topi.reshape(a, (-1, -1)), "only one negative"),
        (lambda: topi.reshape(a, (-2, -3)), "negative"),
        (lambda: topi.squeeze(a, 0), "does not have length 1"),
        (lambda: topi.broadcast_to(a, (1, 3)), "cannot broadcast"),
        (lambda: topi.concatenate([a, integers]), "one element type"),
        (lambda: topi.split(a, 2, 1), "equal sections"),
        (lambda: topi.strided_slice(a, [0], [1], [0]), "non-zero"),
        (lambda: topi.take(a, a), "must be integers"),
        (lambda: topi.take(a, integers, 1, 1), "batch_dims"),
        (lambda: topi.elemwise_sum([a, x]), "one shape"),
        (lambda: topi.utils.get_const_int(te.var("n")), "constant whole number"),
        (lambda: nn.dense(a, integers), "pass out_dtype"),
        (lambda: nn.dense(a, a, a), r"bias must have shape \[2\]"),
        (lambda: nn.matmul(a, a), r"cannot multiply \[2, 3\] by \[2, 3\]"),
        (lambda: nn.conv2d(a, w, 1, 0, 1), "conv2d: A must have 4 axes"),
        (lambda: nn.conv2d(x, w, 1, 0, 1, "NCHW4c"), "letters NCHW"),
        (lambda: nn.conv2d(x, w, 1, (1, 2, 3), 1), "padding must be"),
        (lambda: nn.conv2d(x, w, 0, 0, 1), "must be positive"),
        (lambda: nn.conv2d(x, w, 1, 0, 3), "does not fit"),
        (lambda: nn.group_conv2d_nchw(x, w, 1, 0, 1, 2), "has 4 channels"),
        (lambda: nn.pool2d(x, 2, 2, 1, 0, "mean"), "pool_type 'mean'"),
        (lambda: nn.pad(a, [1]), "must have 2 entries"),
        (lambda: nn.pad(a, [1, 1], pad_value="x"), "expected a number"),
    ]:
        with pytest.raises(stepwell.IRError, match=rf"test_topi\.py:\d+: .*({message})"):
            mistake()


def test_the_manual_lists_every_name_and_its_example_runs():
    page = (Path(__file__).parent.parent / "docs" / "topi.md").read_text()
    for module in (topi, nn, topi.utils, topi.testing):
        assert not [name for name in module.__all__ if not re.search(rf"[`.]{name}\b", page)]
    exec(page.split("```python")[1].split("```")[0], {})
