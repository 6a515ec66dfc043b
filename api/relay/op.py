"""Operators by name."""

from stepwell._relay_expr import Op
from stepwell.dialects.relay import Relay
from stepwell.support.errors import StepwellError, suggest

__all__ = ["get"]

_TVM_NAMES = {
    **{f"nn.conv{rank}d": "conv" for rank in (1, 2, 3)},
    **{f"nn.conv{rank}d_transpose": "conv_transpose" for rank in (1, 2, 3)},
    **{f"nn.{kind}_pool{rank}d": f"{kind}_pool" for kind in ("max", "avg") for rank in (1, 2, 3)},
    **dict.fromkeys(("nn.dense", "nn.matmul", "nn.batch_matmul"), "matmul"),
    **{f"nn.{name}": name for name in ("softmax", "relu", "lrn", "batch_norm", "pad")},
    "concatenate": "concat",
}


def get(op_name: str) -> Op:
    """What a call's `op` is, from TVM's name or the dialect's. Several of TVM's can be one here."""
    own = [op.name.removeprefix("relay.") for op in Relay.operations]
    if (name := _TVM_NAMES.get(op_name, op_name.removeprefix("relay."))) not in own:
        hint = suggest(op_name, [*_TVM_NAMES, *own])
        raise StepwellError(f"there is no operator '{op_name}'{hint}")
    return Op(f"relay.{name}")
