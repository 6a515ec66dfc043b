"""Converters for DFT, STFT and MelWeightMatrix.

A short transform is a matrix product. A longer one is factored into short ones (Cooley and Tukey),
and a long one of prime length becomes a convolution (Bluestein), so the work grows as `n log n`.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from stepwell.dialects import relay
from stepwell.dialects.relay.builder import Tensor, concat
from stepwell.dialects.types import Array, Shape, format_shape
from stepwell.frontend.onnx.files import dtype_of
from stepwell.frontend.onnx.limits import table_size
from stepwell.frontend.onnx.node import Node, converts
from stepwell.support.index import Index, product

_LONGEST_MATRIX = 64


@dataclass(frozen=True)
class _Signal:
    """Complex numbers, along the last axis."""

    real: Tensor
    imaginary: Tensor | None

    @property
    def shape(self) -> Shape:
        return self.real.shape

    def each(self, change: Callable[[Tensor], Tensor]) -> _Signal:
        return _Signal(change(self.real), self.imaginary and change(self.imaginary))

    def times(self, factor: Array, op: Callable[..., relay.RelayOp] = relay.MultiplyOp) -> _Signal:
        c, d = self.real.constant(factor.real), self.real.constant(factor.imag)
        real, imaginary = self.real.apply(op, c), self.real.apply(op, d)
        if self.imaginary is None:
            return _Signal(real, imaginary)
        return _Signal(real - self.imaginary.apply(op, d), imaginary + self.imaginary.apply(op, c))

    def resized(self, length: int) -> _Signal:
        """Cut, or filled out with zeros."""
        axis, size = len(self.shape) - 1, self.shape[-1]
        if isinstance(size, int) and size >= length:
            return self.each(lambda x: x.slice({axis: range(length)}))
        return self.each(lambda x: x.pad({axis: (0, length - size)}))

    def swapped(self, rows: Index, columns: Index) -> _Signal:
        """A batch of matrices, each transposed, as one matrix."""
        count = product(self.shape) // (rows * columns)
        matrices = self.each(lambda x: x.reshape((count, rows, columns)).transpose([0, 2, 1]))
        return matrices.each(lambda x: x.reshape((count * columns, rows)))


def _roots(rows: int, columns: int, length: int, sign: int) -> Array:
    turns = np.outer(np.arange(rows), np.arange(columns)) % length / length
    roots: Array = np.exp(sign * 2j * np.pi * turns)
    return np.where(turns * 4 % 1 == 0, roots.round(), roots)  # so that zeros are exact


def _transform(x: _Signal, length: int, sign: int) -> _Signal:
    """Of each row of a matrix, with this sign in the exponent and with no scaling."""
    if length <= _LONGEST_MATRIX:
        return x.times(_roots(length, length, length, sign), relay.MatmulOp)
    factors = [n for n in range(2, math.isqrt(length) + 1) if length % n == 0]
    if not factors:
        return _transform_by_convolution(x, length, sign)
    first = max((n for n in factors if n <= _LONGEST_MATRIX), default=factors[0])
    count, second = x.shape[0], length // first
    y = _transform(x.swapped(first, second), first, sign)
    y = y.each(lambda part: part.reshape((count, second, first)))
    y = y.times(_roots(second, first, length, sign)).swapped(second, first)
    y = _transform(y, second, sign).swapped(first, second)
    return y.each(lambda part: part.reshape(x.shape))


def _transform_by_convolution(x: _Signal, length: int, sign: int) -> _Signal:
    """As `2 j k = j^2 + k^2 - (k - j)^2`, this is a convolution with a chirp."""
    padded = 1 << (2 * length - 2).bit_length()
    chirp = np.exp(sign * 1j * np.pi * (np.arange(length) ** 2 % (2 * length)) / length)
    circular = np.concatenate([chirp, np.zeros(padded - 2 * length + 1), chirp[:0:-1]]).conj()
    spectrum = _transform(x.times(chirp).resized(padded), padded, -1)
    filtered = spectrum.times(np.fft.fft(circular) / padded)
    return _transform(filtered, padded, 1).resized(length).times(chirp)


def _parts(node: Node, x: Tensor) -> _Signal:
    if x.rank < 2 or x.shape[-1] not in (1, 2):
        node.refuse(f"the last axis of {format_shape(x.shape)} must hold 1 or 2 parts of a number")
    real, *imaginary = (
        x.slice({x.rank - 1: range(k, k + 1)}).reshape(x.shape[:-1])
        for k in range(1 + (x.shape[-1] == 2))
    )
    return _Signal(real, next(iter(imaginary), None))


def _spectrum(x: _Signal, length: int, inverse: bool, onesided: bool) -> Tensor:
    """The transform along the last axis, with a new axis for the parts of each number."""
    batch, dtype, half = x.shape[:-1], x.real.dtype, table_size(length) // 2 + 1
    # In float32, rounding would leave visible noise in the bins that should be empty.
    x = x.each(lambda part: part.astype("float64").reshape((product(batch), part.shape[-1])))
    if inverse and onesided:  # a bin and its missing conjugate have equal real parts
        counts = np.where(2 * np.arange(half) % length == 0, 1, 2)
        x = x.resized(half).each(lambda part: part * part.constant(counts))
    y = _transform(x.resized(length), length, 1 if inverse else -1)
    y = y.each(lambda part: part / length) if inverse else y.resized(half if onesided else length)
    y = y.each(lambda part: part.astype(dtype).reshape((*batch, part.shape[-1], 1)))
    if (inverse and onesided) or y.imaginary is None:
        return y.real
    return concat([y.real, y.imaginary], len(batch) + 1)


def _number(node: Node, tensor: Tensor, name: str) -> int:
    return int(node.static(tensor, name).item())


def _length(node: Node, length: Index) -> int:
    if not isinstance(length, int) or length < 1:
        node.refuse(f"the transform's length must be positive and fixed, not {length}")
    return length


@converts("DFT")
def _dft(
    node: Node, x: Tensor, stated: Tensor | None = None, along: Tensor | None = None
) -> Tensor:
    inverse, onesided = bool(node.get("inverse")), bool(node.get("onesided"))
    axis = node.axis(_number(node, along, "axis") if along else node.get("axis", -2), x.rank)
    if axis == x.rank - 1:
        node.refuse("the last axis holds the parts of each number, and cannot be transformed")
    order = [*(a for a in range(x.rank - 1) if a != axis), axis, x.rank - 1]
    signal, size = _parts(node, x.transpose(order)), x.shape[axis]
    if onesided and inverse != (signal.imaginary is not None):
        node.refuse("onesided takes a real signal, or with inverse a complex one")
    default = 2 * (size - 1) if inverse and onesided else size
    length = _length(node, _number(node, stated, "dft_length") if stated else default)
    if not isinstance(size, int):
        node.refuse(f"cannot transform an axis of {size} elements; fix the input's size")
    return _spectrum(signal, length, inverse, onesided).transpose(np.argsort(order).tolist())


@converts("STFT")
def _stft(
    node: Node, x: Tensor, hop: Tensor, window: Tensor | None = None, stated: Tensor | None = None
) -> Tensor:
    if x.rank != 3:
        node.refuse(f"the signal must have 3 axes, not {format_shape(x.shape)}")
    step, size = _number(node, hop, "frame_step"), x.shape[1]
    default = window.type.size if window else size
    length = _length(node, _number(node, stated, "frame_length") if stated else default)
    if step < 1 or (window and window.shape != (length,)):
        node.refuse(f"needs a positive frame_step, and any window must list {length} numbers")
    node.require([size - length], f"the signal is shorter than a frame of {length}")
    count = (size - length) // step + 1
    positions = (x.iota(count) * step).reshape((count, 1)) + x.iota(length)
    frames = _parts(node, x).each(lambda part: part.apply(relay.TakeOp, positions, 1))
    frames = frames.each(lambda part: part * window) if window else frames
    return _spectrum(frames, length, False, bool(node.get("onesided")))


@converts("MelWeightMatrix")
def _mel_weights(node: Node, *settings: Tensor) -> Tensor:
    """Triangles whose corners are evenly spaced in mels, and rounded down to whole bins."""
    names = ("num_mel_bins", "dft_length", "sample_rate", "lower_edge_hertz", "upper_edge_hertz")
    given = zip(settings, names, strict=True)
    count, length, rate, *hertz = (node.static(tensor, name).item() for tensor, name in given)
    if min(count, length, rate) < 1 or not 0 <= hertz[0] <= hertz[1] < math.inf:
        node.refuse("needs positive sizes and sample_rate, and edges that rise from 0 or more")
    low, high = np.log1p(np.array(hertz) / 700)
    corners = 700 * np.expm1(low + np.arange(table_size(count + 2)) * (high - low) / (count + 2))
    corners = (length + 1) * corners // rate
    if corners[-1] > length // 2 + 1:
        node.refuse(f"upper_edge_hertz {hertz[1]:g} is beyond half the sample rate, {rate}")
    bins = node.constant(np.arange(table_size(length // 2 + 1), dtype=np.float64)[:, None])
    left, centre, right = (node.constant(corners[k : k + count]) for k in range(3))
    rising = (bins - centre) / (centre - left).maximum(1)
    falling = (centre - bins) / (right - centre).maximum(1)
    return (rising.minimum(falling) + 1).maximum(0).astype(dtype_of(node.get("output_datatype")))
