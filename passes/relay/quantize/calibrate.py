"""Choose the layers that will run in int8, and the scale of each tensor around them.

The choices are written as `relay.calibrated` ops, which change no value. So they can be read and
edited before `relay-quantize` acts on them.
"""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import LocationAttr, ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from stepwell.dialects import relay
from stepwell.dialects.locations import describe
from stepwell.dialects.module import ENTRY, entry_of, public_functions
from stepwell.dialects.relay.graphs import erase_unused, is_straight
from stepwell.dialects.relay.quantized import LARGEST_SCALE
from stepwell.passes.relay.quantize import selection
from stepwell.passes.relay.quantize.histogram import Histogram
from stepwell.passes.relay.quantize.layers import Layer, find_layers
from stepwell.passes.relay.quantize.probe import probe
from stepwell.passes.relay.quantize.samples import samples_for
from stepwell.passes.relay.quantize.scales import choose_scales
from stepwell.passes.relay.quantize.settings import Quantization
from stepwell.passes.relay.quantize.stated_ranges import take_stated_ranges
from stepwell.passes.relay.weight_only import WeightOnly
from stepwell.reference import Weights
from stepwell.support.errors import ModelError, StepwellWarning

_OUTPUT_HEADROOM = 1.25
"""An output's largest values, such as the winning logit, matter most, so they are not clipped."""


def calibrate(module: ModuleOp, weights: Weights, settings: Quantization) -> None:
    """Does nothing to a module that has been calibrated before."""
    has_main = any(function.sym_name.data == ENTRY for function in public_functions(module))
    if selection.is_calibrated(module) or not has_main:
        return
    if not is_straight(module):
        raise ModelError(
            "only a model with fixed shapes, and no branch, loop or recursion, can be quantised or "
            "compiled for VTA"
        )
    block, weight_only = entry_of(module).body.block, WeightOnly()
    erase_unused(block)
    stated = take_stated_ranges(module)
    layers = find_layers(block, weight_only)
    on_cpu = selection.reasons_for_cpu(module, layers, settings)
    layers = [layer for layer in layers if not selection.is_integer_already(layer)]
    in_float = selection.reasons_for_float(module, layers, settings, weight_only)
    candidates = [layer for layer in layers if layer not in in_float]

    scales: dict[SSAValue, float] = {}
    quantized: list[Layer] = []
    if any(layer.weight is not None for layer in candidates):
        ranges = _measure(module, candidates, weights, settings, stated)
        in_float |= _unbounded(candidates, ranges)
        quantized, scales = choose_scales(
            block, [c for c in candidates if c not in in_float], ranges
        )
    _mark(quantized, scales)
    left = {c: "its operands are not int8" for c in candidates if c not in quantized}
    selection.record_reasons(module, on_cpu | left | in_float)


def _measure(
    module: ModuleOp,
    layers: Sequence[Layer],
    weights: Weights,
    settings: Quantization,
    stated: Mapping[SSAValue, float],
) -> dict[SSAValue, float]:
    """The range of each activation, weight and bias of the layers.

    Those that the model has `stated` stand unless there are samples to measure.
    """
    main = entry_of(module)
    samples = samples_for(main, settings)
    constants = [v for layer in layers for v in (layer.weight, layer.bias) if v is not None]
    arrays = probe(module, constants, weights)(samples[0])
    ranges = {value: float(np.abs(array).max()) for value, array in arrays.items()}
    histograms = {v: Histogram() for layer in layers for v in (*layer.inputs, layer.result)}
    if settings.fixed_range is not None:
        return ranges | dict.fromkeys(histograms, float(settings.fixed_range))
    if settings.data is None:
        ranges |= {value: stated[value] for value in histograms if value in stated}
        if not (histograms := {v: h for v, h in histograms.items() if v not in stated}):
            return ranges
        warnings.warn(
            "there is no calibration data, so int8 scales come from random inputs and may not suit "
            "real ones; pass --calibration FILE, or in Python qconfig(calibration=...)",
            StepwellWarning,
            stacklevel=1,
        )
    run = probe(module, histograms, weights)
    for sample in samples:
        for value, array in run(sample).items():
            histograms[value].add(array)
    final = _reaching_outputs(main.body.block, layers)
    for value, histogram in histograms.items():
        if settings.method == "max" or math.isinf(histogram.peak):
            ranges[value] = histogram.peak
        else:
            ranges[value] = (
                histogram.peak * _OUTPUT_HEADROOM if value in final else histogram.best_range()
            )
    return ranges


def _reaching_outputs(block: Block, layers: Sequence[Layer]) -> set[SSAValue]:
    """The values from which an output is computed with no quantised product in between."""
    products: set[Operation] = {layer.anchor for layer in layers if layer.weight is not None}
    reached: set[SSAValue] = set()
    for op in reversed(block.ops):
        if op is block.last_op or (op not in products and reached.intersection(op.results)):
            reached.update(op.operands)
    return reached


def _unbounded(layers: Sequence[Layer], ranges: Mapping[SSAValue, float]) -> dict[Layer, str]:
    found = [
        layer
        for layer in layers
        for values in [(*layer.inputs, layer.weight, layer.bias, layer.result)]
        if not all(ranges[value] < LARGEST_SCALE for value in values if value is not None)
    ]
    if found:
        warnings.warn(
            f"{describe(found[0].anchor)}: calibration met NaN, infinite or huge values here, "
            f"so {len(found)} layer(s) stay in float",
            StepwellWarning,
            stacklevel=1,
        )
    return dict.fromkeys(found, "its values have no finite range")


def _mark(layers: Sequence[Layer], scales: Mapping[SSAValue, float]) -> None:
    markers: dict[SSAValue, SSAValue] = {}
    inputs = {layer: layer.inputs for layer in layers}
    for layer in layers:
        uses = list(layer.result.uses)
        marker = relay.CalibratedOp(layer.result, scales[layer.result], layer=True)
        markers[layer.result] = _insert(marker, layer.anchor.location)
        for use in uses:
            use.operation.operands[use.index] = marker.result
    for layer in layers:
        for position, value in enumerate(inputs[layer]):
            if value not in markers:
                markers[value] = _mark_input(value, scales[value], layer)
            layer.anchor.operands[position] = markers[value]


def _mark_input(value: SSAValue, scale: float, reader: Layer) -> SSAValue:
    source = value.owner
    location = source.location if isinstance(source, Operation) else reader.anchor.location
    if isinstance(source, relay.MaxPoolOp) and value.has_one_use():
        # Rounding keeps order, so it can come first, and the pool then runs on int8.
        source.operands[0] = _insert(relay.CalibratedOp(source.input, scale), location)
    return _insert(relay.CalibratedOp(value, scale), location)


def _insert(marker: relay.CalibratedOp, location: LocationAttr) -> SSAValue:
    owner, marker.location = marker.input.owner, location
    after = InsertPoint.at_start(owner) if isinstance(owner, Block) else InsertPoint.after(owner)
    Rewriter.insert_op(marker, after)
    return marker.result


@dataclass(frozen=True)
class CalibratePass(ModulePass):
    """Run the model on samples, and mark the layers to quantise with their scales."""

    name = "relay-calibrate"
    data: str | None = None
    """An `.npz` of samples, named as the inputs. By default they are random."""
    keep_float: tuple[str, ...] = ()
    """Nodes whose layers are not quantised."""
    keep_on_cpu: tuple[str, ...] = ()
    """Nodes whose layers are quantised, but not given to an accelerator."""
    method: str = "mse"
    """`mse` clips each tensor where that gives the least squared error; `max` never clips."""

    def with_weights(self, weights: Weights) -> "Calibration":
        settings = Quantization(self.data, self.keep_float, self.keep_on_cpu, self.method)
        return Calibration(settings=settings, weights=weights)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        self.with_weights({}).apply(ctx, op)


@dataclass(frozen=True)
class Calibration(CalibratePass):
    """The pass as a driver runs it, with what no option can spell: weights, and data in memory."""

    settings: Quantization = field(default_factory=Quantization)
    weights: Weights = field(default_factory=dict, repr=False)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        calibrate(op, self.weights, self.settings)
