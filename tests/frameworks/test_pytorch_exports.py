"""Small transformers from both of PyTorch's exporters."""

import math

import onnx
import pytest
import torch
from torch import nn
from torch.nn import functional

from tests.harness import assert_match, imported, run_compiled
from tests.transformers import kernel_ops

pytestmark = pytest.mark.filterwarnings("ignore")

WIDTH, HEADS, TOKENS, VOCABULARY = 48, 3, 19, 50
HEAD = WIDTH // HEADS


class Encoder(nn.Module):
    """PyTorch's own layer, with a padding mask."""

    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(VOCABULARY, WIDTH)
        self.layer = nn.TransformerEncoderLayer(WIDTH, HEADS, 64, 0, "gelu", batch_first=True)

    def forward(self, tokens):
        return self.layer(self.embed(tokens), src_key_padding_mask=tokens == 0)


class Gpt(nn.Module):
    """Attention written out, with one projection for Q, K and V, and a triangular mask."""

    def __init__(self):
        super().__init__()
        self.embed, self.position = nn.Embedding(VOCABULARY, WIDTH), nn.Embedding(32, WIDTH)
        self.norm, self.qkv = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH)
        self.head = nn.Sequential(
            nn.Linear(WIDTH, 64), nn.GELU("tanh"), nn.Linear(64, VOCABULARY, bias=False)
        )

    def forward(self, tokens):
        batch, length = tokens.shape
        x = self.embed(tokens) + self.position(torch.arange(length))
        parts = self.qkv(self.norm(x)).split(WIDTH, 2)
        q, k, v = (part.view(batch, length, HEADS, HEAD).transpose(1, 2) for part in parts)
        scores = q @ k.transpose(-2, -1) / math.sqrt(HEAD)
        scores = scores.masked_fill(torch.ones(length, length).tril() == 0, -math.inf)
        return self.head(x + (scores.softmax(-1) @ v).transpose(1, 2).reshape(x.shape))


class Llama(nn.Module):
    """RMS normalisation, rotary positions, and one head of keys and values for all the queries."""

    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(VOCABULARY, WIDTH)
        self.q, self.kv = nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, 2 * HEAD)

    def forward(self, tokens):
        x = self.embed(tokens)
        x = x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6)
        angles = (tokens != 0).long().cumsum(1)[:, None, :, None] * 0.5 ** torch.arange(HEAD // 2)

        def rotated(heads):
            a, b = heads.chunk(2, -1)
            cos, sin = angles.cos(), angles.sin()
            return torch.cat([a * cos - b * sin, b * cos + a * sin], -1)

        q = rotated(self.q(x).unflatten(2, (HEADS, HEAD)).transpose(1, 2))
        k, v = self.kv(x)[:, None].chunk(2, -1)
        k, v = (part.expand(-1, HEADS, -1, -1) for part in (rotated(k), v))
        y = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        return y.transpose(1, 2).flatten(2)


class Translator(nn.Module):
    """PyTorch's decoder layer: causal attention, and then attention to a shorter sequence."""

    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(VOCABULARY, WIDTH)
        self.layer = nn.TransformerDecoderLayer(WIDTH, HEADS, 64, 0, norm_first=True)

    def forward(self, tokens):
        x = self.embed(tokens).transpose(0, 1)
        mask = nn.Transformer.generate_square_subsequent_mask(TOKENS)
        return self.layer(x, x[:7], tgt_mask=mask, tgt_is_causal=True)


class Vit(nn.Module):
    """Patches and a class token, with attention as timm writes it."""

    def __init__(self):
        super().__init__()
        self.patches, self.token = nn.Conv2d(3, WIDTH, 4, 4), nn.Parameter(torch.randn(1, 1, WIDTH))
        self.norm, self.qkv = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH)
        self.head = nn.Sequential(nn.Linear(WIDTH, 64), nn.GELU(), nn.Linear(64, 10))

    def forward(self, image):
        x = self.patches(image).flatten(2).transpose(1, 2)
        x = torch.cat([self.token.expand(x.shape[0], -1, -1), x], 1)
        qkv = self.qkv(self.norm(x)).reshape(*x.shape[:2], 3, HEADS, HEAD).permute(2, 0, 3, 1, 4)
        y = functional.scaled_dot_product_attention(*qkv.unbind(0))
        return self.head((x + y.transpose(1, 2).reshape(x.shape))[:, 0])


EXPORTERS = [(False, 14), (False, 20), (True, 18), (True, 23)]
FUSED = {
    Encoder: {"attend", "normalize", "gelu"},
    Gpt: {"attend", "normalize", "gelu"},
    Llama: {"attend", "normalize"},
    Translator: {"attend", "normalize"},
    Vit: {"attend", "normalize", "gelu"},
}


@pytest.mark.parametrize(("dynamo", "opset"), EXPORTERS)
@pytest.mark.parametrize("network", FUSED)
def test_export_is_fused_and_matches_pytorch(network, dynamo, opset, tmp_path):
    torch.manual_seed(0)
    torch.backends.mha.set_fastpath_enabled(False)  # the exporters cannot see into it
    model, path = network().eval(), tmp_path / "model.onnx"
    data = torch.randn(2, 3, 16, 20) if network is Vit else torch.randint(1, 50, (2, TOKENS))
    data[1, -2:] = 0
    torch.onnx.export(model, (data,), path, dynamo=dynamo, opset_version=opset)

    module, weights = imported(onnx.load(path))
    assert_match(run_compiled(module, [data.numpy()], weights), [model(data).detach().numpy()])
    found = set().union(*kernel_ops(module))
    assert FUSED[network] <= found and not found & {"softmax", "erf", "tanh"}
