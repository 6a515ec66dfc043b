"""What the importer can tell of a tensor's value, and of sizes, before the model runs."""

from collections.abc import Mapping, Sequence

from xdsl.ir import Block, SSAValue

from stepwell import reference
from stepwell.dialects import relay
from stepwell.dialects.types import Array
from stepwell.frontend.onnx.size_arithmetic import SizeArithmetic
from stepwell.support.index import Facts, Index


class Values:
    """Each is evaluated once, by the reference, and only when it is asked for."""

    def __init__(
        self,
        weights: reference.Weights,
        inputs: Mapping[SSAValue, str],
        samples: Mapping[str, Array],
    ) -> None:
        self._weights, self._inputs, self._samples = weights, inputs, samples
        self._known: dict[SSAValue, Array | None] = {}
        self._assumed: dict[SSAValue, Array | None] = {}
        self._facts: dict[object, Facts] = {}
        self.known_sizes, self.assumed_sizes = map(SizeArithmetic, (self.known, self.assumed))
        self.bound: dict[tuple[Block, Index], Index] = {}
        """The symbols that stand for sizes which depend on data."""

    def known(self, value: SSAValue) -> Array | None:
        """The value, unless it depends on an input of the model."""
        return self._evaluate(value, self._known, {})

    def assumed(self, value: SSAValue) -> Array | None:
        """Like `known`, but the module may be specialised on the samples that this reads."""
        if (array := self.known(value)) is not None or not self._samples:
            return array
        return self._evaluate(value, self._assumed, self._samples)

    def facts_in(self, block: Block) -> Facts:
        """What a run has checked by the end of this block, or of the graph around it so far."""
        graph = next((argument.owner for argument in self._inputs), None)
        return self._facts.get(block) or self._facts.get(graph) or Facts()

    def learn(self, block: Block, conditions: Sequence[Index]) -> None:
        self._facts[block] = self.facts_in(block).assuming(*conditions)

    def _evaluate(
        self, wanted: SSAValue, done: dict[SSAValue, Array | None], samples: Mapping[str, Array]
    ) -> Array | None:
        pending = [wanted]
        while pending:
            if (value := pending[-1]) in done:
                pending.pop()
            elif value in self._inputs and self._inputs[value] in samples:
                done[value] = samples[self._inputs[value]]
            elif (
                not isinstance(op := value.owner, relay.RelayOp)
                or op.symbols
                or any(o in done and done[o] is None for o in op.operands)
            ):
                done[value] = None
            elif missing := [operand for operand in op.operands if operand not in done]:
                pending.append(missing[0])  # if that is unknown, the others are never computed
            elif isinstance(op, relay.WeightOp):
                done[value] = reference.read_weight(op, self._weights)
            else:
                arrays = [array for o in op.operands if (array := done[o]) is not None]
                done[value] = reference.evaluate_op(op, arrays)
        return done[wanted]
