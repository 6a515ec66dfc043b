"""Choose the layers that will run in int8, and the scale of each tensor around them."""

from dataclasses import dataclass, field

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from stepwell.passes.relay.quantize.settings import Quantization
from stepwell.reference import Weights


@dataclass(frozen=True)
class CalibratePass(ModulePass):
    """Run the model on samples, and mark the layers to quantise with their scales."""

    name = "relay-calibrate"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        pass


@dataclass(frozen=True)
class Calibration(CalibratePass):
    settings: Quantization = field(default_factory=Quantization)
    weights: Weights = field(default_factory=dict, repr=False)
