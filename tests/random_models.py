"""Seeded random ONNX models, in any opset, aimed at the kinds of fault that compilers have.

ONNX Runtime evaluates each node as it is made, which gives its shape and weeds out invalid ones.
Numbers start on a coarse grid. While they stay on it, no rounding can have happened, so ties are
common, and operators that jump (TopK, Cast, NonZero) must give the same answer everywhere.
"""

import contextlib
import random
from typing import NamedTuple

import numpy as np
import onnx
from onnx import TensorProto, helper
from onnxruntime.capi import onnxruntime_pybind11_state as ort

from stepwell.frontend.onnx.graph import names_read_by
from tests.harness import ints, make_model, run_onnxruntime

OPSETS = [7, 9, 10, 11, 11, 12, 13, 13, 16, 17, 18, 18, 19, 21, 22]
_REFUSALS = (
    ort.Fail,
    ort.InvalidArgument,
    ort.InvalidGraph,
    ort.NotImplemented,
    ort.RuntimeException,
)
MAKERS = []


class UnsuitableError(Exception):
    """The maker cannot use this tensor or this opset."""


def need(condition):
    if not condition:
        raise UnsuitableError


class Value(NamedTuple):
    name: str
    array: np.ndarray
    exact: bool = True
    fixed: bool = True
    """Whether the compiler can know its shape."""


def makes(*kinds, weight=1, any_shape=False, empty=True):
    """Register a maker of a float32 tensor from another, and the kinds of fault that it seeks."""

    def register(maker):
        MAKERS.extend([(maker, kinds, any_shape, empty)] * weight)
        return maker

    return register


class RandomModel:
    def __init__(self, seed):
        self.rng, self.numbers = random.Random(seed), np.random.default_rng(seed)
        while True:
            self.make()
            # Before opset 22, ONNX Runtime's pools may not have the shapes that it infers for them.
            with contextlib.suppress(*_REFUSALS):
                self.expected = run_onnxruntime(self.model, self.inputs)
                return

    def make(self):
        rng = self.rng
        self.opset = rng.choice(OPSETS)
        self.nodes, self.inputs, self.constants, self.arrays = [], {}, {}, {}
        self.kinds, self.outputs, self.spoilers = set(), [], []
        """A spoiler is a node, and inputs with which the run must fail there."""
        shape = [rng.randint(1, 6) for _ in range(rng.choice([0, 1, 1, 2, 2, 3, 3, 4]))]
        if rng.random() < 0.35:
            shape = [rng.randint(1, 2), rng.choice([1, 3, 8, 20]), *self.sample(range(2, 9), 2)]
        elif shape and rng.random() < 0.15:
            shape[rng.randrange(len(shape))] = 0
        values = [self.input(self.grid(shape))]
        for _ in range(rng.randint(1, 4)):
            values.append(self.extend(values[-1] if rng.random() < 0.85 else rng.choice(values)))
        self.outputs += [values[-1], *rng.choices(values, k=rng.choice([0, 0, 1]))]
        names = list(dict.fromkeys(value.name for value in self.outputs))
        if values[0].name in names:
            self.kinds.add("aliasing")
        if any(value.array.size == 0 for value in self.outputs):
            self.kinds.add("empty")
        self.model = make_model(self.nodes, self.inputs, self.constants, names, self.opset)

    def extend(self, x):
        while True:
            maker, kinds, any_shape, empty = self.rng.choice(MAKERS)
            with contextlib.suppress(UnsuitableError), self.attempt():
                need((x.fixed or any_shape) and (x.array.size or empty))
                y = maker(self, x)
                need(y.array.size < 8000 and y.array.ndim < 6 and (np.abs(y.array) < 1e4).all())
                self.kinds.update(kinds)
                return y

    @contextlib.contextmanager
    def attempt(self):
        parts = ("nodes", "inputs", "constants", "outputs", "spoilers")
        before = {part: getattr(self, part).copy() for part in parts}
        try:
            yield
        except UnsuitableError:
            vars(self).update(before)
            raise

    def sample(self, options, count):
        return self.rng.choices(options, k=count)

    def flag(self):
        return self.rng.randrange(2)

    def axis(self, x):
        """Negative ones came with opset 11."""
        need(rank := x.array.ndim)
        return self.rng.randrange(-rank if self.opset >= 11 else 0, rank)

    def grid(self, shape, step=0.5):
        return np.asarray(self.numbers.integers(-5, 6, shape) * step, np.float32)

    def value(self, array, exact=True, fixed=True):
        self.arrays[name := f"v{len(self.arrays)}"] = array = np.asarray(array)
        return Value(name, array, exact, fixed)

    def input(self, array):
        value = self.value(array)
        self.inputs[value.name] = value.array
        return value

    def constant(self, array):
        value = self.value(array)
        self.constants[value.name] = value.array
        return value

    def operand(self, array, chance=0.35):
        return self.input(array) if self.rng.random() < chance else self.constant(array)

    def indices(self, size, shape, repeats=True):
        """Along axis 0 they are distinct unless `repeats`."""
        need(size and (repeats or shape[0] <= size))
        if repeats:
            chosen = self.numbers.integers(0, size, shape)
        else:
            chosen = self.numbers.random((size, *shape[1:])).argsort(0)[: shape[0]]
        return np.asarray(chosen - size * self.numbers.integers(0, 1 + (self.opset >= 11), shape))

    def spoil(self, y, indices, size):
        """Keep `y`, so that each of the indices is read."""
        if indices.name in self.inputs and indices.array.size and y.array.size:
            bad = indices.array.copy()
            bad.flat[self.rng.randrange(bad.size)] = self.rng.choice([size, -size - 1, 2**40])
            self.spoilers.append((self.nodes[-1].name, {indices.name: bad}))
            self.outputs.append(y)
        return y

    def nodes_of(self, count, op_type, *operands, exact=True, fixed=True, **settings):
        """A setting is an attribute, an input or left out, as the opset has it."""
        need(onnx.defs.has(op_type, self.opset))
        schema, operands, attributes = onnx.defs.get_schema(op_type, self.opset), [*operands], {}
        formals = [formal.name.lower() for formal in schema.inputs]
        for key, setting in settings.items():
            if key in schema.attributes:
                attributes[key] = setting
            elif key in formals:
                operands += [None] * (formals.index(key) + 1 - len(operands))
                dtype = np.float32 if np.asarray(setting).dtype == float else None
                operands[formals.index(key)] = self.constant(np.asarray(setting, dtype))
        names, label = [x.name if x else "" for x in operands], f"node{len(self.arrays)}"
        node = helper.make_node(
            op_type, names, [f"y{k}" for k in range(count)], label, **attributes
        )
        read = {name: self.arrays[name] for name in names_read_by(node)}
        try:
            arrays = run_onnxruntime(make_model([node], read, {}, node.output, self.opset), read)
        except _REFUSALS:
            raise UnsuitableError from None
        exact &= all(x.exact for x in operands if x)
        fixed &= all(x.fixed for x in operands if x)
        values = [self.value(a, exact and _is_on_grid(a), fixed) for a in arrays]
        node.output[:] = [value.name for value in values]
        self.nodes.append(node)
        return values

    def node(self, op_type, *operands, **settings):
        return self.nodes_of(1, op_type, *operands, **settings)[0]

    def real(self, x):
        return self.node("Cast", x, to=TensorProto.FLOAT)

    def subgraph(self, arguments, body):
        """`body()` gives the results. Its weights and inputs are those of the outer graph."""
        outer, self.nodes = self.nodes, []
        results = [self.node("Identity", y) for y in body()]
        nodes, self.nodes = self.nodes, outer
        inputs, outputs = ([_declared(x) for x in values] for values in (arguments, results))
        return helper.make_graph(nodes, "body", inputs, outputs)


def _is_on_grid(array):
    with np.errstate(all="ignore"):
        return array.dtype.kind != "f" or bool(((array * 16 % 1 == 0) & (abs(array) < 256)).all())


def _declared(x):
    element = helper.np_dtype_to_tensor_dtype(x.array.dtype)
    return helper.make_tensor_value_info(x.name, element, [None] * x.array.ndim)


@makes("attributes", weight=2, any_shape=True)
def activation(g, x):
    if g.flag():
        return g.node(g.rng.choice(["Relu", "Neg", "Abs"]), x)
    op_type = g.rng.choice(["LeakyRelu", "Elu", "HardSigmoid", "Tanh", "Sigmoid", "Clip"])
    return g.node(op_type, x, alpha=g.rng.choice([-0.5, 0.3]), min=-1.0, max=1.5, exact=False)


@makes("operands", weight=3, any_shape=True)
def binary(g, x):
    shape = [size if x.fixed and g.flag() else 1 for size in x.array.shape]
    pair = [x, g.operand(g.grid(shape[g.rng.randint(0, len(shape)) :]))]
    return g.node(g.rng.choice(["Add", "Sub", "Mul", "Max", "Min"]), *g.rng.sample(pair, 2))


@makes("attributes", empty=False)
def softmax(g, x):
    return g.node(g.rng.choice(["Softmax", "LogSoftmax"]), x, axis=g.axis(x), exact=False)


@makes("attributes", "operands", weight=2, any_shape=True)
def reduce(g, x):
    # ONNX Runtime mistakes a negative axis of an empty tensor, whose mean is undefined anyway.
    kinds = ["Sum", "L1", "SumSquare"] + ["Max", "Min", "Mean", "LogSumExp"] * bool(x.array.size)
    axes = sorted({g.axis(x) % x.array.ndim for _ in range(2)})
    kind = g.rng.choice(kinds)
    exact = kind not in ("Mean", "LogSumExp")
    return g.node(f"Reduce{kind}", x, axes=axes, keepdims=g.flag(), exact=exact)


@makes("operands", empty=False)
def matmul(g, x):
    need(x.array.ndim)
    shape = [x.array.shape[-1], *g.rng.choice([[], [3], [17]])]
    return g.node("MatMul", x, g.operand(g.grid(shape, 0.25)))


def _window(g, x):
    need(3 <= x.array.ndim <= 4)
    kernel = [g.rng.randint(1, min(size, 3)) for size in x.array.shape[2:]]
    pads = [g.rng.randrange(size) for size in kernel * 2]
    return {"kernel_shape": kernel, "pads": pads, "strides": g.sample([1, 1, 2, 3], len(kernel))}


@makes("layouts", "windows", weight=4, empty=False)
def conv(g, x):
    window, channels = _window(g, x), x.array.shape[1]
    group = g.rng.choice([1, 1, channels])
    shape = [channels if group > 1 else g.rng.choice([3, 8, 20]), channels // group]
    weight = g.operand(g.grid(shape + window["kernel_shape"], 0.125))
    return g.node(
        "Conv", x, weight, g.operand(g.grid(shape[:1])), group=group, exact=False, **window
    )


@makes("windows", weight=2, empty=False)
def pool(g, x):
    window = _window(g, x) | {"ceil_mode": g.flag(), "count_include_pad": g.flag()}
    op_type = g.rng.choice(["MaxPool", "AveragePool"])
    return g.node(op_type, x, exact=op_type == "MaxPool", **window)


@makes("rewrites", weight=2, empty=False)
def pad_before_window(g, x):
    need(x.array.ndim == 4)
    pads, fill = [0, 0, g.flag(), g.flag(), 0, 0, g.flag(), 1], g.rng.choice([0.0, 0.0, -1.0])
    return g.rng.choice([pool, conv])(
        g, g.node("Pad", x, pads=pads, value=fill, constant_value=fill)
    )


@makes("rewrites", weight=2, empty=False)
def signed_scale_beside_relu(g, x):
    y = conv(g, x)
    for step in g.rng.sample([lambda y: g.node("Relu", y), lambda y: _scale_channels(g, y)], 2):
        y = step(y)
    return y


def _scale_channels(g, x):
    channels = x.array.shape[1]
    if g.flag():
        return g.node("Mul", x, g.constant(g.grid([channels] + [1] * (x.array.ndim - 2))))
    statistics = [g.grid([channels]) for _ in range(3)] + [abs(g.grid([channels])) + 1]
    return g.node("BatchNormalization", x, *map(g.constant, statistics), exact=False)


@makes("windows", empty=False)
def resize(g, x):
    need(x.array.ndim == 4 and g.opset >= 13)
    scales = [1.0, 1.0, *g.sample([0.5, 1.0, 2.0, 4.0], 2)]
    need(min(np.multiply(x.array.shape, scales)[2:]) >= 2)
    mode = g.rng.choice(["nearest", "linear"])
    settings = {
        "nearest_mode": g.rng.choice(["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"]),
        "coordinate_transformation_mode": g.rng.choice(["half_pixel", "asymmetric"]),
    }
    return g.node("Resize", x, scales=scales, mode=mode, exact=mode == "nearest", **settings)


@makes("windows", "algebra", weight=2)
def slice_(g, x):
    start, end = g.rng.choice([-9, -2, 0, 0, 1, 2]), g.rng.choice([-1, 2, 3, 9, 9])
    step = g.rng.choice([1, 1, 2, -1, -2]) if g.opset >= 10 else 1
    start, end = (start, end) if step > 0 else (end, start)
    return g.node("Slice", x, starts=[start], ends=[end], axes=[g.axis(x)], steps=[step])


@makes("windows", empty=False)
def pad(g, x):
    need(x.array.ndim)
    pads = [g.rng.randrange(min(size, 3)) for size in x.array.shape * 2]
    return g.node("Pad", x, pads=pads, mode=g.rng.choice(["constant", "edge", "reflect"]))


@makes("algebra", "aliasing", weight=2, empty=False)
def reshape(g, x):
    need(x.array.ndim)
    shape = g.rng.sample(x.array.shape, x.array.ndim)
    return g.node("Reshape", x, shape=[-1, *shape[g.rng.randint(1, 2) :]])


@makes("algebra", weight=2, any_shape=True)
def transpose(g, x):
    need(rank := x.array.ndim)
    return g.node("Transpose", x, perm=g.rng.sample(range(rank), rank))


@makes("aliasing", any_shape=True)
def concat(g, x):
    return g.node("Concat", *g.sample([x, g.node("Neg", x)], g.rng.randint(1, 3)), axis=g.axis(x))


@makes("rounding", weight=2, any_shape=True)
def round_(g, x):
    need(x.exact)
    if g.flag():
        return g.node(g.rng.choice(["Round", "Floor", "Ceil"]), x)
    return g.real(g.node("Cast", x, to=g.rng.choice([TensorProto.INT32, TensorProto.BOOL])))


@makes("rounding", weight=2)
def quantise(g, x):
    need(x.exact)
    scale = g.constant(np.float32(g.rng.choice([1, 2, 1 / 64])))
    zero = g.constant(g.rng.choice([np.uint8(3), np.uint8(128), np.int8(-1)]))
    return g.node("DequantizeLinear", g.node("QuantizeLinear", x, scale, zero), scale, zero)


@makes("indices", "operands", weight=2)
def gather(g, x):
    size = x.array.shape[axis := g.axis(x)]
    indices = g.operand(g.indices(size, g.rng.choice([(), (3,), (2, 2), (0,)])), 0.6)
    return g.spoil(g.node("Gather", x, indices, axis=axis), indices, size)


@makes("indices", "scatter", weight=2, empty=False)
def scatter_elements(g, x):
    size = x.array.shape[axis := g.axis(x)]
    reduction = g.rng.choice(["none", "add", "mul", "max", "min"]) if g.opset >= 18 else "none"
    shape = [g.rng.randint(1, extent) for extent in np.swapaxes(x.array, 0, axis).shape]
    indices = g.operand(
        np.swapaxes(g.indices(size, shape, reduction != "none"), 0, axis).copy(), 0.6
    )
    operands = x, indices, g.operand(g.grid(indices.array.shape))
    op_type = "ScatterElements" if g.opset >= 11 else "Scatter"
    return g.spoil(g.node(op_type, *operands, axis=axis, reduction=reduction), indices, size)


@makes("indices", "scatter", empty=False)
def scatter_nd(g, x):
    need(x.array.ndim)
    reduction = g.rng.choice(["none", "add", "mul"]) if g.opset >= 16 else "none"
    size, *rest = x.array.shape
    indices = g.operand(g.indices(size, (count := g.rng.randint(1, 3), 1), reduction != "none"))
    operands = x, indices, g.operand(g.grid([count, *rest]))
    return g.spoil(g.node("ScatterND", *operands, reduction=reduction), indices, size)


@makes("scan", weight=2, any_shape=True)
def cumulative_sum(g, x):
    return g.node("CumSum", x, axis=g.axis(x), exclusive=g.flag(), reverse=g.flag())


@makes("scan", empty=False)
def reverse_sequence(g, x):
    need(x.array.ndim >= 2)
    batch = g.flag()
    lengths = g.numbers.integers(1, x.array.shape[1 - batch] + 1, x.array.shape[batch])
    return g.node("ReverseSequence", x, g.operand(lengths), batch_axis=batch, time_axis=1 - batch)


@makes("sort", empty=False)
def top_k(g, x):
    need(x.exact)
    axis = g.axis(x)
    k = g.rng.randint(1, x.array.shape[axis])
    if g.opset >= 10 and g.flag():
        values, order = g.nodes_of(2, "TopK", x, g.input(ints(k)), axis=axis, fixed=False)
    else:
        k = [k] if g.opset >= 10 else k
        values, order = g.nodes_of(2, "TopK", x, k=k, axis=axis, largest=g.flag())
    g.outputs.append(order)
    return values


@makes("sort", "attributes", empty=False)
def winner(g, x):
    need(x.exact)
    if g.rng.random() < 0.3:
        return g.node("Hardmax", x, axis=g.axis(x))
    op_type = g.rng.choice(["ArgMax", "ArgMin"])
    y = g.node(op_type, x, axis=g.axis(x), keepdims=g.flag(), select_last_index=g.flag())
    if g.opset < 11 or g.flag():
        return g.real(y)
    return g.node("OneHot", y, g.constant(ints(4)), g.operand(g.grid([2])), axis=g.axis(x))


@makes("sizes from data", weight=2, any_shape=True)
def select(g, x):
    need(x.exact and x.array.ndim)
    mask = g.node("Greater", x, g.operand(np.float32(g.rng.choice([0, 1, 300]))))
    if g.flag():
        return g.node("Compress", x, g.node("Reshape", mask, shape=[-1]), fixed=False)
    points = g.node("Transpose", g.node("NonZero", mask, fixed=False))
    return g.node("GatherND", x, points) if g.opset >= 11 and x.array.size else g.real(points)


@makes("sizes from data", "sort", empty=False)
def unique(g, x):
    need(x.exact and x.array.ndim)
    along = {"axis": g.axis(x)} if g.flag() else {}
    y, *others = g.nodes_of(4, "Unique", x, sorted=g.flag(), fixed=False, **along)
    g.outputs.append(g.rng.choice(others))
    return y


@makes("sizes from data", "sort", empty=False)
def suppress(g, x):
    need(x.exact and x.array.ndim >= 2)
    x = g.node("Reshape", x, shape=[0, x.array.shape[1] if x.array.ndim > 2 else 1, -1])
    boxes = g.operand(g.grid([x.array.shape[0], x.array.shape[2], 4]))
    settings = ints(g.rng.randint(0, 4)), np.float32([g.rng.choice([0, 0.25])]), g.grid([1])
    operands = boxes, x, *map(g.operand, settings[: g.rng.randint(1, 3)])
    return g.real(g.node("NonMaxSuppression", *operands, center_point_box=g.flag(), fixed=False))


def _smooth_step(g, x):
    """It keeps the shape, and makes no jump, so it suits a body that sees other values too."""
    y = g.rng.choice([activation, binary, binary, cumulative_sum])(g, x)
    need(y.array.shape == x.array.shape)
    return y


@makes("control", weight=2, any_shape=True)
def branch(g, x):
    grows = g.opset >= 11 and g.rng.random() < 0.3
    makers = {"then_branch": _smooth_step, "else_branch": concat if grows else _smooth_step}
    bodies = {key: g.subgraph([], lambda m=maker: [m(g, x)]) for key, maker in makers.items()}
    condition = g.operand(np.array(bool(g.flag())))
    return g.node("If", condition, exact=False, fixed=x.fixed and not grows, **bodies)


@makes("control", weight=2, any_shape=True)
def loop(g, x):
    counter, going = g.value(np.int64(0)), g.value(True)
    carried, stacks = g.value(x.array, False, x.fixed), x.fixed and x.array.size and g.flag()
    stops = g.opset >= 9 and g.flag()

    def body():
        y = g.node("Add", _smooth_step(g, carried), g.real(counter))
        more = g.node("Less", counter, g.operand(np.int64(1))) if stops else going
        return [more, y, *[g.node("Sub", y, x)] * stacks]

    graph = g.subgraph([counter, going, carried], body)
    operands = g.operand(np.int64(g.rng.randint(stacks, 3))), g.constant(True), x
    y, *rows = g.nodes_of(1 + stacks, "Loop", *operands, body=graph, exact=False)
    g.outputs += rows
    return y
