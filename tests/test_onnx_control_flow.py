"""If, Loop, Scan, the recurrent layers and local functions, against ONNX Runtime."""

import itertools
import random

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from stepwell._building import build
from stepwell.dialects.text import print_module
from stepwell.frontend.onnx import OnnxWeights, import_model
from stepwell.lowering.pipelines import Level, Options, lower
from stepwell.support.errors import ModelError, RunError
from stepwell.tools.cli import main
from tests.harness import (
    assert_match,
    check_import,
    check_model,
    imported,
    make_model,
    normal,
    run_compiled,
    run_executable,
    run_onnxruntime,
)


def model_of(text, opset=19, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": {opset}, "my": 1]>{text}')
    model.graph.initializer.extend(numpy_helper.from_array(a, name) for name, a in weights.items())
    return model


def check_runs(model, *feeds, dynamic=False, levels=(0, 3)):
    weights = OnnxWeights(model, None)
    module = import_model(model, weights, dynamic=dynamic)
    for level in levels:
        executable = build(module.clone(), weights, Options(opt_level=level)).load()
        for feed in ({name: np.asarray(a) for name, a in feed.items()} for feed in feeds):
            assert_match(run_executable(executable, feed.values()), run_onnxruntime(model, feed))


CONVOLUTIONS = """
g (bool c, int64 n, float[1,8,9,9] x) => (float[?,?,?,?] y) {
  first = Conv<pads = [1, 1, 1, 1]>(x, w)
  y = If(c) <
    then_branch = a () => (float[?,?,?,?] t) {
      t = Loop(n, c, first) <
        body = b (int64 i, bool go, float[1,8,9,9] s) => (bool more, float[1,8,9,9] next) {
          more = Identity(go)
          conv = Conv<pads = [1, 1, 1, 1]>(s, w)
          sum = Add(conv, first)
          next = Relu(sum)
        }>
    },
    else_branch = a () => (float[?,?,?,?] e) { e = MaxPool<kernel_shape = [2, 2]>(first) }>
}"""


def test_kernels_in_bodies_are_packed_and_fused_as_elsewhere():
    model, x = model_of(CONVOLUTIONS, w=normal(8, 8, 3, 3) / 8), normal(1, 8, 9, 9)
    check_runs(model, *({"c": c, "n": n, "x": x} for c, n in ((True, 3), (False, 3), (True, 0))))
    lower(module := imported(model)[0], Level.FUSED, Options())
    body = print_module(module).partition("relay.loop")[2]
    assert "conv_add_relu" in body and "@fused_conv" not in body


def test_sibling_subgraphs_keep_their_own_weights():
    text = """g (bool c, float[3] x) => (float[3] y) {
      y = If(c) <
        then_branch = a () => (float[3] t) <float[3] k = {1, 2, 3}> { t = Mul(x, k) },
        else_branch = b () => (float[3] t) {
          k = Constant<value = float[3] {4, 5, 6}>()
          t = Add(x, k)
        }>
    }"""
    check_runs(model_of(text), *({"c": c, "x": normal(3)} for c in (True, False)), levels=[3])


def test_a_loop_ends_by_either_test_and_grows_what_it_carries():
    text = """g (int64 n, float[2] x, float most) => (float[?] all, float[?] totals) {
      go = Constant<value = bool {1}>()
      all, totals = Loop(n, go, x) <
        body = b (int64 i, bool c, float[?] s) => (bool more, float[?] next, float total) {
          next = Concat<axis = 0>(s, s)
          total = ReduceSum<keepdims = 0>(next)
          more = Less(total, most)
        }>
    }"""
    limits = (3, 1e9), (2**63 - 1, 100), (1, 0)
    feeds = ({"n": n, "x": np.float32([1, 2]), "most": np.float32(most)} for n, most in limits)
    check_runs(model_of(text), *feeds)


def test_a_body_may_take_its_counter_and_condition_as_vectors():
    text = """g (int64[1] n, bool[1] go, float[3,2] x) => (float[?,?,?] y, float[?,?] z) {
      y, z = Loop(n, go) <
        body = b (int64[1] i, bool[1] c) => (bool[1] more, float[?,?] row, float[?] flag) {
          more = Identity(c)
          row = Gather(x, i)
          flag = Cast<to = 1>(c)
        }>
    }"""
    check_runs(model_of(text), {"n": [3], "go": [True], "x": normal(3, 2)}, levels=[3])


def test_later_passes_may_read_what_starts_empty():
    text = """g (int64 n, bool go, float[1] x) => (float[?] y) {
      empty = Constant<value = float[0] {}>()
      y = Loop(n, go, empty) <body = b (int64 i, bool c, float[?] s) => (bool more, float[?] next) {
        more = Identity(c)
        later = Cast<to = 9>(i)
        new = If(later) <
          then_branch = a () => (float[1] t) {
            end = Constant<value = int64[1] {-1}>()
            last = Gather(s, end)
            t = Add(last, x)
          },
          else_branch = b () => (float[1] e) { e = Abs(x) }>
        next = Concat<axis = 0>(s, new)
      }>
    }"""
    check_runs(model_of(text), *({"n": n, "go": True, "x": normal(1)} for n in (3, 0)), levels=[3])


COUNTDOWN = """
g (bool go, float count, float[n,3] x) => (int64[2,?] where) {
  one = Constant<value = float {1}>()
  rest, sum = Loop("", go, count, x) <
    body = b (int64 i, bool c, float k, float[n,3] s) => (bool more, float left, float[n,3] next) {
      left = Sub(k, one)
      more = Cast<to = 9>(left)
      next = Add(s, x)
    }>
  y = If(go) <
    then_branch = a () => (float[n,3] t) { t = Relu(sum) },
    else_branch = b () => (float[n,3] e) { e = Neg(sum) }>
  where = NonZero(y)
}"""


def test_check_and_explain_take_control_flow_and_symbols(tmp_path, capsys):
    model, inputs, page = (str(tmp_path / name) for name in ("m.onnx", "in.npz", "page.html"))
    onnx.save(model_of(COUNTDOWN), model)
    # The loop would never end if `count` were nudged to measure rounding.
    np.savez(inputs, go=True, count=np.float32(3), x=normal(4, 3))
    assert main(["check", "--dynamic", "--inputs", inputs, model]) == 0
    assert "matches the reference" in capsys.readouterr().out
    assert main(["explain", "--dynamic", "--output", page, model]) == 0
    assert "relay.loop" in (tmp_path / "page.html").read_text()


def test_check_takes_sizes_that_rounding_would_change(tmp_path):
    text = """g (float[8] x) => (float[8] y) {
      one = Constant<value = float {1}>()
      same = Equal(x, one)
      kept = Compress(x, same)
      y = Add(kept, x)
    }"""
    model, inputs = str(tmp_path / "m.onnx"), str(tmp_path / "x.npy")
    onnx.save(model_of(text), model)
    np.save(inputs, np.ones(8, np.float32))
    assert main(["check", "--inputs", inputs, model]) == 0


def test_scan_follows_its_axes_and_directions():
    text = """g (float[2] s, float[2,5] a, float[5,2] b)
      => (float[2] last, float[2,5] p, float[5,2] q) {
      last, p, q = Scan<num_scan_inputs = 2, scan_input_axes = [-1, 0],
        scan_input_directions = [0, 1], scan_output_axes = [1, 0], scan_output_directions = [0, 1],
        body = b (float[2] old, float[2] u, float[2] v) => (float[2] new, float[2] y, float[2] z) {
          y = Mul(old, u)
          new = Add(y, v)
          z = Neg(new)
        }>(s, a, b)
    }"""
    check_model(model_of(text), {"s": normal(2), "a": normal(2, 5), "b": normal(5, 2)}, [3])


def test_local_functions_call_one_another_with_attributes():
    text = """g (float[4] x) => (float[4] y) { y = my.Outer<slope = 0.5>(x) }
    <domain: "my", opset_import: ["": 19, "my": 1]> Outer <slope> (a) => (b) {
      t = my.Inner<alpha: float = @slope>(a)
      b = my.Inner(t)
    }
    <domain: "my", opset_import: ["": 19]> Inner <alpha: float = 0.25> (a) => (b) {
      b = LeakyRelu<alpha: float = @alpha>(a)
    }"""
    x = np.float32([-8, 1, -16, 2])
    module, weights = imported(model_of(text))
    assert_match(run_compiled(module, [x], weights), [np.float32([-1, 1, -2, 2])])


def test_an_input_that_a_call_omits_is_omitted_in_branches_too():
    text = """g (bool c, float[2] x) => (float[2] y) { y = my.F(c, x) }
    <domain: "my", opset_import: ["": 19]> F (c, a, least) => (b) {
      b = If(c) <
        then_branch = p () => (float[2] t) { t = Clip(a, least) },
        else_branch = q () => (float[2] e) { e = Abs(a) }>
    }"""
    (module, weights), x = imported(model_of(text)), np.float32([-1, 2])
    assert_match(run_compiled(module, [np.array(True), x], weights), [x])


@pytest.mark.parametrize(
    "text, message",
    [
        (
            """g (float[4] x) => (float[4] y) { y = my.F(x) }
            <domain: "my", opset_import: ["my": 1]> F (a) => (b) { b = my.F(a) }""",
            "function 'F' calls itself",
        ),
        (
            """g (bool c, float[4] x) => (float[?] y) { [pick] y = If(c) <
              then_branch = a () => (float[?] t) { t = Neg(x) },
              else_branch = b () => (float t) { t = ReduceSum<keepdims = 0>(x) }> }""",
            r"node 'pick' \(If\): output 0 must keep one element type and rank",
        ),
        (
            """g (bool c, float[4] x) => (float[4] y) { y = If(c) <
              then_branch = a () => (float[4] t) { [noise] t = RandomNormalLike(x) },
              else_branch = b () => (float[4] t) { t = Neg(x) }> }""",
            "RandomNormalLike: node 'noise'",
        ),
        (
            """g (float[4] x) => (float[4] z) { y, z = my.F(x) }
            <domain: "my", opset_import: ["": 19]> F (a) => (b, c) { b = Neg(a) }""",
            "'z' is an optional output",
        ),
    ],
    ids=["recursion", "ranks", "unsupported", "undefined"],
)
def test_what_cannot_be_imported_is_named(text, message):
    with pytest.raises(ModelError, match=message):
        imported(model_of(text))


def recurrent(kind, direction, optional, variable=(), sizes=(5, 3, 4, 6), **attributes):
    """`optional` names the optional inputs to give, and `variable` the inputs besides X."""
    (steps, batch, width, hidden), count = sizes, 1 + (direction == "bidirectional")
    size = {"RNN": 1, "GRU": 3, "LSTM": 4}[kind] * hidden
    arrays = {
        "X": normal(steps, batch, width),
        "W": normal(count, size, width) / 2,
        "R": normal(count, size, hidden, seed=1) / hidden**0.5,
        "B": normal(count, 2 * size),
        "L": np.resize(np.int32([steps - 2, steps, 1]), batch),
        "H": normal(count, batch, hidden),
        "C": normal(count, batch, hidden, seed=2),
        "P": normal(count, 3 * hidden),
    }
    names = [n if n in "XWR" + optional else "" for n in list(arrays)[: 8 if kind == "LSTM" else 6]]
    outputs = ["y", "h", "c"][: 2 + (kind == "LSTM")]
    node = helper.make_node(kind, names, outputs, "layer", direction=direction, hidden_size=hidden)
    node.attribute.extend(helper.make_attribute(*item) for item in attributes.items())
    inputs = {name: arrays[name] for name in names if name and name in ("X", *variable)}
    constants = {name: arrays[name] for name in names if name and name not in inputs}
    return make_model([node], inputs, constants, outputs), inputs


def test_a_bidirectional_lstm_matches():
    check_model(*recurrent("LSTM", "bidirectional", "BLHCP", "LH", (7, 3, 20, 24)))


def test_one_build_of_a_recurrent_layer_serves_any_length_and_batch():
    model, _ = recurrent("GRU", "bidirectional", "BH", "H", (1, 1, 20, 24))
    for info, names in zip(model.graph.input, (["steps", "batch"], ["", "rows"]), strict=True):
        for dimension, name in zip(info.type.tensor_type.shape.dim, names, strict=False):
            if name:
                dimension.dim_param = name
    feeds = ({"X": normal(t, n, 20), "H": normal(2, n, 24)} for t, n in ((9, 3), (1, 1), (4, 13)))
    check_runs(model, *feeds, dynamic=True, levels=[3])


def test_a_loop_over_a_symbolic_axis_stacks_as_many_rows():
    text = """g (float[n,3] x) => (float[n,3] y) {
      shape = Shape<end = 1>(x)
      go = Constant<value = bool {1}>()
      rows = Loop(shape, go) <body = b (int64 i, bool c) => (bool more, float[3] row) {
        more = Identity(c)
        row = Gather(x, i)
      }>
      y = Mul(rows, x)
    }"""
    model = model_of(text)
    assert "relay.loop %i < n ->" in print_module(
        import_model(model, OnnxWeights(model, None), dynamic=True)
    )
    check_runs(model, {"x": normal(4, 3)}, {"x": normal(1, 3)}, dynamic=True, levels=[3])


def test_a_length_beyond_the_sequence_fails_the_run():
    model, inputs = recurrent("RNN", "forward", "L", "L")
    module, weights = imported(model)
    executable = build(module, weights, Options()).load()
    for length in (6, -1):
        with pytest.raises(RunError, match="'layer'"):
            run_executable(executable, [inputs["X"], np.int32([1, length, 2])])


def random_layer(kind, direction, seed):
    rng, attributes = random.Random(f"{kind} {direction} {seed}"), {}
    if rng.random() < 0.3:
        attributes["clip"] = 0.7
    if flag := {"GRU": "linear_before_reset", "LSTM": "input_forget"}.get(kind):
        attributes[flag] = seed % 2
    if rng.random() < 0.5:
        count = {"RNN": 1, "GRU": 2, "LSTM": 3}[kind] * (1 + (direction == "bidirectional"))
        choices = ["Sigmoid", "Tanh", "Softsign", "HardSigmoid", "ScaledTanh"]
        names = attributes["activations"] = rng.choices(choices, k=count)
        if taken := sum(name in choices[3:] for name in names):
            attributes["activation_alpha"] = [rng.uniform(0.2, 1) for _ in range(taken)]
            attributes["activation_beta"] = [rng.uniform(0.2, 1) for _ in range(taken)]
    optional, variable = ("".join(n for n in "WRBLHCP" if rng.random() < 0.6) for _ in "ab")
    return recurrent(kind, direction, optional, variable, **attributes)


LAYERS = list(itertools.product(("RNN", "GRU", "LSTM"), ("forward", "reverse", "bidirectional")))


@pytest.mark.parametrize("kind, direction", LAYERS)
def test_recurrent_attributes(kind, direction):
    for seed in range(6):
        check_import(*random_layer(kind, direction, seed))


@pytest.mark.sweep
@pytest.mark.parametrize("kind, direction", LAYERS)
def test_recurrent_attributes_compiled(kind, direction):
    for seed in range(6):
        check_model(*random_layer(kind, direction, seed))
