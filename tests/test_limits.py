"""Input beyond a limit is refused before memory is spent, and input at the limit is not."""

import tracemalloc
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper

import stepwell
from stepwell import reference, relay, te
from stepwell._building import build
from stepwell.frontend.onnx import parse_model
from stepwell.lowering.pipelines import Options
from stepwell.support import limits
from stepwell.tools import cli
from tests.harness import (
    check_model,
    floats,
    imported,
    ints,
    make_model,
    normal,
    parsed,
    run_compiled,
    single_op,
)

HUGE, X = 10**12, floats(1, -2)


def assert_refused(action, message):
    tracemalloc.start()
    try:
        with pytest.raises(stepwell.StepwellError, match=message):
            action()
        assert tracemalloc.get_traced_memory()[1] < 50 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("op_type", "operands", "variable"),
    [
        ("ConstantOfShape", [ints(HUGE)], 0),
        ("ConstantOfShape", [ints(0, 2**62, 2**62)], 0),
        ("Expand", [floats(1), ints(10**6, 10**6)], 1),
        ("Tile", [X, ints(HUGE)], 1),
        ("Pad", [X, ints(0, HUGE)], 1),
        ("Range", [np.int64(0), np.int64(HUGE), np.int64(1)], 0),
        ("Range", [np.float32(0), np.float32(1), np.float32(1e-12)], 0),
        ("Range", [np.int64(0), np.int64(10**9), np.int64(1)], 0),
        ("DFT", [normal(1, 4, 1), np.int64(HUGE)], 1),
        ("OneHot", [ints(1), np.int64(HUGE), X], 1),
        ("HannWindow", [np.int64(HUGE)], 0),
        ("Resize", [X, None, None, ints(HUGE)], 1),
        ("Resize", [X, None, floats(1e9)], 1),
    ],
)
def test_a_huge_result(op_type, operands, variable):
    model, _ = single_op(op_type, *operands, variable=variable)
    assert_refused(lambda: imported(model), rf"node 'layer' \({op_type}\): .* the limit is")


def test_work_on_constants_that_only_packaging_or_a_converter_would_meet():
    """No tensor is too large by itself, and the result is one number."""
    nodes = [
        helper.make_node("Mul", ["column", "row"], ["square"]),
        helper.make_node("Abs", ["square"], ["magnitudes"], "big"),
        helper.make_node("ReduceMax", ["magnitudes"], ["peak"], keepdims=0),
        helper.make_node("Pow", ["x", "peak"], ["y"]),
    ]
    model = make_model(nodes, {"x": X}, {"column": normal(30_000, 1), "row": normal(30_000)})
    message = r"node 'big' .* would compute 6.7 GiB from constants alone, and the limit is 4 GiB"
    assert_refused(lambda: imported(model), message)


def test_work_in_proportion_to_the_weights_is_not_limited():
    weight, wide = (f"!relay.tensor<{2**30}x{element}>" for element in ("i8", "f64"))
    parsed(f"""func.func @main() -> {wide} {{
      %w = relay.weight "w" : {weight}
      %y = relay.cast %w : {wide}
      func.return %y : {wide}
    }}""")


def test_huge_input_shapes(tmp_path, capsys):
    model = make_model([helper.make_node("Relu", ["x"], ["y"])], {"x": ["N", "M"]})
    onnx.save(model, path := tmp_path / "m.onnx")
    command = ["compile", str(path), "-o", str(tmp_path / "m.tar"), "--input-shapes"]
    assert cli.main([*command, "x:[1000000,1000000]"]) == 1
    assert capsys.readouterr().err.endswith(
        "input 'x': a tensor of float32 [1000000, 1000000] takes 3,725.3 GiB, "
        "and the limit is 16 GiB\n"
    )
    assert cli.main([*command, f"x:[1,{10**400}]"]) == 1
    relay.frontend.from_onnx(model, {"x": [1, limits.MAX_TENSOR_BYTES // 4]})


def test_huge_tensors_in_text_and_from_python():
    huge = f"!relay.tensor<{HUGE}xf32>"
    text = f"func.func @main(%x: {huge}) -> {huge} {{\n func.return %x : {huge}\n}}"
    assert_refused(lambda: parsed(text), "<text>:1:1: func.func: .* the limit is 16 GiB")
    x = relay.var("x", shape=(1,))
    spread = relay.sum(relay.broadcast_to(relay.const(floats(1)), (HUGE,)))
    assert_refused(lambda: relay.build(relay.Function([x], x + spread)), "the limit is 16 GiB")


def test_rank():
    x = normal(2, *[1] * (limits.MAX_RANK - 2), 3)
    check_model(*single_op("Transpose", x), levels=[3])
    model, _ = single_op("Unsqueeze", x, ints(0))
    assert_refused(lambda: imported(model), "node 'layer' .* has 33 axes, and the limit is 32")


def test_workspace():
    """Each tensor is within the limit, but three are needed at once."""
    nodes = [helper.make_node("Softmax", ["x"], [f"s{axis}"], axis=axis) for axis in range(3)]
    nodes.append(helper.make_node("Sum", ["s0", "s1", "s2"], ["y"]))
    module, weights = imported(make_model(nodes, {"x": [1500, 1500, 1500]}))
    with pytest.raises(stepwell.IRError, match=r"workspace .* 37.7 GiB, .* is 32 GiB"):
        build(module, weights, Options("llvm", 1))


def test_a_huge_stage_of_a_tensor_expression():
    a = te.placeholder((1,), name="a")
    spread = te.compute((HUGE,), lambda i: a[0] + i.astype("float32"), name="spread")
    last = te.compute((2,), lambda i: spread[i * (HUGE - 1)], name="last")
    with pytest.raises(stepwell.IRError, match=r"te.compute: .* the limit is 16 GiB"):
        stepwell.build(te.create_schedule(last.op), [a, last])


def nested_branches(depth):
    """Built in place, since protobuf does not copy a message this deep."""
    model = make_model([], {"x": X, "c": np.array(True)}, outputs=["y0"])
    graph = model.graph
    for level in range(depth):
        node = graph.node.add(op_type="If", input=["c"], output=[f"y{level}"])
        graph, other = (
            node.attribute.add(name=name, type=onnx.AttributeProto.GRAPH).g
            for name in ("then_branch", "else_branch")
        )
        graph.output.add(name=f"y{level + 1}")
        other.node.add(op_type="Abs", input=["x"], output=[f"e{level}"])
        other.output.add(name=f"e{level}")
    graph.node.add(op_type="Neg", input=["x"], output=[f"y{depth}"])
    return model


def test_subgraphs_nest_up_to_the_limit():
    content = nested_branches(limits.MAX_GRAPH_NESTING).SerializeToString()
    module, weights = imported(parse_model(content, "m.onnx"))
    np.testing.assert_array_equal(run_compiled(module, [X, np.array(True)], weights), [-X])
    for depth in (limits.MAX_GRAPH_NESTING + 1, 1500):
        with pytest.raises(stepwell.ModelError, match=r"node 'y0' \(If\): .* the limit of 30"):
            imported(nested_branches(depth))
    with pytest.raises(stepwell.ModelError, match="subgraphs may nest 30 deep"):
        parse_model(nested_branches(60).SerializeToString(), "m.onnx")


def call(function, source, result, **attributes):
    return helper.make_node(function, [source], [result], domain="local", **attributes)


def with_functions(node, bodies):
    model = make_model([node], {"x": X})
    model.functions.extend(
        helper.make_function("local", name, ["x"], ["y"], nodes, model.opset_import)
        for name, nodes in bodies.items()
    )
    return model


def nested_calls(depth, calls):
    """Each function calls the next so many times, and the last negates."""
    names = ["x", *(f"t{k}" for k in range(calls - 1)), "y"]
    bodies = {
        f"F{level}": [call(f"F{level + 1}", *names[k : k + 2]) for k in range(calls)]
        for level in range(1, depth)
    }
    bodies[f"F{depth}"] = [helper.make_node("Neg", ["x"], ["y"])]
    return with_functions(call("F1", "x", "y"), bodies)


def test_functions_nest_up_to_the_limit():
    module, weights = imported(nested_calls(limits.MAX_GRAPH_NESTING, 1))
    np.testing.assert_array_equal(reference.run_module(module, [X], weights), [-X])
    for depth in (limits.MAX_GRAPH_NESTING + 1, 1500):
        with pytest.raises(stepwell.ModelError, match=r"node 'y' \(F1\): .* the limit of 30"):
            imported(nested_calls(depth, 1))


def test_functions_that_expand_exponentially():
    with pytest.raises(stepwell.ModelError, match="100,000 nodes once its functions are expanded"):
        imported(nested_calls(25, 10))


def test_a_graph_that_a_function_uses_twice_counts_twice():
    choice = helper.make_node("If", ["x"], ["y"])
    for branch in ("then_branch", "else_branch"):
        choice.attribute.add(name=branch, ref_attr_name="body", type=onnx.AttributeProto.GRAPH)
    nodes = [helper.make_node("Neg", ["x"], [f"y{k}"]) for k in range(20)]
    for _ in range(14):
        result = helper.make_empty_tensor_value_info(nodes[0].output[0])
        nodes = [call("Twice", "x", "y", body=helper.make_graph(nodes, "body", [], [result]))]
    with pytest.raises(stepwell.ModelError, match="100,000 nodes"):
        imported(with_functions(nodes[0], {"Twice": [choice]}))


def nested_regions(depth):
    type_ = "!relay.tensor<2xf32>"
    opening = "".join(f"%y{k} = relay.if %c -> {type_} {{\n" for k in range(depth))
    closing = "".join(
        f"relay.yield %y{k + 1}\n}} else {{\nrelay.yield %x\n}}\n" for k in reversed(range(depth))
    )
    return (
        f"func.func @main(%x: {type_}, %c: !relay.tensor<i1>) -> {type_} {{\n{opening}"
        f"%y{depth} = relay.negative %x : {type_}\n{closing}func.return %y0 : {type_}\n}}"
    )


def test_regions_nest_up_to_the_limit():
    module = parsed(nested_regions(limits.MAX_REGION_NESTING))
    np.testing.assert_array_equal(run_compiled(module, [X, np.array(True)]), [-X])
    with pytest.raises(stepwell.IRError, match=r"<text>:66:1: relay.if: .* the limit of 64"):
        parsed(nested_regions(limits.MAX_REGION_NESTING + 1))
    with pytest.raises(stepwell.IRError, match="regions may nest 64 deep"):
        parsed(nested_regions(5000))


def test_each_limit_is_documented():
    page = (Path(__file__).parent.parent / "docs/limits.md").read_text()
    rows = [[cell.strip(" `") for cell in line.split("|")] for line in page.splitlines()]
    stated = {row[-2]: row[2] for row in rows if len(row) > 3 and row[-2].startswith("MAX_")}
    assert stated == {
        name: limits.format_bytes(value) if name.endswith("BYTES") else f"{value:,}"
        for name, value in vars(limits).items()
        if name.startswith("MAX_")
    }
