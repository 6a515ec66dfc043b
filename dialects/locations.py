"""Source locations: an ONNX node's name, a position in a file, or several of those."""

import re
from collections.abc import Iterable, Sequence

from xdsl.dialects.builtin import (
    ArrayAttr,
    FileLineColLoc,
    FusedLoc,
    LocationAttr,
    NameLoc,
    NoneAttr,
    StringAttr,
    UnknownLoc,
)
from xdsl.ir import Attribute, Operation, SSAValue


def named(name: str) -> LocationAttr:
    return NameLoc(StringAttr(name), NoneAttr())


def _leaves(location: Attribute) -> list[LocationAttr]:
    if isinstance(location, FusedLoc) and isinstance(location.locations, ArrayAttr):
        return [leaf for part in location.locations for leaf in _leaves(part)]
    return [location] if isinstance(location, NameLoc | FileLineColLoc) else []


def fused(locations: Iterable[LocationAttr]) -> LocationAttr:
    leaves = list(dict.fromkeys(leaf for location in locations for leaf in _leaves(location)))
    if len(leaves) > 1:
        return FusedLoc(ArrayAttr(leaves), NoneAttr())
    return leaves[0] if leaves else UnknownLoc()


def node_names(location: LocationAttr) -> list[str]:
    return [leaf.desc.data for leaf in _leaves(location) if isinstance(leaf, NameLoc)]


def _listed(names: Sequence[str]) -> str:
    listed = ", ".join(f"'{name}'" for name in names[:4]) + ", ..." * (len(names) > 4)
    return f"node{'s' * (len(names) > 1)} {listed}"


def describe_layers(ops: Sequence[Operation]) -> str:
    """How a message refers to several ops at once."""
    names = node_names(fused(op.location for op in ops))
    return _listed(names) if names else describe(ops[-1])


def describe(op: Operation) -> str:
    """How a message refers to an op: `node 'conv1': relay.conv`, or `m.mlir:3:5: relay.conv`."""
    current: Operation | None = op
    while current is not None:
        if names := node_names(current.location):
            return f"{_listed(names)}: {op.name}"
        for leaf in _leaves(current.location):
            if isinstance(leaf, FileLineColLoc):
                column = f":{leaf.column.data}" if leaf.column.data else ""
                return f"{leaf.filename.data}:{leaf.line.data}{column}: {op.name}"
        current = current.parent_op()
    return op.name


def stamp(op: Operation, location: LocationAttr) -> None:
    """Give `location` to `op` and everything in it that has none."""
    for inner in op.walk() if op.regions else (op,):
        if isinstance(inner.location, UnknownLoc):
            inner.location = location


def hint_name(value: SSAValue, name: str | None) -> None:
    """Suggest a printed name for `value`, from any string."""
    if name:
        cleaned = re.sub(r"[^A-Za-z0-9_.]+", "_", name).strip("_")[-40:]
        # The printer tells namesakes apart by `_1`, so a name may not end that way itself.
        cleaned = re.sub(r"_(?=[\d_]*$)", ".", cleaned)
        value.name_hint = cleaned if cleaned[:1].isalpha() else f"v{cleaned}"
