"""ONNX operators against ONNX Runtime: samples compiled, and sweeps through the reference."""

import itertools
from pathlib import Path

import numpy as np
import onnx.reference
import pytest
from onnx import TensorProto, helper

from stepwell import ModelError, reference
from stepwell.frontend.onnx.node import CONVERTERS
from tests.conformance_cases import operators
from tests.conformance_records import PASSES
from tests.harness import (
    assert_match,
    check_import,
    check_model,
    floats,
    imported,
    ints,
    make_model,
    normal,
    run_compiled,
    single_op,
)

X = normal(2, 6, 5, 7)
POSITIVE = np.abs(X) + 0.1
WHOLE = np.round(X * 5).astype(np.int64)
CHANNEL = [normal(6, seed=k) for k in range(3)] + [np.abs(normal(6))]


def case(op_type, *operands, **settings):
    return pytest.param(op_type, operands, settings, id=op_type)


UNARY = "Neg Abs Relu Exp Tanh Sigmoid Erf Floor Ceil Round Sign Identity"
UNARY += " Softplus Softsign HardSwish Mish"
REDUCTIONS = "Sum Mean Max Min Prod L1 L2 SumSquare LogSum LogSumExp"
CASES = [
    *(case(name, X * 3) for name in UNARY.split()),
    *(case(name, POSITIVE) for name in ("Log", "Sqrt", "Reciprocal")),
    *(case(n, X, normal(6, 1, 7), variable=2) for n in ("Add", "Sub", "Mul", "Div", "PRelu")),
    *(
        case(n, WHOLE, ints(2))
        for n in ("Equal", "Less", "Greater", "LessOrEqual", "GreaterOrEqual")
    ),
    *(case(n, X, normal(7), normal(5, 1), variable=2) for n in ("Sum", "Mean", "Max", "Min")),
    *(case(name, X > 0, normal(7) > 0) for name in ("And", "Or", "Xor")),
    *(
        case(n, X, alpha=0.3)
        for n in ("LeakyRelu", "Elu", "Selu", "Celu", "ThresholdedRelu", "HardSigmoid")
    ),
    *(case(f"Reduce{name}", POSITIVE, ints(1, -1), keepdims=0) for name in REDUCTIONS.split()),
    *(
        case(name, X, axis=1, opset=opset)
        for name in ("Softmax", "LogSoftmax")
        for opset in (11, 13)
    ),
    *(case("Mod", WHOLE, ints(3, -3, 4, -4, 5, 1, -1), fmod=fmod) for fmod in (0, 1)),
    *(case("Pad", X, ints(0, 0, 2, 1, 0, 0, 3, 4), mode=m) for m in ("edge", "reflect", "wrap")),
    case("Gelu", X, opset=20),
    case("LayerNormalization", X, normal(7), normal(7, seed=1)),
    case("Not", X > 0),
    case("Where", X > 0, X, normal(7), variable=3),
    case("Pow", POSITIVE, normal(7)),
    case("Pow", X, floats(3)),
    case("Cast", X * 9, to=TensorProto.INT32),
    case("CastLike", WHOLE.astype(np.uint8), floats(0)),
    case("Clip", X, min=-0.5, max=0.25, opset=7),
    case("Clip", X, None, np.float32(0.25), variable=2),
    case("Dropout", X, ratio=0.3, opset=7),
    case("Dropout", X, np.float32(0.3), np.array(False)),
    case("Conv", X, normal(4, 3, 3, 2), normal(4), group=2, dilations=[1, 2], pads=[1, 0, 2, 1]),
    case("Conv", X, normal(6, 1, 3, 3), group=6, strides=[2, 1], auto_pad="SAME_LOWER", variable=2),
    case("Conv", X[0], normal(20, 5, 3), opset=7),
    case(
        "ConvTranspose",
        X,
        normal(6, 2, 3, 4),
        normal(4),
        group=2,
        strides=[2, 3],
        output_padding=[1, 2],
        pads=[1, 0, 0, 2],
    ),
    case("ConvTranspose", X, normal(6, 2, 3, 3), strides=[2, 2], output_shape=[10, 14]),
    case("MaxPool", X - 9, kernel_shape=[3, 2], pads=[1, 1, 1, 0], strides=[2, 2], ceil_mode=1),
    case("MaxPool", WHOLE.astype(np.int8), kernel_shape=[2, 2], dilations=[2, 1]),
    case("AveragePool", X, kernel_shape=[3, 3], pads=[1, 1, 1, 1], count_include_pad=1, opset=7),
    case("GlobalAveragePool", X),
    case("GlobalMaxPool", X),
    case("BatchNormalization", X, *CHANNEL, epsilon=0.01, opset=7),
    case("BatchNormalization", X[:, :, 0, 0], *CHANNEL, variable=5),
    case("BatchNormalization", X, *[POSITIVE[0] + k for k in range(4)], spatial=0, opset=7),
    case("InstanceNormalization", X, *CHANNEL[:2]),
    case("LRN", X, size=3, alpha=0.2, beta=0.6, bias=2.0),
    case("Gemm", normal(5, 3), normal(37, 5), normal(37), transA=1, transB=1, alpha=0.5, beta=2.0),
    case("Gemm", normal(3, 5), normal(5, 4), normal(3, 1), variable=3, opset=7),
    case("MatMul", X, normal(7, 19)),
    case("MatMul", X, normal(6, 7, 3), variable=2),
    case("MatMul", normal(5), X, variable=2),
    case("MatMul", WHOLE, ints(*range(7))),
    case("ReduceMean", X, axes=[2, 3], opset=11),
    case("ReduceSum", X, noop_with_empty_axes=1),
    case("ReduceMax", WHOLE),
    case("ArgMax", WHOLE.astype(np.int32), axis=1, select_last_index=1, keepdims=0),
    case("ArgMin", X, axis=-1),
    case("Reshape", X, ints(0, -1, 7)),
    case("Flatten", X, axis=-1),
    case("Squeeze", X[:1, :, :1], ints(-2)),
    case("Unsqueeze", X, axes=[5, 0], opset=7),
    case("Transpose", X),
    case("Expand", X[:, :1], ints(3, 1, 4, 1, 1)),
    case("Tile", X, ints(1, 2, 1, 3)),
    case("Concat", X, X[:, :0], POSITIVE[:, :2], axis=-3, variable=3),
    case("Slice", X, starts=[1, -3], ends=[99, -1], axes=[1, 3], opset=9),
    case("Slice", X, ints(2), ints(2), ints(1)),
    case("Split", X, axis=1, num_outputs=1),
    case("Gather", X, ints(-1, 0, 2, 2).reshape(2, 2), axis=2),
    case("Gather", X, np.int64(-2), axis=1),
    case("Gather", X, np.int32([[-7, 6, 0], [-1, 2, 2]]), axis=3, variable=2),
    case("GatherElements", X, WHOLE[:, :4, :3] % 10 - 5, axis=2, variable=2),
    case("GatherND", X, WHOLE[:, 0, :3, :2] % 10 - 5, batch_dims=1, variable=2),
    case("GatherND", X, ints(1, -2)),
    case("Trilu", X, np.int64(-1), variable=2),
    case("Trilu", WHOLE, upper=0),
    case("CumSum", X, np.int64(1), exclusive=1),
    case("CumSum", WHOLE, np.int64(-1), reverse=1),
    case("Einsum", X, X[:, :, :3], equation="bhid,bhjd->bihj", variable=2),
    case("Einsum", X, X[0, :, 0], X[0, 0], equation="...ij,kj,lj", variable=2),
    case("Einsum", X, equation="abcd->db"),
    case("Einsum", X[0, 0, :, :1], X[0, 0], equation="ij,jk->ik", variable=2),
    case("IsNaN", floats(1, np.nan, np.inf)),
    case("IsInf", floats(1, np.nan, np.inf, -np.inf), detect_positive=0),
    case("Sin", X * 100),
    case("Cos", X * 100),
    case("RMSNormalization", X, normal(5, 7), axis=-2, epsilon=0.1, opset=23),
    case(
        "RotaryEmbedding",
        X[..., :6],
        normal(9, 3),
        normal(9, 3, seed=1),
        WHOLE[:, 0, :, 0] % 9,
        opset=23,
    ),
    case("Pad", X, pads=[0, 1, -1, 2, 0, 0, 2, -3], value=1.5, opset=7),
    case("Pad", X, ints(1, 2), np.float32(4), ints(-1), variable=1),
    case("DepthToSpace", normal(1, 8, 3, 2), blocksize=2, mode="CRD"),
    case("DepthToSpace", normal(1, 8, 3, 2), blocksize=2, opset=7),
    case("SpaceToDepth", normal(1, 3, 4, 6), blocksize=2),
    case("Upsample", X, scales=[1.0, 1.0, 2.0, 1.5], opset=7),
    case("Upsample", X, floats(1, 1, 2, 3), mode="linear", opset=9),
    case("Resize", X, floats(1, 1, 0.6, 2), opset=10),
    case("Resize", X, None, None, ints(3, 4), axes=[2, 3], mode="linear", antialias=1),
    case("Resize", X, None, None, ints(9, 9), axes=[2, 3], keep_aspect_ratio_policy="not_larger"),
    case(
        "Resize",
        X,
        floats(0, 0, 0.2, -0.3, 1, 1, 1.3, 0.8),
        None,
        ints(2, 6, 4, 9),
        mode="linear",
        coordinate_transformation_mode="tf_crop_and_resize",
        extrapolation_value=9.0,
    ),
    case("Shape", X, start=1, end=-1),
    case("Size", X),
    case("Range", np.int64(9), np.int64(-3), np.int64(-4), variable=0),
    case(
        "ConstantOfShape",
        ints(2, 30),
        variable=0,
        value=helper.make_tensor("v", TensorProto.INT32, [1], [7]),
    ),
    case("Constant", value_floats=[1.0, 2.0]),
]


@pytest.mark.parametrize(("op_type", "operands", "settings"), CASES)
def test_operator(op_type, operands, settings):
    check_model(*single_op(op_type, *operands, **settings))


def test_every_converter_has_a_case():
    """Here, in another file of tests, or among the node tests of ONNX that pass."""
    text = "".join(path.read_text() for path in Path(__file__).parent.glob("test_*.py"))
    tested = {op_type for op_type in CONVERTERS if f'"{op_type}"' in text}
    tested |= {operators()[name] for name in PASSES.read_text().split()}
    assert set(CONVERTERS) - tested <= {parameters.values[0] for parameters in CASES}


@pytest.mark.parametrize("op_type", ["MaxPool", "AveragePool"])
def test_pool_windows_exhaustively(op_type):
    extras = [{}] if op_type == "MaxPool" else [{"count_include_pad": 0}, {"count_include_pad": 1}]
    for size, kernel, stride, ceil_mode in itertools.product((4, 5), (1, 2, 3), (1, 2, 3), (0, 1)):
        for pads, extra in itertools.product(itertools.product(range(kernel), repeat=2), extras):
            geometry = {"kernel_shape": [kernel], "strides": [stride], "pads": pads, **extra}
            check_import(
                *single_op(op_type, normal(1, 2, size) - 3, ceil_mode=ceil_mode, **geometry)
            )


@pytest.mark.parametrize("auto_pad", ["VALID", "SAME_UPPER", "SAME_LOWER"])
@pytest.mark.parametrize("op_type", ["Conv", "ConvTranspose"])
def test_automatic_padding(op_type, auto_pad):
    for size, kernel, stride in itertools.product((4, 5, 6), (2, 3, 4), (1, 2)):
        operands = normal(1, 2, size), normal(2, 2, kernel)
        check_import(*single_op(op_type, *operands, strides=[stride], auto_pad=auto_pad))


def test_slice_edges_exhaustively():
    ends = (-9, -4, -2, -1, 0, 1, 3, 4, 9)
    for start, end, step in itertools.product(ends, ends, (-2, -1, 1, 3)):
        check_import(*single_op("Slice", normal(4), ints(start), ints(end), ints(0), ints(step)))


@pytest.mark.parametrize(
    "transform",
    ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "asymmetric", "align_corners"],
)
def test_resize_modes(transform):
    modes = [
        {"nearest_mode": m} for m in ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
    ]
    modes += [
        {"mode": "linear"},
        {"mode": "cubic"},
        {"mode": "cubic", "exclude_outside": 1, "cubic_coeff_a": -0.5},
    ]
    targets = [(None, ints(1, 2, 3, 16)), (None, ints(1, 2, 12, 2)), (floats(1, 1, 2, 0.5),)]
    targets += [] if transform == "align_corners" else [(floats(1, 1, 1.75, 0.8125),)]
    for mode, target in itertools.product(modes, targets):
        operands = normal(1, 2, 6, 8), None, *target
        check_import(
            *single_op("Resize", *operands, coordinate_transformation_mode=transform, **mode)
        )


def test_a_scale_of_one_third_picks_every_third_pixel():
    settings = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    model, inputs = single_op(
        "Resize", np.arange(12, dtype=np.float32), None, floats(1 / 3), **settings
    )
    module, weights = imported(model)
    assert reference.run_module(module, [inputs["x0"]], weights)[0].tolist() == [0, 3, 6, 9]


def test_gemm_takes_a_batch_from_opset_29():
    model, inputs = single_op("Gemm", X, normal(4, 5), normal(4), transA=1, transB=1, opset=29)
    module, weights = imported(model)
    expected = onnx.reference.ReferenceEvaluator(model).run(None, inputs)
    assert_match(run_compiled(module, [X], weights), expected)


@pytest.mark.parametrize("opset", [18, 22, 29])
def test_a_function_body_follows_the_opset(opset):
    module, weights = imported(single_op("Mish", X, opset=opset)[0])
    assert_match(run_compiled(module, [X], weights), [X * np.tanh(np.log1p(np.exp(X)))])


def test_log1p_keeps_its_precision():
    x = floats(-1, -0.5, -1e-6, 0, 1e-30, 3e-7, 1e-3, 2, 1e30, np.inf, -2)
    module, weights = imported(single_op("Log1p", x, opset=29)[0])
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(run_compiled(module, [x], weights)[0], np.log1p(x), rtol=1e-6)


def test_a_long_chain_of_reshapes_and_transposes():
    nodes, constants = [], {"a": ints(7, 6, 10), "b": ints(10, 7, 6)}
    for k in range(20):
        nodes.append(helper.make_node("Transpose", [f"x{k}"], [f"t{k}"], perm=[2, 1, 0]))
        nodes.append(helper.make_node("Reshape", [f"t{k}", "ab"[k % 2]], [f"x{k + 1}"]))
    inputs = {"x0": normal(6, 10, 7)}
    check_model(make_model(nodes, inputs, constants, ["x20"]), inputs, levels=[3])


def test_shape_arithmetic_that_exporters_leave():
    nodes = [
        helper.make_node("Shape", ["x"], ["shape"]),
        helper.make_node("Constant", [], ["zero"], value_int=0),
        helper.make_node("Gather", ["shape", "zero"], ["batch"]),
        helper.make_node("Unsqueeze", ["batch", "first"], ["batches"]),
        helper.make_node("Slice", ["shape", "one", "two"], ["channels"]),
        helper.make_node("Div", ["channels", "two"], ["half"]),
        helper.make_node("Concat", ["batches", "half", "rest"], ["target"], axis=0),
        helper.make_node("Reshape", ["x", "target"], ["flat"]),
        helper.make_node("Split", ["flat"], ["y", "z"], axis=1, num_outputs=2),
    ]
    constants = {"first": ints(0), "one": ints(1), "two": ints(2), "rest": ints(-1)}
    check_model(make_model(nodes[::-1], {"x": X}, constants, ["y", "z"]), {"x": X})


def test_outputs_that_alias_inputs_weights_and_each_other():
    nodes = [
        helper.make_node("Flatten", ["x"], ["view"]),
        helper.make_node("Relu", ["x"], ["y"]),
        helper.make_node("Identity", ["y"], ["same"]),
        helper.make_node("Flatten", ["y"], ["flat"]),
        helper.make_node("Neg", ["w"], ["constant"]),
    ]
    outputs = ["x", "view", "flat", "y", "same", "constant"]
    check_model(make_model(nodes, {"x": X}, {"w": normal(40)}, outputs), {"x": X})


@pytest.mark.parametrize(
    ("op_type", "operands", "settings", "message"),
    [
        ("Conv", (X, normal(4, 5, 3, 3)), {}, "the input has 6 channels"),
        ("Conv", (X, normal(4, 6, 9, 3)), {}, "a window of 9 does not fit in 5"),
        ("Conv", (X, normal(4, 6, 3, 3)), {"kernel_shape": [2, 2]}, "kernel_shape is"),
        ("Conv", (X, normal(4, 6, 3, 3)), {"stride": [2, 2]}, "did you mean 'strides'"),
        ("Conv", (X, normal(4, 6, 3, 3)), {"strides": [0, 1]}, "strides must list 2"),
        ("Conv", (X, normal(4, 6, 3, 3)), {"group": 1.0}, "must be of type INT"),
        ("Conv", (X,), {}, "does not take 1 inputs"),
        ("MaxPool", (X,), {"kernel_shape": [2, 2], "ceil_mode": 1, "opset": 9}, "no attribute"),
        ("MaxPool", (X,), {}, "'kernel_shape' is missing"),
        ("Add", (X, normal(3)), {}, "do not broadcast"),
        ("Add", (X, WHOLE), {}, "float32 and int64"),
        ("Cast", (X,), {"to": TensorProto.BFLOAT16}, "bfloat16 is not supported"),
        ("Reshape", (X, ints(11, -1)), {}, "cannot reshape"),
        ("Unsqueeze", (X, ints(2)), {"variable": 2}, "'axes' depends on the model's input"),
        ("Gather", (X, ints(6)), {"axis": 1}, "index 6 is outside axis 1"),
        ("GatherND", (X, ints(0, 0, 0, 0, 0)), {}, "do not fit"),
        ("Einsum", (X[0, :5],), {"equation": "iij->ij"}, "diagonals are not supported"),
        ("Einsum", (X,), {"equation": "ij->i"}, "does not label each axis"),
        ("Einsum", (X,), {"equation": "abcd,ab"}, "has 2 terms, but there are 1 inputs"),
        ("Einsum", (X,), {"equation": "abcd->e"}, "label e, which no input has"),
        ("Trilu", (X[0, 0, 0],), {}, "at least two axes"),
        ("LayerNormalization", (X[0], X), {}, "cannot apply"),
        ("Softmax", (X,), {"axis": 4}, "axis 4 does not exist"),
        ("Dropout", (X, np.float32(0.5), np.array(True)), {}, "training mode"),
        ("Resize", (X, None, floats(1, 1, 2, 2)), {"mode": "area"}, "mode 'area'"),
        ("DepthToSpace", (X[0],), {"blocksize": 2}, "do not fit inputs of shape"),
    ],
)
def test_a_refusal_names_the_node_and_the_cause(op_type, operands, settings, message):
    with pytest.raises(ModelError, match=rf"node 'layer' \({op_type}\): .*{message}"):
        imported(single_op(op_type, *operands, **settings)[0])
