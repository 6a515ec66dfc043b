"""Measuring the error that quantisation adds, layer by layer."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from xdsl.builder import Builder
from xdsl.dialects.builtin import ModuleOp
from xdsl.rewriter import InsertPoint

from stepwell.dialects.module import entry_of
from stepwell.passes.relay.quantize.integer_layers import integer_layer
from stepwell.passes.relay.quantize.probe import probe
from stepwell.passes.relay.quantize.realize import marked_layers, realize
from stepwell.passes.relay.quantize.samples import samples_for
from stepwell.passes.relay.quantize.settings import Quantization
from stepwell.reference import Weights
from stepwell.support.tables import abridged, format_table

_MOST_SAMPLES = 3


class LayerError(NamedTuple):
    """Errors are root mean squares, as a share of that of the layer's result in float."""

    nodes: tuple[str, ...]
    kind: str
    """"conv", "dense" or "add"."""
    scale: float
    own: float
    """When the layers before it are in float."""
    cumulative: float
    """When the layers before it are quantised too."""


def layer_errors(
    calibrated: ModuleOp, weights: Weights, settings: Quantization
) -> list[LayerError]:
    """For each layer that is marked in the module, on a few of the calibration samples."""
    mixed, quantized = calibrated.clone(), calibrated.clone()
    if not (layers := marked_layers(mixed)):
        return []
    exact = [marker.result for marker in layers]
    own = [
        integer_layer(Builder(InsertPoint.after(marker)), layer, marker.step).value
        for marker, layer in layers.items()
    ]
    markers = list(marked_layers(quantized))
    replacements = realize(quantized)
    cumulative = [replacements[marker] for marker in markers]

    runs = probe(mixed, exact + own, weights), probe(quantized, cumulative, weights)
    samples, squares = samples_for(entry_of(mixed), settings), np.zeros((len(layers), 3))
    for sample in samples[:: math.ceil(len(samples) / _MOST_SAMPLES)]:
        arrays = runs[0](sample) | runs[1](sample)
        for row, marker, *found in zip(squares, layers, own, cumulative, strict=True):
            wanted = arrays[marker.result].astype(np.float64) / marker.step
            row += [np.square(x).sum() for x in (wanted, *(arrays[y] - wanted for y in found))]
    return [
        LayerError(tuple(layer.names), layer.kind, marker.step, *(_share(n, signal) for n in noise))
        for (marker, layer), (signal, *noise) in zip(layers.items(), squares, strict=True)
    ]


def _share(noise: float, signal: float) -> float:
    return math.sqrt(noise / signal) if signal else math.inf if noise else 0.0


def format_errors(errors: Sequence[LayerError]) -> str:
    rows = [
        (
            abridged(error.nodes, 3) or f"layer {position}",
            error.kind,
            f"{error.scale:.3g}",
            f"{error.own:.1%}",
            f"{error.cumulative:.1%}",
        )
        for position, error in enumerate(errors)
    ]
    header = ("int8 layer", "op", "scale", "own error", "cumulative")
    return format_table([header, *rows], "<<>>>")
