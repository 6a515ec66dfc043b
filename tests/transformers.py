"""Small transformers as ONNX, in the forms that exporters leave, and a view of their kernels."""

import math

import numpy as np
from onnx import helper

from stepwell.dialects import relay
from stepwell.dialects.module import entry_of
from stepwell.lowering.pipelines import Level, Options, lower
from tests.harness import ints, make_model, normal


class Graph:
    """`graph.Add(a, b)` adds a node. Operands are names, or constants, which default to float32."""

    def __init__(self, opset=14, **inputs):
        self.opset, self.inputs, self._nodes, self._constants = opset, inputs, [], {}

    def __getattr__(self, op_type):
        def add(*operands, **attributes):
            names, output = list(map(self._name, operands)), f"{op_type}{len(self._nodes)}"
            self._nodes.append(helper.make_node(op_type, names, [output], output, **attributes))
            return output

        return add

    def _name(self, operand):
        if isinstance(operand, str):
            return operand
        name = f"constant{len(self._constants)}"
        self._constants[name] = np.float32(operand) if isinstance(operand, int | float) else operand
        return name

    def weight(self, *shape):
        return normal(*shape, seed=len(self._constants)) / np.float32(math.sqrt(shape[0]))

    def model(self, *outputs):
        return make_model(self._nodes, self.inputs, self._constants, outputs, self.opset)


def dense(g, x, inputs, outputs):
    return g.Add(g.weight(outputs), g.MatMul(x, g.weight(inputs, outputs)))


def layer_norm(g, x, width):
    if g.opset >= 17:
        return g.LayerNormalization(x, g.weight(width) + 1, g.weight(width))
    centred = g.Sub(x, g.ReduceMean(x, axes=[-1]))
    deviation = g.Sqrt(g.Add(g.ReduceMean(g.Pow(centred, 2), axes=[-1]), 1e-12))
    return g.Add(g.Mul(g.Div(centred, deviation), g.weight(width) + 1), g.weight(width))


def gelu(g, x):
    if g.opset >= 20:
        return g.Gelu(x)
    return g.Mul(g.Mul(x, g.Add(g.Erf(g.Div(x, math.sqrt(2))), 1)), 0.5)


def bert(batch, tokens, heads, head, opset):
    """An embedding and one encoder layer, as Hugging Face writes it, and its inputs."""
    random, width = np.random.default_rng(0), heads * head
    mask = np.arange(tokens) <= random.integers(0, tokens, (batch, 1))
    g = Graph(opset, ids=random.integers(-30, 30, (batch, tokens)), mask=mask.astype(np.int64))
    x = layer_norm(g, g.Gather(normal(30, width), "ids"), width)
    q, k, v = (
        g.Transpose(g.Reshape(dense(g, x, width, width), ints(0, 0, heads, head)), perm=axes)
        for axes in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
    )
    hidden = g.Sub(1, g.Cast(g.Reshape("mask", ints(batch, 1, 1, tokens)), to=1))
    scores = g.Add(g.Div(g.MatMul(q, k), math.sqrt(head)), g.Mul(hidden, np.finfo("f").min))
    y = g.Transpose(g.MatMul(g.Softmax(scores, axis=3), v), perm=[0, 2, 1, 3])
    x = layer_norm(g, g.Add(dense(g, g.Reshape(y, ints(0, 0, width)), width, width), x), width)
    y = dense(g, gelu(g, dense(g, x, width, 2 * width)), 2 * width, width)
    return g.model(layer_norm(g, g.Add(y, x), width)), g.inputs


def kernel_ops(module, target="llvm"):
    """For each kernel that a run calls, the names of its ops."""
    lower(module := module.clone(), Level.FUSED, Options(target))
    calls = [op for op in entry_of(module).body.ops if isinstance(op, relay.CallOp)]
    return [{op.name.partition(".")[2] for op in call.function.body.ops} for call in calls]
