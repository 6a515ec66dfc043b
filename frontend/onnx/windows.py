"""Reading the attributes that convolutions and pools share."""

from stepwell.dialects.relay.builder import Tensor
from stepwell.dialects.types import format_shape
from stepwell.frontend.onnx.node import Node
from stepwell.support.index import Index
from stepwell.support.window import Window

_AUTO_PADS = ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", "")


def per_axis(node: Node, name: str, count: int, default: int, least: int) -> list[int]:
    values: list[int] = node.get(name) or [default] * count
    if len(values) != count or min(values) < least:
        node.refuse(f"{name} must list {count} numbers of at least {least}, but is {values}")
    return values


def stated_windows(node: Node, x: Tensor, weight: Tensor | None = None) -> tuple[list[Window], str]:
    """The windows with their explicit padding, and the auto_pad mode if one replaces that."""
    rank = x.rank - 2
    if rank < 1 or (weight and weight.rank != x.rank):
        shapes = " and ".join(format_shape(tensor.shape) for tensor in (x, weight) if tensor)
        node.refuse(f"needs a batch, a channel and the same spatial axes, but has {shapes}")
    if weight is None:
        kernel = per_axis(node, "kernel_shape", rank, 0, 1)
    elif (stated := node.get("kernel_shape")) not in (None, kernel := list(weight.dims[2:])):
        node.refuse(f"kernel_shape is {stated}, but the weight's kernel is {kernel}")
    strides, dilations = (per_axis(node, name, rank, 1, 1) for name in ("strides", "dilations"))
    pads = per_axis(node, "pads", 2 * rank, 0, 0)
    auto_pad = node.choice("auto_pad", _AUTO_PADS, "NOTSET").removeprefix("NOTSET")
    if auto_pad and any(pads):
        node.refuse(f"has both auto_pad {auto_pad} and pads {pads}")
    axes = zip(kernel, strides, dilations, pads[:rank], pads[rank:], strict=True)
    # With auto_pad, the specification's output size is the same in both rounding modes.
    ceil_mode = bool(node.get("ceil_mode")) and not auto_pad
    return [Window(*axis, ceil_mode=ceil_mode) for axis in axes], auto_pad


def fixed_for_padding(node: Node, size: Index) -> int:
    if not isinstance(size, int):
        node.refuse(f"its padding depends on {size}; state the pads, or fix the input's size")
    return size


def windows_of(node: Node, x: Tensor, weight: Tensor | None = None) -> list[Window]:
    windows, auto_pad = stated_windows(node, x, weight)
    if not auto_pad.startswith("SAME"):
        return windows
    return [  # only the remainder matters, so with a stride of 1 the size can be a symbol
        window.with_same_padding(
            fixed_for_padding(node, size % window.stride), extra_after=auto_pad == "SAME_UPPER"
        )
        for window, size in zip(windows, x.shape[2:], strict=True)
    ]


def add_bias(node: Node, y: Tensor, bias: Tensor | None) -> Tensor:
    if bias and bias.shape != y.shape[1:2]:
        node.refuse(f"has {y.shape[1]} output channels, but a bias of {format_shape(bias.shape)}")
    return y + bias.along_channels(y.rank) if bias else y
