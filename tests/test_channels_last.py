"""A channels-last network, with transposes around each convolution and pool, loses them."""

import numpy as np
import pytest
from onnx import helper

from stepwell import reference
from stepwell.dialects import relay
from stepwell.dialects.text import default_context
from stepwell.dialects.verify import verify_module
from stepwell.lowering.pipelines import Level, Options, lower
from stepwell.passes.relay.sink_transposes import SinkTransposesPass
from tests.harness import assert_match, check_model, floats, imported, ints, make_model, normal


class ChannelsLast:
    def __init__(self):
        self.nodes, self.constants = [], {}

    def __call__(self, op_type, *operands, **attributes):
        names = [o if isinstance(o, str) else self._constant(o) for o in operands]
        self.nodes.append(helper.make_node(op_type, names, [f"t{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def _constant(self, array):
        self.constants[name := f"c{len(self.constants)}"] = array
        return name

    def window(self, op_type, x, *operands, **attributes):
        y = self(op_type, self("Transpose", x, perm=[0, 3, 1, 2]), *operands, **attributes)
        return self("Transpose", y, perm=[0, 2, 3, 1])


def transposes_in(module):
    ops = (op for op in module.walk() if not isinstance(op.parent_op(), relay.PrepareOp))
    return [op for op in ops if isinstance(op, relay.TransposeOp)]


def test_only_the_input_is_transposed():
    net, inputs = ChannelsLast(), {"x": normal(2, 9, 8, 3)}
    x = net("Pad", net("Sub", "x", normal(3)), ints(0, 1, 2, 0, 0, 1, 0, 0))
    x = net.window("Conv", x, normal(16, 3, 3, 3))
    x = net("Relu", net("Add", net("Mul", x, normal(16)), normal(16, seed=1)))
    y = net.window("Conv", x, normal(16, 16, 1, 1))
    gate = net.window("Conv", net("ReduceMean", y, ints(1, 2)), normal(16, 16, 1, 1) / 50)
    x = net("Clip", net("Add", x, net("Mul", y, net("Sigmoid", gate))), floats(0), floats(6))
    padded = net("Pad", x, ints(0, 0, 1, 0, 0, 1, 0, 0), mode="edge")
    x = net("Concat", net.window("MaxPool", padded, kernel_shape=[2, 2]), x, axis=3)
    x = net("Resize", net("Slice", x, ints(1), ints(7), ints(2)), "", floats(1, 2, 1, 1))
    x = net("ReduceMean", net.window("AveragePool", x, kernel_shape=[3, 3]), ints(1, 2), keepdims=0)
    model = make_model(net.nodes, inputs, net.constants, [x])
    check_model(model, inputs, levels=[3])

    module, _ = imported(model)
    lower(module, Level.FUSED, Options("llvm"))
    assert [op.type.shape for op in transposes_in(module)] == [(2, 3, 9, 8)]
    assert not any(isinstance(op, relay.PadOp) and op.mode.data != "edge" for op in module.walk())


def random_graph(rng):
    """Every axis has 3 elements or 1, so that a wrong one gives wrong numbers, not an error."""
    net, values = ChannelsLast(), ["x"]
    for _ in range(12):
        a, b = (values[-min(k, len(values))] for k in rng.geometric(0.5, 2))
        axis, shape = ints(rng.integers(4)), rng.choice([1, 3], rng.integers(5))
        one = np.eye(8, dtype=np.int64)[axis[0]]
        match rng.integers(9):
            case 0 | 1:
                y = net.window("Conv", a, normal(3, 3, 1, 1))
            case 2:
                y = net("Sub", a, b)
            case 3:
                y = net("Mul", normal(*shape), a)
            case 4:
                y = net("Add", a, net("ReduceMax", b, axis, keepdims=int(rng.integers(2))))
            case 5:
                joined = net("Concat", a, b, axis=axis[0])
                y = net("Slice", joined, ints(1), ints(6), axis, ints(2))
            case 6:
                y = net("Slice", net("Pad", a, one), ints(0), ints(3), axis)
            case 7:
                y = net("Transpose", a, perm=rng.permutation(4).tolist())
            case _:
                y = net("Softmax", a, axis=axis[0])
        values.append(y)
    return make_model(net.nodes, {"x": [3] * 4}, net.constants, [values[-1], values[6]])


@pytest.mark.parametrize("count", [40, pytest.param(1000, marks=pytest.mark.sweep)])
def test_random_graphs_keep_their_values(count):
    x, changed = normal(3, 3, 3, 3), 0
    for seed in range(count):
        module, weights = imported(random_graph(np.random.default_rng(seed)))
        expected, before = reference.run_module(module, [x], weights), transposes_in(module)
        SinkTransposesPass().apply(default_context(), module)
        verify_module(module)
        assert_match(reference.run_module(module, [x], weights), expected, note=f"seed {seed}")
        changed += transposes_in(module) != before
    assert changed > count / 3
