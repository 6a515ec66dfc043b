"""Pools, normalisations, losses and attention, against ONNX Runtime and onnx's reference."""

import numpy as np
import onnx.reference
import pytest
from onnx import TensorProto, helper

from stepwell import ModelError, reference
from stepwell.dialects import relay
from stepwell.dialects.module import target_of
from stepwell.frontend.onnx import OnnxWeights, import_model
from stepwell.passes.relay.recognize_attention import RecognizeAttention
from stepwell.passes.rewriting import rewrite
from tests.harness import (
    assert_match,
    floats,
    imported,
    ints,
    make_model,
    normal,
    run_compiled,
    run_onnxruntime,
)
from tests.layer_cases import case, check_compiled, check_sweep, combinations, together

X = normal(2, 6, 5, 7)
TIED = np.round(X)
CHANNEL = [normal(6, seed=k) for k in range(3)] + [np.abs(normal(6))]
LABELS = np.arange(70).reshape(2, 5, 7) * 7 % 6
Q, K, V = normal(2, 4, 3, 8), normal(2, 2, 5, 8), normal(2, 2, 5, 6)
PAST = normal(2, 2, 2, 8), normal(2, 2, 2, 6)


def test_layers():
    window = {"kernel_shape": [3, 2], "strides": [2, 2], "pads": [1, 1, 0, 0], "ceil_mode": 1}
    unpooled = normal(1, 1, 2, 2), ints(0, 7, 9, 14).reshape(1, 1, 2, 2)
    check_compiled(
        [
            case("MaxPool", TIED, outputs=2, dilations=[1, 2], **window),
            case("MaxUnpool", *unpooled, kernel_shape=[2, 2], strides=[2, 2]),
            case("LpPool", X, **window),
            case("GlobalLpPool", X, p=1),
            case("LpNormalization", X * (np.arange(7) > 0).astype(np.float32), axis=1),
            case("GroupNormalization", X, *CHANNEL[:2], num_groups=3),
            case("MeanVarianceNormalization", X),
            case("BatchNormalization", X, *CHANNEL, outputs=3, training_mode=1, momentum=0.7),
        ],
        opset=21,
    )


def test_a_log_probability_near_zero_keeps_its_precision():
    x = np.float32([[0, -18, -19], [-3, 0, -2], [1, 1, -np.inf]])
    module, weights = imported(together([case("LogSoftmax", x)])[0])
    expected = x - np.logaddexp.reduce(x.astype(np.float64), axis=1, keepdims=True)
    np.testing.assert_allclose(run_compiled(module, [x], weights)[0], expected, rtol=1e-5)


def test_in_opset_18_a_group_has_one_scale_and_bias():
    per_group = normal(3), normal(3, seed=1)
    model, inputs = together([case("GroupNormalization", X, *per_group, num_groups=3)], 18)
    module, weights = imported(model)
    newer = case("GroupNormalization", X, *np.repeat(per_group, 2, axis=1), num_groups=3)
    actual = reference.run_module(module, list(inputs.values()), weights)
    assert_match(actual, run_onnxruntime(*together([newer], 21)))


def test_the_overhang_of_a_dilated_average_is_not_guessed():
    window = {"kernel_shape": [2], "strides": [2], "dilations": [2], "ceil_mode": 1}
    imported(together([case("AveragePool", normal(1, 1, 5), count_include_pad=1, **window)], 19)[0])
    overhanging = case("AveragePool", normal(1, 1, 6), count_include_pad=1, **window)
    with pytest.raises(ModelError, match="state it in pads instead"):
        imported(together([overhanging], 19)[0])


def windows(rank, **more):
    return combinations(
        kernel_shape=[[3, 2, 2][:rank]],
        strides=[[1] * rank, [2, 3, 2][:rank]],
        dilations=[[1] * rank, [2, 1, 2][:rank]],
        pads=[[0] * 2 * rank, [2, 0, 1][:rank] + [1] * rank],
        **more,
    )


@pytest.mark.sweep
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_window_sweep(rank):
    x, weight = normal(2, 4, *[7, 5, 4][:rank]), normal(4, 2, *[3, 2, 2][:rank])
    cases = [
        *(
            case(op, x, weight, normal(4), **w)
            for op in ("Conv", "ConvTranspose")
            for w in windows(rank, group=[2])
        ),
        *(
            case("MaxPool", x.round(), outputs=2, **w)
            for w in windows(rank, ceil_mode=[0, 1], storage_order=[0, 1])
        ),
        *(
            case("AveragePool", x, **w)
            for w in windows(rank, ceil_mode=[0, 1], count_include_pad=[0, 1])
            if not (w["ceil_mode"] and w["count_include_pad"] and max(w["dilations"]) > 1)
        ),
        *(case("LpPool", x, **w) for w in windows(rank, ceil_mode=[0, 1], p=[1, 3])),
    ]
    check_sweep(cases, 19, compile_every=15)


@pytest.mark.sweep
def test_normalisation_sweep():
    cases = [
        *(case("LpNormalization", X, **c) for c in combinations(p=[1, 2], axis=[0, 2, -1])),
        *(case("GlobalLpPool", x, p=p) for x in (X, X[0]) for p in (1, 2, 3)),
        *(case("GroupNormalization", X, *CHANNEL[:2], num_groups=n) for n in (1, 2, 6)),
        *(case("MeanVarianceNormalization", X, axes=axes) for axes in ([2, 3], [0, 2, 3])),
    ]
    check_sweep(cases, 21)


@pytest.mark.sweep
def test_loss_sweep():
    choices = list(combinations(reduction=["none", "sum", "mean"], ignore_index=[None, 2]))
    check_sweep(
        case(op_type, X, LABELS, *weights, **choice)
        for op_type in ("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss")
        for weights in ([], CHANNEL[3:])
        for choice in choices
    )


def attentions():
    """With grouped heads, and a mask that leaves some queries no key."""
    allowed = (normal(2, 1, 3, 5) > 0) & (np.arange(3) > 0)[:, None]
    extras = [(), (normal(3, 5),), (allowed,), (normal(4, 3, 7), *PAST)]
    extras += [(normal(3, 4), None, None, ints(2, 4))]
    choices = combinations(
        is_causal=[0, 1], softcap=[0.0, 1.5], left_window_size=[-1, 1], right_window_size=[-1, 1]
    )
    for turn, choice in enumerate(choices):
        for extra in extras:
            yield case(
                "Attention",
                Q,
                K,
                V,
                *extra,
                outputs=4,
                qk_matmul_output_mode=turn % 3 + 1,
                **choice,
            )


def check_against_onnx(model, inputs, compiled):
    module, weights = imported(model)
    run = run_compiled if compiled else reference.run_module
    expected = onnx.reference.ReferenceEvaluator(model).run(None, inputs)
    assert_match(run(module, list(inputs.values()), weights), expected)


@pytest.mark.sweep
def test_attention_sweep():
    for turn, attention in enumerate(attentions()):
        check_against_onnx(*together([attention], 25, [turn % 5]), compiled=turn % 11 == 0)


def test_attention_is_fused():
    q, k, v = (x.transpose(0, 2, 1, 3).reshape(2, x.shape[2], -1) for x in (Q, K, V))
    heads = {"q_num_heads": 4, "kv_num_heads": 2}
    attention = case(
        "Attention", q, k, v, normal(3, 7) > 0, *PAST, outputs=3, is_causal=1, softcap=2.0, **heads
    )
    model, inputs = together([attention], 23)
    check_against_onnx(model, inputs, compiled=True)
    module, _ = imported(model)
    rewrite(module, RecognizeAttention(target_of(module)))
    assert sum(isinstance(op, relay.AttendOp) for op in module.walk()) == 1


def test_flex_attention_runs_its_graphs():
    def graph(op_type):
        x, y = (helper.make_tensor_value_info(n, TensorProto.FLOAT, None) for n in "st")
        return helper.make_graph([helper.make_node(op_type, ["s"], ["t"])], op_type, [x], [y])

    graphs = {"score_mod": graph("Tanh"), "prob_mod": graph("Sqrt"), "domain": "ai.onnx.preview"}
    model, inputs = together([case("FlexAttention", Q, K, V, **graphs)], 26)
    model.opset_import.append(helper.make_opsetid("ai.onnx.preview", 1))
    check_against_onnx(model, inputs, compiled=False)


SYMBOLIC = [
    case("Conv", X, normal(4, 6, 3, 3), normal(4), fixed=[1, 2], auto_pad="SAME_UPPER"),
    case("ConvTranspose", X, normal(6, 2, 3, 3), fixed=[1], strides=[2, 2]),
    case("MaxPool", X, outputs=2, kernel_shape=[2, 2], strides=[2, 2], ceil_mode=1),
    case("AveragePool", X, kernel_shape=[3, 3], pads=[1, 1, 1, 1]),
    case("GlobalAveragePool", X),
    case("InstanceNormalization", X, *CHANNEL[:2], fixed=[1, 2]),
    case("GroupNormalization", X, *CHANNEL[:2], fixed=[1, 2], num_groups=2),
    case("LogSoftmax", X),
    case("Resize", X, None, floats(1, 1, 2, 1.5), fixed=[2], mode="linear"),
    case("Resize", X, None, floats(1, 1, 0.7, 2), fixed=[2]),
    case("Resize", X, None, None, ints(4, 9), fixed=[3], axes=[2, 3], mode="cubic"),
]


@pytest.mark.sweep
@pytest.mark.parametrize("layer", SYMBOLIC, ids=lambda layer: layer[0])
def test_symbolic_batches_and_images(layer):
    model, inputs = together([layer], 21)
    (name,) = inputs
    model.graph.input[0].CopyFrom(
        helper.make_tensor_value_info(name, TensorProto.FLOAT, ["n", 6, "h", "w"])
    )
    module = import_model(model, weights := OnnxWeights(model, None), dynamic=True)
    for x in (X, normal(1, 6, 10, 3)):
        assert_match(run_compiled(module, [x], weights), run_onnxruntime(model, {name: x}))


@pytest.mark.sweep
def test_attention_with_a_symbolic_cache():
    names = ["q", "k", "v", "mask", "past_k", "past_v"]
    shapes = [["n", 4, "s", 8], *[["n", 2, "s", 8]] * 2, ["s", "t"], *[["n", 2, "p", 8]] * 2]
    node = helper.make_node("Attention", names, ["y", "keys", "values"], is_causal=1)
    model = make_model([node], dict(zip(names, shapes, strict=True)), None, node.output, 24)
    module = import_model(model, weights := OnnxWeights(model, None), dynamic=True)
    for sizes in ({"n": 2, "s": 3, "p": 0, "t": 3}, {"n": 1, "s": 1, "p": 20, "t": 21}):
        arrays = [normal(*(sizes.get(d, d) for d in s), seed=k) for k, s in enumerate(shapes)]
        expected = onnx.reference.ReferenceEvaluator(model).run(
            None, dict(zip(names, arrays, strict=True))
        )
        assert_match(run_compiled(module, arrays, weights), expected)


@pytest.mark.parametrize(
    ("refused", "message"),
    [
        (case("Attention", Q[0], K[0], V[0]), "cannot find the heads"),
        (case("Attention", Q[:, :3], K, V), "do not fit"),
        (case("Attention", Q, K, V, normal(3, 6)), "longer than the 5 keys"),
        (case("Attention", Q, K, V, None, PAST[0]), "go together"),
        (case("Attention", Q, K, V, left_window_size=-2), "-1 or more"),
        (case("Attention", Q, K, V, qk_matmul_output_mode=4), "0, 1, 2 or 3"),
        (case("GroupNormalization", X, *CHANNEL[:2], num_groups=4), "into 4 groups"),
        (case("GroupNormalization", X, normal(3), normal(3), num_groups=3), "list 6 numbers"),
        (case("BatchNormalization", X, *CHANNEL, outputs=3), "need training_mode"),
        (case("LpPool", X, kernel_shape=[2, 2], p=0), "p must be positive"),
        (case("MaxUnpool", X, LABELS, kernel_shape=[2, 2]), "do not fit"),
    ],
)
def test_a_refusal_names_the_node_and_the_cause(refused, message):
    with pytest.raises(ModelError, match=f"node 'layer0' .*{message}"):
        imported(together([refused], 25)[0])
