"""Relay written by hand, against NumPy and ONNX Runtime, and single passes on it."""

import re
from pathlib import Path

import numpy as np
import pytest

import stepwell
from stepwell import InputError, IRError, IRModule, StepwellError, extend, relay, transform
from stepwell.lowering.pipelines import Observer
from stepwell.relay import nn
from tests.harness import (
    assert_match,
    floats,
    ints,
    normal,
    run_onnxruntime,
    single_op,
    small_network,
)

IMAGE, CUBE, VECTOR = normal(2, 4, 7, 6), normal(2, 3, 4), normal(4)
STATISTICS = [normal(4, seed=1), normal(4, seed=2), normal(4, seed=3), np.abs(VECTOR)]


def run(mod, *arrays, kind="debug", params=None):
    result = relay.create_executor(kind, mod, params=params).evaluate()(*arrays)
    return [r.numpy() for r in result] if isinstance(result, list) else [result.numpy()]


def module_of(build, *arrays):
    inputs = [relay.var(f"x{k}", shape=a.shape, dtype=a.dtype) for k, a in enumerate(arrays)]
    return IRModule.from_expr(relay.Function(inputs, build(*inputs)))


def onnx(op_type, *operands, **attributes):
    return run_onnxruntime(*single_op(op_type, *operands, **attributes))[0]


def nhwc(array):
    return array.transpose(0, 2, 3, 1)


def rounded(x):
    return (np.sign(x) * np.floor(np.abs(x.astype(np.float64)) + 0.5)).astype(np.float32)


LIKE_NUMPY = [
    (lambda x: (1 - x) * 2 / (3 + -x * x * -1), None),
    (lambda x: x > 0.5, None),
    (lambda x: x <= 0.5, None),
    (lambda x: x.astype("int32"), None),
    (lambda x: relay.where(relay.greater_equal(x, 0), x, 2), lambda x: np.where(x >= 0, x, 2)),
    (lambda x: relay.not_equal(relay.floor(x), 0), lambda x: np.floor(x) != 0),
    (lambda x: relay.rsqrt(relay.abs(x)), lambda x: np.abs(x) ** -0.5),
    (lambda x: relay.round(relay.ceil(x * 4) / 2), lambda x: rounded(np.ceil(x * 4) / 2)),
    (lambda x: relay.clip(x, -0.5, 1), lambda x: x.clip(-0.5, 1)),
    (lambda x: relay.reshape(x, (0, -1)), lambda x: x.reshape(2, 12)),
    (lambda x: relay.reshape(x, (-3, -2)), lambda x: x.reshape(6, 4)),
    (relay.transpose, np.transpose),
    (lambda x: relay.transpose(x, (1, -1, 0)), lambda x: x.transpose(1, 2, 0)),
    (lambda x: relay.expand_dims(x, -1, 2), lambda x: x[..., None, None]),
    (lambda x: relay.squeeze(relay.expand_dims(x, 1)), lambda x: x),
    (lambda x: relay.broadcast_to(x, (2, 2, 3, 4)), lambda x: np.stack([x, x])),
    (lambda x: relay.stack([x, -x], -1), lambda x: np.stack([x, -x], -1)),
    (lambda x: relay.concatenate(relay.split(x, 2, 2), 0), lambda x: np.vstack(np.split(x, 2, 2))),
    (lambda x: relay.split(x, [1, 3], -1)[1], lambda x: x[..., 1:3]),
    (lambda x: relay.strided_slice(x, [1, -1], [9, 0], [1, -1]), lambda x: x[1:, -1:0:-1]),
    (lambda x: relay.take(x, relay.const([5, 99])), lambda x: x.take([5, 99], mode="clip")),
    (lambda x: relay.full(2.5, (4,)) + relay.ones_like(x), lambda x: np.full_like(x, 3.5)),
    (relay.sum, np.sum),
    (lambda x: relay.mean(x, 1, True, exclude=True), lambda x: x.mean((0, 2), keepdims=True)),
    (lambda x: relay.variance(x, -1), lambda x: x.var(-1)),
    (lambda x: relay.argmin(x, 1), lambda x: x.argmin(1).astype("int32")),
    (lambda x: relay.argmax(x, [1, 2]), lambda x: x.reshape(2, 12).argmax(1).astype("int32")),
    (lambda x: nn.dense(x, relay.const(CUBE[0])), lambda x: x @ CUBE[0].T),
    (lambda x: nn.batch_matmul(x, x), lambda x: x @ x.transpose(0, 2, 1)),
    (lambda x: nn.bias_add(x, relay.const(VECTOR), -1), lambda x: x + VECTOR),
    (lambda x: nn.dropout(nn.batch_flatten(x)), lambda x: x.reshape(2, 12)),
    (lambda x: nn.leaky_relu(x, 0.25), lambda x: np.where(x > 0, x, x / 4)),
    (lambda x: nn.prelu(x, relay.const(VECTOR), 2), lambda x: np.where(x > 0, x, x * VECTOR)),
    (lambda x: nn.log_softmax(x, 1), lambda x: x - np.log(np.exp(x).sum(1, keepdims=True))),
    (lambda x: nn.pad(x, [(1, 2)] * 3, 7), lambda x: np.pad(x, (1, 2), constant_values=7)),
    (lambda x: nn.pad(x, [(1, 0)] * 3, pad_mode="edge"), lambda x: np.pad(x, (1, 0), "edge")),
]


@pytest.mark.parametrize(("build", "oracle"), LIKE_NUMPY)
def test_operators_against_numpy(build, oracle):
    assert_match(run(module_of(build, CUBE), CUBE), [np.asarray((oracle or build)(CUBE))])


def test_every_operator_of_that_table_compiles():
    mod = module_of(lambda x: relay.Tuple([build(x) for build, _ in LIKE_NUMPY]), CUBE)
    assert_match(run(mod, CUBE, kind="graph"), run(mod, CUBE))


W = normal(6, 2, 3, 2)
LAYERS = {
    "conv2d": (
        lambda x, w: nn.conv2d(x, w, (2, 1), (1, 0, 2, 1), (1, 2), groups=2),
        [IMAGE, W],
        lambda: onnx(
            "Conv", IMAGE, W, strides=[2, 1], pads=[1, 0, 2, 1], dilations=[1, 2], group=2
        ),
    ),
    "conv2d NHWC": (
        lambda x, w: nn.conv2d(x, w, 1, (1, 2), groups=2, data_layout="NHWC", kernel_layout="HWIO"),
        [nhwc(IMAGE), W.transpose(2, 3, 1, 0)],
        lambda: nhwc(onnx("Conv", IMAGE, W, pads=[1, 2, 1, 2], group=2)),
    ),
    "depthwise multiplier": (
        lambda x, w: nn.conv2d(x, w, groups=4, channels=8),
        [IMAGE, W[:4]],
        lambda: onnx("Conv", IMAGE, W[:4].reshape(8, 1, 3, 2), group=4),
    ),
    "conv1d": (
        lambda x, w: nn.conv1d(x, w, padding=(1, 0)),
        [CUBE, CUBE[..., :2]],
        lambda: onnx("Conv", CUBE, CUBE[..., :2], pads=[1, 0]),
    ),
    "conv3d": (
        nn.conv3d,
        [IMAGE[None], W[:, :, None]],
        lambda: onnx("Conv", IMAGE[None], W[:, :, None]),
    ),
    "conv2d_transpose": (
        lambda x, w: nn.conv2d_transpose(x, w, 2, (1, 0), output_padding=(0, 1)),
        [IMAGE, W[:4]],
        lambda: onnx(
            "ConvTranspose", IMAGE, W[:4], strides=[2, 2], pads=[1, 0, 1, 0], output_padding=[0, 1]
        ),
    ),
    "max_pool2d": (
        lambda x: nn.max_pool2d(x, (2, 3), 2, ceil_mode=True),
        [IMAGE],
        lambda: onnx("MaxPool", IMAGE, kernel_shape=[2, 3], strides=[2, 2], ceil_mode=1),
    ),
    "avg_pool2d": (
        lambda x: nn.avg_pool2d(x, 3, padding=1, layout="NHWC"),
        [nhwc(IMAGE)],
        lambda: nhwc(onnx("AveragePool", IMAGE, kernel_shape=[3, 3], pads=[1] * 4)),
    ),
    "global_avg_pool2d": (nn.global_avg_pool2d, [IMAGE], lambda: onnx("GlobalAveragePool", IMAGE)),
    "global_max_pool2d": (nn.global_max_pool2d, [IMAGE], lambda: onnx("GlobalMaxPool", IMAGE)),
    "batch_norm": (
        lambda *operands: nn.batch_norm(*operands, axis=3)[0],
        [nhwc(IMAGE), *STATISTICS],
        lambda: nhwc(onnx("BatchNormalization", IMAGE, *STATISTICS)),
    ),
    "layer_norm": (
        nn.layer_norm,
        [CUBE, *STATISTICS[:2]],
        lambda: onnx("LayerNormalization", CUBE, *STATISTICS[:2]),
    ),
    "lrn": (
        lambda x: nn.lrn(x, 3, alpha=0.5),
        [IMAGE],
        lambda: onnx("LRN", IMAGE, size=3, alpha=0.5, bias=2.0),
    ),
    "nearest": (lambda x: nn.upsampling(x, 2, 3), [IMAGE], lambda: IMAGE.repeat(2, 2).repeat(3, 3)),
    "bilinear": (
        lambda x: nn.upsampling(x, 2, 3, method="bilinear"),
        [IMAGE],
        lambda: onnx(
            "Resize",
            IMAGE,
            None,
            floats(1, 1, 2, 3),
            mode="linear",
            coordinate_transformation_mode="asymmetric",
        ),
    ),
    "aligned": (
        lambda x: nn.upsampling(x, 2, 2, method="bilinear", align_corners=True),
        [IMAGE],
        lambda: onnx(
            "Resize",
            IMAGE,
            None,
            None,
            ints(2, 4, 14, 12),
            mode="linear",
            coordinate_transformation_mode="align_corners",
        ),
    ),
    "int8 dense": (
        lambda x: nn.dense(x, x, out_dtype="int32"),
        [np.full((2, 4), 100, np.int8)],
        lambda: np.full((2, 2), 40000, np.int32),
    ),
}


@pytest.mark.parametrize("name", LAYERS)
def test_layers(name):
    build, arrays, oracle = LAYERS[name]
    assert_match(run(module_of(build, *arrays), *arrays), [oracle()])


def test_weights_get_their_shapes_and_params_bind_them():
    y = nn.conv2d(
        relay.var("x", shape=IMAGE.shape), relay.var("w"), groups=2, channels=6, kernel_size=(3, 2)
    )
    y = nn.dense(nn.bias_add(y, relay.var("b")), relay.var("d"), units=3)
    mod = IRModule.from_expr(y)
    shapes = {p.name_hint: p.checked_type.shape for p in mod["main"].params}
    assert list(shapes.items()) == [("x", IMAGE.shape), ("w", W.shape), ("b", (6,)), ("d", (3, 5))]
    params = {"w": W, "b": normal(6), "d": normal(3, 5)}
    expected = onnx("Conv", IMAGE, W, params["b"], group=2) @ params["d"].T
    assert_match(run(mod, IMAGE, kind="graph", params=params), [expected])
    assert len(mod["main"].params) == 4
    with pytest.raises(InputError, match="no weight 'ww'; did you mean 'w'"):
        run(mod, IMAGE, params={"ww": W})
    with pytest.raises(
        InputError, match=r"'b' as float32 \[4\], but the model needs float32 \[6\]"
    ):
        run(mod, IMAGE, params={"b": VECTOR})


def test_free_variables_come_in_the_order_written():
    a, b, c = (relay.var(name, shape=(2,)) for name in "abc")
    assert relay.analysis.free_vars(relay.where(a > b, c, a)) == [a, b, c]
    assert relay.analysis.free_vars(relay.Function([b], relay.greater(c, b))) == [c]


def test_let_calls_and_nested_tuples():
    x, t = relay.var("x", shape=(4,)), relay.var("t", shape=(4,))
    square, mod = relay.GlobalVar("square"), IRModule()
    mod[square] = relay.Function([t], t * t)
    shifted = relay.Let(t, relay.exp(x), t + square(t))
    mod["main"] = relay.Function([x], relay.Tuple([relay.Tuple([shifted, x]), square(x)]))
    assert str(mod).count("relay.exp") == 1 and "square" in mod
    assert mod["main"].ret_type.fields[1] == relay.TensorType((4,))
    (first, second), third = relay.create_executor("vm", mod).evaluate()(x=VECTOR)
    expected = [np.exp(VECTOR) + np.exp(VECTOR) ** 2, VECTOR, VECTOR**2]
    assert_match([first.numpy(), second.numpy(), third.numpy()], expected)
    with pytest.raises(IRError, match="have been inlined"):
        mod["square"] = relay.Function([t], t)
    assert relay.create_executor().evaluate(relay.const(2) * 21).numpy() == 42


def test_a_long_chain_needs_no_recursion():
    y = relay.var("x", shape=(), dtype="int32")
    for _ in range(1100):
        y = y + 1
    assert run(IRModule.from_expr(IRModule.from_expr(y)["main"]), np.int32(5)) == [1105]


X = relay.var("x", shape=(1, 4, 6, 6))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: X + relay.var("y", shape=(5,)), "do not broadcast"),
        (lambda: X + relay.const(1), "one element type"),
        (lambda: X + VECTOR, "wrap it in relay.const"),
        (lambda: X.astype("int32") * 0.5, "0.5 does not fit int32"),
        (lambda: relay.const(2**40), "does not fit int32"),
        (lambda: relay.var("h", shape=(1,), dtype="complex64"), "'complex64' is not one of"),
        (lambda: nn.conv2d(X, relay.var("w")), "shape of 'w' is not known"),
        (lambda: nn.conv2d(X, X, channels=2), "do not describe the weight"),
        (lambda: nn.conv2d(X, X, data_layout="NCHW4c"), "same letters"),
        (lambda: nn.conv2d(X, X, padding="same"), "padding must be whole numbers"),
        (lambda: nn.conv2d(X, X, stride=2), "unexpected keyword argument 'stride'"),
        (lambda: nn.max_pool2d(X, 1, 3, ceil_mode=True), "only padding"),
        (lambda: nn.relu(relay.split(X, 2, 1)), "not a tuple"),
        (lambda: relay.reshape(X, (5, -1)), "cannot infer"),
        (lambda: relay.sum(X, 4), "distinct axes"),
        (lambda: relay.mean(X.astype("int8")), "needs floats"),
        (lambda: bool(X > 0), "relay.where"),
        (lambda: IRModule.from_expr(relay.Function([], X)), "'x', which is not among"),
        (lambda: relay.Function([X], X)(nn.batch_flatten(X)), "but is given"),
        (lambda: IRModule.from_expr(X)["mian"], "did you mean 'main'"),
    ],
)
def test_errors_name_the_users_line(mistake, message):
    with pytest.raises(IRError, match=message) as caught:
        mistake()
    assert str(caught.value).startswith(f"{__file__}:{mistake.__code__.co_firstlineno}: ")


def redundant():
    two = relay.const(1.0) + relay.const(1.0)
    return module_of(lambda x: relay.exp(x) * two + relay.exp(x), VECTOR)


@pytest.mark.parametrize(
    ("step", "op", "count"),
    [
        (relay.transform.InferType(), "relay.exp", 2),
        (relay.transform.FoldConstant(), "relay.add", 1),
        (relay.transform.EliminateCommonSubexpr(), "relay.exp", 1),
        (relay.transform.FuseOps(), "relay.call", 2),
        (relay.transform.FuseOps(fuse_opt_level=0), "relay.call", 5),
    ],
    ids=repr,
)
def test_a_pass_gives_a_new_module(step, op, count):
    text = str(mod := redundant())
    changed = step(mod)
    assert str(mod) == text and changed["main"].astext().count(op) == count
    assert_match(run(changed, VECTOR, kind="graph"), [3 * np.exp(VECTOR)])


def test_each_pass_in_turn_on_an_imported_model():
    model, data = small_network(), normal(1, 3, 12, 12)
    (mod, params), expected = (
        relay.frontend.from_onnx(model),
        run_onnxruntime(model, {"data": data}),
    )
    for name in ("SimplifyInference", "FoldScaleAxis", "AlterOpLayout", "FuseOps"):
        before, mod = str(mod), getattr(relay.transform, name)()(mod)
        assert str(mod) != before
        assert_match(run(IRModule.from_expr(mod["main"]), data), expected)
    mod = relay.transform.DeadCodeElimination()(mod)
    assert_match(run(mod, data, kind="graph", params=params), expected)


@pytest.mark.parametrize(
    ("context", "expected"),
    [
        ({"opt_level": 2}, ["relay-fold-constants"]),
        ({"opt_level": 3}, ["relay-fold-constants", "relay-cse"]),
        ({"opt_level": 3, "disabled_pass": ["FoldConstant"]}, ["relay-cse"]),
        ({"opt_level": 0, "required_pass": ["EliminateCommonSubexpr"]}, ["relay-cse"]),
    ],
)
def test_the_context_chooses_passes_and_instruments_see_them(context, expected):
    class Names(Observer):
        def before_pass(self, step, module):
            seen.append(step.name)

    seen, passes = [], [relay.transform.FoldConstant(), relay.transform.EliminateCommonSubexpr()]
    with relay.build_config(**context, instruments=[Names()]):
        transform.Sequential(passes)(redundant())
        assert seen == expected
        seen.clear()
        relay.build(redundant())
    assert set(expected) <= set(seen)
    assert ("relay-fold-constants" in seen) == ("relay-fold-constants" in expected)


def test_a_context_refuses_what_it_does_not_know():
    with pytest.raises(StepwellError, match="did you mean 'FoldConstant'"):
        transform.PassContext(required_pass=["FoldConstants"])
    with pytest.raises(StepwellError, match="instruments must be"):
        transform.PassContext(instruments=[print])
    with pytest.raises(StepwellError, match="expected an instance of a pass"):
        transform.Sequential([relay.transform.FoldConstant])


def test_a_saved_module_keeps_its_large_constants(tmp_path):
    module_of(lambda x: x + relay.const(IMAGE), IMAGE).save(tmp_path / "m.mlir")
    assert (tmp_path / "m.mlir.safetensors").stat().st_size > IMAGE.nbytes


def test_the_resnet_workload():
    mod, params = relay.testing.resnet.get_workload(2, 10, image_shape=(3, 32, 32))
    assert str(mod).count("relay.conv") == 21 and params["fc1_weight"].shape == (10, 512)
    (scores,) = run(mod, normal(2, 3, 32, 32), params=params)
    assert scores.shape == (2, 10) and not np.allclose(scores[0], scores[1])
    np.testing.assert_allclose(scores.sum(1), 1, rtol=1e-5)


def test_the_public_names_are_documented():
    docs = Path(__file__).parent.parent / "docs"
    text = (docs / "relay.md").read_text() + (docs / "extending.md").read_text()
    modules = [relay, nn, relay.analysis, relay.transform, stepwell.transform, extend]
    missing = [n for m in modules for n in m.__all__ if not re.search(rf"[`.]{n}\b", text)]
    assert not missing
