"""Models imported with symbolic sizes, against ONNX Runtime at many sizes."""

import itertools
import re

import numpy as np
import onnx
import pytest

from benchmarks import decoder
from stepwell import reference
from stepwell._building import build
from stepwell.dialects import relay
from stepwell.dialects.module import entry_of
from stepwell.dialects.text import print_module
from stepwell.dialects.verify import verify_module
from stepwell.frontend.onnx import OnnxWeights, import_model
from stepwell.lowering.pipelines import Options
from stepwell.runtime.executable import Instance
from stepwell.support.errors import InputError, ModelError, RunError
from stepwell.tools import cli
from tests import test_onnx_operators
from tests.harness import assert_match, ints, normal, parsed, run_onnxruntime, single_op
from tests.transformers import Graph, bert, kernel_ops

END = np.iinfo(np.int64).max


def imported(model, shapes={}):
    module = import_model(model, weights := OnnxWeights(model, None), shapes, dynamic=True)
    verify_module(module)
    return module, weights


def compiled(model):
    """A function from inputs to outputs, whose runs share one instance."""
    executable = build(*imported(model), Options("llvm")).load()
    instance = Instance(executable)

    def run(inputs):
        for position, array in enumerate(inputs.values()):
            instance.set_input(position, array)
        instance.run()
        return [instance.output(position).copy() for position in range(len(executable.outputs))]

    return run


def size(g, axis, x="x"):
    return g.Gather(g.Shape(x), np.int64(axis))


def listed(g, *sizes):
    parts = (ints(s) if isinstance(s, int) else g.Unsqueeze(s, ints(0)) for s in sizes)
    return g.Concat(*parts, axis=0)


def positives(g):
    """A count that depends on data."""
    return g.ReduceSum(g.Cast(g.Greater(g.Reshape("x", ints(-1)), 1), to=7), keepdims=0)


def expanded_as_in_pytorch(g):
    asked = listed(g, size(g, 0), -1, size(g, 1))
    ones = g.ConstantOfShape(g.Shape(asked), value=onnx.numpy_helper.from_array(ints(1)))
    return g.Expand(normal(1, 3, 1), g.Where(g.Equal(asked, g.Mul(ones, ints(-1))), ones, asked))


def filled(g):
    """Never empty, which would crash ONNX Runtime's Einsum, or leave a mean undefined."""
    return g.Pad("x", ints(1, 1, 0, 0, 0, 0))


def indices(g, count):
    return g.Mod(g.Cast(g.Mul("x", 9), to=7), count)


# Each has an input `x` of [N, M, 6], and must be right at any N and M that ONNX Runtime takes.
CASES = {
    "reshape": lambda g: g.Reshape("x", ints(0, 0, 2, 3)),
    "remainder": lambda g: g.Reshape("x", ints(-1, 3)),
    "uneven": lambda g: g.Reshape("x", ints(4, -1)),
    "swapped": lambda g: g.Reshape("x", listed(g, 6, size(g, 1), size(g, 0)), allowzero=1),
    "flatten": lambda g: g.Flatten(g.Unsqueeze("x", ints(1)), axis=3),
    "expand": expanded_as_in_pytorch,
    "tile": lambda g: g.Tile("x", listed(g, 2, size(g, 0), 1)),
    "head": lambda g: g.Slice("x", ints(1), ints(3), ints(1)),
    "tail": lambda g: g.Slice("x", ints(-2, 1), ints(END, -1), ints(0, 1), ints(1, 2)),
    "backwards": lambda g: g.Slice("x", ints(-1, 2), ints(-END, 0), ints(0, 1), ints(-2, -1)),
    "of either sign": lambda g: g.Slice(
        "x", listed(g, g.Sub(size(g, 0), size(g, 1))), listed(g, g.Neg(size(g, 0))), ints(2)
    ),
    "pad": lambda g: g.Pad("x", listed(g, 0, 1, g.Sub(size(g, 0), size(g, 1)), 1, size(g, 0), 0)),
    "edge": lambda g: g.Pad("x", ints(0, 2, 0, 0, 1, 0), mode="edge"),
    "range": lambda g: g.Range(size(g, 1), g.Neg(size(g, 0)), np.int64(-2)),
    "float range": lambda g: g.Range(0, g.Cast(size(g, 1), to=1), 0.75),
    "quotient": lambda g: g.Div(g.Sub(g.Shape("x"), ints(4)), ints(3)),
    "comparison": lambda g: g.Where(g.Less(size(g, 0), size(g, 1)), g.Size("x"), g.Shape("x")),
    "product": lambda g: g.ConstantOfShape(g.ReduceProd(g.Shape("x"))),
    "last": lambda g: g.Gather("x", np.int64(-1), axis=1),
    "gather": lambda g: g.Gather(g.Transpose("x", perm=[1, 0, 2]), indices(g, size(g, 1))),
    "elements": lambda g: g.GatherElements("x", indices(g, ints(6)), axis=2),
    "points": lambda g: g.GatherND(
        "x", g.Slice(indices(g, ints(6)), ints(0), ints(1), ints(2)), batch_dims=2
    ),
    "triangle": lambda g: g.Trilu(g.Transpose("x", perm=[2, 0, 1]), upper=0),
    "einsum": lambda g: g.Einsum(filled(g), filled(g), equation="nmk,pmk->np"),
    "matmul": lambda g: g.MatMul(g.Transpose("x", perm=[0, 2, 1]), "x"),
    "dense": lambda g: g.Relu(g.MatMul("x", g.weight(6, 20))),
    "dense in parts": lambda g: g.MatMul(g.Reshape(filled(g), ints(0, 0, 3, 2)), g.weight(2, 9)),
    "attention": lambda g: g.MatMul(
        g.Softmax(
            g.MatMul(
                filled(g), g.Transpose(keys := g.Pad("x", ints(1, 0, 0, 0, 0, 0)), perm=[0, 2, 1])
            )
        ),
        keys,
    ),
    "softmax": lambda g: g.Softmax(g.Transpose("x", perm=[0, 2, 1])),
    "mean": lambda g: g.ReduceMean(filled(g), axes=[1]),
    "concat": lambda g: g.Concat("x", g.Slice("x", ints(1), ints(END), ints(1)), axis=1),
    "counted": lambda g: g.Slice(
        g.Reshape("x", ints(-1)), listed(g, g.Neg(positives(g))), ints(END)
    ),
    "counted range": lambda g: g.Range(np.int64(2), positives(g), np.int64(3)),
    "counted shape": lambda g: g.Reshape("x", listed(g, g.Min(positives(g), np.int64(1)), -1)),
}
SIZES = [*itertools.product((0, 1, 2, 5), repeat=2), (14, 19)]


def graph():
    return Graph(x=["N", "M", 6])


def interpreted(model):
    module, weights = imported(model)
    module = parsed(print_module(module))
    return lambda inputs: reference.run_module(module, list(inputs.values()), weights)


@pytest.mark.parametrize("engine", [interpreted, pytest.param(compiled, marks=pytest.mark.sweep)])
@pytest.mark.parametrize("case", CASES)
def test_shape_arithmetic_at_every_size(case, engine):
    run, agreed = engine(model := (g := graph()).model(CASES[case](g))), 0
    for sizes in SIZES:
        try:
            expected = run_onnxruntime(model, inputs := {"x": normal(*sizes, 6)})
        except Exception:  # ONNX Runtime's errors have no common base
            continue
        assert_match(run(inputs), expected, note=str(sizes))
        agreed += 1
    assert agreed >= 5


def test_a_loop_stacks_the_rows_that_its_counter_slices():
    model = onnx.parser.parse_model(
        """<ir_version: 9, opset_import: ["": 19]>
        rows (float[N, M] x) => (float[N, 1, M] y) <int64[1] one = {1}, bool yes = {1}> {
          rows = Shape <end = 1> (x)
          count = Squeeze (rows)
          y = Loop (count, yes) <body = body (int64 i, bool go) => (bool on, float[1, M] row) {
            on = Identity (go)
            start = Reshape (i, one)
            end = Add (start, one)
            row = Slice (x, start, end)
          }>
        }"""
    )
    run = compiled(model)
    for inputs in ({"x": normal(1, 3)}, {"x": normal(4, 2)}):
        assert_match(run(inputs), run_onnxruntime(model, inputs))


def test_sizes_that_must_agree_are_checked_by_each_run():
    g = Graph(a=["N", 2], b=["M", 2], c=["K"], d=["L"], e=["P"], ids=ints(0))
    positions = g.Slice(normal(4, 2), ints(0), listed(g, size(g, 0, "a")))
    outputs = [g.Add("a", positions), g.Mul("a", "b"), g.Reshape("c", ints(-1, 2))]
    outputs += [g.Squeeze("d", ints(0)), g.Gather("e", "ids"), g.Gather("c", ints(-2))]
    run = compiled(model := g.model(*outputs))

    def inputs(n=3, m=3, k=4, length=1, p=1):
        arrays = normal(n, 2), normal(m, 2, seed=1), normal(k), normal(length), normal(p), ints(0)
        return dict(zip(g.inputs, arrays, strict=True))

    faults = [{"n": 5, "m": 5}, {"m": 2}, {"k": 3}, {"length": 0}, {"p": 0}, {"k": 0}]
    for node, fault in zip(outputs, faults, strict=True):
        with pytest.raises(RunError, match=f"node '{node}'"):
            run(inputs(**fault))
    for good in (inputs(), inputs(n=0, m=0), inputs(n=4, m=4, k=2)):
        assert_match(run(good), run_onnxruntime(model, good))


@pytest.mark.parametrize(
    ("case", "sizes", "message"),
    [
        (lambda g: g.Squeeze("x"), (1, 2), "only if N is not 1"),
        (lambda g: g.Reshape("x", listed(g, size(g, 1), -1)), (2, 0), "M must be positive"),
        (lambda g: g.ConstantOfShape(g.Sub(g.Shape("x"), ints(2))), (1, 2), "negative size"),
        (lambda g: g.Expand("x", listed(g, size(g, 1), 1, 1)), (2, 3), "cannot expand"),
        (lambda g: g.Pad("x", ints(-3, 0, 0, 0, 0, 0)), (2, 2), "remove more than all"),
        (lambda g: g.Split("x", listed(g, size(g, 1))), (2, 3), "cannot split N elements"),
        (lambda g: g.MatMul(g.Flatten("x"), normal(12, 2)), (2, 3), "must have the size 12"),
        (
            lambda g: g.MaxPool(g.Transpose("x", perm=[0, 2, 1]), kernel_shape=[4]),
            (2, 2),
            "window does not fit",
        ),
    ],
)
def test_a_size_that_does_not_fit_fails_the_run(case, sizes, message):
    module, weights = imported((g := graph()).model(node := case(g)))
    with pytest.raises(RunError, match=f"node '{node}'.*{re.escape(message)}"):
        reference.run_module(module, [normal(*sizes, 6)], weights)


def test_dimension_names_become_distinct_symbols():
    g = Graph(a=["lane", "past + 1", "past_1", None], b=["min", None, "2x", "past + 1"], c=["B", 2])
    model = g.model(g.Shape("a"), g.Shape("b"), g.Shape("c"))
    module, _ = imported(model, {"c": [7, 2]})
    shapes = [
        str(list(relay.tensor_type(x).shape)) for x in entry_of(parsed(print_module(module))).args
    ]
    assert shapes == ["[lane_1, past_1, past_1_1, a_3]", "[min_1, b_1, n2x, past_1]", "[7, 2]"]
    with pytest.raises(InputError, match="'a' has no fixed shape"):
        imported(Graph(a=None).model("a"))


def with_symbols(model, *names):
    for info in model.graph.input:
        for dimension, name in zip(info.type.tensor_type.shape.dim, names, strict=False):
            dimension.dim_param = name
    return model


def encoder():
    model, _ = bert(2, 5, heads=2, head=12, opset=14)
    (target,) = (
        t
        for t in model.graph.initializer
        if list(onnx.numpy_helper.to_array(t).flat) == [2, 1, 1, 5]
    )
    target.CopyFrom(onnx.numpy_helper.from_array(ints(0, 1, 1, -1), target.name))
    return model


def test_an_encoder_keeps_its_kernels():
    dynamic, _ = imported(with_symbols(encoder(), "batch", "length"))
    assert kernel_ops(dynamic) == kernel_ops(imported(encoder())[0])


@pytest.mark.sweep
def test_an_encoder_serves_any_size():
    run = compiled(model := with_symbols(encoder(), "batch", "length"))
    for batch, length in [(1, 1), (3, 7), (1, 16), (2, 37)]:
        _, inputs = bert(batch, length, heads=2, head=12, opset=14)
        assert_match(run(inputs), run_onnxruntime(model, inputs))


def small_gpt2(width=16, positions=24):
    shapes = {"wte.weight": (50, width), "wpe.weight": (positions, width)}
    for name in ("h.0.ln_1", "h.0.ln_2", "ln_f"):
        shapes |= {f"{name}.weight": (width,), f"{name}.bias": (width,)}
    for name, inputs, outputs in [
        ("attn.c_attn", 1, 3),
        ("attn.c_proj", 1, 1),
        ("mlp.c_fc", 1, 2),
        ("mlp.c_proj", 2, 1),
    ]:
        shapes[f"h.0.{name}.weight"] = inputs * width, outputs * width
        shapes[f"h.0.{name}.bias"] = (outputs * width,)
    weights = {name: normal(*shape, seed=k) / 2 for k, (name, shape) in enumerate(shapes.items())}
    return decoder.gpt2(weights, heads=2)


def test_a_decoder_generates_with_a_growing_cache():
    run = compiled(model := small_gpt2())
    assert any({"batch_matmul", "attend"} <= ops for ops in kernel_ops(imported(model)[0]))

    def checked(inputs):
        assert_match(outputs := run(inputs), run_onnxruntime(model, inputs), 1e-4)
        return outputs

    prompt = np.random.default_rng(0).integers(0, 50, (2, 18))
    assert decoder.generate(model, checked, prompt, 7).shape == (2, 25)
    with pytest.raises(RunError, match="node"):  # beyond its 24 positions
        decoder.generate(model, run, prompt, 8)


def convolutions(*image):
    g = Graph(x=["N", 3, *image])
    x = g.Relu(g.Conv("x", g.weight(32, 3, 3, 3), g.weight(32), pads=[1] * 4))
    x = g.MaxPool(
        g.Conv(x, g.weight(32, 32, 3, 3), pads=[1] * 4), kernel_shape=[2, 2], strides=[2, 2]
    )
    x = g.Conv(g.Conv(x, g.weight(32, 1, 3, 3), group=32), g.weight(8, 32, 1, 1))
    x = g.ConvTranspose(x, g.weight(8, 4, 2, 2), strides=[2, 2])
    return g.model(x, g.Flatten(g.GlobalAveragePool(x)))


def test_convolutions_stay_packed():
    fixed, open_ = (
        set().union(*kernel_ops(imported(convolutions(*image))[0], "llvm -mcpu=haswell"))
        for image in [(12, 12), ("H", "W")]
    )
    assert {"packed_conv", "depthwise_conv"} <= fixed & open_ and "conv" not in fixed | open_
    assert "winograd_conv" in fixed and "conv_transpose" not in fixed


@pytest.mark.sweep
@pytest.mark.parametrize("image", [(12, 12), ("H", "W")])
def test_convolutions_serve_any_batch(image):
    run = compiled(model := convolutions(*image))
    for batch, other in [(1, (6, 7)), (3, (23, 18))]:
        inputs = {"x": normal(batch, 3, *(other if "H" in image else image))}
        assert_match(run(inputs), run_onnxruntime(model, inputs), 1e-4)


@pytest.mark.sweep
def test_integer_products_serve_any_size():
    g, random = Graph(x=["N", 8, "H", "W"]), np.random.default_rng(0)
    x, zero = g.QuantizeLinear("x", 0.05, np.array(120, np.uint8)), np.array(120, np.uint8)
    filters, matrix = (random.integers(0, 60, s, np.uint8) for s in [(20, 8, 3, 3), (8, 40)])
    rows = g.Reshape(g.Transpose(x, perm=[0, 2, 3, 1]), ints(0, -1, 8))
    outputs = g.ConvInteger(x, filters, zero, pads=[1] * 4), g.MatMulInteger(rows, matrix, zero)
    run = compiled(model := g.model(*outputs))
    assert {"dot_conv", "dot_matmul"} <= set().union(*kernel_ops(imported(model)[0]))
    for batch, *image in [(1, 1, 1), (3, 9, 14)]:
        inputs = {"x": normal(batch, 8, *image)}
        assert_match(run(inputs), run_onnxruntime(model, inputs))


def test_the_command_writes_one_archive_for_any_size(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save((g := graph()).model(g.Flatten("x")), "m.onnx")
    assert cli.main(["compile", "--dynamic", "-o", "m.tar", "m.onnx"]) == 0
    for sizes in [(1, 2), (3, 5)]:
        np.savez("in.npz", x=(x := normal(*sizes, 6)))
        assert cli.main(["run", "--inputs", "in.npz", "--output", "out.npz", "m.tar"]) == 0
        (actual,) = np.load("out.npz").values()
        np.testing.assert_array_equal(actual, x.reshape(sizes[0], -1))


@pytest.mark.sweep
@pytest.mark.parametrize(("op_type", "operands", "settings"), test_onnx_operators.CASES)
def test_an_operator_on_symbols_is_right_or_refused(op_type, operands, settings):
    """Every size but 1 becomes a symbol."""
    model, inputs = single_op(op_type, *operands, **settings)
    expected = run_onnxruntime(model, inputs)
    for dimension in (d for info in model.graph.input for d in info.type.tensor_type.shape.dim):
        if dimension.dim_value != 1:
            dimension.dim_param = f"n{dimension.dim_value}"
    try:
        imported(model)
    except ModelError as error:
        assert "node 'layer'" in str(error)
        pytest.skip(str(error))
    assert_match(compiled(model)(inputs), expected)
