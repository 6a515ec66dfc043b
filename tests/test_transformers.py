"""Transformers and their parts against ONNX Runtime: what is fused, and what it computes."""

import math

import numpy as np
import pytest

from stepwell import reference
from stepwell.lowering.pipelines import Level, Options, lower
from stepwell.support.errors import RunError
from tests.harness import (
    TARGETS,
    assert_match,
    check_import,
    floats,
    imported,
    ints,
    normal,
    run_compiled,
    single_op,
)
from tests.transformers import Graph, bert, kernel_ops


def check(model, inputs, target="llvm"):
    """Compare the reference after the rewrites, and the compiled code. Returns the kernels."""
    module, weights, expected = check_import(model, inputs)
    arrays = list(inputs.values())
    lower(fused := module.clone(), Level.FUSED, Options(target))
    assert_match(reference.run_module(fused, arrays, weights), expected)
    assert_match(run_compiled(module, arrays, weights, target=target), expected)
    return kernel_ops(module, target)


@pytest.mark.parametrize(
    ("sizes", "opset", "target"),
    [((1, 32, 2, 16), 11, TARGETS[0]), ((3, 21, 3, 16), 20, TARGETS[min(1, len(TARGETS) - 1)])],
)
def test_an_encoder_layer_is_ten_kernels_with_no_copies(sizes, opset, target):
    anchors = ["normalize", *["packed_matmul"] * 3, "attend", "packed_matmul", "normalize", "gelu"]
    anchors += ["packed_matmul", "normalize"]
    kernels = [ops for ops in check(*bert(*sizes, opset), target) if not ops & {"take", "cast"}]
    assert len(kernels) == len(anchors)
    assert all(anchor in ops for anchor, ops in zip(anchors, kernels, strict=True))


def test_an_encoder_whose_sizes_fill_no_vector():
    assert "attend" in set().union(*check(*bert(2, 5, 3, 7, 17)))


def attention(queries=19, keys=11, head=8, batch=(2, 3), opset=14, **inputs):
    shapes = {"q": (queries, head), "k": (head, keys), "v": (keys, head + 4)}
    g = Graph(opset, **{name: normal(*batch, *shape) for name, shape in shapes.items()}, **inputs)
    return g, g.MatMul("q", "k")


def check_attention(g, weights, target="llvm"):
    kernels = check(g.model(g.MatMul(weights, "v")), g.inputs, target)
    assert {"batch_matmul", "attend"} <= kernels[-1]


@pytest.mark.parametrize(
    ("queries", "keys", "head", "batch", "cores"),
    [(1, 40, 20, (4,), 2), (50, 1, 4, (), 2), (70, 33, 36, (3,), 2), (48, 50, 12, (2, 4), 4)],
)
def test_attention_of_any_size(queries, keys, head, batch, cores):
    g, scores = attention(queries, keys, head, batch)
    check_attention(g, g.Softmax(scores), f"llvm -num-cores={cores}")


def test_attention_with_a_cap_a_causal_mask_and_a_bias():
    g, scores = attention(bias=normal(3, 19, 11))
    capped = g.Mul(g.Tanh(g.Div(scores, 5)), 5)
    causal = g.Where(g.Trilu(np.ones((19, 11), bool), upper=0), capped, -math.inf)
    check_attention(g, g.Softmax(g.Add("bias", causal)))


@pytest.mark.parametrize("guarded", [False, True])
def test_a_query_with_every_key_masked(guarded):
    keep = normal(19, 11) > -0.5
    keep[4] = False
    g, scores = attention(keep=keep)
    weights = g.Softmax(g.Add(scores, g.Where("keep", 0, -math.inf)))
    check_attention(g, g.Where(g.IsNaN(weights), 0, weights) if guarded else weights)


def test_attention_whose_heads_are_regrouped_for_the_mask():
    g, scores = attention(batch=(6,), mask=normal(2, 1, 19, 11))
    masked = g.Add(g.Reshape(scores, ints(2, 3, 19, 11)), "mask")
    check_attention(g, g.Softmax(g.Reshape(masked, ints(6, 19, 11))))


def test_weights_that_are_also_an_output_are_stored():
    g, scores = attention()
    weights = g.Softmax(scores)
    kernels = check(g.model(g.MatMul(weights, "v"), weights), g.inputs)
    assert kernels == [{"batch_matmul", "return"}, {"softmax", "return"}, kernels[0]]


@pytest.mark.parametrize(
    ("a", "b"), [((7, 5), (5, 3)), ((2, 1, 13, 40), (3, 40, 37)), ((1, 64), (2, 64, 300))]
)
def test_a_product_of_two_activations(a, b):
    g = Graph(a=normal(*a), b=normal(*b[:-2], b[-1], b[-2]))
    swapped = g.Transpose("b", perm=[*range(len(b) - 2), len(b) - 1, len(b) - 2])
    kernels = check(g.model(g.Relu(g.MatMul("a", swapped))), g.inputs)
    assert len(kernels) == 1 and "batch_matmul" in kernels[0]


@pytest.mark.parametrize(("a", "columns"), [((1, 70), 100), ((29, 1, 33), 24), ((3, 50, 64), 43)])
def test_a_product_with_weights(a, columns):
    g = Graph(a=normal(*a), skip=normal(*a[:-1], columns, seed=1))
    check(g.model(g.Add(g.MatMul("a", g.weight(a[-1], columns)), "skip")), g.inputs)


@pytest.mark.parametrize(("shape", "axis"), [((3, 5, 7), -2), ((70,), 0), ((2, 40_000), 1)])
def test_layer_norm_of_data_far_from_zero(shape, axis):
    x = normal(*shape) + np.float32(1000)
    module, weights = imported(single_op("LayerNormalization", x, floats(1), axis=axis)[0])
    assert "normalize" in set().union(*kernel_ops(module))
    expected = reference.run_module(module, [x], weights)
    assert_match(run_compiled(module, [x], weights), expected, 2e-4)


def test_softmax_of_rows_with_infinities_and_nan():
    x = normal(5, 45) * 30
    x[0, 40], x[1, 3], x[2], x[3, :44] = np.nan, np.inf, -np.inf, -np.inf
    module, weights = imported(single_op("Softmax", x)[0])
    assert_match(run_compiled(module, [x], weights), reference.run_module(module, [x], weights))


@pytest.mark.parametrize("approximate", ["none", "tanh"])
def test_gelu_keeps_its_error_bound(approximate):
    x = np.append(np.linspace(-8, 8, 20_001), [-1e30, 1e30, np.inf, -np.inf, np.nan]).astype("f")
    module, weights = imported(single_op("Gelu", x, approximate=approximate, opset=20)[0])
    lower(module, Level.FUSED, Options("llvm"))
    (actual,), (exact,) = run_compiled(module, [x]), reference.run_module(module, [x], weights)
    np.testing.assert_array_equal(actual[[-3, -1]], [np.inf, np.nan])
    finite = x < np.inf
    assert (abs(actual[finite] - exact[finite]) <= 5e-7 * np.maximum(x[finite], 1)).all()


@pytest.mark.parametrize("index", [5, -6, 2**40, -(2**63)])
def test_an_index_out_of_range_fails_the_run(index):
    module, weights = imported(single_op("Gather", normal(5, 9), ints(0, 0), variable=2)[0])
    for run in (run_compiled, reference.run_module):
        with pytest.raises(RunError, match=r"node 'layer'.*outside axis 0 of 5 elements"):
            run(module, [normal(5, 9), ints(1, index)], weights)


def test_a_coordinate_cannot_spill_into_the_next_row():
    x, indices = normal(3, 4), ints(4, 0, 0).reshape(3, 1)
    module, weights = imported(single_op("GatherElements", x, indices, axis=1, variable=2)[0])
    with pytest.raises(RunError, match="of 4 elements"):
        run_compiled(module, [x, indices], weights)


@pytest.mark.parametrize("causal", [0, 1])
def test_the_attention_operator_is_fused(causal):
    q, k, v = normal(2, 9, 32), normal(2, 9, 16), normal(2, 9, 16, seed=1)
    settings = {"q_num_heads": 4, "kv_num_heads": 2, "is_causal": causal, "opset": 23}
    model, inputs = single_op("Attention", q, k, v, normal(9, 9), variable=4, **settings)
    assert "attend" in set().union(*check(model, inputs))
