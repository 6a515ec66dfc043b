"""Passes, operators, schedules and converters that come from outside the package."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from xdsl.passes import ModulePass

import stepwell
from examples import custom_pass
from stepwell import IRError, IRModule, ModelError, StepwellError, extend, relay, te, transform
from stepwell.contrib.graph_executor import GraphModule
from stepwell.dialects.text import default_context, print_module
from stepwell.driver import tvmc
from stepwell.frontend.onnx.node import CONVERTERS
from stepwell.lowering.operators import DEFINITIONS
from stepwell.lowering.pipelines import Level, Observer, level_of
from stepwell.lowering.schedules.default import REGISTERED_SCHEDULES
from stepwell.reference.evaluate import MEANINGS
from tests.harness import assert_match, normal, run_onnxruntime, single_op, small_network


@pytest.fixture(autouse=True)
def forget_registrations():
    tables = [
        MEANINGS,
        DEFINITIONS,
        CONVERTERS,
        REGISTERED_SCHEDULES,
        default_context()._loaded_ops,
    ]
    saved = [dict(table) for table in tables]
    yield
    for table, content in zip(tables, saved, strict=True):
        table.clear()
        table.update(content)


class Levels(Observer):
    def __init__(self):
        self.text, self.passes = {}, []

    def at_level(self, level, module):
        self.text[level] = print_module(module)

    def after_pass(self, step, module):
        self.passes.append(step.name)


def run(mod, *arrays, kind="graph", **context):
    with transform.PassContext(3, **context):
        return relay.create_executor(kind, mod).evaluate()(*arrays).numpy()


def test_the_example(capsys):
    custom_pass.main()
    before, after = capsys.readouterr().out.split("After:")
    assert "relay.power" in before and "relay.power" not in after and "matches" in after


def test_a_rewrite_in_a_build_can_add_a_large_constant():
    @extend.rewrite("relay.relu")
    def shift(call):
        return call.args[0] + relay.const(np.arange(20, dtype=np.float32))

    x, w = relay.var("x", shape=(20,)), normal(20)
    mod = IRModule.from_expr(relay.nn.relu(x) * relay.const(w))
    config, data = {"stepwell.add_pass": [("relay", shift)]}, normal(20, seed=1)
    expected = (data + np.arange(20, dtype=np.float32)) * w
    assert_match([run(mod, data, config=config), run(shift(mod), data)], [expected] * 2)
    assert_match([run(mod, data, config=config, disabled_pass=["shift"])], [data.clip(0) * w])
    with pytest.raises(StepwellError, match="add it at 'relay'"):
        run(mod, data, config={"stepwell.add_pass": [("fused", shift)]})


def test_a_rewrite_keeps_an_imported_models_weights_and_names():
    @extend.rewrite("relay.relu")
    def as_maximum(call):
        return relay.maximum(call.args[0], 0)

    model, data = small_network(), normal(1, 3, 12, 12)
    mod, params = relay.frontend.from_onnx(model)
    changed = as_maximum(mod)
    assert "relay.relu" in str(mod) and "relay.relu" not in str(changed)
    assert f'stepwell.outputs = ["{model.graph.output[0].name}"]' in str(changed)
    result = relay.create_executor("debug", changed, params=params).evaluate()(data=data)
    assert_match([result.numpy()], run_onnxruntime(model, {"data": data}))


def test_a_rewrite_cannot_change_a_type():
    wrong = extend.rewrite("relay.exp", name="wrong")(relay.sum)
    with pytest.raises(IRError, match=r"test_extension.py:\d+: relay.exp: rule 'wrong' replaces"):
        wrong(IRModule.from_expr(relay.exp(relay.var("x", shape=(3,)))))
    with pytest.raises(IRError, match=r"did you mean 'relay\.exp'"):
        extend.rewrite("relay.expp")


def test_passes_from_functions_and_classes():
    @relay.transform.function_pass(opt_level=1)
    class Scale:
        def __init__(self, factor):
            self.factor = factor

        def transform_function(self, func, mod, ctx):
            return relay.Function(func.params, func.body * self.factor)

    @transform.module_pass(opt_level=2)
    def negate(mod, ctx):
        main = mod["main"]
        return IRModule({"main": relay.Function(main.params, -main.body)})

    mod, data = IRModule.from_expr(relay.var("x", shape=(3,))), normal(3)
    both = transform.Sequential([Scale(3), negate])
    for level, factor in enumerate([1, 3, -3]):
        with transform.PassContext(level):
            assert_match([run(both(mod), data, kind="debug")], [data * factor])
    with pytest.raises(StepwellError, match="must return an IRModule, not NoneType"):
        transform.module_pass(lambda mod, ctx: None)(mod)


def test_an_xdsl_pass_runs_at_the_level_that_it_is_added_to():
    seen = []

    @dataclass(frozen=True)
    class Look(ModulePass):
        name = "look"

        def apply(self, ctx, op):
            seen.append(level_of(op))

    mod, watcher = IRModule.from_expr(relay.exp(relay.var("x", shape=(3,)))), Levels()
    added = [(level, Look()) for level in ("low-tir", "tir", "te", "fused", "relay")]
    run(mod, normal(3), config={"stepwell.add_pass": added}, instruments=[watcher])
    assert seen == [*list(Level)[:4], Level.LOW_TIR] and watcher.passes.count("look") == 5
    with pytest.raises(StepwellError, match="there is no level 'loops'"):
        transform.PassContext(config={"stepwell.add_pass": [("loops", Look())]})


def test_a_pass_that_breaks_the_ir_is_named():
    class Break(ModulePass):
        name = "break"

        def apply(self, ctx, op):
            next(inner for inner in op.walk() if inner.name == "relay.exp").detach()

    with pytest.raises(IRError, match="pass 'break' left invalid IR"):
        transform.from_xdsl(Break())(IRModule.from_expr(relay.exp(relay.var("x", shape=(3,)))))


def test_an_elementwise_operator_fuses_prints_parses_and_runs():
    hypot = extend.elementwise_operator(
        "demo.hypot",
        reference=lambda a, b, gain, flip: np.hypot(a, b) * (-gain if flip else gain),
        compute=lambda a, b, gain, flip: te.sqrt(a * a + b * b) * (-gain if flip else gain),
        num_inputs=2,
        attrs={"gain": 1.0, "flip": False},
    )
    x, data, w, b = relay.var("x", shape=(1, 3, 5, 5)), normal(1, 3, 5, 5), normal(6, 3), normal(6)
    conv = relay.nn.conv2d(x, relay.const(w[..., None, None]))
    mod = IRModule.from_expr(hypot(conv, relay.const(b[:, None, None]), gain=2, flip=True) + 1)
    expected = 1 - 2 * np.hypot(np.einsum("nchw,oc->nohw", data, w), b[:, None, None])
    watcher = Levels()
    assert_match(
        [run(mod, data, instruments=[watcher]), run(mod, data, kind="debug")], [expected] * 2
    )
    assert "@fused_packed_conv_hypot_add" in watcher.text[Level.FUSED]

    text = str(IRModule.from_expr(hypot(x, x, gain=0.5)))
    assert "demo.hypot %x, %x gain 0.5 :" in text and str(IRModule.from_text(text)) == text
    assert_match([run(IRModule.from_text(text), data)], [np.hypot(data, data) / 2])
    with pytest.raises(IRError, match="did you mean 'gain'"):
        hypot(x, x, gian=2)


def row_norm(**changes):
    def infer_type(x, power):
        if len(x.shape) != 2:
            raise ValueError("takes a matrix")
        return relay.TensorType(x.shape[:1], x.dtype)

    def compute(x, power):
        k = te.reduce_axis((0, x.shape[1]), "k")
        terms = te.compute(x.shape, lambda i, j: te.power(te.abs(x[i, j]), float(power)))
        return te.compute(x.shape[:1], lambda i: te.sum(terms[i, k], k), "norm", "demo.rows")

    parts = {"infer_type": infer_type, "compute": compute}
    parts["reference"] = lambda x, power: (np.abs(x) ** power).sum(1)
    return extend.operator("demo.row_norm", attrs={"power": 2}, **parts | changes)


def test_an_operator_with_the_default_schedule_and_with_its_own():
    norm, x, data = row_norm(), relay.var("x", shape=(11, 9)), normal(11, 9)
    mod = IRModule.from_expr(relay.sqrt(norm(x, power=3)))
    expected, default, own = np.sqrt((np.abs(data) ** 3).sum(1)), Levels(), Levels()
    assert_match([run(mod, data, instruments=[default])], [expected])
    assert default.text[Level.FUSED].count("relay.call") == 1

    @extend.schedule("demo.rows")
    def by_threes(s, stage, output):
        outer, _ = s[output].split(output.op.axis[0], factor=3)
        s[stage].compute_at(s[output], outer)
        s[stage].unroll(stage.op.reduce_axis[0])

    checked = {"tir.instrument_bound_checkers": True}
    assert_match([run(mod, data, instruments=[own], config=checked)], [expected])
    assert " by 3" in own.text[Level.TE] and " by 3" not in default.text[Level.TE]
    assert_match([run(IRModule.from_text(str(mod)), data, kind="debug")], [expected])
    with pytest.raises(IRError, match=r"test_extension.py:\d+: demo.row_norm: takes a matrix"):
        norm(relay.var("v", shape=(3,)))


def test_an_operator_on_weights_is_evaluated_by_its_reference():
    x, w, data = relay.var("x", shape=(11,)), normal(11, 9), normal(11)
    mod = IRModule.from_expr(x + row_norm(compute=None)(relay.const(w)))
    assert_match([run(mod, data)], [data + (w**2).sum(1)])


def test_parts_of_an_operator_that_disagree_are_refused():
    norm = row_norm(compute=lambda x, power: x + 1, reference=lambda x, power: x)
    mod = IRModule.from_expr(norm(relay.var("x", shape=(2, 3))))
    for kind, part in (("graph", "compute"), ("debug", "reference")):
        with pytest.raises(IRError, match=f"its {part} gives"):
            run(mod, normal(2, 3), kind=kind)
    with pytest.raises(IRError, match="already an op"):
        row_norm()
    for name in ("plain", "relay.mine"):
        with pytest.raises(IRError, match="package"):
            extend.elementwise_operator(name, reference=np.sin, compute=te.sin)


def test_an_onnx_converter_with_a_new_operator():
    model, inputs = single_op("Atan", normal(3, 7))
    atan = extend.elementwise_operator("demo.atan", reference=np.arctan, compute=te.atan)
    extend.onnx_converter("Atan")(atan)
    mod, _ = relay.frontend.from_onnx(model)
    assert_match([run(mod, inputs["x0"])], run_onnxruntime(model, inputs))
    assert "demo.atan" in mod.astext()  # and not the converter that Stepwell has


def test_an_onnx_converter_for_an_operator_that_stepwell_lacks():
    model, inputs = single_op("RandomUniformLike", normal(3), low=2.0, high=2.0)
    with pytest.raises(ModelError, match="unsupported"):
        relay.frontend.from_onnx(model)

    @extend.onnx_converter("RandomUniformLike")
    def middle(x, *, low, high):
        return relay.full(relay.const((low + high) / 2), x.checked_type.shape, "float32")

    mod, _ = relay.frontend.from_onnx(model)
    assert_match([run(mod, inputs["x0"])], [np.full(3, 2, np.float32)])


def test_an_onnx_converter_gets_the_attributes_that_it_names():
    @extend.onnx_converter("EyeLike")
    def eye_like(x, *, k):
        return relay.const(np.eye(*x.checked_type.shape, k))

    model, inputs = single_op("EyeLike", normal(5, 6), k=2)
    mod, _ = relay.frontend.from_onnx(model)
    assert_match([run(mod, inputs["x0"])], run_onnxruntime(model, inputs))
    with pytest.raises(ModelError, match="attribute 'dtype' is not supported"):
        relay.frontend.from_onnx(single_op("EyeLike", normal(5, 6), dtype=1)[0])


@pytest.mark.parametrize("page", ["relay.md", "extending.md"])
def test_the_listings_in_the_docs_run(page):
    text = (Path(__file__).parent.parent / "docs" / page).read_text()
    names = {"__name__": "listing"}
    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), names)
    shapes = [param.checked_type.shape for param in names["mod"]["main"].params]
    arrays = [normal(*shape) for shape in shapes]
    assert_match([run(names["mod"], *arrays)], [run(names["mod"], *arrays, kind="debug")])


def test_a_new_constant_does_not_take_the_name_of_an_older_weight():
    x, w, data = relay.var("x", shape=(20,)), normal(20), normal(20, seed=1)
    model = tvmc.TVMCModel(IRModule.from_expr(x * relay.const(w)))

    @extend.rewrite("relay.multiply")
    def shift(call):
        return call.args[0] + relay.const(np.ones(20, np.float32))

    lib = relay.build(shift(model.mod), params=model.params)
    executor = GraphModule(lib["default"](stepwell.cpu()))
    executor.run(x=data)
    assert_match([executor.get_output(0).numpy()], [data + 1])


def test_a_mutator_replaces_leaves_and_refuses_what_it_would_not_call():
    class Double(relay.ExprMutator):
        def visit_constant(self, const):
            return const * relay.const(2.0)

    x, w, data = relay.var("x", shape=(20,)), normal(20), normal(20, seed=1)
    doubled = Double().visit(relay.Function([x], x * relay.const(w) + relay.const(3.0)))
    assert_match([run(IRModule.from_expr(doubled), data)], [data * w * 2 + 6])
    with pytest.raises(IRError, match="visit_call would never be called"):
        type("Calls", (relay.ExprMutator,), {"visit_call": lambda self, call: call})
