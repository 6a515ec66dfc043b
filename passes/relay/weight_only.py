"""Which values can be computed without the model's inputs."""

from xdsl.ir import SSAValue

from stepwell.dialects import relay


class WeightOnly:
    """`value in WeightOnly()`. Answers are cached, which rewrites that keep meaning allow."""

    def __init__(self) -> None:
        self._answers: dict[SSAValue, bool] = {}

    def __contains__(self, value: SSAValue) -> bool:
        pending = [value]
        while pending:
            current = pending.pop()
            op = current.owner
            if current in self._answers:
                continue
            if not isinstance(op, relay.RelayOp) or isinstance(op, relay.ParamOp) or op.symbols:
                self._answers[current] = False
            elif unknown := [operand for operand in op.operands if operand not in self._answers]:
                pending += [current, *unknown]
            else:
                self._answers[current] = all(self._answers[operand] for operand in op.operands)
        return self._answers[value]


def is_scalar_constant(value: SSAValue) -> bool:
    """These are never stored: each kernel that uses one holds it as a number."""
    return isinstance(value.owner, relay.ConstantOp) and value.owner.type.size == 1
