"""The benchmark's transformer, a sentence encoder: from the Hugging Face hub, or seeded."""

import numpy as np
import onnx

from benchmarks.network import Network

_REPOSITORY = "Xenova/all-MiniLM-L6-v2"
_VOCABULARY, _POSITIONS = 30522, 512
LAYERS, HEADS, WIDTH, EPSILON = 6, 12, 384, 1e-12


def _sentences(batch: int, tokens: int) -> dict[str, np.ndarray]:
    """Seeded inputs that end in padding."""
    positions = np.tile(np.arange(tokens), (batch, 1))
    inputs = {
        "input_ids": np.random.default_rng(0).integers(0, _VOCABULARY, (batch, tokens)),
        "attention_mask": positions < tokens - tokens // 8 - np.arange(batch)[:, None] % 8,
        "token_type_ids": positions >= tokens // 2,
    }
    return {name: array.astype(np.int64) for name, array in inputs.items()}


def minilm(
    file: str = "onnx/model.onnx", tokens: int = 128
) -> tuple[onnx.ModelProto, dict[str, np.ndarray]]:
    """The pretrained model with its shapes fixed at one sentence, and its inputs."""
    from huggingface_hub import hf_hub_download

    model = onnx.load(hf_hub_download(_REPOSITORY, file))
    for info in (*model.graph.input, *model.graph.output):
        batch, length, *_ = info.type.tensor_type.shape.dim
        batch.dim_value, length.dim_value = 1, tokens
    inputs = _sentences(1, tokens)
    return model, {info.name: inputs[info.name] for info in model.graph.input}


class _Encoder(Network):
    """BERT's layers, in the ops that its export spells them with."""

    def apply(self, op_type: str, x: str, value: object, dtype: type = np.float32) -> str:
        return self.node(
            op_type, [x, self.constant(f"constant{len(self._tensors)}", np.array(value, dtype))]
        )

    def embed(self, ids: str, name: str, rows: int) -> str:
        return self.node("Gather", [self.weight(f"{name}.weight", (rows, WIDTH), 0, 0.1), ids])

    def dense(self, x: str, name: str, inputs: int = WIDTH, outputs: int = WIDTH) -> str:
        weight = self.weight(f"{name}.weight", (inputs, outputs), 0, inputs**-0.5)
        bias = self.weight(f"{name}.bias", (outputs,), 0, 0.1)
        return self.node("Add", [bias, self.node("MatMul", [x, weight])])

    def norm(self, x: str, name: str) -> str:
        centred = self.node("Sub", [x, self.node("ReduceMean", [x], axes=[-1])])
        variance = self.node("ReduceMean", [self.apply("Pow", centred, 2)], axes=[-1])
        x = self.node("Div", [centred, self.node("Sqrt", [self.apply("Add", variance, EPSILON)])])
        x = self.node("Mul", [x, self.weight(f"{name}.weight", (WIDTH,), 1, 0.1)])
        return self.node("Add", [x, self.weight(f"{name}.bias", (WIDTH,), 0, 0.1)])

    def gelu(self, x: str) -> str:
        gate = self.apply("Add", self.node("Erf", [self.apply("Div", x, 2**0.5)]), 1)
        return self.apply("Mul", self.node("Mul", [x, gate]), 0.5)

    def attention(self, x: str, mask: str, name: str) -> str:
        def heads(part: str, order: list[int]) -> str:
            shape = [0, 0, HEADS, WIDTH // HEADS]
            split = self.apply("Reshape", self.dense(x, f"{name}.{part}"), shape, np.int64)
            return self.node("Transpose", [split], perm=order)

        scores = self.node("MatMul", [heads("query", [0, 2, 1, 3]), heads("key", [0, 2, 3, 1])])
        scores = self.node("Add", [self.apply("Div", scores, (WIDTH // HEADS) ** 0.5), mask])
        shares = self.node("Softmax", [scores], axis=3)
        mixed = self.node("MatMul", [shares, heads("value", [0, 2, 1, 3])])
        joined = self.node("Transpose", [mixed], perm=[0, 2, 1, 3])
        return self.dense(self.apply("Reshape", joined, [0, 0, WIDTH], np.int64), f"{name}.output")


def seeded_minilm(batch: int, tokens: int = 128) -> tuple[onnx.ModelProto, dict[str, np.ndarray]]:
    """The same architecture, for a machine with no network."""
    net, inputs = _Encoder(), _sentences(batch, tokens)
    ids, seen, types = (net.input(name, [batch, tokens], onnx.TensorProto.INT64) for name in inputs)
    seen = net.node("Cast", [net.apply("Unsqueeze", seen, [1, 2], np.int64)], to=1)
    hidden = net.node("Sub", [net.constant("one", np.array(1, np.float32)), seen])
    mask = net.apply("Mul", hidden, np.finfo(np.float32).min)
    x = net.node("Add", [net.embed(ids, "words", _VOCABULARY), net.embed(types, "types", 2)])
    places = net.embed(net.constant("places", np.arange(tokens)[None]), "positions", _POSITIONS)
    x = net.norm(net.node("Add", [x, places]), "norm")
    for name in (f"layers.{layer}" for layer in range(LAYERS)):
        x = net.norm(net.node("Add", [net.attention(x, mask, name), x]), f"{name}.norm1")
        y = net.gelu(net.dense(x, f"{name}.up", WIDTH, 4 * WIDTH))
        y = net.dense(y, f"{name}.down", 4 * WIDTH, WIDTH)
        x = net.norm(net.node("Add", [y, x]), f"{name}.norm2")
    return net.finish(x), inputs
