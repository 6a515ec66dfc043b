"""The graph of kernel calls, between a model's inputs and its outputs."""

from typing import NamedTuple

from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import SSAValue

from stepwell.dialects import relay
from stepwell.dialects.locations import node_names
from stepwell.dialects.module import INPUTS, OUTPUTS, names_attribute
from stepwell.dialects.relay.views import computed_parts


class Vertex(NamedTuple):
    kind: str
    """`input`, `call` or `output`."""
    name: str
    """The tensor's or the kernel's."""
    nodes: list[str]
    type: str
    sources: list[int]
    """The earlier vertices that it reads."""


def _type(value: SSAValue) -> str:
    return str(value.type).removeprefix("!relay.tensor<").removesuffix(">")


def vertices_of(graph: FuncOp) -> list[Vertex]:
    """In the order of the run. Parameters are left out, and a view is the tensor that it shows."""
    vertices, producers = list[Vertex](), dict[SSAValue, int]()

    def sources(*values: SSAValue) -> list[int]:
        parts = (part for value in values for part in computed_parts(value))
        return list(dict.fromkeys(producers[part] for part in parts if part in producers))

    def names(key: str, count: int) -> list[str]:
        given = names_attribute(graph, key) or []
        return given + [f"#{position}" for position in range(len(given), count)]

    for name, argument in zip(names(INPUTS, len(graph.args)), graph.args, strict=False):
        producers[argument] = len(vertices)
        vertices.append(Vertex("input", name, [], _type(argument), []))
    for op in graph.body.block.ops:
        if isinstance(op, relay.CallOp):
            producers |= dict.fromkeys(op.results, len(vertices))
            kernel, types = op.callee.string_value(), ", ".join(map(_type, op.results))
            vertices.append(
                Vertex("call", kernel, node_names(op.location), types, sources(*op.operands))
            )
        elif isinstance(op, ReturnOp):
            for name, value in zip(names(OUTPUTS, len(op.operands)), op.operands, strict=False):
                vertices.append(Vertex("output", name, [], _type(value), sources(value)))
    return vertices
