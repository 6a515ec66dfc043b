"""Deciding which ops share a kernel.

A group has one result, and at most one anchor, or the two of attention. First each anchor takes the
element-wise ops that follow it. Then every other op joins its consumers, if that computes none of
its elements twice.
"""

import heapq
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

from xdsl.ir import Block, Operation, SSAValue

from stepwell.dialects import relay
from stepwell.dialects.relay import FusionKind
from stepwell.dialects.relay.transformer import AttendOp, BatchMatmulOp, PanelOp
from stepwell.passes.relay.matching import sole_user

_INLINABLE = (FusionKind.ELEMENTWISE, FusionKind.MOVEMENT)
_MOST_RESHAPES = 4
"""Each reshape in a kernel can multiply the size of its indices."""


@dataclass(eq=False)
class Group:
    ops: list[relay.RelayOp] = field(default_factory=list)
    """In program order; the last gives the result."""


class _Access(NamedTuple):
    """How a kernel reads a value. Reads with equal `site`s are at the same indices."""

    group: Group
    site: Hashable
    repeats: bool
    """Whether an element may be read more than once."""
    reshapes: int = 0
    """How many the indices have been through."""


def find_groups(block: Block, max_ops: int) -> list[Group]:
    """Every computing op of the block in exactly one group, except reshapes that stay views."""
    grouper = _Grouper(block, max_ops)
    ops = [op for op in block.ops if isinstance(op, relay.RelayOp)]
    for op in reversed(ops):
        if op.FUSION is FusionKind.ANCHOR:
            grouper.place_anchor(grouper.with_epilogue(op))
    for op in reversed(ops):
        if op.FUSION is not FusionKind.SOURCE and op not in grouper.access:
            if not grouper.join_consumers(op) and not isinstance(op, relay.ReshapeOp):
                grouper.start_group([op])
    for group in grouper.groups:
        group.ops.sort(key=grouper.position.__getitem__)
    return sorted(grouper.groups, key=lambda group: grouper.position[group.ops[-1]])


class _Grouper:
    def __init__(self, block: Block, max_ops: int) -> None:
        self.max_ops = max_ops
        self.ops = list(block.ops)
        self.position = {inner: k for k, op in enumerate(self.ops) for inner in op.walk()}
        """An op in a branch or loop has the position of that."""
        self.groups: list[Group] = []
        self.access: dict[Operation, _Access] = {}

    def start_group(self, ops: list[relay.RelayOp]) -> None:
        self.groups.append(group := Group(ops))
        self.access |= dict.fromkeys(ops, _Access(group, None, False))

    def place_anchor(self, run: list[relay.RelayOp]) -> None:
        """Attention's scores join the op that uses them, so that they are never stored whole."""
        first, scores, user = run[0], run[-1].result, sole_user(run[-1].result)
        if isinstance(first, BatchMatmulOp) and isinstance(user, AttendOp) and user in self.access:
            group = self.access[user].group
            fits = first.width == user.width and len(group.ops) + len(run) <= self.max_ops
            if fits and scores is not user.rhs:
                group.ops += run
                self.access |= dict.fromkeys(run, _Access(group, (user, 0), False))
                return
        self.start_group(run)

    def with_epilogue(self, anchor: relay.RelayOp) -> list[relay.RelayOp]:
        """The anchor and the longest run of element-wise ops after it that has one result."""
        run, closed = [anchor], 1
        waiting = sorted({self.position[use.operation] for use in anchor.result.uses})
        while waiting and len(run) < self.max_ops:
            op = self.ops[heapq.heappop(waiting)]
            if not isinstance(op, relay.ElementwiseOp) or op in self.access:
                break
            if op.type.shape != anchor.type.shape:
                break
            run.append(op)
            if not waiting:
                closed = len(run)
            for position in {self.position[use.operation] for use in op.result.uses} - set(waiting):
                heapq.heappush(waiting, position)
        return self._without_widening(run[:closed])

    def _without_widening(self, run: list[relay.RelayOp]) -> list[relay.RelayOp]:
        """Store bytes, and leave their widening to the later kernel that reads them."""
        reader, wide = run[-1].result.get_user_of_unique_use(), run[-1].type.dtype.itemsize > 1
        if (
            wide
            and isinstance(reader, relay.ElementwiseOp | relay.ReduceOp)
            and reader in self.access
        ):
            for end in range(len(run) - 1, 0, -1):
                if run[end - 1].result.get_user_of_unique_use() is not run[end]:
                    break
                if run[end - 1].type.dtype.itemsize == 1:
                    return run[:end]
        return run

    def join_consumers(self, op: relay.RelayOp) -> bool:
        accesses = {self._access_by(use.operation, use.index) for use in op.result.uses}
        access = _merged(op, accesses)
        if access is None or op.FUSION not in _INLINABLE or len(access.group.ops) >= self.max_ops:
            return False
        if access.repeats and op.FUSION is not FusionKind.MOVEMENT:
            return False
        if isinstance(op, relay.ReshapeOp) and not self._will_follow(op.input):
            return False  # as a view it is free, and keeps the kernel's indices simple
        if isinstance(op, relay.ReshapeOp) and access.reshapes >= _MOST_RESHAPES:
            return False
        access.group.ops.append(op)
        self.access[op] = access
        return True

    def _will_follow(self, value: SSAValue) -> bool:
        op = value.owner
        free = isinstance(op, relay.RelayOp) and op not in self.access and op.FUSION in _INLINABLE
        return free and value.has_one_use()

    def _access_by(self, user: Operation, operand: int) -> _Access | None:
        """How `user`'s kernel would read this operand, if it can compute it on the way."""
        if user not in self.access or not isinstance(user, relay.RelayOp):
            return None
        access = self.access[user]
        type_ = user.input_types[operand]
        if user.FUSION is FusionKind.ELEMENTWISE and type_.shape == user.type.shape:
            return access
        if user.FUSION in _INLINABLE:
            repeats = access.repeats or _repeats_operand(user, operand)
            reshapes = access.reshapes + isinstance(user, relay.ReshapeOp)
            return _Access(access.group, (user, operand), repeats, reshapes)
        if (user.ABSORBS_INPUT and operand == 0) or isinstance(user, PanelOp):
            return _Access(access.group, (user, operand), False)
        return None


def _merged(op: relay.RelayOp, accesses: set[_Access | None]) -> _Access | None:
    """The one way in which all of the op's users read it, if there is one."""
    if len(accesses) == 1:
        return accesses.pop()
    known = [access for access in accesses if access is not None]
    # A transpose is only a change of indices, so it can serve each reader in a kernel.
    if isinstance(op, relay.TransposeOp) and len(known) == len(accesses):
        if len({access.group for access in known}) == 1:
            return _Access(known[0].group, op, True, max(access.reshapes for access in known))
    return None


def _repeats_operand(op: relay.RelayOp, operand: int) -> bool:
    if isinstance(op, relay.PadOp):
        return operand == 1 or op.mode.data != "constant"
    return isinstance(op, relay.ElementwiseOp | relay.BroadcastToOp | relay.TakeOp)
