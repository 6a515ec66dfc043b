"""The converter for Unpack, which reads small codes from the bits of words."""

import numpy as np

from stepwell.dialects.relay.builder import Tensor
from stepwell.dialects.relay.elementwise import BitwiseAndOp, LeftShiftOp, RightShiftOp
from stepwell.frontend.onnx.node import Node, converts

_MOST_CODES_IN_A_GROUP = 62


def _radix_and_group(node: Node) -> tuple[int, int]:
    bits, radix, group = map(node.get, ("bits", "radix", "group_size"))
    if bits in range(1, 9) and radix is None and group is None:
        return 2**bits, 1
    listed = radix in range(2, 257) and group in range(1, _MOST_CODES_IN_A_GROUP + 1)
    if bits is not None or not listed or radix**group >= 2**63:
        node.refuse("needs bits from 1 to 8, or else a radix and a group_size that fit int64")
    return radix, group


def _fields(words: Tensor, count: int, width: int) -> Tensor:
    """The first `count` runs of `width` bits along the last axis: int64 `[..., count, 1]`."""
    *rows, length = words.shape
    word = words.dtype.itemsize * 8
    bits = words.reshape((*rows, length, 1)).apply(
        RightShiftOp, words.iota(word).astype(words.dtype)
    )
    bits = bits.apply(BitwiseAndOp, bits.constant(1)).reshape((*rows, length * word))
    runs = bits.slice({len(rows): range(count * width)}).reshape((*rows, count, width))
    return runs.astype("int64").apply(LeftShiftOp, runs.iota(width)).reduce("sum", [runs.rank - 1])


@converts("Unpack")
def _unpack(node: Node, x: Tensor, wanted: Tensor) -> Tensor:
    (radix, group), axis = _radix_and_group(node), node.axis(node.get("axis"), x.rank)
    if x.dtype.name not in ("uint8", "uint32"):
        node.refuse(f"takes uint8 or uint32, not {x.dtype}")
    (count,) = node.integers("count", wanted) or []
    groups, width = -(-count // group), (radix**group - 1).bit_length()
    if count < 0 or x.shape[axis] != -(-groups * width // (x.dtype.itemsize * 8)):
        node.refuse(f"{count} codes do not fill the {x.shape[axis]} words of axis {axis}")
    order = [*range(axis), *range(axis + 1, x.rank), axis]
    codes = _fields(x.transpose(order), groups, width)
    if group > 1:
        codes = codes / node.constant(radix ** np.arange(group, dtype=np.int64))
        codes = codes - codes / radix * radix
    codes = codes.astype("uint8").reshape((*codes.shape[:-2], groups * group))
    return codes.slice({x.rank - 1: range(count)}).transpose(np.argsort(order).tolist())
