"""The benchmark's transformer: a pretrained sentence encoder, fetched from the Hugging Face hub."""

import numpy as np
import onnx

_REPOSITORY = "Xenova/all-MiniLM-L6-v2"
_VOCABULARY = 30522


def minilm(
    file: str = "onnx/model.onnx", tokens: int = 128
) -> tuple[onnx.ModelProto, dict[str, np.ndarray]]:
    """The model with its shapes fixed at one sentence, and seeded inputs that end in padding."""
    from huggingface_hub import hf_hub_download

    model = onnx.load(hf_hub_download(_REPOSITORY, file))
    for info in (*model.graph.input, *model.graph.output):
        batch, length, *_ = info.type.tensor_type.shape.dim
        batch.dim_value, length.dim_value = 1, tokens
    positions = np.arange(tokens)[None]
    inputs = {
        "input_ids": np.random.default_rng(0).integers(0, _VOCABULARY, (1, tokens)),
        "attention_mask": positions < tokens - tokens // 8,
        "token_type_ids": positions >= tokens // 2,
    }
    return model, {info.name: inputs[info.name].astype(np.int64) for info in model.graph.input}
