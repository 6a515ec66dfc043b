"""Which layers cannot, or may not, be quantised or leave the CPU, and why."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

from xdsl.dialects.builtin import DictionaryAttr, ModuleOp, StringAttr

from stepwell.dialects import relay
from stepwell.dialects.locations import node_names
from stepwell.passes.relay.quantize.integer_layers import MOST_TERMS
from stepwell.passes.relay.quantize.layers import Layer
from stepwell.passes.relay.quantize.settings import Quantization
from stepwell.passes.relay.weight_only import WeightOnly
from stepwell.support.errors import StepwellError, suggest

KEPT_ON_CPU = "stepwell.kept_on_cpu"
"""The module attribute that maps the names of such layers to reasons."""


def is_calibrated(module: ModuleOp) -> bool:
    return KEPT_ON_CPU in module.attributes


def is_quantized(module: ModuleOp) -> bool:
    return any(isinstance(op, relay.RequantizeOp) for op in module.walk())


def record_reasons(module: ModuleOp, reasons: Mapping[Layer, str]) -> None:
    module.attributes[KEPT_ON_CPU] = DictionaryAttr(
        {
            name: StringAttr(reason)
            for layer, reason in reasons.items()
            for name in node_names(layer.anchor.location)
        }
    )


def reasons_for_float(
    module: ModuleOp, layers: Sequence[Layer], settings: Quantization, weight_only: WeightOnly
) -> dict[Layer, str]:
    """The layers that are ruled out before anything is measured."""
    requested = _named(module, layers, settings.keep_float, "in float")
    convs = [layer for layer in layers if layer.kind == "conv"]
    for position in settings.skip_convs:
        if position not in range(len(convs)):
            raise StepwellError(f"cannot skip convolution {position}: the model has {len(convs)}")
        requested.append(convs[position])
    requested += [layer for layer in layers if settings.skip_dense and layer.kind == "dense"]
    obstacles = {layer: why for layer in layers if (why := obstacle(layer, weight_only))}
    if is_quantized(module):  # whoever did that chose to leave these
        obstacles = dict.fromkeys(layers, "it is in float in a quantised model") | obstacles
    return obstacles | dict.fromkeys(requested, "kept in float on request")


def reasons_for_cpu(
    module: ModuleOp, layers: Sequence[Layer], settings: Quantization
) -> dict[Layer, str]:
    requested = _named(module, layers, settings.keep_on_cpu, "on the CPU")
    return dict.fromkeys(requested, "kept on the CPU on request")


def is_integer_already(layer: Layer) -> bool:
    """Whether the layer is, or may be part of, what quantisation itself would give."""
    anchor = layer.anchor
    return anchor.type.dtype == "int32" if isinstance(anchor, relay.AddOp) else bool(anchor.widen)


def obstacle(layer: Layer, weight_only: WeightOnly) -> str | None:
    types = [*layer.anchor.input_types, layer.anchor.type]
    if types[0].dtype != "float32":
        return f"it is {types[0].dtype}"
    if any(type_.symbols for type_ in types):
        return "its shape is not fixed"
    if any(type_.size == 0 for type_ in types):
        return "it is empty"
    if layer.weight is None:
        return None if types[0] == types[1] else "its operands differ in shape"
    if layer.weight not in weight_only:
        return "its second operand is not constant"
    if layer.kind == "dense" and types[1].rank != 2:
        return "its weights are not one matrix"
    return "its sums are too long for int32" if layer.terms > MOST_TERMS else None


def _named(
    module: ModuleOp, layers: Sequence[Layer], patterns: Sequence[str], where: str
) -> list[Layer]:
    """The layers that hold a node which one of the patterns matches."""
    known = dict.fromkeys(name for op in module.walk() for name in node_names(op.location))
    names: set[str] = set()
    for pattern in patterns:
        matches = [pattern] if pattern in known else [n for n in known if fnmatchcase(n, pattern)]
        if not matches:
            hint = suggest(pattern, known)
            raise StepwellError(f"cannot keep '{pattern}' {where}: no node has that name{hint}")
        names.update(matches)
    return [layer for layer in layers if names.intersection(layer.names)]
