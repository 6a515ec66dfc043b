"""What the importer can tell of a tensor's value before the model runs."""

from collections.abc import Mapping, MutableMapping

from xdsl.ir import SSAValue

from stepwell import reference
from stepwell.dialects import relay
from stepwell.dialects.types import Array


class Values:
    """Each is evaluated once, by the reference, and only when it is asked for."""

    def __init__(
        self,
        weights: reference.Weights,
        inputs: Mapping[SSAValue, str],
        samples: Mapping[str, Array],
    ) -> None:
        self._weights, self._inputs, self._samples = weights, inputs, samples
        self._known: dict[SSAValue, Array] = {}
        self._assumed: dict[SSAValue, Array] = {}

    def known(self, value: SSAValue) -> Array | None:
        """The value, unless it depends on an input of the model."""
        return self._evaluate(value, self._known, {})

    def assumed(self, value: SSAValue) -> Array | None:
        """Like `known`, but the module may be specialised on the samples that this reads."""
        if (array := self.known(value)) is not None or not self._samples:
            return array
        return self._evaluate(value, self._assumed, self._samples)

    def _evaluate(
        self, wanted: SSAValue, done: MutableMapping[SSAValue, Array], samples: Mapping[str, Array]
    ) -> Array | None:
        pending = [wanted]
        while pending:
            if (value := pending[-1]) in done:
                pending.pop()
            elif value in self._inputs and self._inputs[value] in samples:
                done[value] = samples[self._inputs[value]]
            elif not isinstance(op := value.owner, relay.RelayOp) or op.symbols:
                return None
            elif missing := [operand for operand in op.operands if operand not in done]:
                pending += missing
            elif isinstance(op, relay.WeightOp):
                done[value] = reference.read_weight(op, self._weights)
            else:
                done[value] = reference.evaluate_op(op, [done[o] for o in op.operands])
        return done[wanted]
