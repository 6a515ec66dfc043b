"""Small questions about Relay values, for the passes that recognise idioms."""

from xdsl.ir import Operation, SSAValue

from stepwell.dialects import relay


def number_of(value: SSAValue) -> float | None:
    """What a constant of one element holds."""
    op = value.owner
    return op.array.item() if isinstance(op, relay.ConstantOp) and op.type.size == 1 else None


def sole_user(value: SSAValue) -> Operation | None:
    """The op that makes every use of `value`, if one does."""
    users = {use.operation for use in value.uses}
    return users.pop() if len(users) == 1 else None


def has_elements(op: relay.RelayOp) -> bool:
    """Whether the sizes of the op's operands and result are all fixed, and not zero."""
    return all(not type_.symbols and type_.size != 0 for type_ in (op.type, *op.input_types))
