"""Looking at a graph's intermediate values in the reference."""

from collections.abc import Callable, Iterable, Sequence

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from stepwell.dialects.module import entry_of
from stepwell.dialects.types import Array
from stepwell.passes.relay.lift_weights import LiftWeightsPass
from stepwell.reference.evaluate import Weights
from stepwell.reference.modules import evaluator


def probe(
    module: ModuleOp, values: Iterable[SSAValue], weights: Weights
) -> Callable[[Sequence[Array]], dict[SSAValue, Array]]:
    """A function from the module's inputs to these values. Work on weights is done only once."""
    copies: dict[SSAValue, SSAValue] = {}
    copy, shown = module.clone(copies), list(dict.fromkeys(values))
    end = entry_of(copy).body.block.last_op
    assert end is not None
    end.operands = [copies[value] for value in shown]
    LiftWeightsPass().apply(Context(), copy)
    run = evaluator(copy, weights)
    return lambda inputs: dict(zip(shown, run(inputs), strict=True))
