"""GPT-2 with a key-value cache, as an ONNX graph in the form that PyTorch's exporter writes.

As there, every size is read with Shape and Gather, the causal mask is a slice of a constant, and
the name of the attention mask's length does not say how it relates to the others.
"""

import math
from collections.abc import Callable, Mapping

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

Arrays = Mapping[str, np.ndarray]
_LOWEST = np.finfo(np.float32).min


class _Graph:
    """`graph.Add(a, b)` adds a node. An operand is a name, a float32, or one or more int64."""

    def __init__(self, weights: Arrays) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants = dict(weights)

    def __getattr__(self, op_type: str) -> Callable[..., str]:
        return lambda *operands, **attributes: self.add(op_type, operands, 1, **attributes)[0]

    def add(self, op_type: str, operands: tuple, count: int, **attributes: object) -> list[str]:
        name = f"{op_type}_{len(self.nodes)}"
        inputs, outputs = list(map(self._name, operands)), [f"{name}.{k}" for k in range(count)]
        self.nodes.append(helper.make_node(op_type, inputs, outputs, name, **attributes))
        return outputs

    def _name(self, operand: object) -> str:
        if isinstance(operand, str):
            return operand
        array = np.asarray(operand, np.float32 if isinstance(operand, float) else None)
        self.constants[name := f"constant_{len(self.constants)}"] = array
        return name

    def name_output(self, value: str, name: str) -> None:
        self.nodes.append(helper.make_node("Identity", [value], [name]))

    def size(self, x: str, axis: int) -> str:
        return self.Gather(self.Shape(x), axis)

    def listed(self, *sizes: str | int) -> str:
        return self.Concat(*(self.Unsqueeze(size, [0]) for size in sizes), axis=0)

    def view(self, x: str, *last: str | int) -> str:
        return self.Reshape(x, self.listed(self.size(x, 0), self.size(x, 1), *last))


def _dense(g: _Graph, x: str, name: str) -> str:
    rows = g.Reshape(x, g.listed(-1, g.size(x, 2)))
    y = g.Gemm(rows, f"{name}.weight", f"{name}.bias")
    return g.Reshape(y, g.listed(g.size(x, 0), g.size(x, 1), g.constants[f"{name}.bias"].size))


def _norm(g: _Graph, x: str, name: str) -> str:
    centred = g.Sub(x, g.ReduceMean(x, axes=[-1]))
    deviation = g.Sqrt(g.Add(g.ReduceMean(g.Pow(centred, 2.0), axes=[-1]), 1e-5))
    return g.Add(g.Mul(g.Div(centred, deviation), f"{name}.weight"), f"{name}.bias")


def _gelu(g: _Graph, x: str) -> str:
    cubic = g.Add(x, g.Mul(g.Pow(x, 3.0), 0.044715))
    return g.Mul(g.Mul(x, 0.5), g.Add(g.Tanh(g.Mul(cubic, math.sqrt(2 / math.pi))), 1.0))


def _attention(g: _Graph, x: str, hidden: str, layer: int, heads: int, head: int) -> str:
    projected = _dense(g, x, f"h.{layer}.attn.c_attn")
    parts = g.add("Split", (projected, [heads * head] * 3), 3, axis=2)
    q, k, v = (g.Transpose(g.view(part, heads, head), perm=[0, 2, 1, 3]) for part in parts)
    k = g.Concat(f"past.{layer}.key", k, axis=-2)
    v = g.Concat(f"past.{layer}.value", v, axis=-2)
    g.name_output(k, f"present.{layer}.key")
    g.name_output(v, f"present.{layer}.value")
    scores = g.MatMul(q, g.Transpose(k, perm=[0, 1, 3, 2]))
    scores = g.Div(scores, g.Pow(g.Cast(g.size(v, -1), to=TensorProto.FLOAT), 0.5))
    queries, keys = g.size(q, -2), g.size(k, -2)
    causal = g.Slice("causal", g.listed(g.Sub(keys, queries)), g.listed(keys), [2])
    scores = g.Add(g.Where(g.Slice(causal, [0], g.listed(keys), [3]), scores, _LOWEST), hidden)
    y = g.Transpose(g.MatMul(g.Softmax(scores, axis=-1), v), perm=[0, 2, 1, 3])
    return _dense(g, g.view(y, heads * head), f"h.{layer}.attn.c_proj")


def gpt2(weights: Arrays, heads: int) -> onnx.ModelProto:
    """`weights` has Hugging Face's names. The outputs are the logits, and then the new cache."""
    positions, width = weights["wpe.weight"].shape
    layers, head = sum(name.endswith("ln_1.bias") for name in weights), width // heads
    g = _Graph({**weights, "causal": np.tri(positions, dtype=bool)[None, None]})
    past, length = g.size("past.0.key", -2), g.size("input_ids", 1)
    places = g.Reshape(g.Range(past, g.Add(length, past), 1), g.listed(-1, length))
    x = g.Add(g.Gather("wte.weight", "input_ids"), g.Gather("wpe.weight", places))
    mask = g.Unsqueeze(g.Reshape("attention_mask", g.listed(g.size("input_ids", 0), -1)), [1, 2])
    hidden = g.Mul(g.Sub(1.0, g.Cast(mask, to=TensorProto.FLOAT)), _LOWEST)
    for layer in range(layers):
        x = g.Add(_attention(g, _norm(g, x, f"h.{layer}.ln_1"), hidden, layer, heads, head), x)
        wide = _gelu(g, _dense(g, _norm(g, x, f"h.{layer}.ln_2"), f"h.{layer}.mlp.c_fc"))
        x = g.Add(x, _dense(g, wide, f"h.{layer}.mlp.c_proj"))
    g.name_output(g.MatMul(_norm(g, x, "ln_f"), g.Transpose("wte.weight")), "logits")

    declare = helper.make_tensor_value_info
    caches = [f"{layer}.{part}" for layer in range(layers) for part in ("key", "value")]
    cache_shape = ["batch_size", heads, "past_sequence_length", head]
    inputs = [
        declare("input_ids", TensorProto.INT64, ["batch_size", "sequence_length"]),
        declare("attention_mask", TensorProto.INT64, ["batch_size", "past_sequence_length + 1"]),
        *(declare(f"past.{name}", TensorProto.FLOAT, cache_shape) for name in caches),
    ]
    names = ["logits", *(f"present.{name}" for name in caches)]
    outputs = [declare(name, TensorProto.FLOAT, None) for name in names]
    used = {name for node in g.nodes for name in node.input}
    stored = [numpy_helper.from_array(a, name) for name, a in g.constants.items() if name in used]
    graph = helper.make_graph(g.nodes, "gpt2", inputs, outputs, stored)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)


def generate(
    model: onnx.ModelProto,
    run: Callable[[Arrays], list[np.ndarray]],
    prompt: np.ndarray,
    count: int,
) -> np.ndarray:
    """Greedy decoding. The first run takes the prompt and an empty cache; each other, one token."""
    names = [info.name for info in model.graph.input]
    _, heads, _, head = (d.dim_value for d in model.graph.input[2].type.tensor_type.shape.dim)
    cache = [np.zeros((len(prompt), heads, 0, head), np.float32)] * (len(names) - 2)
    tokens = new = prompt
    for _ in range(count):
        logits, *cache = run(dict(zip(names, [new, np.ones_like(tokens), *cache], strict=True)))
        new = logits[:, -1:].argmax(-1)
        tokens = np.concatenate([tokens, new], 1)
    return tokens
