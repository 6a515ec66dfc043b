"""Gradients, and gradients of gradients, against finite differences in float64."""

import numpy as np
import pytest
from onnx import helper

from examples import train
from stepwell import IRError, IRModule, relay
from stepwell._relay_expr import tensor
from stepwell._relay_operators import builds
from stepwell.dialects import relay as dialect
from stepwell.dialects.relay.elementwise import AtanOp, FmodOp
from stepwell.dialects.relay.scatter import ScatterOp
from stepwell.dialects.relay.sequential import CumulativeOp
from stepwell.relay import nn
from stepwell.relay.transform import gradient
from stepwell.support.window import Window
from tests.harness import assert_match, make_model, normal, run_onnxruntime, small_network

F64 = "float64"


def random(shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape)


def flat(result):
    return (
        [a for part in result for a in flat(part)] if isinstance(result, list) else [result.numpy()]
    )


def runner(function, kind="debug"):
    run = relay.create_executor(kind).evaluate(function)
    return lambda *arrays: flat(run(*arrays))


def scalar_of(results):
    """A sum that weighs every element differently, and is curved in each."""
    total = relay.const(0, F64)
    for k, y in enumerate(results if isinstance(results, relay.Tuple) else [results]):
        shape = [size if isinstance(size, int) else 1 for size in y.checked_type.shape]
        total += relay.sum(relay.sin(y * 0.3 + relay.const(random(shape, 50 + k), F64)))
    return total


def loss_of(build, *shapes):
    params = [relay.var(f"x{k}", shape=shape, dtype=F64) for k, shape in enumerate(shapes)]
    return relay.Function(params, scalar_of(build(*params)))


def derivative_of(loss):
    """A loss that is made from all the gradients of this one."""
    return relay.Function(loss.params, scalar_of(gradient(loss).body[1]))


def check(loss, arrays, kind="debug", step=1e-6):
    """Along a random direction for each parameter."""
    value, *gradients = runner(gradient(loss), kind)(*arrays)
    plain = runner(loss)
    np.testing.assert_allclose(value, plain(*arrays)[0], rtol=1e-9)
    for k, (array, found) in enumerate(zip(arrays, gradients, strict=True)):
        assert (found.shape, found.dtype) == (array.shape, array.dtype)
        if array.dtype.kind == "f":
            direction = random(array.shape, 99)
            moved = ([*arrays[:k], array + s * direction, *arrays[k + 1 :]] for s in (step, -step))
            ahead, behind = (plain(*inputs)[0] for inputs in moved)
            slope = (ahead - behind) / (2 * step)
            np.testing.assert_allclose(
                (found * direction).sum(), slope, 1e-5, 1e-7, err_msg=f"x{k}"
            )


def arrays_for(*shapes):
    return [random(shape, seed) for seed, shape in enumerate(shapes)]


@builds
def direct(op, x, *settings):
    """An op of the dialect that has no operator of its own."""
    return tensor(x).apply(op, *(tensor(s) if isinstance(s, relay.Expr) else s for s in settings))


CUBE, IMAGE, INDICES = (2, 3, 5), (2, 4, 7, 6), relay.const([[2, 0], [2, 9]])
CASES = {
    "arithmetic": (lambda a, b: (a - b) * -a / (b * b + 1) + relay.copy(b), (2, 1, 4), (3, 1)),
    "curves": (lambda x: relay.exp(x) + relay.tanh(x) * relay.sigmoid(x) + relay.erf(x), CUBE),
    "waves": (lambda x: relay.sin(x) * relay.cos(x * 2), CUBE),
    "atan and fmod": (lambda a, b: direct(FmodOp, direct(AtanOp, a) * 4, b * b + 0.3), CUBE, (5,)),
    "running sums": (lambda x: direct(CumulativeOp, x, "sum", 2, True), CUBE),
    "roots": (lambda x: relay.log(relay.abs(x) + 1) + relay.rsqrt(x * x + 1), CUBE),
    "steps": (lambda x: x * (relay.floor(x) + relay.ceil(x) + relay.round(x)), CUBE),
    "through integers": (lambda x: x * x.astype("int32").astype(F64), CUBE),
    "power": (lambda a, b: relay.power(a * a + 0.5, b) + relay.power(a, 3), CUBE, (5,)),
    "extremes": (lambda a, b: relay.maximum(a, b) * relay.minimum(b, a * 2), CUBE, (3, 1)),
    "where": (lambda a, b: relay.where(a > b, nn.relu(a), b * b) + relay.clip(a, 0, 1), CUBE, ()),
    "reshapes": (lambda x: relay.reshape(relay.transpose(x, (1, 2, 0)), (5, 6)), CUBE),
    "broadcast_to": (lambda x: relay.broadcast_to(x, (2, 3, 4)), (3, 1)),
    "slices": (lambda x: relay.strided_slice(x, [1, 3, 5, 1], [2, 0, 0, 6], [1, -1, -3, 2]), IMAGE),
    "repeating slice": (lambda x: direct(dialect.SliceOp, x, [1, 0], [0, 1], [4, 3]), (2, 3)),
    "concatenate": (lambda a, b: relay.concatenate([a, b, a], 1), CUBE, (2, 1, 5)),
    "empty": (lambda a, b: relay.concatenate([a, b * b], 1), CUBE, (2, 0, 5)),
    "pad": (lambda x, value: nn.pad(x, [(0, 0), (1, 2), (3, 0)], value), CUBE, ()),
    **{
        f"pad {mode}": (lambda x, mode=mode: nn.pad(x, [(0, 0), (4, 2), (0, 1)], 0, mode), CUBE)
        for mode in ("edge", "reflect", "wrap")
    },
    "take": (lambda x: relay.take(x, INDICES, 1), CUBE),
    **{
        f"scatter {kind}": (
            lambda x, new, kind=kind: direct(ScatterOp, x, INDICES, new, 1, kind),
            (2, 4, 3),
            (2, 2, 2, 3),
        )
        for kind in ("sum", "replace")
    },
    "upsampling": (lambda x: nn.upsampling(x, 2, 1.5, method="bilinear"), (1, 2, 3, 4)),
    "sums": (lambda x: relay.sum(x, (0, 2)) * relay.mean(x) + relay.variance(x, (0, 2)), CUBE),
    "max and min": (lambda x: relay.max(x, 2) * relay.min(x, (0, 2)), CUBE),
    "prod": (lambda x: relay.prod(x, (1, 2)), CUBE),
    "prod of zeros": (lambda x: relay.prod(x - relay.const(zeroing(CUBE), F64), 2), CUBE),
    "dense": (nn.dense, CUBE, (4, 5)),
    "matmul": (lambda a, b: direct(dialect.MatmulOp, a, b), (2, 1, 3, 4), (3, 4, 2)),
    "softmax": (lambda x: nn.softmax(x, 1) * 5 + nn.log_softmax(x), CUBE),
    "batch_norm": (
        lambda x, a, b, mean, v: nn.batch_norm(x, a, b, mean, v * v, epsilon=0.1)[0],
        CUBE,
        *[(3,)] * 4,
    ),
    "layer_norm": (nn.layer_norm, CUBE, (5,), (5,)),
    "normalize": (lambda x: direct(dialect.NormalizeOp, x, 0.1, True), CUBE),
    "rms": (lambda x: direct(dialect.NormalizeOp, x, 0.1), CUBE),
    "lrn": (lambda x: direct(dialect.LrnOp, x, 4, 0.5, 0.75, 2.0), IMAGE),
    "conv": (lambda x, w: nn.conv2d(x, w, padding=1), IMAGE, (3, 4, 3, 3)),
    "grouped conv": (
        lambda x, w: nn.conv2d(x, w, (3, 2), (1, 0, 2, 1), (1, 2), groups=2),
        IMAGE,
        (6, 2, 3, 2),
    ),
    "depthwise conv": (lambda x, w: nn.conv2d(x, w, 2, 3, groups=4), IMAGE, (4, 1, 2, 3)),
    "conv1d": (lambda x, w: nn.conv1d(x, w, 3), CUBE, (2, 3, 1)),
    "conv3d": (lambda x, w: nn.conv3d(x, w, (1, 2, 1)), (1, 2, 3, 5, 3), (2, 2, 2, 2, 1)),
    "conv_transpose": (
        lambda x, w: nn.conv2d_transpose(x, w, (2, 3), (1, 0), (2, 1), 2, output_padding=(0, 2)),
        (2, 4, 3, 2),
        (4, 3, 2, 3),
    ),
    "max_pool": (lambda x: nn.max_pool2d(x, 2, 2), IMAGE),
    "overlapping max_pool": (lambda x: nn.max_pool2d(x, 3, 2, (1, 2), 1, ceil_mode=True), IMAGE),
    "avg_pool": (lambda x: nn.avg_pool2d(x, (2, 6), (2, 1)), IMAGE),
    "padded avg_pool": (lambda x: nn.avg_pool2d(x, 3, (2, 3), (2, 1), (1, 2, 1, 0)), IMAGE),
    "counting avg_pool": (
        lambda x: nn.avg_pool2d(x, 3, 2, padding=1, ceil_mode=True, count_include_pad=True),
        IMAGE,
    ),
}


def zeroing(shape):
    """What makes one element of a row 0, and two of another."""
    mask = np.zeros(shape)
    mask[0, 0, 1] = mask[1, 2, 0] = mask[1, 2, 4] = 1
    return mask * arrays_for(shape)[0]


@pytest.mark.parametrize("name", CASES)
def test_first_derivatives(name):
    build, *shapes = CASES[name]
    check(loss_of(build, *shapes), arrays_for(*shapes))


@pytest.mark.parametrize(
    "name", ["grouped conv", "overlapping max_pool", "padded avg_pool", "softmax", "prod of zeros"]
)
def test_second_derivatives(name):
    build, *shapes = CASES[name]
    check(derivative_of(loss_of(build, *shapes)), arrays_for(*shapes))


def layers(x, w, v):
    y = nn.max_pool2d(relay.tanh(nn.conv2d(x, w, (2, 1), 1, groups=2)), (1, 3), (1, 2))
    return nn.log_softmax(nn.dense(nn.batch_flatten(nn.avg_pool2d(y, 2)), v))


def test_a_compiled_gradient():
    shapes = (IMAGE, (2, 2, 3, 3), (3, 6))
    check(loss_of(layers, *shapes), arrays_for(*shapes), "graph")


@pytest.mark.sweep
@pytest.mark.parametrize("name", [*CASES, "layers"])
def test_compiled_first_and_second_derivatives(name):
    build, *shapes = CASES.get(name, (layers, IMAGE, (2, 2, 3, 3), (3, 6)))
    loss = loss_of(build, *shapes)
    check(loss, arrays_for(*shapes), "graph")
    check(derivative_of(loss), arrays_for(*shapes), "graph")


@pytest.mark.sweep
@pytest.mark.parametrize("seed", range(200))
def test_random_windows(seed):
    rng = np.random.default_rng(seed)
    kernel, strides, dilation = (rng.integers(1, 4, 2).tolist() for _ in range(3))
    padding = [int(rng.integers(k)) for k in kernel * 2]
    groups, ceil_mode, counts = int(rng.integers(1, 3)), seed % 2, seed % 3 == 0
    shapes = (2, 2, *rng.integers(7, 10, 2).tolist()), (2, 2 // groups, *kernel)
    windows = [
        Window(*w)
        for w in zip(kernel, strides, dilation, padding, padding[2:], [ceil_mode] * 2, strict=False)
    ]

    def build(x, w):
        products = (
            f(x, w, strides, padding, dilation, groups) for f in (nn.conv2d, nn.conv2d_transpose)
        )
        pools = direct(dialect.MaxPoolOp, x, windows), direct(dialect.AvgPoolOp, x, windows, counts)
        return relay.Tuple([*products, *pools])

    check(loss_of(build, *shapes), arrays_for(*shapes), "debug" if seed % 20 else "graph")


def test_float32_ops_and_casts():
    x, data = relay.var("x", shape=(9,), dtype=F64), np.linspace(-3, 3, 9)
    for tanh in (False, True):
        y = direct(dialect.GeluOp, x.astype("float32"), tanh).astype(F64)
        function = relay.Function([x], y)
        ahead, behind = (runner(function)(data + step)[0] for step in (1e-2, -1e-2))
        found = runner(gradient(function))(data)[1]
        np.testing.assert_allclose(found, (ahead - behind) / 2e-2, atol=1e-4)


def test_where_there_is_no_derivative():
    x, data = relay.var("x", shape=(1, 1, 2, 2)), np.array([[[[0, 3], [3, 0]]]], np.float32)
    for y, expected in [
        (nn.relu(x) + relay.abs(x), [0, 2, 2, 0]),
        (relay.max(x), [0, 0.5, 0.5, 0]),
        (relay.maximum(x, 3), [0, 0.5, 0.5, 0]),
        (nn.max_pool2d(x, 2), [0, 1, 0, 0]),
        (relay.power(x, 0) + relay.power(0, x + 1), [0, 0, 0, 0]),
    ]:
        assert runner(gradient(relay.Function([x], y)))(data)[1].ravel().tolist() == expected


def test_the_form_of_the_result():
    pair = relay.var("p", relay.TupleType([relay.TensorType((2,)), relay.TensorType((), "int32")]))
    x, unused = relay.var("x", shape=(2,)), relay.var("unused", shape=(3,))
    function = relay.Function([pair, x, unused], relay.Tuple([pair[0] * x, x, pair[1]]))
    result = gradient(function)
    assert result.params == function.params
    parameters = relay.TupleType(function.checked_type.arg_types)
    assert result.ret_type == relay.TupleType([function.ret_type, parameters])
    inputs = (np.float32([1, 2]), np.int32(7)), np.float32([3, 4]), np.ones(3, np.float32)
    expected = [[3, 8], [3, 4], 7, [3, 4], 0, [2, 3], [0, 0, 0]]
    assert [array.tolist() for array in runner(result)(*inputs)] == expected
    assert runner(gradient(function, wrt=[x]))(*inputs)[3].tolist() == [2, 3]


def branches(x, w):
    inner = relay.If(relay.sum(w) > 0, x * w, relay.exp(x))
    return relay.If(
        relay.sum(x) > 0, relay.Tuple([inner * x, w]), relay.Tuple([relay.sin(x), w * w])
    )


def recursion(x, w):
    repeat, vector = relay.GlobalVar("repeat"), x.checked_type
    f, y, n = (
        relay.var("f", relay.FuncType([vector], vector)),
        relay.var("y", vector),
        relay.var("n", "int32"),
    )
    body = relay.If(n > 0, f(repeat(f, y * y * 0.5, n - 1)) + y, y)
    IRModule({repeat: relay.Function([f, y, n], body)})
    return repeat(relay.Function([y], relay.tanh(y * w)), x, relay.const(3))


def loop(x, w):
    state = [relay.var("i", "int32"), *(relay.var(name, x.checked_type) for name in "ab")]

    def body(i, a, b):
        return [i + 1, relay.tanh(a * w + b), relay.If(i > 1, a * relay.take(x, i), b)]

    return relay.loops.while_loop(lambda i, a, b: i < 4, state, body)(relay.const(0), x, x * w)[1]


@pytest.mark.parametrize("build", [branches, recursion, loop])
def test_control_flow(build):
    loss, (x, w) = loss_of(build, (3,), (3,)), arrays_for((3,), (3,))
    for signs in [(1, 1), (1, -1), (-1, 1)] if build is branches else [(1, 1)]:
        arrays = [
            array * sign * np.sign(array.sum()) for array, sign in zip((x, w), signs, strict=True)
        ]
        check(loss, arrays)
    check(derivative_of(loss), [x, w])


@pytest.mark.parametrize(
    "build", [recursion, *(pytest.param(f, marks=pytest.mark.sweep) for f in (branches, loop))]
)
def test_compiled_control_flow(build):
    check(loss_of(build, (3,), (3,)), arrays_for((3,), (3,)), "vm")


SCAN = """
func.func @main(%x: !relay.tensor<(N)x2xf64>, %h: !relay.tensor<2xf64>) -> !relay.tensor<f64> {
  %last, %all = relay.loop %i < N carry (%s = %h)
      -> !relay.tensor<2xf64>, !relay.tensor<(N)x2xf64> {
    %row = relay.take %x, %i axis 0 : !relay.tensor<2xf64>
    %product = relay.multiply %row, %s : !relay.tensor<2xf64>
    %next = relay.cos %product : !relay.tensor<2xf64>
    relay.yield %next, %product
  }
  %mixed = relay.multiply %all, %last : !relay.tensor<(N)x2xf64>
  %sum = relay.reduce %mixed kind "sum" axes [0, 1] : !relay.tensor<1x1xf64>
  %y = relay.reshape %sum : !relay.tensor<f64>
  func.return %y : !relay.tensor<f64>
}
"""


@pytest.mark.parametrize("length", [0, 3])
def test_a_loop_that_stacks_rows(length):
    check(IRModule.from_text(SCAN)["main"], arrays_for((length, 2), (2,)))


@pytest.mark.parametrize("kind", ["debug", pytest.param("vm", marks=pytest.mark.sweep)])
def test_symbolic_sizes(kind):
    def build(x, w):
        y = nn.max_pool2d(nn.conv2d(x, w, 2, 1), 2)
        return relay.mean(relay.concatenate([y, y * y], 0), 0)

    loss = loss_of(build, ("n", 4, 7, 6), (2, 4, 3, 3))
    check(loss, arrays_for(IMAGE, (2, 4, 3, 3)), kind)
    filters = relay.const(random((2, 4, 3, 3)), F64)
    loss = loss_of(lambda x: build(x, filters), (2, 4, "h", 6))
    for height in (7, 8):
        check(loss, arrays_for((2, 4, height, 6)), kind)


@pytest.mark.parametrize("kind", ["debug", pytest.param("vm", marks=pytest.mark.sweep)])
def test_an_imported_lstm(kind):
    x, w, r = arrays_for((3, 2, 2), (2, 8, 2), (2, 8, 2))
    node = helper.make_node(
        "LSTM", ["x", "w", "r"], ["y"], hidden_size=2, direction="bidirectional"
    )
    main = relay.frontend.from_onnx(make_model([node], {"x": x, "w": w, "r": r}))[0]["main"]
    check(relay.Function(main.params, scalar_of(main.body)), [x, w, r], kind)


def test_chosen_weights_of_an_imported_model():
    model, data = small_network((2, 3, 6, 6)), normal(2, 3, 6, 6)
    mod, params = relay.frontend.from_onnx(model)
    params = {name: array.numpy() for name, array in params.items()}
    names = list(params)
    main = mod["main"]
    loss = relay.Function(main.params, relay.sum(relay.sin(main.body * 3)))
    function = gradient(loss, wrt=names)
    assert [param.name_hint for param in function.params] == ["data", *names]
    _, *gradients = runner(function)(data, *params.values())

    def oracle(name, change):
        changed = type(model).FromString(model.SerializeToString())
        (stored,) = (t for t in changed.graph.initializer if t.name == name)
        stored.raw_data = (params[name] + change).astype(np.float32).tobytes()
        return np.sin(run_onnxruntime(changed, {"data": data})[0].astype(F64) * 3).sum()

    for name, found in zip(names, gradients, strict=True):
        step = 1e-3 * found / np.linalg.norm(found)
        slope = (oracle(name, step) - oracle(name, -step)) / 2e-3
        np.testing.assert_allclose(np.linalg.norm(found), slope, rtol=0.02, err_msg=name)


def test_a_module_gives_a_module_and_params_bind_the_weights_again():
    w, x = normal(3, 2), normal(4, 3)
    model = make_model([helper.make_node("MatMul", ["x", "w"], ["y"])], {"x": x}, {"w": w})
    mod, params = relay.frontend.from_onnx(model)
    executor = relay.create_executor("debug", gradient(mod, wrt=["w", "x"]), params=params)
    value, (of_w, of_x) = executor.evaluate()(x)
    ones = np.ones((4, 2), np.float32)
    assert_match(flat([value, of_w, of_x]), [x @ w, x.T @ ones, ones @ w.T])
    with pytest.raises(IRError, match="no input or weight 'ww'; did you mean 'w'"):
        gradient(mod, wrt=["ww"])


def test_an_op_with_no_gradient_is_named_only_if_it_is_in_the_way():
    nodes = [
        helper.make_node("DequantizeLinear", ["q", "scale"], ["real"], "widen"),
        helper.make_node("Mul", ["real", "x"], ["y"]),
    ]
    inputs = {"q": np.int8([1, 2]), "scale": np.array(0.5, np.float32), "x": normal(2)}
    main = relay.frontend.from_onnx(make_model(nodes, inputs))[0]["main"]
    with pytest.raises(IRError, match=r"node 'widen': relay\.dequantize_linear: has no gradient"):
        gradient(main)
    assert runner(gradient(main, wrt=["x"]))(*inputs.values())[1].tolist() == [0.5, 1]


def test_training_lowers_the_loss(capsys):
    losses, accuracy = train.main(steps=60)
    assert np.mean(losses[-5:]) < losses[0] / 4 and accuracy > 0.9
    assert "accuracy" in capsys.readouterr().out


@pytest.mark.sweep
def test_a_long_chain_needs_no_recursion():
    y = x = relay.var("x", shape=(), dtype=F64)
    for _ in range(20_000):
        y = y + x
    assert runner(gradient(relay.Function([x], y)))(np.float64(2)) == [40_002, 20_001]
