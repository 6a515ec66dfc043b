"""What remains of TVM's `vta.top`: the target `vta` chooses and packs the layers itself."""

from typing import TypeVar

__all__ = ["graph_pack"]

_Graph = TypeVar("_Graph")


def graph_pack(expr: _Graph, *factors: object, **boundaries: object) -> _Graph:
    """Returns `expr`. Its other arguments cannot matter."""
    return expr
