"""Small questions about Relay values, for the passes that recognise idioms."""

from xdsl.ir import Operation, SSAValue

from stepwell.dialects import relay
from stepwell.support.index import variables_of


def number_of(value: SSAValue) -> float | None:
    """What a constant of one element holds."""
    op = value.owner
    return op.array.item() if isinstance(op, relay.ConstantOp) and op.type.size == 1 else None


def sole_user(value: SSAValue) -> Operation | None:
    """The op that makes every use of `value`, if one does."""
    users = {use.operation for use in value.uses}
    return users.pop() if len(users) == 1 else None


def is_empty(op: relay.RelayOp) -> bool:
    """Whether an operand or the result never has elements."""
    return any(type_.size == 0 for type_ in (op.type, *op.input_types))


def has_fixed_images(op: relay.RelayOp) -> bool:
    """Whether the op is not empty, and no size but the batch's is symbolic."""
    data, *weights = op.input_types
    sizes = [*op.type.shape[1:], *data.shape[1:], *(weight.size for weight in weights)]
    return not is_empty(op) and not variables_of(*sizes)


def has_elements(op: relay.RelayOp) -> bool:
    """Whether the sizes of the op's operands and result are all fixed, and not zero."""
    return all(not type_.symbols and type_.size != 0 for type_ in (op.type, *op.input_types))
