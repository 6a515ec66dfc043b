"""The GPU benchmark's models as PyTorch's users write them, with the ONNX models' weights."""

from collections.abc import Callable

import onnx
import torch
from onnx import numpy_helper
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_eval

from benchmarks.transformers import EPSILON, HEADS, LAYERS, WIDTH

Weights = dict[str, Tensor]


def _filled(layer: nn.Module, weights: Weights, name: str) -> nn.Module:
    own = layer.state_dict()
    own |= {key: weights[f"{name}.{key}"] for key in own if key != "num_batches_tracked"}
    layer.load_state_dict(own)
    return layer.eval()


def _conv(weights: Weights, name: str, norm: str, stride: int = 1) -> nn.Module:
    outputs, inputs, kernel, _ = weights[f"{name}.weight"].shape
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return fuse_conv_bn_eval(
        _filled(conv, weights, name), _filled(nn.BatchNorm2d(outputs), weights, norm)
    )


class _Bottleneck(nn.Module):
    def __init__(self, weights: Weights, name: str, stride: int) -> None:
        super().__init__()
        self.conv1, self.conv2, self.conv3 = (
            _conv(weights, f"{name}.conv{k}", f"{name}.bn{k}", stride if k == 2 else 1)
            for k in (1, 2, 3)
        )
        self.shortcut = nn.Identity()
        if f"{name}.downsample.0.weight" in weights:
            self.shortcut = _conv(weights, f"{name}.downsample.0", f"{name}.downsample.1", stride)

    def forward(self, x: Tensor) -> Tensor:
        return self.conv3(self.conv2(self.conv1(x).relu_()).relu_()).add_(self.shortcut(x)).relu_()


def _resnet50(weights: Weights) -> nn.Module:
    blocks = [
        _Bottleneck(weights, f"layer{stage + 1}.{block}", 2 if stage and not block else 1)
        for stage, depth in enumerate([3, 4, 6, 3])
        for block in range(depth)
    ]
    stem = [_conv(weights, "conv1", "bn1", 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)]
    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), _filled(nn.Linear(2048, 1000), weights, "fc")]
    return nn.Sequential(*stem, *blocks, *head)


def _dense(weights: Weights, *names: str) -> nn.Module:
    """Several layers that read one tensor are one product."""
    weight = torch.cat([weights[f"{name}.weight"] for name in names], 1)
    bias = torch.cat([weights[f"{name}.bias"] for name in names])
    (layer := nn.Linear(*weight.shape)).load_state_dict({"weight": weight.T, "bias": bias})
    return layer


def _norm(weights: Weights, name: str) -> nn.Module:
    return _filled(nn.LayerNorm(WIDTH, EPSILON), weights, name)


class _EncoderLayer(nn.Module):
    def __init__(self, weights: Weights, name: str) -> None:
        super().__init__()
        self.qkv = _dense(weights, *(f"{name}.{part}" for part in ("query", "key", "value")))
        self.output, self.up, self.down = (
            _dense(weights, f"{name}.{part}") for part in ("output", "up", "down")
        )
        self.norm1, self.norm2 = (_norm(weights, f"{name}.norm{k}") for k in (1, 2))

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        query, key, value = self.qkv(x).unflatten(2, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        mixed = functional.scaled_dot_product_attention(query, key, value, mask)
        x = self.norm1(self.output(mixed.transpose(1, 2).flatten(2)) + x)
        return self.norm2(self.down(functional.gelu(self.up(x))) + x)


class _MiniLm(nn.Module):
    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.words, self.types, self.positions = (
            nn.Embedding.from_pretrained(weights[f"{name}.weight"])
            for name in ("words", "types", "positions")
        )
        self.norm = _norm(weights, "norm")
        self.layers = nn.ModuleList(_EncoderLayer(weights, f"layers.{k}") for k in range(LAYERS))

    def forward(self, ids: Tensor, seen: Tensor, types: Tensor) -> Tensor:
        x = self.norm(self.words(ids) + self.types(types) + self.positions.weight[: ids.shape[1]])
        mask = (1.0 - seen[:, None, None, :]) * torch.finfo(x.dtype).min
        for layer in self.layers:
            x = layer(x, mask)
        return x


def twin(family: str, model: onnx.ModelProto, device: str) -> Callable[..., Tensor]:
    """It takes the model's inputs, in their order."""
    if family == "matmul":
        return torch.matmul
    weights = {t.name: torch.tensor(numpy_helper.to_array(t)) for t in model.graph.initializer}
    return {"resnet50": _resnet50, "minilm": _MiniLm}[family](weights).eval().to(device)
