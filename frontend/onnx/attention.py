"""Converters for attention. They write the form that `relay-recognize-attention` fuses."""

import math

import onnx

from stepwell.dialects import relay
from stepwell.dialects.relay.builder import Tensor, concat
from stepwell.dialects.types import Shape, format_shape
from stepwell.frontend.onnx.agreement import with_sizes
from stepwell.frontend.onnx.files import dtype_of
from stepwell.frontend.onnx.node import FOREIGN_SCHEMAS, Node, converts

_SWAP_HEADS = [0, 2, 1, 3]
_PREVIEW = "ai.onnx.preview"


def _with_heads(node: Node, x: Tensor, attribute: str) -> Tensor:
    """As `[batch, heads, sequence, size]`."""
    heads = node.get(attribute)
    if x.rank == 4 and heads in (None, x.shape[1]):
        return x
    if x.rank != 3 or heads is None or heads < 1 or x.shape[2] % heads != 0:
        node.refuse(f"cannot find the heads of {format_shape(x.shape)} with {attribute} {heads}")
    return x.reshape((*x.shape[:2], heads, x.shape[2] // heads)).transpose(_SWAP_HEADS)


def _require_fit(node: Node, q: Tensor, k: Tensor, v: Tensor) -> None:
    if not (
        q.rank == k.rank == v.rank == 4
        and k.shape[:3] == v.shape[:3]
        and q.shape[::3] == k.shape[::3]
        and k.shape[1] != 0
        and q.shape[1] % k.shape[1] == 0
    ):
        shapes = ", ".join(format_shape(x.shape) for x in (q, k, v))
        node.refuse(f"as [batch, heads, sequence, size], Q, K and V do not fit: {shapes}")


def _for_each_query_head(x: Tensor, q: Tensor) -> Tensor:
    batch, heads, *rest = x.shape
    if heads == q.shape[1]:
        return x
    repeated = x.reshape((batch, heads, 1, *rest))
    repeated = repeated.broadcast_to((batch, heads, q.shape[1] // heads, *rest))
    return repeated.reshape((batch, q.shape[1], *rest))


def _scores(node: Node, q: Tensor, k: Tensor) -> Tensor:
    """Each operand takes the root of the scale, so that a narrow product does not overflow."""
    size, scale = q.shape[3], node.get("scale")
    if scale is None:
        if not isinstance(size, int) or size == 0:
            node.refuse(f"needs a scale for heads of {size} elements")
        scale = 1 / math.sqrt(size)
    root = math.sqrt(abs(scale))
    keys = _for_each_query_head(k * math.copysign(root, scale), q)
    return (q * root).apply(relay.MatmulOp, keys.transpose([0, 1, 3, 2]))


def _stated_bias(node: Node, mask: Tensor, scores: Tensor) -> Tensor:
    if mask.dtype == bool:
        mask = mask.where(scores.constant(0), -math.inf)
    bias, keys = mask.astype(scores.dtype).with_rank(4), scores.shape[3]
    broadcasts = mask.rank == 0 or (bias.shape[3] == 1 and node.version < 24)
    if not broadcasts and bias.shape[3] != keys:
        missing = keys - bias.shape[3]
        node.require([missing], f"attn_mask is longer than the {keys} keys")
        bias = bias.pad({3: (0, missing)}, -math.inf)
    bias = with_sizes(node, bias, {a: scores.shape[a] for a in range(3) if bias.shape[a] != 1})
    if relay.broadcast_shapes([bias.shape, scores.shape]) != scores.shape:
        node.refuse(f"attn_mask {format_shape(mask.shape)} exceeds {format_shape(scores.shape)}")
    return bias


def _reach(node: Node, name: str) -> int | None:
    size: int = node.get(name, -1)
    if size < -1:
        node.refuse(f"{name} must be -1 or more, not {size}")
    return None if size == -1 else size


def _hidden_keys(node: Node, shape: Shape, offset: Tensor) -> list[Tensor]:
    """The keys that lie too far behind or ahead of each query. The first query is at `offset`."""
    *_, queries, keys = shape
    behind, ahead = _reach(node, "left_window_size"), _reach(node, "right_window_size")
    ahead = 0 if node.get("is_causal") else ahead
    lead = offset.iota(keys) - (offset.iota(queries).reshape((queries, 1)) + offset)
    return ([] if behind is None else [lead < -behind]) + ([] if ahead is None else [lead > ahead])


def _softmax(node: Node, scores: Tensor) -> Tensor:
    precision = node.get("softmax_precision")
    return scores.astype(dtype_of(precision) if precision else scores.dtype).apply(
        relay.SoftmaxOp, 3
    )


@converts("Attention")
def _attention(
    node: Node,
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    mask: Tensor | None = None,
    past_keys: Tensor | None = None,
    past_values: Tensor | None = None,
    lengths: Tensor | None = None,
) -> list[Tensor]:
    q = _with_heads(node, queries, "q_num_heads")
    k, v = (_with_heads(node, x, "kv_num_heads") for x in (keys, values))
    k = with_sizes(node, k, {0: q.shape[0]})
    v = with_sizes(node, v, {0: q.shape[0], 2: k.shape[2]})
    offset = q.scalar(0)
    if past_keys and past_values and not lengths:
        past_keys = with_sizes(node, past_keys, {0: q.shape[0]})
        past_values = with_sizes(node, past_values, {0: q.shape[0], 2: past_keys.shape[2]})
        k, v = concat([past_keys, k], 2), concat([past_values, v], 2)
        offset = q.scalar(past_keys.shape[2])
    elif past_keys or past_values:
        node.refuse("past_key and past_value go together, and not with nonpad_kv_seqlen")
    _require_fit(node, q, k, v)

    scores = capped = _scores(node, q, k)
    if (cap := node.get("softcap")) > 0:
        capped = (scores / cap).apply(relay.TanhOp) * cap

    padding = []
    if lengths:
        lengths = with_sizes(node, lengths, {0: q.shape[0]}).reshape((q.shape[0], 1, 1, 1))
        offset, padding = lengths - q.shape[2], [q.iota(k.shape[2]) > lengths - 1]
    bias = mask and _stated_bias(node, mask, scores)
    for hidden in _hidden_keys(node, scores.shape, offset) + padding:
        bias = hidden.where(scores.constant(-math.inf), bias or 0)
    biased = capped + bias if bias else capped

    weights = _softmax(node, biased).astype(q.dtype)
    if bias and (mask or lengths or _reach(node, "left_window_size") is not None):
        blind = bias.reduce("max", [bias.rank - 1]).apply(relay.EqualOp, bias.like(-math.inf))
        weights = blind.where(weights.like(0), weights)
    y = weights.apply(relay.MatmulOp, _for_each_query_head(v.astype(q.dtype), q))
    if queries.rank == 3:
        y = y.transpose(_SWAP_HEADS).reshape((*queries.shape[:2], y.shape[1] * y.shape[3]))

    stages, shown = [scores, capped, biased, weights], node.get("qk_matmul_output_mode")
    if shown not in range(len(stages)):
        node.refuse(f"qk_matmul_output_mode must be 0, 1, 2 or 3, not {shown}")
    return [y, k, v, stages[shown]]


FOREIGN_SCHEMAS[_PREVIEW, "FlexAttention"] = onnx.defs.get_schema("FlexAttention", 1, _PREVIEW)


def _modified(node: Node, attribute: str, x: Tensor) -> Tensor:
    if node.get(attribute) is None:
        return x
    results = node.scope.import_graph(attribute, [x])
    if [result.type for result in results] != [x.type]:
        node.refuse(f"{attribute} must give one tensor like the one it takes, {x.type}")
    return results[0]


@converts("FlexAttention")
def _flex_attention(node: Node, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    _require_fit(node, q, k, v)
    precision = node.get("softmax_precision")
    dtype = dtype_of(precision) if precision else "float64" if q.dtype == "float64" else "float32"
    scores = _modified(node, "score_mod", _scores(node, q, k).astype(dtype))
    weights = _modified(node, "prob_mod", scores.apply(relay.SoftmaxOp, 3))
    return weights.apply(relay.MatmulOp, _for_each_query_head(v.astype(dtype), q)).astype(v.dtype)
