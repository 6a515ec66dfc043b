"""The operators that scatter, sort, scan or select, against ONNX Runtime or onnx.reference."""

import itertools
from typing import NamedTuple

import numpy as np
import onnx.reference
import pytest
from onnx import TensorProto, helper

from stepwell import ModelError, RunError, reference
from stepwell._building import build
from stepwell.frontend.onnx import OnnxWeights, import_model
from stepwell.lowering.pipelines import Options
from tests.harness import (
    assert_match,
    floats,
    imported,
    ints,
    make_model,
    normal,
    run_compiled,
    run_executable,
    run_onnxruntime,
)

BOTH = (0, 1)
NUMBERS = [f"{kind}{size}" for kind in "iu" for size in (1, 2, 4, 8)] + ["f2", "f4", "f8"]
_OUTPUTS = {"TopK": 2, "Unique": 4}
_SETTINGS = {"CumSum": 1, "CumProd": 1}
"""The operand that must be a constant."""


class Case(NamedTuple):
    op_type: str
    operands: tuple
    attributes: dict


def case(op_type, *operands, **attributes):
    return Case(op_type, operands, attributes)


def tied(*shape, dtype="f4", low=-3, high=4):
    return np.random.default_rng(shape).integers(low, high, shape).astype(dtype)


def with_nans(x):
    return np.where(normal(*x.shape) > 0.8, np.nan, x).astype(x.dtype)


def model_of(cases, opset, is_input=lambda position: True):
    """All the cases side by side, so that one compile checks them."""
    nodes, inputs, constants = [], {}, {}
    for number, (op_type, operands, attributes) in enumerate(cases):
        names = ["" if x is None else f"x{number}.{k}" for k, x in enumerate(operands)]
        setting = 1 if op_type.startswith("Reduce") else _SETTINGS.get(op_type)
        for k, (name, x) in enumerate(zip(names, operands, strict=True)):
            if name:
                (inputs if is_input(k) and k != setting else constants)[name] = np.asarray(x)
        results = [f"y{number}.{k}" for k in range(_OUTPUTS.get(op_type, 1))]
        nodes.append(helper.make_node(op_type, names, results, f"layer{number}", **attributes))
    outputs = [name for node in nodes for name in node.output]
    return make_model(nodes, inputs, constants, outputs, opset), inputs


def run_onnx_reference(model, inputs):
    with np.errstate(all="ignore"):
        return list(map(np.asarray, onnx.reference.ReferenceEvaluator(model).run(None, inputs)))


def check(cases, opset=21, levels=(3,), oracle=run_onnxruntime, **choices):
    model, inputs = model_of(cases, opset, **choices)
    expected, (module, weights) = oracle(model, inputs), imported(model)
    notes = [onnx.printer.to_text(node) for node in model.graph.node for _ in node.output]
    arrays = list(inputs.values())
    runs = {"reference": reference.run_module(module, arrays, weights)}
    runs |= {f"-O{level}": run_compiled(module, arrays, weights, level) for level in levels}
    for how, actual in runs.items():
        for got, wanted, note in zip(actual, expected, notes, strict=True):
            assert_match([got], [wanted], note=f"{how}: {note}")


def boxes_and_scores(batches, classes, count):
    return tied(batches, count, 4, high=6), tied(batches, classes, count, low=0, high=9) / 8


def scatters():
    x, reductions = tied(3, 4, 5), ("add", "mul", "max", "min")
    for axis, reduction in itertools.product((0, 1, -1), reductions):
        indices = tied(2, 4, 3, dtype="i4" if axis else "i8", low=-3, high=3)
        yield case("ScatterElements", x, indices, normal(2, 4, 3), axis=axis, reduction=reduction)
    yield case("ScatterElements", x, ints(4, -5).reshape(1, 1, 2), normal(1, 1, 2), axis=2)
    for depth, reduction in itertools.product((1, 2, 3), reductions):
        indices, updates = tied(2, 6, depth, dtype="i8", high=3), normal(2, 6, *x.shape[depth:])
        yield case("ScatterND", x, indices, updates, reduction=reduction)
    yield case("ScatterND", normal(4, 37), ints(3, -4).reshape(2, 1), normal(2, 37))
    yield case("ScatterND", x, ints().reshape(0, 2), normal(0, 5))
    yield case("ScatterND", x > 0, ints(1, 1).reshape(2, 1), tied(2, 4, 5) > 1, reduction="add")


def scans():
    for axis, exclusive, reverse in itertools.product((0, 1, -1), BOTH, BOTH):
        yield case("CumSum", normal(3, 5, 19), np.int32(axis), exclusive=exclusive, reverse=reverse)
    yield case("CumSum", tied(300, 200, dtype="i8"), np.int64(1))
    yield case("CumSum", with_nans(normal(9)), np.int64(0), exclusive=1)
    yield case("CumSum", normal(2, 0), np.int64(1))
    for batch in BOTH:
        lengths = ints(4, 1, 3, 2)
        yield case(
            "ReverseSequence", normal(4, 4, 3), lengths, batch_axis=batch, time_axis=1 - batch
        )
    for shape in ((1, 1), (2, 3, 4, 4), (20, 20)):
        yield case("Det", normal(*shape))
    yield case("Det", floats(0, 1, 2, 0, 0, 1, 0, 2, 1, 2, 2, 4).reshape(3, 2, 2))


def indicators():
    for axis in (0, 1, -1):
        yield case("Hardmax", tied(3, 4, 5), axis=axis)
        yield case(
            "OneHot", tied(2, 7, dtype="i8", low=-6, high=7), ints(4), floats(2, -1), axis=axis
        )
    yield case("OneHot", floats(0, 1.5, -1), floats(3), floats(0, 1))
    for k, dtype in zip((-4, -1, 0, 2), itertools.cycle((TensorProto.INT32, TensorProto.DOUBLE))):
        yield case("EyeLike", normal(3, 5), k=k, dtype=dtype)
    for op_type, last, keep in itertools.product(("ArgMax", "ArgMin"), BOTH, BOTH):
        yield case(op_type, tied(4, 9), axis=-1, select_last_index=last, keepdims=keep)


def reductions():
    for kind in ("Sum", "Prod", "Max", "Min", "L1", "L2", "SumSquare", "LogSum", "LogSumExp"):
        yield case(f"Reduce{kind}", normal(2, 0, 3), ints(1))
        yield case(f"Reduce{kind}", abs(normal(2, 3)), ints(), noop_with_empty_axes=1)
        yield case(f"Reduce{kind}", np.float32(2), keepdims=0)
    for kind in ("Mean", "L2", "LogSum"):
        yield case(f"Reduce{kind}", tied(3, 5, dtype="i4", low=1, high=30), ints(-1))
    for kind in ("Max", "Min"):
        yield case(f"Reduce{kind}", tied(6, 2) > 0, ints(1), keepdims=0)


def sorts():
    for axis, largest, k in itertools.product((0, -1), BOTH, (1, 4, 7)):
        yield case("TopK", tied(7, 2, 23), ints(k), axis=axis, largest=largest)
    yield case("TopK", tied(40, 1000, dtype="i8", high=500), ints(300))
    yield case("TopK", normal(2, 3), ints(0))
    for ordered, along in itertools.product(BOTH, ({}, {"axis": 0}, {"axis": -1})):
        yield case("Unique", tied(9, 1, 3, low=0, high=2), sorted=ordered, **along)


def selections():
    for x in (tied(3, 4, 5) > 1, with_nans(tied(40)), np.zeros((2, 3), "i8"), normal(2, 0)):
        yield case("NonZero", x)
    for along, length in itertools.product(({}, {"axis": 0}, {"axis": -1}), (2, 5)):
        yield case("Compress", normal(5, 5), tied(length) > 0, **along)
    yield case("Compress", normal(3, 2), np.zeros(3, bool), axis=0)


def suppressions():
    operands = boxes_and_scores(2, 3, 60)
    for centred, most, overlap in itertools.product(BOTH, (3, 2**63 - 1), (0, 0.25, 1)):
        settings = ints(most), floats(overlap), floats(0.25)
        yield case("NonMaxSuppression", *operands, *settings, center_point_box=centred)
    for settings in (
        (),
        (ints(0),),
        (ints(5),),
        (ints(5), None, floats(2)),
        (ints(9), floats(0.5)),
    ):
        yield case("NonMaxSuppression", *operands, *settings)
    boxes, scores = operands
    yield case("NonMaxSuppression", boxes, with_nans(scores), ints(9), floats(0.5), floats(0))


FAMILIES = [scatters, scans, indicators, reductions, sorts, selections, suppressions]


@pytest.mark.parametrize("family", FAMILIES)
def test_the_meaning_of_every_case(family):
    check(list(family()), levels=())


def test_a_sample_compiled():
    """The detector's test compiles TopK, NonZero and NonMaxSuppression."""
    one_of_each = {each.op_type: each for each in [*scatters(), *scans()][::-1]}
    check([one_of_each[op_type] for op_type in ("ScatterND", "CumSum", "Det")])


@pytest.mark.sweep
@pytest.mark.parametrize("inputs", ["all", "first", "others", "none"])
@pytest.mark.parametrize("family", FAMILIES)
def test_every_case_compiled(family, inputs):
    def is_input(position):
        return inputs in ("all", "others" if position else "first")

    check(list(family()), levels=(0, 3) if inputs == "all" else (3,), is_input=is_input)


def test_older_opsets():
    indices = tied(2, 3, dtype="i8", low=0, high=2)
    older = [
        case("Hardmax", tied(2, 3, 4)),
        case("TopK", tied(3, 6), k=2),
        case("Scatter", normal(2, 3), indices[:1], normal(1, 3)),
        case("OneHot", indices, ints(3), floats(0, 1)),
    ]
    check(older, opset=9, levels=())


def newer_than_onnxruntime():
    for exclusive, reverse in itertools.product(BOTH, BOTH):
        yield case("CumProd", normal(4, 3), np.int64(0), exclusive=exclusive, reverse=reverse)
    indices = tied(7, 1, dtype="i4", high=3)
    for x in (normal(7, 2), tied(7, 2, dtype="i8") * 2**61 + 1, tied(7, 2, dtype="u8")):
        yield case("ScatterND", x[:3], indices, x, reduction="mean")
        yield case("ScatterElements", x[:3], indices, x[:, :1], reduction="mean")
    yield case("ScatterND", normal(3), ints().reshape(2, 0), normal(2, 3), reduction="add")
    cache, update = normal(2, 3, 5, 4), normal(2, 3, 2, 4)
    yield case("TensorScatter", cache, update)
    yield case("TensorScatter", cache, update, ints(3, 1))
    yield case("TensorScatter", cache, update, ints(14, -1), mode="circular")
    yield case("TensorScatter", cache, normal(2, 1, 5, 4), ints(2, 0), axis=1)


def undefined_in_onnxruntime():
    x = with_nans(tied(2, 12))
    for flag in BOTH:
        yield case("TopK", x, ints(9), largest=flag)
        yield case("Unique", x, sorted=flag)
    yield case("Hardmax", x)
    yield case("ScatterND", x[0], tied(12, 1, dtype="i8"), x[1], reduction="max")
    yield case("Det", x.reshape(6, 2, 2))
    yield case("NonZero", np.float32(3))
    yield case("Unique", normal(0))
    yield case("ReverseSequence", normal(3, 2), ints(0, 3))


@pytest.mark.parametrize("levels", [(), pytest.param((0, 3), marks=pytest.mark.sweep)])
@pytest.mark.parametrize("family", [newer_than_onnxruntime, undefined_in_onnxruntime])
def test_against_the_onnx_reference(family, levels):
    check(list(family()), 29, levels, run_onnx_reference)


@pytest.mark.sweep
@pytest.mark.parametrize("dtype", [*NUMBERS, "?"])
def test_every_element_type(dtype):
    x, indices = tied(4, 6, dtype=dtype), ints(1, -1, 1).reshape(3, 1)  # unsigned ones wrap round
    cases = [case("Unique", x), case("NonZero", x), case("ScatterND", x, indices[:2], x[:2])]
    if dtype != "?":
        cases += [case("TopK", x, ints(3)), case("CumSum", x, np.int64(1))]
        cases += [case("ScatterND", x, indices, x[:3], reduction=r) for r in ("add", "min")]
    check(cases, 29, oracle=run_onnx_reference)


def sized(n, m):
    x, lengths = tied(n, m), np.full(m, n // 2)
    return [
        case("CumSum", x, np.int64(0), reverse=1),
        case("TopK", x, ints(min(m, 2))),
        case("Unique", x, axis=0, sorted=0),
        case("NonZero", x),
        case("Hardmax", x),
        case("Det", normal(m, n, n)),
        case("ReduceSum", x, ints(0)),
        case("ReverseSequence", x, lengths),
        case("ScatterND", x, np.arange(n)[::2, None], x[::2], reduction="add"),
        case("NonMaxSuppression", *boxes_and_scores(1, m, n), ints(4), floats(0.25)),
    ]


@pytest.mark.sweep
@pytest.mark.parametrize("level", [0, 3])
def test_one_build_serves_every_size(level):
    model, _ = model_of(sized(5, 3), 21)
    for info in model.graph.input:
        for axis, dimension in enumerate(info.type.tensor_type.shape.dim):
            if dimension.dim_value in (3, 5):
                dimension.dim_param = f"{info.name.replace('.', '_')}_{axis}"
    weights = OnnxWeights(model, None)
    module = import_model(model, weights, dynamic=True)
    executable = build(module.clone(), weights, Options(opt_level=level)).load()
    for n, m in ((5, 3), (1, 1), (0, 2), (19, 35)):
        fixed, inputs = model_of(sized(n, m), 21)
        expected, arrays = run_onnx_reference(fixed, inputs), list(inputs.values())
        assert_match(reference.run_module(module, arrays, weights), expected, note=f"{n} x {m}")
        assert_match(run_executable(executable, arrays), expected, note=f"{n} x {m}")


BAD_OPERANDS = [
    (case("ScatterElements", normal(2, 3), ints(3).reshape(1, 1), normal(1, 1), axis=1), "outside"),
    (case("ScatterND", normal(2, 3), ints(1, -4).reshape(1, 2), normal(1)), "outside"),
    (case("TensorScatter", normal(1, 4, 2), normal(1, 2, 2), ints(3)), "outside"),
    (case("TensorScatter", normal(1, 4, 2), normal(1, 2, 2), ints(-1)), "outside"),
    (case("ReverseSequence", normal(3, 2), ints(1, 4)), "outside"),
    (case("Compress", normal(2), np.ones(3, bool)), "outside"),
    (case("TopK", normal(3), ints(4)), "cannot take the top"),
    (case("NonMaxSuppression", *boxes_and_scores(1, 1, 3), ints(2), floats(2)), "from 0 to 1"),
]


@pytest.mark.parametrize(("bad", "reason"), BAD_OPERANDS)
def test_a_bad_constant_is_refused(bad, reason):
    with pytest.raises(ModelError, match=f"'layer0'.*{reason}"):
        imported(model_of([bad], 24, lambda position: position == 0)[0])


@pytest.mark.parametrize(
    ("bad", "reason"),
    [BAD_OPERANDS[0], *(pytest.param(*pair, marks=pytest.mark.sweep) for pair in BAD_OPERANDS[1:])],
)
def test_a_bad_input_fails_the_run(bad, reason):
    model, inputs = model_of([bad], 24)
    module, weights = imported(model)
    for run in (reference.run_module, run_compiled):
        with pytest.raises(RunError, match=f"'layer0'.*{reason}"):
            run(module, list(inputs.values()), weights)


def test_the_second_of_two_like_nodes_is_the_one_named():
    good = case("ScatterND", normal(2, 3), ints(1, 0).reshape(1, 2), normal(1))
    model, inputs = model_of([good, BAD_OPERANDS[1][0]], 21)
    module, weights = imported(model)
    with pytest.raises(RunError, match="'layer1'"):
        run_compiled(module, list(inputs.values()), weights)
