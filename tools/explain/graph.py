"""The graph of kernel calls, between a model's inputs and its outputs."""

from typing import NamedTuple

from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, SSAValue

from stepwell.dialects import relay
from stepwell.dialects.locations import node_names
from stepwell.dialects.module import INPUTS, OUTPUTS, names_attribute
from stepwell.dialects.relay.control import yielded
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
    """In the order of the text. Parameters are left out, and a view is the tensor that it shows.

    A branch or loop is drawn as its calls, all of which lead to what uses its results.
    """
    vertices, producers = list[Vertex](), dict[SSAValue, list[int]]()

    def sources(*values: SSAValue) -> list[int]:
        parts = (part for value in values for part in computed_parts(value))
        return list(dict.fromkeys(k for part in parts for k in producers.get(part, ())))

    def names(key: str, count: int) -> list[str]:
        given = names_attribute(graph, key) or []
        return given + [f"#{position}" for position in range(len(given), count)]

    for name, argument in zip(names(INPUTS, len(graph.args)), graph.args, strict=False):
        producers[argument] = [len(vertices)]
        vertices.append(Vertex("input", name, [], _type(argument), []))

    def visit(block: Block) -> None:
        for op in block.ops:
            if isinstance(op, relay.CallOp):
                producers.update((result, [len(vertices)]) for result in op.results)
                kernel, types = op.callee.string_value(), ", ".join(map(_type, op.results))
                vertices.append(
                    Vertex("call", kernel, node_names(op.location), types, sources(*op.operands))
                )
            elif isinstance(op, relay.RegionOp):
                ends = list(op.operands)
                for region in op.regions:
                    producers.update((value, sources(*op.operands)) for value in region.block.args)
                    visit(region.block)
                    ends += yielded(region.block)
                producers.update((result, sources(*ends)) for result in op.results)
            elif isinstance(op, ReturnOp):
                for name, value in zip(names(OUTPUTS, len(op.operands)), op.operands, strict=False):
                    vertices.append(Vertex("output", name, [], _type(value), sources(value)))

    visit(graph.body.block)
    return vertices
